"""Models from applied fields, written as their users write them."""

import numpy as np
import pandas as pd
import pytest
from engine import cell, run, scenario
from scipy import optimize, special, stats

import simstudy
from simstudy import Interval, Model, Positive, Real
from simstudy.arrays import Named
from simstudy.design.describe import describe
from simstudy.engine.blocks import draw
from simstudy.errors import InputError
from simstudy.records import Status
from simstudy.theory.information import information

CRITICAL = stats.chi2.ppf(0.95, 1)


class Banded(Model):
    """Its draws at values near 0 never leave the first band."""

    parameters = {"mean": Positive(3000)}
    bands = np.array([0, 1000, 2500, 5000, np.inf])

    def sample(self, rng, theta, size):
        return np.digitize(rng.exponential(theta.mean, size), self.bands) - 1

    def logpdf(self, data, theta):
        chances = np.diff(stats.expon.cdf(self.bands, scale=np.asarray(theta.mean)[..., None]))
        return np.log(np.take_along_axis(chances, data.y[..., None], -1)[..., 0])


class UncompiledBanded(Banded):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta) + 0 * len(np.nonzero(data.y))


@pytest.mark.parametrize("model", [Banded, UncompiledBanded])
def test_the_predicted_bias_of_a_law_that_ends_with_its_table(model):
    x = Banded.bands[:-1] / 3000
    tails = np.exp(-x) * [x**0, x / 3000, x * (x - 2) / 3000**2]
    chance, slope, bend = -np.diff(tails, append=0)
    wanted = -(slope * bend / chance).sum() / (2 * (slope**2 / chance).sum() ** 2) / 50
    (estimand,) = describe(cell(scenario(model), 50, 1)).estimands
    assert estimand.second_order == pytest.approx(wanted, 1e-4)


class Causes(Model):
    parameters = {"rate": Positive([1, 2])}

    def sample(self, rng, theta, size):
        times = rng.exponential(1 / theta.rate, (*size, 2))
        return {"y": times.min(axis=-1), "cause": times.argmin(axis=-1)}

    def logpdf(self, data, theta):
        first, second = np.moveaxis(theta.rate, -1, 0)
        own = np.choose(data.cause, [first, second]) + 0 * len(np.nonzero(data.y))
        return np.log(own) - (first + second) * data.y


def test_a_whole_response_beside_a_real_one_is_never_passed_as_floats():
    one = cell(scenario(Causes), 40, 5, "cox_snell")
    assert set(run(one).status) == {Status.CONVERGED}


class Truncated(Model):
    """Its formula runs on below the threshold."""

    parameters = {"mean": Positive(2)}

    def sample(self, rng, theta, size):
        return stats.expon.rvs(3.5, np.full(size, theta.mean), random_state=rng)

    def logpdf(self, data, theta):
        return (3.5 - data.y) / theta.mean - np.log(theta.mean)


def test_a_truncated_law_has_its_information_by_quadrature():
    found = information(scenario(Truncated))
    assert found.relative_mcse == 0
    assert found.matrix[0, 0] == pytest.approx(1 / 4, 1e-6)


def test_scipy_may_drop_the_axis_of_a_lone_data_set():
    assert scenario(Truncated).sample(np.random.default_rng(0), (1, 7)).y.shape == (1, 7)


class Diagnosis(Model):
    parameters = {
        "ill": Interval(0, 1, 0.35),
        "sensitivity": Interval(0, 1, [0.9, 0.8, 0.85, 0.75]),
        "specificity": Interval(0, 1, [0.9, 0.85, 0.8, 0.9]),
    }

    def sample(self, rng, theta, size):
        ill = rng.random((*size, 1)) < theta.ill
        return rng.random((*size, 4)) < np.where(ill, theta.sensitivity, 1 - theta.specificity)

    def logpdf(self, data, theta):
        ill = np.where(data.y, theta.sensitivity, 1 - theta.sensitivity).prod(axis=-1)
        well = np.where(data.y, 1 - theta.specificity, theta.specificity).prod(axis=-1)
        return np.log(theta.ill * ill + (1 - theta.ill) * well)


@pytest.mark.slow
def test_latent_classes_keep_their_labels_also_on_an_edge():
    fits = run(cell(scenario(Diagnosis), 60, 300))
    assert (fits.status == Status.BOUNDARY).mean() > 0.3
    assert (fits.estimate[:, 1:].mean(axis=1) > 0.5).all()


class ReactionTimes(Model):
    """It tends to the exponential law and to the normal one, where SciPy loses its digits."""

    parameters = {"mu": Real(400), "sigma": Positive(40), "tau": Positive(100)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.mu, theta.sigma, size) + rng.exponential(theta.tau, size)

    def logpdf(self, data, theta):
        return stats.exponnorm.logpdf(data.y, theta.tau / theta.sigma, theta.mu, theta.sigma)


def test_a_profile_limit_lies_on_the_highest_branch():
    one = cell(scenario(ReactionTimes), 50, 100, inference=("profile",))
    fits = run(one)
    rows = fits.status == Status.CONVERGED
    fits, y = fits.take(rows), draw(one, 0, 100).y[rows]
    exponential = stats.expon.logpdf(y, y.min(axis=1, keepdims=True), fits.high[:, [2]])
    deviance = 2 * (fits.loglik - exponential.sum(axis=1))
    assert deviance.min() > CRITICAL - 0.02
    assert (deviance < CRITICAL + 0.02).any()
    assert np.isfinite([fits.low, fits.high]).all()


class Lapses(Model):
    parameters = {"level": Positive(1), "slope": Positive(2.5), "lapse": Interval(0, 0.2, 0.04)}

    def sample(self, rng, theta, size):
        x = rng.choice(np.geomspace(0.25, 4, 7), size)
        return {"y": rng.binomial(10, self.chance(x, theta)), "x": x}

    def chance(self, x, theta):
        return 0.5 + (0.5 - theta.lapse) * -np.expm1(-((x / theta.level) ** theta.slope))

    def logpdf(self, data, theta):
        chance = self.chance(data.x, theta)
        return special.xlogy(data.y, chance) + special.xlog1py(10 - data.y, -chance)


@pytest.mark.slow
def test_no_grid_finds_a_higher_branch_at_a_profile_limit():
    one = cell(scenario(Lapses), 100, 200, inference=("profile",))
    fits, data = run(one), draw(one, 0, 200)
    level, slope = (each.reshape(-1, 1) for each in np.exp(np.mgrid[-0.5:0.5:60j, 0:3:40j]))
    for r in np.flatnonzero((fits.status == Status.CONVERGED) & (fits.low[:, 2] > 0)):
        theta = Named(level=level, slope=slope, lapse=fits.low[r, 2])
        heights = Lapses().logpdf(Named(x=data.x[r], y=data.y[r]), theta).sum(axis=1)
        assert 2 * (fits.loglik[r] - heights.max()) > CRITICAL - 0.01


class Inspected(Model):
    parameters = {"mean": Positive(3)}

    def sample(self, rng, theta, size):
        last = np.minimum(np.floor(rng.exponential(theta.mean, size)), 4)
        return {"y": last, "next": np.where(last == 4, np.inf, last + 1)}

    def logpdf(self, data, theta):
        return np.log(np.exp(-data.y / theta.mean) - np.exp(-data.next / theta.mean))


class AlwaysFailed(Inspected):
    def sample(self, rng, theta, size):
        return {"y": (last := np.floor(rng.exponential(theta.mean, size))), "next": last + 1}


def test_fit_takes_infinite_ends_of_intervals_if_the_model_draws_them():
    frame = pd.DataFrame({"y": [0, 1, 1, 3, 4, 4], "next": [1, 2, 2, 4, np.inf, np.inf]})
    keys = {"y": "y", "columns": {"next": "next"}, "isolate": False}
    wanted = optimize.brentq(lambda mean: np.exp(-1 / mean) - 13 / 17, 1, 9)
    assert simstudy.fit(frame, model=Inspected, **keys).table.estimate.item() == pytest.approx(
        wanted
    )
    with pytest.raises(InputError, match=r"'next' is infinite, but .* draws no infinite values"):
        simstudy.fit(frame, model=AlwaysFailed, **keys)
