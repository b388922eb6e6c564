"""Compiled values and derivatives against mpmath's, and special values against NumPy's."""

from functools import partial
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from compiler.formulas import compiled, one_each
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special

from simstudy import Interval, Positive, Real
from simstudy.arrays import Named, take
from simstudy.compiler import compilation, elementary, hoisting, kernel, machine
from simstudy.compiler.program import Program
from simstudy.native.linking import version_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TINY, HUGE = 5e-324, np.finfo(float).max
SPECIAL = [0, -0.0, 1, -1, 2, 0.5, -2.5, TINY, -TINY, 1e-310, HUGE, -HUGE, np.inf, -np.inf, np.nan]
WIDE = np.r_[np.geomspace(1e-300, 1e300, 61), np.geomspace(1e-3, 760, 90), 1 + np.r_[-1e-9, 1e-9]]


def mp_log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


# A function in NumPy, the same in mpmath, and the arguments at which the two are compared.
ALL, POSITIVE, MODERATE = np.r_[-WIDE, WIDE], WIDE, np.r_[-WIDE, WIDE][np.r_[WIDE, WIDE] < 800]
PLACES = (-1e4, -200, -35, -8, -0.7, 0.3, 2.5, 9, 35, 200)
ANGLES = np.r_[ALL, np.pi / 2 * np.r_[-9:10, 1000, 600_001], np.geomspace(1e3, 1e7, 20)]
FUNCTIONS = {
    "exp": (np.exp, mp.exp, MODERATE),
    "expm1": (np.expm1, mp.expm1, MODERATE),
    "log": (np.log, mp.log, POSITIVE),
    "log1p": (np.log1p, mp.log1p, ALL[ALL > -1]),
    "sqrt": (np.sqrt, mp.sqrt, POSITIVE),
    "expit": (special.expit, lambda x: 1 / (1 + mp.exp(-x)), MODERATE),
    "log_expit": (special.log_expit, lambda x: -mp.log1p(mp.exp(-x)), MODERATE),
    "softplus": (lambda x: np.logaddexp(0, x), lambda x: mp.log1p(mp.exp(x)), MODERATE),
    "gammaln": (special.gammaln, mp.loggamma, POSITIVE),
    "betaln": (
        lambda x: special.betaln(x, 2.5),
        lambda x: mp.log(mp.beta(x, 2.5)),
        WIDE[WIDE < 500],
    ),
    "digamma": (special.digamma, mp.digamma, POSITIVE),
    "ndtr": (special.ndtr, mp.ncdf, MODERATE),
    "log_ndtr": (special.log_ndtr, mp_log_ndtr, np.r_[MODERATE, -1e4, -1e8]),
    "erfc": (special.erfc, mp.erfc, MODERATE),
    "tanh": (np.tanh, mp.tanh, MODERATE),
    "arctan": (np.arctan, mp.atan, ALL),
    "sin": (np.sin, mp.sin, ANGLES),
    "cos": (np.cos, mp.cos, ANGLES),
    "tan": (np.tan, mp.tan, ANGLES),
    "sinh": (np.sinh, mp.sinh, np.r_[MODERATE, 710]),
    "cosh": (np.cosh, mp.cosh, np.r_[MODERATE, 710]),
    "arcsinh": (np.arcsinh, mp.asinh, ALL),
    "arctanh": (np.arctanh, mp.atanh, ALL[np.abs(ALL) < 1]),
    "erf": (special.erf, mp.erf, MODERATE),
    "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), MODERATE[MODERATE > -9]),
    "i0": (special.i0, partial(mp.besseli, 0), ALL[np.abs(ALL) < 700]),
    "i1": (special.i1, partial(mp.besseli, 1), ALL[np.abs(ALL) < 700]),
    "i0e": (special.i0e, lambda x: mp.besseli(0, x) / mp.exp(abs(x)), np.r_[MODERATE, 1e9]),
    "i1e": (special.i1e, lambda x: mp.besseli(1, x) / mp.exp(abs(x)), np.r_[MODERATE, 1e9]),
}
# The normal's tail inherits the rounding of x², and the gamma functions have zeros.
RELATIVE = {"ndtr": 3e-13, "log_ndtr": 3e-13, "erfc": 5e-13, "gammaln": 2e-15, "digamma": 2e-15}
RELATIVE |= {"erfcx": 2e-14} | dict.fromkeys(("erf", "i0", "i1", "i0e", "i1e"), 4e-15)
ABSOLUTE = {"betaln": 2e-12, "gammaln": 2e-14, "digamma": 2e-15}


def of_a(function):
    data = one_each(y=[0.0])
    return compiled(lambda data, theta: function(theta.a) + 0 * data.y, data), data


def at(points):
    return np.column_stack([points, np.zeros(len(points))])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_good_to_the_last_places(name):
    function, precise, points = FUNCTIONS[name]
    likelihood, data = of_a(function)
    with mp.workdps(40):
        wanted = [float(precise(mp.mpf(x))) for x in points]
    tolerances = RELATIVE.get(name, 1e-15), ABSOLUTE.get(name, 2 * TINY)
    np.testing.assert_allclose(likelihood.loglik(data, at(points)), wanted, *tolerances)
    wanted = function(np.array(SPECIAL))
    if name in ("gammaln", "betaln"):  # SciPy's overflows for subnormal numbers
        wanted = [
            -np.log(x) if 0 < x < 1e-308 else own for x, own in zip(SPECIAL, wanted, strict=True)
        ]
    np.testing.assert_allclose(likelihood.loglik(data, at(SPECIAL)), wanted, 1e-12, 1e-307)


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "expit"])
def test_so_it_is_on_a_processor_without_avx512(name, monkeypatch):
    monkeypatch.setattr(elementary, "has_avx512", lambda: False)
    monkeypatch.setattr(machine, "version_of", lambda package: f"portable {version_of(package)}")
    monkeypatch.setattr(compilation, "_program", Program)
    test_a_function_is_good_to_the_last_places(name)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_three_derivatives_keep_their_digits_in_the_tails(name):
    function, precise, points = FUNCTIONS[name]
    points = [x for x in PLACES if points.min() <= x <= points.max()]
    likelihood, data = of_a(function)
    terms = likelihood.terms(data, at(points), 3)
    # The slope of a function that is scaled by its own growth is a small difference.
    first, second = (1e-10, 1e-8) if name in ("erfcx", "i0e", "i1e") else (1e-12, 1e-11)
    for order, tolerance in ((1, first), (2, second), (3, 1e-7)):
        with mp.workdps(40 if name in (*ABSOLUTE, "i0", "i1", "i0e", "i1e") else 350):
            wanted = [float(mp.diff(precise, x, order, h=mp.mpf(10) ** -20)) for x in points]
        found = terms.by_theta(order).reshape(len(points), -1)[:, 0]
        np.testing.assert_allclose(found, wanted, tolerance, 1e-250, err_msg=f"order {order}")


PAIRS = (np.power, np.logaddexp, np.maximum, np.minimum, np.divide, special.xlogy, special.xlog1py)
PAIRS += (np.hypot,)


@pytest.mark.parametrize("function", PAIRS)
def test_zeros_infinities_and_nan_give_what_numpy_gives(function):
    a, y = np.array(list(product(SPECIAL, repeat=2))).T
    data = one_each(y=y)
    likelihood = compiled(lambda data, theta: function(theta.a, data.y), data)
    np.testing.assert_allclose(likelihood.loglik(data, at(a)), function(a, y), 1e-12, 1e-307)


class Precise:
    exp, log, log1p, expm1, sqrt, sin, gammaln = (
        staticmethod(getattr(mp, name))
        for name in ("exp", "log", "log1p", "expm1", "sqrt", "sin", "loggamma")
    )
    log_ndtr = staticmethod(mp_log_ndtr)
    logaddexp = staticmethod(lambda a, b: mp.log(mp.exp(a) + mp.exp(b)))
    expit = staticmethod(lambda x: 1 / (1 + mp.exp(-x)))
    betaln = staticmethod(lambda a, b: mp.log(mp.beta(a, b)))
    xlogy = staticmethod(lambda x, y: x * mp.log(y))
    where = staticmethod(lambda condition, a, b: a if condition else b)


class Plain:
    def __getattr__(self, name):
        return getattr(np, name, None) or getattr(special, name)


# Each is smooth, and defined for all real arguments.
FORMS = [
    *("({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} / (1 + {1} ** 2))", "(-{0} / 2)"),
    *(
        "m.logaddexp({0}, {1})",
        "m.expit({0})",
        "m.log_ndtr({0})",
        "m.sin({0})",
        "(0.5 * {0} * {0})",
    ),
    *("m.exp(-{0} ** 2)", "m.expm1(-{0} ** 2)", "m.log1p({0} ** 2)", "m.sqrt(2 + {0} ** 2)"),
    *(
        "m.gammaln(0.1 + {0} ** 2)",
        "(1.5 + m.sin({0})) ** m.sin({1})",
        "m.xlogy({0}, 2 + {1} ** 2)",
    ),
    *("m.betaln(3 + m.sin({0}), 3 + m.sin({1}))", "m.where(y > 0, {0}, {1})"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "y", "(a + b * y)", "(a - b)", "(2 * b - a * y + y)"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=5,
)


def formula_of(text):
    return eval(f"lambda a, b, y, m: {text} + 0 * y")


def likelihood_of(text, data):
    formula = formula_of(text)
    return compiled(lambda data, theta: formula(theta.a, theta.b, data.y, Plain()), data)


@settings(max_examples=30)
@given(EXPRESSIONS, st.integers(0, 999))
@example("m.betaln(4 + a, 4 + b) * m.sin((4 + a) + (4 + b))", 0)  # a rule makes a predictor again
def test_random_expressions(text, seed):
    points = np.random.default_rng(seed).uniform(-2.5, 2.5, (3, 3))
    points[1, 2], points[2, :2] = 0, 0
    data, theta, formula = one_each(y=points[:, 2]), points[:, :2], formula_of(text)
    likelihood = likelihood_of(text, data)
    value, score, hessian = likelihood.derivatives(data, theta)
    third = likelihood.terms(data, theta, 3).by_theta(3)[..., 0]
    for row, (*point, y) in enumerate(points):
        for index in [(), (0,), (1,), (0, 0), (1, 0), (1, 1), (0, 1, 0), (1, 1, 0), (1, 1, 1)]:
            with mp.workdps(25):
                orders = index.count(0), index.count(1)
                wanted = mp.diff(lambda a, b, y=y: formula(a, b, mp.mpf(y), Precise), point, orders)
            found = (value, score, hessian, third)[len(index)][row][index]
            assert found == pytest.approx(float(wanted), rel=1e-9, abs=1e-9), (index, row)

    # Far out there are no derivatives to speak of, and the value is the formula's own.
    a, b, y = np.array(list(product([0, 1.5, -np.inf, np.inf, np.nan], repeat=3))).T
    found = likelihood.loglik(one_each(y=y), np.column_stack([a, b]))
    np.testing.assert_allclose(found, formula(a, b, y, Plain()), 1e-9, 1e-9)


SCALES = [
    (Real(), lambda u: u),
    (Positive(), mp.exp),
    (Interval(1.5, np.inf), lambda u: 1.5 + mp.exp(u)),
    (Interval(-np.inf, 2), lambda u: 2 - mp.exp(u)),
    (Interval(-1, 3), lambda u: -1 + 4 / (1 + mp.exp(-u))),
]


@settings(max_examples=15)
@given(EXPRESSIONS, st.sampled_from(SCALES), st.sampled_from(SCALES), st.integers(0, 999))
def test_random_expressions_on_the_unconstrained_scale(text, first, second, seed):
    *u, y = np.random.default_rng(seed).uniform(-1.2, 1.2, 3)
    data, formula = one_each(y=[y]), formula_of(text)
    likelihood = compiled(
        lambda d, t: formula(t.a, t.b, d.y, Plain()), data, a=first[0], b=second[0]
    )
    found = likelihood.expansion_by_u(data, np.array([u]), np.arange(1))

    def precise(a, b):
        return formula(first[1](a), second[1](b), mp.mpf(y), Precise)

    for index in (index for order in range(4) for index in np.ndindex((2,) * order)):
        with mp.workdps(25):
            wanted = float(mp.diff(precise, u, (index.count(0), index.count(1))))
        assert found[len(index)][0][index] == pytest.approx(wanted, rel=1e-9, abs=1e-9), index


@pytest.mark.parametrize(
    ("function", "precise"),
    [
        (lambda a, b: special.gammaincc(a, b), lambda a, b: mp.gammainc(a, b, regularized=True)),
        (
            lambda a, b: special.betainc(a, b, 0.3),
            lambda a, b: mp.betainc(a, b, 0, 0.3, regularized=True),
        ),
    ],
)
def test_shapes_that_have_no_formula(function, precise):
    data, theta = one_each(y=[0.0]), np.array([[0.4, 1.3], [6, 25]])
    domains = {"a": Positive(), "b": Positive()}
    likelihood = compiled(lambda d, t: np.log(function(t.a, t.b)) + d.y, data, **domains)
    _, score, hessian = likelihood.derivatives(data, theta)
    for row, point in enumerate(theta):
        orders = ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
        wanted = [float(mp.diff(lambda a, b: mp.log(precise(a, b)), point, k)) for k in orders]
        assert [*score[row], *hessian[row][np.triu_indices(2)]] == pytest.approx(wanted, rel=1e-7)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("hyp0f1", (1.5,)),
        *(("hyp1f1", (a, 2)) for a in (-4, -1, 0, 1.3)),
        *(("hyp2f1", (a, 0.5, 7.5)) for a in (-1, 0.5)),
        ("hyperu", (1.5, 0.7)),
    ],
)
def test_hypergeometric_functions_by_their_last_argument(name, shapes):
    likelihood, data = of_a(partial(getattr(special, name), *shapes))
    points = [0.2, 0.9] if name == "hyperu" else [-3, 0, 0.2, 0.9]
    terms, precise = likelihood.terms(data, at(points), 3), partial(getattr(mp, name), *shapes)
    for order in (1, 2, 3):
        wanted = [float(mp.diff(precise, x, order)) for x in points]
        found = terms.by_theta(order).reshape(len(points), -1)[:, 0]
        np.testing.assert_allclose(found, wanted, 1e-10, 1e-14)


def mp_owens_t(h, a):
    return mp.quad(lambda x: mp.exp(-h * h * (1 + x * x) / 2) / (1 + x * x), [0, a]) / (2 * mp.pi)


@pytest.mark.parametrize(
    ("function", "precise"),
    [
        (special.erfinv, mp.erfinv),
        (special.erfcinv, lambda x: mp.erfinv(1 - x)),
        (special.exp1, mp.e1),
        (special.expi, mp.ei),
        (special.wrightomega, lambda x: mp.lambertw(mp.exp(x))),
        (special.j0, mp.j0),
        (special.j1, mp.j1),
        (partial(special.jv, 2.5), partial(mp.besselj, 2.5)),
        (lambda x: special.owens_t(x, 2 * x), lambda x: mp_owens_t(x, 2 * x)),
        (partial(special.chdtri, 2), lambda x: -2 * mp.log(x)),
        (partial(special.stdtrit, 1), lambda x: mp.tan(mp.pi * (x - 0.5))),
        (lambda x: special.betaincinv(x, 1, x), lambda x: x ** (1 / x)),
    ],
)
def test_two_derivatives_of_rarer_functions(function, precise):
    (likelihood, data), points = of_a(function), [0.2, 0.9]
    terms = likelihood.terms(data, at(points), 2)
    for order in (1, 2):
        wanted = [float(mp.diff(precise, x, order)) for x in points]
        np.testing.assert_allclose(terms.by_theta(order).reshape(2, -1)[:, 0], wanted, 1e-6)


@pytest.mark.parametrize("upper", [False, True])
def test_the_incomplete_gamma_function_on_both_sides_of_each_change_of_method(upper):
    def precise(a, x):
        return mp.gammainc(a, *((x,) if upper else (0, x)), regularized=True)

    shapes, outside = (0.051, 0.5, 1, 2.99, 3, 7.3, 15.99), [(0.04, 1), (16.01, 17), (100, 90)]
    inside = [(a, x) for a in shapes for x in (1e-9, 0.3, 3.99, 4, a + 0.99, a + 1, 40, 600)]
    theta = np.array(inside + outside)
    function, data = special.gammaincc if upper else special.gammainc, one_each(y=[0.0])
    likelihood = compiled(lambda d, t: function(t.a, t.b) + d.y, data, a=Positive(), b=Positive())
    value, score, hessian = likelihood.derivatives(data, theta)
    with mp.workdps(25):
        wanted = np.array(
            [[mp.diff(precise, point, (k, 0)) for k in range(3)] for point in theta], float
        )
    np.testing.assert_allclose(value, wanted[:, 0], 5e-12)
    tolerance = np.repeat([1e-10, 1e-6], [len(inside), len(outside)])
    for found, own in ((score[:, 0], wanted[:, 1]), (hessian[:, 0, 0], wanted[:, 2])):
        assert (np.abs(found - own) < tolerance * (np.abs(own) + value)).all()
    a, x = np.array(list(product(SPECIAL, repeat=2))).T
    found = likelihood.loglik(data, np.column_stack([a, x]))
    np.testing.assert_allclose(found, function(a, x), 1e-12, 1e-307)


def test_a_zero_in_the_data_spoils_no_derivative():
    """The slopes of z**shape and √z at z = 0 are infinite, but z doesn't move."""

    def logpdf(data, theta):
        return np.sqrt(data.y * theta.a) - (data.y / theta.b) ** theta.a

    data, theta = one_each(y=[0.0]), np.array([[0.6, 2.0]])
    likelihood = compiled(logpdf, data, a=Positive(), b=Positive())
    assert not any(part.any() for part in likelihood.derivatives(data, theta))
    assert not np.any(likelihood.scores(data, theta))


@pytest.mark.parametrize("power", [0, 1e-9, -1e-5, 0.01])
@pytest.mark.parametrize("guarded", [True, False])
def test_a_formula_that_treats_a_point_apart_has_its_derivatives_there(power, guarded):
    def logpdf(data, theta):
        plain = np.expm1(theta.a * np.log(data.y)) / theta.a
        return -(
            ((np.where(theta.a == 0, np.log(data.y), plain) if guarded else plain) - theta.b) ** 2
        )

    def precise(a, b):
        return -(((mp.expm1(a * mp.log(3)) / a if a else mp.log(3)) - b) ** 2)

    power = power if guarded else power or 1e-12
    data = one_each(y=[3.0])
    _, (score,), (hessian,) = compiled(logpdf, data).derivatives(data, np.array([[power, 0.2]]))
    with mp.workdps(50):
        wanted = [float(mp.diff(precise, (power, 0.2), k)) for k in ((1, 0), (2, 0), (1, 1))]
    assert [score[0], *hessian[0]] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("n", [1, 7, 9, 100, 30_001])
@pytest.mark.parametrize("centre", [0, -50, -700])
def test_a_long_sum_of_logarithms_neither_overflows_nor_loses_tiny_terms(n, centre):
    data = one_each(y=[0.0])
    data.y = np.random.default_rng(n).normal(centre, 0.3, (2, n))
    likelihood = compiled(lambda data, theta: -3 * np.logaddexp(theta.a, data.y), data)
    wanted = -3 * np.logaddexp(0, data.y).sum(axis=1)
    np.testing.assert_allclose(likelihood.loglik(data, np.zeros((2, 2))), wanted, 1e-13)


def piecewise(x):
    small = np.exp(-np.abs(x))
    return -np.log(np.where(x > 0, small / (1 + small), 1 / (1 + small)))


SOFTPLUSES = [
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda x: x + np.maximum(0, -x) + np.log1p(np.exp(np.minimum(-x, x))),
    piecewise,
    lambda x: np.where(x == 0, np.log(2), np.logaddexp(0, x)),
    lambda x: np.where(np.abs(x) < 1e-9, np.log(2), np.logaddexp(0, x)),
]


@pytest.mark.parametrize("softplus", SOFTPLUSES)
@pytest.mark.parametrize("point", [(0, 0), (-1, 1)])
def test_a_smooth_function_in_pieces_has_its_derivatives_where_they_meet(softplus, point):
    data, theta = one_each(y=[1.0]), np.array([point], float)
    likelihood = compiled(lambda data, theta: softplus(theta.a + theta.b * data.y), data)
    _, score, hessian = likelihood.derivatives(data, theta)
    np.testing.assert_allclose([*score[0], *np.ravel(likelihood.scores(data, theta))], 0.5, 1e-4)
    np.testing.assert_allclose(hessian, 0.25, 1e-3)


def test_every_observation_counts_once_at_any_n():
    y = np.random.default_rng(0).integers(1, 1000, (2, 270)).astype(float)
    likelihood = compiled(lambda data, theta: theta.a * data.y + theta.b**2, Named(y=y))
    for n in range(1, 271):
        value, score, hessian = likelihood.derivatives(Named(y=y[:, :n]), np.ones((2, 2)))
        total = y[:, :n].sum(axis=1)
        assert [*value, *score[:, 0], *hessian[:, 1, 1]] == [*total + n, *total, 2 * n, 2 * n]


@settings(max_examples=6)
@given(EXPRESSIONS, st.sampled_from([form for form in FORMS if form.startswith("m.")]))
@example("(a * y - m.exp(b))", "m.gammaln(0.1 + {0} ** 2)")
def test_what_is_kept_of_the_data_changes_no_bit(text, form):
    rng, count = np.random.default_rng(0), kernel.WORTH_HOISTING // 50 + 1
    data, theta = Named(y=rng.normal(size=(count, 50))), rng.normal(size=(40, 2))
    costly, rows = form.format("y", "(y / 3)"), rng.integers(count, size=40)
    likelihood = likelihood_of(f"{text} * {costly} + a * {costly} + m.exp(y)", data)
    plain = likelihood.provider(data).hessian(data, theta, rows)
    with hoisting.unchanging(data):
        found = likelihood.provider(data).hessian(data, theta, rows)
        assert hoisting.kept[data]
    assert data not in hoisting.kept
    for own, wanted in zip(found, plain, strict=True):
        np.testing.assert_array_equal(own, wanted)


COUNTS = {
    "few": lambda rng, size: rng.poisson(3, size),
    "signed and small": lambda rng, size: rng.integers(-128, 128, size).astype(np.int8),
    "heavy tail": lambda rng, size: rng.zipf(1.3, size),
    "all different": lambda rng, size: rng.integers(-(2**63), 2**63 - 1, size),
    "all alike": lambda rng, size: np.full(size, 7, np.uint16),
    "truths": lambda rng, size: rng.random(size) < 0.3,
}


def mixed_counts(data, theta):
    y = np.log1p(np.abs(1.0 * data.y))
    return np.logaddexp(theta.a * y, -((theta.b - y) ** 2)) + special.gammaln(1 + y) + theta.a**2


@pytest.mark.loops("compiler.tallies:_tally")
@pytest.mark.parametrize("n", [48, 61, 300])
@pytest.mark.parametrize("kind", COUNTS)
def test_a_table_of_counts_gives_the_totals_of_the_counts_themselves(kind, n):
    rng = np.random.default_rng(n)
    data, theta = Named(y=COUNTS[kind](rng, (9, n))), rng.normal(size=(9, 2))
    likelihood = compiled(mixed_counts, data)
    plain = likelihood.derivatives(data, theta)
    with hoisting.unchanging(data):
        found = likelihood.derivatives(data, theta)
    wanted = mixed_counts(data, likelihood.space.named(theta)).sum(axis=1)
    np.testing.assert_allclose(found[0], wanted, 1e-12)
    for own, each in zip(found, plain, strict=True):
        np.testing.assert_allclose(own, each, 1e-11, 1e-10)
    for r in range(9):
        with hoisting.unchanging(alone := Named(y=data.y[[r]])):
            for own, whole in zip(likelihood.derivatives(alone, theta[[r]]), found, strict=True):
                np.testing.assert_array_equal(own[0], whole[r])


def of_patterns(data, theta, steps=1):
    y, state = np.log1p(np.abs(1.0 * data.y)), 0
    for z in np.linspace(1, 2, steps):
        state = np.sin(z * y[..., 0] * theta.a - y[..., 1] * theta.b + data.seen + state / 2)
    return state


@pytest.mark.loops("compiler.tallies:_tally_patterns")
@pytest.mark.parametrize("kind", COUNTS)
def test_so_does_a_table_of_patterns(kind):
    rng = np.random.default_rng(0)
    data = Named(y=COUNTS[kind](rng, (5, 61, 2)), seen=rng.random((5, 61)) < 0.5)
    likelihood, theta = compiled(of_patterns, data), rng.normal(size=(5, 2))
    with hoisting.unchanging(data):
        found = likelihood.loglik(data, theta)
        (table,) = hoisting.kept[data].values()
    np.testing.assert_allclose(found, likelihood.logpdf(data, theta).sum(axis=1), 1e-11, 1e-11)
    for r in range(5):
        distinct = set(zip(*data.y[r].T, data.seen[r], strict=True))
        assert np.count_nonzero(vars(table)["times seen"][r]) == len(distinct)
        with hoisting.unchanging(alone := take(data, slice(r, r + 1))):
            assert likelihood.loglik(alone, theta[[r]]) == found[r]


def test_a_long_formula_gives_the_same_numbers_from_its_hasty_kernels():
    rng = np.random.default_rng(0)
    data = Named(y=rng.poisson(2, (5, 20, 2)), seen=rng.random((5, 20)) < 0.5)
    likelihood, theta = compiled(partial(of_patterns, steps=110), data), rng.normal(size=(5, 2))
    value, score, _ = likelihood.derivatives(data, theta)
    np.testing.assert_allclose(value, likelihood.logpdf(data, theta).sum(axis=1), 1e-11)
    np.testing.assert_allclose(likelihood.total_score(data, theta)[1], score, 1e-13)
    np.testing.assert_allclose(np.sum(likelihood.scores(data, theta), axis=2).T, score, 1e-11)
    assert likelihood.compilation(data).program._kernels["gradient", False]._plan.is_hasty


def test_an_impossible_count_makes_its_own_table_impossible():
    data = Named(y=np.array([[0] + [1] * 59, [1] * 60, range(1, 61)]))
    likelihood = compiled(lambda data, theta: theta.a * np.log(data.y) + theta.b, data)
    with hoisting.unchanging(data):
        found = likelihood.loglik(data, np.ones((3, 2)))
    np.testing.assert_allclose(found, [-np.inf, 60, 60 + special.gammaln(61)], 1e-14)
