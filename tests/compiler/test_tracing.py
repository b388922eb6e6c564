"""What users write is traced, and what can't be falls back to differences and says why."""

import re
from dataclasses import replace

import numpy as np
import pytest
from compiler.formulas import compiled, likelihood_for
from engine import scenario
from scipy import special, stats
from scipy.special import logsumexp

from simstudy import Model, Positive, Real, Simplex
from simstudy.arrays import Named, take
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.providers.choice import em_kernel_for

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def data_sets(k=3, size=(4, 21)):
    rng = np.random.default_rng(0)
    return Named(
        y=rng.gamma(2, size=size),
        x=rng.standard_normal((*size, k)),
        count=rng.integers(0, 3, size),
        event=rng.random(size) < 0.6,
        small=rng.integers(-2, 3, size, np.int8),
        single=rng.random(size, np.float32),
        label=np.full(size, "text"),
    )


def assert_like_differences(likelihood, data, order=2):
    u = np.random.default_rng(1).uniform(0.1, 0.4, (len(data.y), likelihood.space.size))
    theta, plain = likelihood.space.constrain(u), replace(likelihood, use_formulas=False)
    np.testing.assert_allclose(likelihood.loglik(data, theta), plain.loglik(data, theta), 1e-12)
    found, wanted = (
        [
            *route.derivatives(data, theta),
            route.score_products(data, u),
            *([route.terms(data, theta, 3).by_theta(3)] if order == 3 else []),
        ]
        for route in (likelihood, plain)
    )
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def looped(data, theta):
    eta = np.zeros(data.y.shape)
    for j in range(data.x.shape[-1]):
        eta += theta.beta[..., j] * data.x[..., j]
    return eta


PREDICTORS = [
    lambda d, t: (d.x * t.beta).sum(-1),
    lambda d, t: np.einsum("rnk,rmk->rn", d.x, t.beta),
    lambda d, t: (d.x @ t.beta.transpose(0, 2, 1))[..., 0],
    lambda d, t: np.vecdot(d.x, t.beta),
    lambda d, t: t.beta[..., 0] + np.sum(t.beta[..., 1:] * d.x[..., 1:], axis=2) - d.y,
    looped,
]


def logistic(predictor):
    def logpdf(data, theta):
        eta = predictor(data, theta)
        return data.event * eta - np.logaddexp(0, eta)

    return logpdf


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_a_regression_has_one_predictor_however_it_is_written(predictor):
    data = data_sets()
    likelihood = compiled(logistic(predictor), data, lengths={"beta": 3}, beta=Real())
    assert likelihood.terms(data, np.zeros((4, 3)), 1).design.shape == (4, 1, 3, 21)
    assert_like_differences(likelihood, data)


@pytest.mark.parametrize("k", [2, 9, 45])
def test_long_designs_with_known_coefficients_give_the_textbook_formulas(k):
    def logpdf(data, theta):
        return stats.norm.logpdf(data.y, (data.x * theta.beta).sum(-1), theta.sd)

    data, keys = data_sets(k), {"lengths": {"beta": k}, "known": {"beta1": 0.0}}
    likelihood = compiled(logpdf, data, beta=Real(), sd=Positive(), **keys)
    rows = np.array([3, 0, 3])
    _, score, hessian, _ = likelihood.derivatives_by_u(data, np.zeros((3, k)), rows)
    x, y = np.delete(data.x[rows], 1, axis=2), data.y[rows]
    xy, yy = np.einsum("rnk,rn->rk", x, y), (y * y).sum(axis=1)
    np.testing.assert_allclose(score, np.column_stack([xy, yy - 21]), atol=1e-12)
    np.testing.assert_allclose(hessian[:, :-1, :-1], -x.mT @ x, atol=1e-12)
    np.testing.assert_allclose(hessian[:, -1], -2 * np.column_stack([xy, yy]), atol=1e-11)


def masked(data, theta):
    z = (data.y - theta.a) / theta.b
    terms = np.empty_like(z)
    terms[data.event] = -(z[data.event] ** 2) / 2
    terms[~data.event] = special.log_ndtr(-z[~data.event])
    terms[data.count == 1] += 1
    return np.asarray(terms, dtype=float)


def ordinal(data, theta):
    cuts = special.expit(np.stack([theta.a - data.y, theta.a + theta.b - data.y], axis=-1))
    chances = np.diff(cuts, prepend=0, append=1)
    return np.log(np.take_along_axis(chances, data.count[..., None], -1)[..., 0])


def covariance(theta):
    return theta.b[..., None, None] * np.eye(3) + theta.a[..., None, None] ** 2 * (
        1 + np.eye(3)[::-1] / 4
    )


def by_inverse(data, theta):
    distance = np.einsum("...i,...ij,...j->...", data.x, np.linalg.inv(covariance(theta)), data.x)
    return -distance - np.linalg.slogdet(covariance(theta)).logabsdet


def by_factor(data, theta):
    white = np.linalg.solve(np.linalg.cholesky(covariance(theta)), data.x[..., None])[..., 0]
    lopsided = covariance(theta) + np.tri(3)
    return (
        np.linalg.solve(lopsided, [1, 2, 3])[..., 1] * np.linalg.det(lopsided) - white[..., 2] ** 2
    )


SCORES, KNOTS = np.array([0.5, -1, 2]), np.array([0.5, 1, 2.5, 4])


class Tabled:
    of_class = np.array([[1.0, 2], [3, 4], [5, 7]])

    def __init__(self):
        self.own = np.log([1, 2, 5])

    def logpdf(self, data, theta):
        return (
            self.of_class[data.count, data.event * 1] * theta.a**2 + self.own[data.count] / theta.b
        )


def filled_in(data, theta):
    rows, n = data.y.shape
    matrix = np.empty((rows, n, 2, 2))
    matrix[..., 0, 0] = matrix[..., 1, 1] = theta.b + data.y
    matrix[..., 0, 1] = matrix[..., 1, 0] = theta.a
    return np.linalg.det(matrix)


def five_rows(data, theta):
    loads = np.concatenate([data.x, data.x[..., :2] + theta.a[..., None]], axis=-1)
    matrix = loads[..., None] * loads[..., None, :] + theta.b[..., None, None] * np.eye(5)
    return np.linalg.slogdet(matrix)[1]


def counted(data, theta):
    counts = np.stack([data.count, 1 * data.event, 4 - data.count - data.event], axis=-1)
    weights = np.stack([np.exp(theta.a), theta.b, theta.b + 1], axis=-1)
    return stats.multinomial.logpmf(counts, 4, weights / weights.sum(axis=-1, keepdims=True))


def overdispersed(data, theta):
    counts = np.stack([data.count, 9 - data.count], axis=-1)
    return stats.dirichlet_multinomial.logpmf(counts, np.stack([np.exp(theta.a), theta.b], -1), 9)


def integrated(data, theta):
    grid = np.linspace(0, theta.b, 7, axis=-1)
    return np.trapezoid(np.exp(theta.a[..., None] * grid - data.y[..., None]), grid, axis=-1)


def copula(data, theta):
    u = special.expit(np.clip(data.y - theta.a**2, -9, 9))
    laws = stats.norm(theta.a), stats.gamma(2 + theta.b, scale=3), stats.beta(2, 1 + theta.b)
    return sum(law.ppf(u) for law in laws) + np.arctan(stats.t.isf(u, 2 + theta.b))


IDIOMS = {
    "plain table": lambda d, t: SCORES[d.count] * t.a**2 + (np.eye(3)[d.count] * d.x).sum(-1) / t.b,
    "tables of self": Tabled().logpdf,
    "lists": lambda d, t: (
        np.sum([t.a * d.y, d.y / t.b], axis=0) * np.logaddexp.reduce([t.a * d.y, t.b * d.y], axis=0)
    ),
    "filled in": filled_in,
    "five rows": five_rows,
    "multinomial": counted,
    "dirichlet": overdispersed,
    "normal vectors": lambda d, t: stats.multivariate_normal.logpdf(
        (d.x - t.a[..., None]) / t.b[..., None], [0, 1, 2], np.eye(3) + 0.5
    ),
    "trapezoid": integrated,
    "quantiles": copula,
    "bins": lambda d, t: (
        np.searchsorted(KNOTS, d.count) * t.a**2 + np.digitize(d.count, KNOTS) * np.log(t.b)
    ),
    "interpolation": lambda d, t: np.interp(d.y, KNOTS, [1, 3, 2, 5], right=0) * t.a**2 / t.b,
    "pieces": lambda d, t: t.a**2 * np.piecewise(d.y, [d.y < 2, d.y < 1], [np.sqrt, 5, 7]) / t.b,
    "order": lambda d, t: np.sort(d.x)[..., 1] * t.a**2 + (d.x.argmax(-1) - d.x.argmin(-1)) / t.b,
    "sets": lambda d, t: np.isin(d.count, [0, 2]) * t.a**2 + np.count_nonzero(d.x > 0, -1) / t.b,
    "choices": lambda d, t: np.choose(d.count, [t.a**2 * d.y, t.b * d.y, d.y / t.b]),
    "inverse": by_inverse,
    "factor": by_factor,
    "masks": masked,
    "table": ordinal,
    "types": lambda d, t: (d.event + (d.y > 1)) * t.a**2 + d.small * np.log(t.b) * d.single,
    "select": lambda d, t: np.select([d.y < 1, d.y < 2], [t.a**2, t.a * t.b], np.clip(d.y, 0, 3)),
    "list": lambda d, t: logsumexp([t.a * d.y, t.b * d.y, -d.y], axis=0),
    "weights": lambda d, t: special.logsumexp(np.array([t.a * d.y, t.b * d.y]), 0, b=t.b),
    "frozen": lambda d, t: stats.t(df=3 + t.a, scale=t.b).logpdf(d.y),
    "censored": lambda d, t: np.where(
        d.event, stats.gamma.logpdf(d.y, t.b, scale=t.b), stats.gamma.logsf(d.y, t.b, scale=1 + t.a)
    ),
    "discrete": lambda d, t: stats.nbinom.logpmf(d.count, t.b, special.expit(t.a)),
    "chances": lambda d, t: np.log(
        stats.binom.pmf(d.count, 5, special.expit(t.a))
        + stats.nbinom.pmf(d.count, t.b, special.expit(t.a))
        + stats.beta.pdf(special.expit(d.y), t.b, 2)
    ),
    "tails": lambda d, t: (
        stats.binom.logsf(d.count, 5, special.expit(t.a))
        + stats.nbinom.logcdf(d.count, t.b, special.expit(t.a))
        + stats.f.logsf(d.y, 4, t.b)
    ),
    "combinations": lambda d, t: np.log(special.comb(5, d.count)) * t.a * t.b,
    "trigonometry": lambda d, t: t.b * np.cos(d.y - t.a) - np.log(special.i0(t.b)),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idioms(name):
    data = data_sets()
    likelihood = compiled(IDIOMS[name], data, a=Real(), b=Positive())
    assert_like_differences(likelihood, data, order=3 if name in ("masks", "frozen") else 2)
    assert (np.asarray.__name__, logsumexp) == ("asarray", special.logsumexp)
    assert not hasattr(np.asarray, "__wrapped__")
    assert (type(np), type(SCORES)) == (type(re), np.ndarray)
    assert list(map(type, vars(IDIOMS["tables of self"].__self__).values())) == [np.ndarray]


def test_a_recursion_has_no_more_predictors_than_parameters():
    def logpdf(data, theta):
        level = data.y
        for step in range(9):
            level = np.tanh(level) + (theta.a + theta.b * data.x[..., step])
        return -(level**2)

    data = data_sets(9)
    likelihood = compiled(logpdf, data)
    assert likelihood.terms(data, np.zeros((4, 2)), 1).design.shape[1] == 2
    assert_like_differences(likelihood, data)


class Luminosities(Model):
    """Made-up data and values near 1 are all impossible."""

    parameters = {"mean": Positive(1e10)}

    def sample(self, rng, theta, size):
        return 5e8 + rng.exponential(theta.mean, size)

    def logpdf(self, data, theta):
        return np.where(data.y > 5e8, np.log(stats.expon.pdf(data.y, 5e8, theta.mean)), -np.inf)


def own_model(logpdf, draw):
    members = {
        "parameters": {"a": Positive(0.5)},
        "sample": lambda self, rng, theta, size: draw(rng, size),
        "logpdf": lambda self, data, theta: logpdf(self, data.y, theta.a),
    }
    one = scenario(type("Own", (Model,), members))
    return Likelihood(one.model, one.space), one.sample(np.random.default_rng(0), (1, 500))


def ages(rng, size):
    return rng.integers(20, 80, size)


def triples(rng, size):
    return rng.multinomial(30, [0.2, 0.3, 0.5], size)


LIFE_TABLE, BYTES = np.linspace(0, 1, 111), np.arange(80, dtype=np.uint8)


def guarded(self, y, a):
    assert np.all(a > 0)
    return np.full(y.shape, -np.inf) if ((a <= 0) | (a < -1)).any() else y * np.log(a)


def with_helper(self, y, a):
    class Rule:
        def __init__(self):
            self.nodes = np.arange(3)

        def terms(self):
            return y * a * float(a.max())

    return Rule().terms()


def with_scratch(self, y, a):
    level = LIFE_TABLE[y]
    if getattr(self, "scratch", level[:0]).shape != y.shape:
        self.scratch = np.zeros((y.shape[0], y.shape[1]))
    self.scratch[:] = a * level
    return self.scratch**2


@pytest.mark.parametrize(
    ("logpdf", "draw", "is_compiled"),
    [
        (lambda _, y, a: a * np.piecewise(y, [y > 40], [lambda x: (x - 40) / 15]), ages, True),
        (lambda _, y, a: a * np.interp(y, [20, 40, 60, 60], [0, 1, 3, 5]), ages, True),
        (lambda _, y, a: a * np.interp(y, [20, 80], np.array([3, 1], np.uint8)), ages, True),
        (lambda _, y, a: a * LIFE_TABLE[y], ages, True),
        (lambda _, y, a: a * np.polynomial.legendre.legvander(y / 80, 2)[..., 2], ages, True),
        (guarded, ages, True),
        (with_scratch, ages, True),
        (lambda _, y, a: y * a if np.any(a < 1e-30) else y / a, ages, False),
        (with_helper, ages, False),
        (lambda _, y, a: a * (BYTES[y] * 5), ages, False),
        (lambda _, y, a: a * np.searchsorted([30, 60, 40], y), ages, False),
        (
            lambda _, y, a: stats.multinomial.logpmf(
                y, 30, np.dstack([a, a, 2 + 0 * a]) / (3 + 3 * a[..., None])
            ),
            triples,
            False,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_on_its_own_data_a_model_has_the_values_that_numpy_gives(logpdf, draw, is_compiled):
    likelihood, data = own_model(logpdf, draw)
    theta = np.array([[0.7]])
    assert likelihood.exact(data) == is_compiled
    wanted = likelihood.logpdf(data, theta).sum(axis=1)
    np.testing.assert_allclose(likelihood.loglik(data, theta), wanted, 1e-12)


def test_a_model_far_from_1_is_compared_on_its_own_draws():
    one = scenario(Luminosities)
    assert Likelihood(one.model, one.space).exact(one.sample(np.random.default_rng(0), (1, 9)))


def test_the_last_share_of_a_simplex_moves_with_the_others():
    def logpdf(data, theta):
        return np.log((theta.w * np.exp(-(data.x**2))).sum(axis=-1))

    data = data_sets()
    assert_like_differences(compiled(logpdf, data, lengths={"w": 3}, w=Simplex()), data)


@pytest.mark.parametrize(
    ("family", "params"),
    [
        ("betaprime", {"a": 5, "b": 6}),
        ("skewnorm", {"a": 2, "loc": 0, "scale": 2}),
        ("genextreme", {"c": 0, "loc": 1, "scale": 2}),
        ("weibull_min", {"c": 1.5, "scale": 2}),
        ("vonmises", {"kappa": 2, "loc": 0}),
        ("betanbinom", {"n": 4, "a": 9, "b": 3}),
    ],
)
def test_scipys_families(family, params):
    known = ["n"] if "n" in params else []
    one = scenario("scipy", distribution=family, params=params, known=known)
    data, likelihood = (
        one.sample(np.random.default_rng(0), (1, 50)),
        Likelihood(one.model, one.space),
    )
    assert likelihood.exact(data)
    found, wanted = (
        route.derivatives(data, one.theta[None])[2]
        for route in (likelihood, replace(likelihood, use_formulas=False))
    )
    np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


def branching(data, theta):
    if (theta.a > 100).any():
        return -np.abs(data.y - theta.a)
    return -((data.y - theta.a) ** 2)


def swallowing(data, theta):
    try:
        spread = float(theta.b.max())
    except Exception:
        spread = 1
    return -((data.y - theta.a) ** 2) * spread


def suspicious(data, theta):
    """The two kinds of argument part ways only far out."""
    z = data.y - theta.a
    return -(np.minimum(z * z, 1e6) if isinstance(z, np.ndarray) else z * z)


def larger_in_large_samples(data, theta):
    return -((data.y - theta.a) ** 2) * (2 if data.y.shape[1] > 100 else 1)


@pytest.mark.parametrize(
    ("logpdf", "reason"),
    [
        (branching, r"test_tracing.py, line \d+ \(`if \(theta.a > 100\).any\(\):`\)"),
        (swallowing, "float"),
        (suspicious, "a trace can't see"),
        (larger_in_large_samples, "a trace can't see"),
        (lambda d, t: -((d.y - t.a) ** 2) * np.arange(d.y.shape[1]), "a trace can't see"),
        (lambda d, t: -((d.y - t.a * np.roll(d.y, 1, axis=1)) ** 2), "several observations"),
        (lambda d, t: -((d.y - d.y.mean(axis=1, keepdims=True) - t.a) ** 2), "several observ"),
        (lambda d, t: -((np.median(d.x, axis=-1) - t.a) ** 2), "`median`"),
        (lambda d, t: d.y * np.linalg.det(t.a[..., None, None] * np.eye(2)[::-1]), "can't see"),
        (lambda d, t: d.y * np.linalg.det(t.a[..., None, None] * np.eye(7)), "more than 6 rows"),
        (lambda d, t: special.hyp1f1(t.a, 2, -d.y), "derivative of `hyp1f1`"),
        (lambda d, t: np.where(d.label == "text", -((d.y - t.a) ** 2), 0), "label"),
    ],
)
def test_what_has_no_trace_goes_by_differences(logpdf, reason):
    data, likelihood, theta = data_sets(size=(4, 101)), likelihood_for(logpdf), np.ones((4, 2))
    assert re.search(reason, likelihood.route(data))
    assert not likelihood.exact(data)
    wanted = likelihood.logpdf(data, theta).sum(axis=1)
    np.testing.assert_allclose(likelihood.derivatives(data, theta)[0], wanted, 1e-14)


@pytest.mark.parametrize(
    "logpdf",
    [
        lambda d, t, p: stats.beta.logpdf(d.single, p * t.s, (1 - p) * t.s),
        lambda d, t, p: stats.geom.logpmf(d.count, p),
        lambda d, t, p: stats.nbinom.logpmf(d.count, t.s, p),
    ],
)
def test_a_link_that_underflows_at_trial_points_is_still_compiled(logpdf):
    def linked(data, theta):
        return logpdf(data, theta, special.expit((data.x * theta.b).sum(axis=-1)))

    for k in range(2, 7):
        data = data_sets(k)
        kept = Named(x=data.x, count=data.count, single=data.single.astype(float))
        compiled(linked, kept, lengths={"b": k}, b=Real(), s=Positive())


def test_a_formula_that_loses_its_digits_far_out_is_still_compiled():
    def logpdf(data, theta):
        chance = 1 / (1 + np.exp(-theta.a - theta.b * data.y))
        rising = special.gammaln(data.count + np.exp(theta.b)) - special.gammaln(np.exp(theta.b))
        return data.event * np.log(chance) + (1 - data.event) * np.log(1 - chance) + rising

    assert likelihood_for(logpdf).exact(data_sets())


@pytest.mark.parametrize(("k", "n"), [(3, 1), (3, 7), (3, 37), (45, 37)])
def test_no_bit_depends_on_the_batch_or_on_how_arrays_lie_in_memory(k, n):
    data, u = data_sets(k, (50, n)), np.random.default_rng(2).normal(size=(50, k))
    data.x[7] = np.nan
    likelihood = compiled(logistic(PREDICTORS[0]), data, lengths={"beta": k}, beta=Real())
    whole, rows = likelihood.derivatives_by_u(data, u), np.array([49, 3, 20])
    turned = Named(**{name: np.asfortranarray(array) for name, array in vars(data).items()})
    for part in (
        likelihood.derivatives_by_u(data, u[rows], rows),
        likelihood.derivatives_by_u(take(data, rows), u[rows]),
        likelihood.derivatives_by_u(turned, u[rows], rows),
    ):
        for found, wanted in zip(part, whole, strict=True):
            np.testing.assert_array_equal(found, wanted[rows])
    np.testing.assert_array_equal(likelihood.loglik(data, u), whole[0])
    with pytest.raises(IndexError):
        likelihood.loglik(data, u[:1], np.array([50]))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mixture", {"mu1": 60}),
        ("mixture", {"mu0": 1e6, "mu1": 1e6 - 2, "weight": 0.9}),
        ("free_mixture", {"known": ["mu0", "weight0"]}),
        ("censored_normal", {}),
    ],
)
def test_a_compiled_em_step_is_the_models_own(name, values):
    one = scenario(name, **values)
    data, likelihood = (
        one.sample(np.random.default_rng(0), (5, 43)),
        Likelihood(one.model, one.space),
    )
    assert em_kernel_for(one.model, one.space, data)
    theta = np.tile(one.theta + 0.1, (5, 1))
    wanted = replace(likelihood, use_formulas=False).em_step(data, theta)
    np.testing.assert_allclose(likelihood.em_step(data, theta), wanted, 1e-12)


def test_zeta_is_compiled_for_a_fixed_whole_exponent_and_otherwise_says_why_not():
    data, theta = Named(y=np.array([[1.0, 2, 5]])), np.array([[2.5]])
    whole = compiled(lambda data, theta: special.zeta(3.0, theta.a + data.y**2), data, a=Positive())
    assert whole.loglik(data, theta) == pytest.approx(special.zeta(3, 2.5 + data.y**2).sum())
    zipf = likelihood_for(lambda data, theta: data.y * special.zeta(theta.a), a=Positive())
    assert "only for a fixed, whole exponent" in zipf.compilation(data).obstacle
