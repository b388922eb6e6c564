"""Users' models and pairings for which a careless calculation gives a plausible, wrong law."""

from dataclasses import replace

import numpy as np
import pytest
from engine import assert_mean, cell, run, scenario
from scipy import integrate, special, stats
from user_models import Logit, Regression, Weibull

from simstudy import InputError, Interval, Model, NonNegative, Positive, Real, check_model
from simstudy.arrays import Named
from simstudy.design.describe import describe
from simstudy.engine.refusals import refusal_of
from simstudy.records import Assumption
from simstudy.theory.regularity import likelihood_of

DESIGNS = {
    "grid": lambda n: np.linspace(0, 1, n),
    "trend": lambda n: np.arange(n) * 1.0,
    "three treated": lambda n: (np.arange(n) < 3) * 1.0,
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_inside_sample_gets_the_information_of_its_own_n(name):
    class Fixed(Regression):
        def sample(self, rng, theta, size):
            x = np.tile(DESIGNS[name](size[1]), (size[0], 1))
            return {"y": rng.normal(theta.intercept + theta.slope * x, theta.sigma), "x": x}

    x = np.column_stack([np.ones(10), DESIGNS[name](10)])
    record = describe(cell(scenario(Fixed, known=["sigma"]), 10, 1))
    np.testing.assert_allclose(record.covariance, np.linalg.inv(x.T @ x), rtol=5e-3)
    assert not record.broken


def test_a_design_that_is_cut_short_gets_the_information_of_the_rows_used():
    x = np.array([[0.0], [1], [2], [9]])
    truth = replace(scenario("tobit", beta=[50, 1], known=["sigma"]), design=Named(x=x))
    used = np.column_stack([np.ones(3), x[:3]])
    covariance = describe(cell(truth, 3, 1)).covariance
    np.testing.assert_allclose(covariance, np.linalg.inv(used.T @ used), rtol=5e-3)


def test_a_density_that_looks_at_an_observations_place_is_refused():
    class Trend(Model):
        parameters = {"slope": Real(1)}

        def sample(self, rng, theta, size):
            return rng.normal(theta.slope * np.arange(size[1]), 1, size)

        def logpdf(self, data, theta):
            return -((data.y - theta.slope * np.arange(data.y.shape[1])) ** 2) / 2

    with pytest.raises(AssertionError, match="depends on its place"):
        check_model(Trend)


class BrokenStick(Model):
    parameters = {"knot": Interval(0, 1, 0.4), "rise": Real(5)}

    def mean(self, x, theta):
        return theta.rise * np.maximum(x - theta.knot, 0)

    def sample(self, rng, theta, size):
        x = rng.random(size)
        return {"y": rng.normal(self.mean(x, theta)), "x": x}

    def logpdf(self, data, theta):
        return -((data.y - self.mean(data.x, theta)) ** 2) / 2


class Step(BrokenStick):
    def mean(self, x, theta):
        return theta.rise * (x > theta.knot)


class Cusp(Model):
    parameters = {"centre": Real(0)}

    def sample(self, rng, theta, size):
        return theta.centre + rng.gamma(2.5, 1, size) ** 2.5 * rng.choice([-1, 1], size)

    def logpdf(self, data, theta):
        return -(np.abs(data.y - theta.centre) ** 0.4)


class HeavyCovariate(Model):
    parameters = {"slope": Real(1)}

    def sample(self, rng, theta, size):
        x = rng.standard_cauchy(size)
        return {"y": rng.normal(theta.slope * x), "x": x}

    def logpdf(self, data, theta):
        return -((data.y - theta.slope * data.x) ** 2) / 2


class ExtraSpread(Model):
    parameters = {"tau": NonNegative(0)}

    def sample(self, rng, theta, size):
        return rng.normal(0, np.hypot(1, theta.tau), size)

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, 0, np.hypot(1, theta.tau))


@pytest.mark.parametrize("rise", [2, 5, 100])
def test_a_faint_kink_is_noticed(rise):
    likelihood = likelihood_of(scenario(BrokenStick, rise=rise))
    assert (likelihood.smooth, likelihood.fixed_support) == (False, True)


def test_intervals_at_a_kink_cover():
    fits = run(cell(scenario(BrokenStick), 500, 200))
    assert_mean((fits.low <= [0.4, 5]) & (fits.high >= [0.4, 5]), 0.95)


@pytest.mark.parametrize(
    "truth", [scenario(Logit, slope=30), scenario(Weibull, shape=0.1), scenario(HeavyCovariate)]
)
def test_a_steep_but_smooth_density_is_regular(truth):
    assert likelihood_of(truth).regular


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Step, "not finite"),
        (Cusp, "not finite"),
        (HeavyCovariate, "not finite"),
        (ExtraSpread, "singular"),
    ],
)
def test_infinite_or_zero_information_gives_no_law(model, reason):
    assert reason in describe(cell(scenario(model), 50, 1)).no_law


def test_the_delta_method_needs_a_slope():
    class Derived(Model):
        parameters = {"mu": Real(0)}

        def sample(self, rng, theta, size):
            return rng.normal(theta.mu, 1, size)

        def logpdf(self, data, theta):
            return stats.norm.logpdf(data.y - theta.mu)

        def derived(self, theta):
            return {"cube": theta.mu**3, "part": np.maximum(theta.mu, 0), "exp": np.exp(theta.mu)}

    variances = [
        estimand.variance for estimand in describe(cell(scenario(Derived), 1, 1)).estimands
    ]
    assert variances == [pytest.approx(1), None, None, pytest.approx(1)]


def test_heavy_tails_are_noticed_also_in_simulated_expectations():
    class HeavyErrors(Regression):
        def sample(self, rng, theta, size):
            x = rng.standard_normal(size)
            return {"y": theta.intercept + theta.slope * x + rng.standard_t(3, size), "x": x}

    with pytest.raises(InputError, match="too heavy"):
        describe(cell(scenario(HeavyErrors), 9, 1, assumed=scenario(Regression)))


def test_rare_events_count_in_a_pseudo_true_value():
    [rate] = describe(
        cell(scenario("bernoulli", p=3e-5), 9, 1, assumed=scenario("poisson"))
    ).estimands
    assert rate.target == pytest.approx(3e-5, rel=1e-4)
    truth = scenario("free_mixture", weights=[0.99997, 0.00003], means=[0, 1000])
    mu, sigma, *_ = describe(cell(truth, 9, 1, assumed=scenario("normal"))).estimands
    assert mu.target == pytest.approx(0.03, abs=4 * mu.target_mcse)
    assert sigma.target == pytest.approx(31**0.5, abs=4 * sigma.target_mcse)


def test_a_model_of_rare_events_passes_its_checks():
    class Rare(Model):
        parameters = {"p": Interval(0, 1, 1e-6)}

        def sample(self, rng, theta, size):
            return 1 * (rng.random(size) < theta.p)

        def logpdf(self, data, theta):
            return special.xlogy(data.y, theta.p) + special.xlog1py(1 - data.y, -theta.p)

    check_model(Rare)


@pytest.mark.parametrize(
    ("model", "assumed", "targets"),
    [("exponential", "gamma", [1, 2]), ("mixture", "free_mixture", [0.3, 0, 2.5, 1, 1])],
)
def test_a_wider_family_that_holds_the_truth_is_not_misspecified(model, assumed, targets):
    one = cell(scenario(model), 9, 1, assumed=scenario(assumed))
    record = describe(one)
    assert (refusal_of(one), record.misspecified) == (None, False)
    assert Assumption.RIGHT_MODEL not in record.broken
    assert [estimand.target for estimand in record.estimands] == targets


def test_a_periodic_location_is_taken_near_its_target():
    truth = scenario("scipy", distribution="vonmises", params={"kappa": 2, "loc": 1})
    assert np.abs(run(cell(truth, 100, 30)).estimate[:, 1] - 1).max() < 1


def test_tobit_information_where_censoring_sets_in_steeply():
    def by_intercept(x):
        z = (-2 + 10 * x) / 0.05
        hazard = np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))
        return (stats.norm.cdf(z) + stats.norm.pdf(z) * (hazard - z)) * stats.norm.pdf(x) / 0.05**2

    expected = integrate.quad(by_intercept, -1, 9, points=[0.15, 0.2, 0.25])[0]
    truth = scenario("tobit", beta=[-2, 10], sigma=0.05, known=["beta1", "sigma"])
    assert describe(cell(truth, 1, 1)).covariance == [[pytest.approx(1 / expected)]]


class NearlyPoisson(Model):
    """SciPy's density is a difference of log Γ, which loses its digits as the size grows."""

    parameters = {"mean": Positive(3), "size": Positive(1)}

    def sample(self, rng, theta, size):
        return rng.poisson(rng.gamma(theta.size, theta.mean / theta.size, size))

    def logpdf(self, data, theta):
        return stats.nbinom.logpmf(data.y, theta.size, theta.size / (theta.size + theta.mean))


def test_rounding_in_a_density_fails_no_check_and_hides_no_fault():
    class Overdrawn(NearlyPoisson):
        def sample(self, rng, theta, size):
            return rng.poisson(1.02 * theta.mean, size)

    check_model(NearlyPoisson, size=1e6)
    with pytest.raises(AssertionError, match="for mean, the mean score"):
        check_model(Overdrawn, size=1e6)
