"""Small inputs that break optimisers, each with its right answer."""

from dataclasses import replace

import numpy as np
import pytest
from engine import assert_mean, cell, estimator, fit, run, scenario
from scipy import stats
from user_models import (
    CarelessStudent,
    HeavyTails,
    Logistic,
    Logit,
    Product,
    Regression,
    Student,
    ZeroInflated,
)

from simstudy import Model, Positive
from simstudy.arrays import Named
from simstudy.engine.blocks import draw
from simstudy.likelihood.sweep import suggested
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of

HAS_ESTIMATE = (Status.CONVERGED, Status.BOUNDARY)


class SizedCounts(Model):
    parameters = {"mean": Positive(4), "size": Positive(10)}

    def sample(self, rng, theta, size):
        return rng.negative_binomial(theta.size, theta.size / (theta.size + theta.mean), size)

    def logpdf(self, data, theta):
        return stats.nbinom.logpmf(data.y, theta.size, theta.size / (theta.size + theta.mean))


def mixture_loglik(y, theta):
    weight, mu0, mu1, sigma0, sigma1 = theta
    first, second = stats.norm.pdf(y, mu0, sigma0), stats.norm.pdf(y, mu1, sigma1)
    return np.log(weight * first + (1 - weight) * second).sum()


def long_em(y, start, iterations):
    """Textbook EM on (R, n) data, written apart from the package."""
    weight, mu0, mu1, sigma0, sigma1 = (np.full((len(y), 1), value) for value in start)
    for _ in range(iterations):
        first = weight * np.exp(-0.5 * ((y - mu0) / sigma0) ** 2) / sigma0
        first /= first + (1 - weight) * np.exp(-0.5 * ((y - mu1) / sigma1) ** 2) / sigma1
        weight = first.mean(axis=1, keepdims=True)
        mu0, mu1 = (np.average(y, 1, share, keepdims=True) for share in (first, 1 - first))
        sigma0 = np.average((y - mu0) ** 2, 1, first, keepdims=True) ** 0.5
        sigma1 = np.average((y - mu1) ** 2, 1, 1 - first, keepdims=True) ** 0.5
    return np.hstack([weight, mu0, mu1, sigma0, sigma1])


@pytest.mark.parametrize(("accelerate", "count"), [(True, 8), (False, 3)])
def test_slow_em_stops_where_a_very_long_run_does(accelerate, count):
    truth, start = (
        scenario("free_mixture", weights=[0.75, 0.25], means=[0, 1.5]),
        [0.5, -1, 2, 1, 1],
    )
    one = cell(truth, 400, count, "em", start=start, accelerate=accelerate)
    data, fits = draw(one, 0, count).y, run(one)
    expected = [
        mixture_loglik(*pair) for pair in zip(data, long_em(data, start, 30_000), strict=True)
    ]
    assert (fits.status == Status.CONVERGED).all()
    np.testing.assert_allclose(fits.loglik, expected, rtol=0, atol=1e-6)


def test_with_ten_starts_the_loglik_is_that_of_the_estimate():
    one = cell(scenario("free_mixture", means=[0, 2]), 60, 40, "em", starts=10)
    fits = run(one)
    assert fits.modes.max() > 1
    for y, theta, loglik in zip(draw(one, 0, 40).y, fits.estimate, fits.loglik, strict=True):
        assert loglik == pytest.approx(mixture_loglik(y, theta), nan_ok=True)


@pytest.mark.parametrize("method", ["em", "newton"])
@pytest.mark.parametrize(
    ("model", "start"), [("mixture", [1e6, 2e6]), ("free_mixture", [0.5, 1e6, 2e6, 1, 1])]
)
def test_an_absurd_start_gives_a_status_or_a_true_maximum(model, start, method):
    one = cell(scenario(model), 100, 10, method, start=start)
    fits = run(one)
    for row in np.flatnonzero(fits.status == Status.CONVERGED):
        score = one.likelihood.derivatives(draw(one, row, row + 1), fits.estimate[row, None])[1]
        assert np.abs(score * fits.se[row]).max() < 1e-6


@pytest.mark.parametrize("method", ["em", "newton"])
def test_a_collapse_is_no_fit(method):
    found = fit(scenario("free_mixture"), method, y=[0.0, 0, 0, 0, 1, 2, 3, 50])
    assert found.status == Status.NO_MAXIMUM
    assert np.isnan(found.estimate).all()


@pytest.mark.parametrize(
    ("means", "sds", "n"), [([2, -2], [1, 1], 1000), ([0, 0], [1, 3], 3000), ([0, 0], [3, 1], 3000)]
)
def test_components_are_matched_to_the_truth(means, sds, n):
    truth = scenario("free_mixture", means=means, sds=sds)
    fits = run(cell(truth, n, 150, "em"))
    assert (np.abs(np.median(fits.estimate, axis=0) - truth.theta) < np.median(fits.se, 0)).all()
    assert_mean((fits.low <= truth.theta) & (truth.theta <= fits.high), 0.95, 0.01)


@pytest.mark.parametrize("settings", [{}, {"accelerate": False}])
@pytest.mark.parametrize(
    ("model", "start"), [("mixture", [1, 1]), ("free_mixture", [0.5, 1, 1, 1, 1])]
)
def test_a_saddle_is_not_called_converged(model, start, settings):
    one = cell(scenario(model), 200, 20, "em", start=start, **settings)
    fits, best = run(one), run(cell(scenario(model), 200, 20, "em"))
    converged = fits.status == Status.CONVERGED
    means = fits.estimate[:, [0, 1] if model == "mixture" else [1, 2]]
    assert (np.ptp(means[converged], axis=1) > 1).all()
    assert set(fits.status[~converged]) <= {Status.SINGULAR}
    assert (fits.loglik <= best.loglik + 1e-8).all()


def regression_data():
    rng = np.random.default_rng(5)
    year = rng.integers(2008, 2015, 80).astype(float)
    return year, 0.3 * (year - 2011) + rng.normal(0.5, 1, 80)


@pytest.mark.parametrize("method", ["mle", "em", "newton"])
def test_a_duplicated_covariate_is_singular(method):
    year, y = regression_data()
    x = np.column_stack([year - 2011, year - 2011])
    found = fit(scenario("tobit", beta=[0, 1, 1]), method, y=np.maximum(y, 0), x=x)
    assert found.status == Status.SINGULAR
    assert np.isnan(found.estimate).all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("method", ["em", "newton"])
def test_tobit_slopes_do_not_depend_on_origin_or_units(method, unit):
    year, y = regression_data()
    truth, y = scenario("tobit"), np.maximum(y, 0)
    centred = fit(truth, method, y=y, x=year[:, None] - 2011)
    raw = fit(truth, method, y=unit * y, x=year[:, None])
    np.testing.assert_allclose(raw.estimate[1:] / unit, centred.estimate[1:], rtol=1e-7)
    np.testing.assert_allclose(raw.se[1:] / unit, centred.se[1:], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_numerical_route_gives_least_squares_on_years_in_any_units(unit):
    year, y = regression_data()
    found, line = fit(scenario(Regression), y=unit * y, x=year), stats.linregress(year, y)
    assert found.status == Status.CONVERGED
    assert found.estimate[1] / unit == pytest.approx(line.slope, abs=1e-4 * line.stderr)
    assert found.se[1] / unit == pytest.approx(line.stderr * (78 / 80) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-6), (0, 1e6), (1e6, 1), (-3, 1e-4)])
def test_the_numerical_route_matches_scipy_in_any_units(origin, unit):
    y = np.random.default_rng(2).logistic(size=50)
    found, plain = (fit(scenario(Logistic), y=values) for values in (origin + unit * y, y))
    expected = stats.logistic.fit(y)
    np.testing.assert_allclose((found.estimate - [origin, 0]) / unit, expected, atol=1e-5)
    np.testing.assert_allclose(found.se / unit, plain.se, rtol=1e-4)


@pytest.mark.parametrize("method", ["mle", "em", "newton"])
@pytest.mark.parametrize("known", [[], ["sigma"]])
def test_with_every_observation_censored_there_is_no_maximum(method, known):
    truth, x = scenario("censored_normal", known=known), np.linspace(-1, 2, 9)[:, None]
    assert fit(truth, method, y=np.full(9, 0.5), event=np.zeros(9)).status == Status.NO_MAXIMUM
    assert (
        fit(scenario("tobit", known=known), method, y=np.zeros(9), x=x).status == Status.NO_MAXIMUM
    )


@pytest.mark.parametrize("method", ["em", "newton"])
def test_a_line_through_the_only_two_uncensored_points_has_no_maximum(method):
    x = np.array([-2, -1.5, -1, 0, 1, 2])[:, None]
    found = fit(scenario("tobit"), method, y=[0, 0, 0, 0, 0.3, 1.7], x=x)
    assert found.status == Status.NO_MAXIMUM


@pytest.mark.parametrize("model", [Student, CarelessStudent])
def test_a_start_is_found_for_a_parameter_above_two(model):
    one = cell(scenario(model), 500, 20)
    fits, grid = run(one), np.geomspace(2.01, 200, 300)[:, None]
    assert (fits.status == Status.CONVERGED).all()
    for y, loglik in zip(draw(one, 0, 20).y, fits.loglik, strict=True):
        assert loglik >= stats.t.logpdf(y, grid, scale=np.sqrt(1 - 2 / grid)).sum(axis=1).max()


def test_small_beta_samples_match_scipy():
    one = cell(scenario("scipy", distribution="beta", params={"a": 1, "b": 2}), 10, 200)
    fits = run(one)
    assert (fits.status == Status.CONVERGED).all()
    expected = [stats.beta.fit(y, floc=0, fscale=1)[:2] for y in draw(one, 0, 200).y]
    np.testing.assert_allclose(fits.estimate, expected, rtol=1e-5)


def test_beta_with_free_ends_finishes_and_counts_its_failures():
    params = {"a": 1, "b": 2, "loc": 0, "scale": 1}
    fits = run(cell(scenario("scipy", distribution="beta", params=params), 10, 12))
    failed = ~np.isin(fits.status, HAS_ESTIMATE)
    assert failed.any()  # with a < 1 the likelihood has a pole at the least observation
    assert not fits.has_estimate[failed].any()


@pytest.mark.parametrize("method", ["mle", "newton"])
def test_cauchy_finds_the_global_mode(method):
    found = fit(scenario("cauchy"), method, y=[-10.0, -9, 9, 10, 11])
    assert found.estimate[0] == pytest.approx(9.9, abs=0.1)


def test_separated_data_have_no_maximum_and_the_others_have_one():
    one = cell(scenario(Logit), 12, 500)
    data = draw(one, 0, 500)
    ones, zeros = (np.where(data.y == value, data.x, np.nan) for value in (1, 0))
    overlap = (ones[:, :, None] < zeros[:, None]).any(axis=(1, 2))
    overlap &= (ones[:, :, None] > zeros[:, None]).any(axis=(1, 2))
    expected = np.where(overlap, Status.CONVERGED, Status.NO_MAXIMUM)
    np.testing.assert_array_equal(run(one).status, expected)


@pytest.mark.parametrize(
    ("truth", "count"),
    [
        (scenario("negative_binomial", size=10), 2000),
        (scenario("scipy", distribution="nbinom", params={"n": 4.5, "p": 0.6}), 200),
    ],
)
def test_a_negative_binomial_has_a_maximum_only_if_overdispersed(truth, count):
    one = cell(truth, 15, count)
    y, fits = draw(one, 0, count).y, run(one)
    excess = 15 * (y * y).sum(axis=1) - y.sum(axis=1) ** 2 - 15 * y.sum(axis=1)
    np.testing.assert_array_equal(fits.status == Status.CONVERGED, excess > 0)


def test_too_few_zeros_put_the_estimate_on_the_boundary():
    one = cell(scenario(ZeroInflated, zero=0.05), 30, 300)
    y, fits = draw(one, 0, 300).y, run(one)
    too_few = (y == 0).mean(axis=1) < np.exp(-y.mean(axis=1))
    np.testing.assert_array_equal(fits.status, np.where(too_few, Status.BOUNDARY, Status.CONVERGED))
    assert (fits.estimate[too_few, 0] == 0).all()
    np.testing.assert_allclose(fits.estimate[too_few, 1], y[too_few].mean(axis=1), rtol=1e-6)


@pytest.mark.loops("estimators.ascent", "likelihood.steps", "numerics.space")
def test_several_climbs_tell_a_maximum_from_an_edge_and_from_none():
    counts = np.array([[0, 0, 0, 0, 3, 4, 2], [1, 2, 3, 1, 2, 0, 1], [0] * 7])
    likelihood = likelihood_of(scenario(ZeroInflated))
    with np.errstate(all="ignore"):
        fits = estimator(starts=3).fit(likelihood, Named(y=counts))
    assert list(fits.status[:2]) == [Status.CONVERGED, Status.BOUNDARY]
    assert fits.status[2] not in HAS_ESTIMATE or fits.estimate[2, 0] == 1
    zero, rate = fits.estimate[0]
    assert (rate / -np.expm1(-rate), (1 - zero) * rate) == pytest.approx((3, 9 / 7))


@pytest.mark.loops("likelihood.sweep")
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_start_for_one_mode_is_near_it_in_any_units(unit):
    truth = scenario("scipy", distribution="gumbel_r", params={"loc": 3, "scale": 2})
    likelihood = replace(likelihood_of(truth), one_mode=True)
    y = unit * np.random.default_rng(0).gumbel(3, 2, (3, 40))
    with np.errstate(all="ignore"):
        start = likelihood.space.constrain(suggested(likelihood, Named(y=y), np.arange(3)))
    wanted = np.array([stats.gumbel_r.fit(own / unit) for own in y])
    np.testing.assert_allclose(start / unit, wanted, atol=1.5)


def test_a_climb_towards_the_normal_law_ends_before_it_is_lost_in_rounding():
    truth = scenario("scipy", distribution="t", params={"df": 30, "loc": 0, "scale": 1})
    one = cell(truth, 100, 200)
    fits, kurtosis = run(one), stats.kurtosis(draw(one, 0, 200).y, axis=1)
    assert (fits.status[kurtosis < -0.01] == Status.NO_MAXIMUM).all()
    assert (fits.status[kurtosis > 0.01] == Status.CONVERGED).all()
    assert fits.iterations.max() < 100


def test_of_many_climbs_towards_the_poisson_law_none_passes_rounding_off_as_a_peak():
    one = cell(scenario(SizedCounts), 15, 4000)
    data = draw(one, 0, 4000)
    excess = 15 * (data.y**2).sum(axis=1) - data.y.sum(axis=1) ** 2 - 15 * data.y.sum(axis=1)
    with np.errstate(all="ignore"):
        fits = one.estimator.fit(replace(one.likelihood, one_mode=False), data)
    assert (fits.status[excess > 0] == Status.CONVERGED).all()
    assert Status.CONVERGED not in fits.status[excess < 0]
    assert (fits.status[excess < 0] == Status.NO_MAXIMUM).mean() > 0.99


def test_no_peak_of_students_law_is_reported_below_its_normal_limit():
    one = cell(scenario(HeavyTails), 20, 4000)
    fits, y = run(one), draw(one, 0, 4000).y
    limit = stats.norm.logpdf(y, y.mean(1, keepdims=True), y.std(1, keepdims=True)).sum(axis=1)
    assert (fits.loglik > limit - 1e-6)[fits.status == Status.CONVERGED].all()


def test_a_curved_ridge_is_singular():
    assert (run(cell(scenario(Product), 30, 50)).status == Status.SINGULAR).all()


@pytest.mark.parametrize("n", [5, 300])
@pytest.mark.parametrize(
    ("family", "params"),
    [
        ("uniform", {"loc": -3, "scale": 2}),
        ("expon", {"loc": 100, "scale": 0.1}),
        ("pareto", {"b": 3, "scale": 2}),
    ],
)
def test_a_maximum_on_a_moving_edge_is_found(family, params, n):
    one = cell(scenario("scipy", distribution=family, params=params), n, 40)
    fits, y = run(one), draw(one, 0, 40).y
    least = y.min(axis=1)
    expected = {
        "uniform": [least, np.ptp(y, axis=1)],
        "expon": [least, y.mean(axis=1) - least],
        "pareto": [1 / np.log(np.abs(y / least[:, None])).mean(axis=1), least],
    }
    assert (fits.status == Status.CONVERGED).all()
    np.testing.assert_allclose(fits.estimate, np.transpose(expected[family]), rtol=1e-4)
