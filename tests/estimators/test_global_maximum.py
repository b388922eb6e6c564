"""The default search against one with many more starts, some of them at and around the truth.

THOROUGH=1 compares thousands of data sets.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
from engine import cell, scenario
from scipy import special, stats
from user_models import BetaGeometric

from simstudy import Interval, Model, Positive, Real
from simstudy.arrays import Named
from simstudy.engine.blocks import draw
from simstudy.estimators.mle import MLE
from simstudy.likelihood.starts import observation_scale
from simstudy.records import Status

SETS, STARTS = (2000, 12) if os.environ.get("THOROUGH") else (60, 2)


class Hinge(Model):
    parameters = {"level": Real(1), "slope": Real(1), "knot": Real(1005), "sd": Positive(1)}

    def sample(self, rng, theta, size):
        x = rng.uniform(1000, 1010, size)
        return {"y": rng.normal(self.mean(x, theta), theta.sd), "x": x}

    def mean(self, x, theta):
        return theta.level + theta.slope * np.maximum(x - theta.knot, 0)

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, self.mean(data.x, theta), theta.sd)


class Counts(Model):
    """A negative binomial regression."""

    parameters = {"beta": Real([1, 0.5, -0.3]), "size": Positive(2)}

    def sample(self, rng, theta, size):
        x = rng.standard_normal((*size, 2))
        mean = np.exp(theta.beta[0] + x @ theta.beta[1:])
        return {"y": rng.negative_binomial(theta.size, theta.size / (theta.size + mean)), "x": x}

    def logpdf(self, data, theta):
        mean = np.exp(theta.beta[..., 0] + (data.x * theta.beta[..., 1:]).sum(axis=-1))
        return stats.nbinom.logpmf(data.y, theta.size, theta.size / (theta.size + mean))


class FewSlow(Model):
    """Either component can explain the bulk of the waits, each at a mode of its own."""

    parameters = {"share": Interval(0, 1, 0.05), "mean": Positive(7)}

    def slow_share(self, theta):
        return theta.share

    def sample(self, rng, theta, size):
        is_slow = rng.random(size) < self.slow_share(theta)
        return rng.exponential(theta.mean * np.where(is_slow, 10, 1))

    def logpdf(self, data, theta):
        quick, slow = (stats.expon.pdf(data.y, 0, k * theta.mean) for k in (1, 10))
        return np.log((1 - self.slow_share(theta)) * quick + self.slow_share(theta) * slow)


class FewSlowByLogit(FewSlow):
    parameters = {"logit": Real(-3), "mean": Positive(7)}

    def slow_share(self, theta):
        return special.expit(theta.logit)


class Outliers(Model):
    """Many of its data sets have no outlier, and a weight of 0 is then nearly the best."""

    parameters = {"share": Interval(0, 1, 0.02), "centre": Real(0), "far": Real(3)}

    def sample(self, rng, theta, size):
        return rng.normal(np.where(rng.random(size) < theta.share, theta.far, theta.centre))

    def logpdf(self, data, theta):
        bulk, far = (stats.norm.pdf(data.y, mean) for mean in (theta.centre, theta.far))
        return np.log((1 - theta.share) * bulk + theta.share * far)


class Maxima(Model):
    """It has no value at a shape of 0, and a pole beyond −1."""

    parameters = {"mode": Real(10), "scale": Positive(2), "shape": Real(0.15)}

    def sample(self, rng, theta, size):
        return (
            theta.mode
            + theta.scale * (rng.exponential(size=size) ** -theta.shape - 1) / theta.shape
        )

    def logpdf(self, data, theta):
        z = 1 + theta.shape * (data.y - theta.mode) / theta.scale
        inside = -np.log(theta.scale) - (1 + 1 / theta.shape) * np.log(z) - z ** (-1 / theta.shape)
        return np.where(z > 0, inside, -np.inf)


class Passages(Model):
    """An inverse Gaussian regression. Where its means are all but infinite there are low peaks."""

    parameters = {"beta": Real([1.5, 0.3, -0.2, 0.1]), "shape": Positive(10)}

    def sample(self, rng, theta, size):
        x = rng.standard_normal((*size, 3))
        return {"y": rng.wald(np.exp(theta.beta[0] + x @ theta.beta[1:]), theta.shape), "x": x}

    def logpdf(self, data, theta):
        mean = np.exp(theta.beta[..., 0] + (data.x * theta.beta[..., 1:]).sum(axis=-1))
        return stats.invgauss.logpdf(data.y, mean / theta.shape, scale=theta.shape)


def shortfalls(one, starts):
    """How far each fit ends below the highest peak that climbs from near the truth reach."""
    data, space, rows = draw(one, 0, SETS), one.likelihood.space, np.arange(SETS)
    likelihood, rng = replace(one.likelihood, one_mode=False), np.random.default_rng(0)
    truth = np.tile(space.unconstrain(one.scenario.theta[None]), (SETS, 1))
    best = np.full(SETS, -np.inf)
    with np.errstate(all="ignore"):
        spread = observation_scale(likelihood, data, truth)
        for reach in np.linspace(0, 1.5, starts):
            start = space.clip(truth + reach * spread * rng.standard_normal(truth.shape))
            end = MLE().climb(likelihood, data, rows, start)
            counts = end.is_peak
            if likelihood.model.offers("collapsed"):
                theta = space.named(space.constrain(end.u))
                counts &= ~likelihood.model.collapsed(theta, one.n).ravel()
            best = np.where(counts, np.maximum(best, end.loglik), best)
        return best - one.estimator.fit(one.likelihood, data).loglik


def family(name, **params):
    return scenario("scipy", distribution=name, params=params)


@pytest.mark.parametrize(
    ("truth", "n"),
    [
        (scenario(Hinge), 100),
        (scenario(Counts), 200),
        (scenario(FewSlow), 100),
        (scenario(FewSlowByLogit), 100),
        (scenario(Outliers), 100),
        (scenario(Maxima), 30),
        (scenario(Passages), 200),
        (family("skewnorm", a=3, loc=0, scale=1), 100),
        (family("gennorm", beta=1.5, loc=0, scale=1), 100),
        (family("pareto", b=3, loc=0, scale=1), 100),
    ],
    ids=[
        "hinge",
        "counts",
        "weight",
        "logit",
        "outliers",
        "maxima",
        "passages",
        "skewnorm",
        "gennorm",
        "pareto",
    ],
)
def test_more_starts_find_nothing_higher(truth, n):
    gaps = shortfalls(cell(truth, n, SETS), STARTS)
    print(f"{(gaps > 1e-5).sum()} of {SETS} end lower, by at most {gaps.max():.2g}")
    assert (gaps > 0.01).mean() <= 0.001


def test_second_modes_that_only_small_samples_have_cost_large_ones_no_climbs():
    location = family("cauchy", loc=0)
    assert not cell(location, 40, 1).likelihood.one_mode
    assert cell(location, 400, 1).likelihood.one_mode


@pytest.mark.parametrize(
    ("weight", "means", "sds", "n", "most"),
    [(0.1, [0, 1], [0.05, 3], 300, 0), (0.04, [1, 0], [0.1, 1], 200, 0.02)],
)
def test_a_tiny_narrow_component_is_found(weight, means, sds, n, most):
    truth = scenario("free_mixture", weights=[weight, 1 - weight], means=means, sds=sds)
    gaps = shortfalls(cell(truth, n, SETS, "em"), 1)
    print(f"{(gaps > 1e-5).sum()} of {SETS} end lower, by at most {gaps.max():.2g}")
    assert (gaps > 1e-5).mean() <= most


def test_a_scale_far_from_one_costs_no_long_climb():
    one = cell(family("fatiguelife", c=0.5, scale=130), 100, SETS)
    with np.errstate(all="ignore"):
        assert one.estimator.fit(one.likelihood, draw(one, 0, SETS)).iterations.mean() < 7


def test_extremes_take_one_short_climb_though_a_few_run_into_a_pole():
    one = cell(scenario(Maxima), 100, SETS)
    assert one.likelihood.one_mode
    with np.errstate(all="ignore"):
        assert one.estimator.fit(one.likelihood, draw(one, 0, SETS)).iterations.mean() < 7


@pytest.mark.slow
def test_the_pole_of_a_few_extremes_is_never_taken_for_a_maximum():
    one = cell(scenario(Maxima, mode=300, scale=40, shape=-0.5), 12, 300)
    with np.errstate(all="ignore"):
        fits = one.estimator.fit(one.likelihood, draw(one, 0, 300))
    assert (fits.estimate[fits.status == Status.CONVERGED, 2] > -1).all()
    assert 0.05 < (fits.status == Status.NO_MAXIMUM).mean() < 0.5


class PassagesThatReadsN(Passages):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta) + np.zeros(data.y.shape)


def test_low_peaks_are_overlooked_only_where_a_second_start_confirms_the_first():
    assert cell(scenario(Passages), 100, 1).likelihood.one_mode
    assert not cell(scenario(PassagesThatReadsN), 100, 1).likelihood.one_mode


def test_where_small_samples_have_other_peaks_a_second_start_saves_a_misled_first():
    likelihood = replace(cell(family("cauchy", loc=0), 400, 1).likelihood, has_hidden_modes=False)
    y = np.random.default_rng(0).standard_cauchy((5, 400))
    y[:, :16] += 300
    y[:, 300:] = 300 + y[:, 300:] / 100  # a lower peak, to which the first few lead
    with np.errstate(all="ignore"):
        misled = MLE().fit(replace(likelihood, has_rare_modes=False), Named(y=y))
        fits = MLE().fit(likelihood, Named(y=y))
    assert (misled.estimate > 290).all()
    assert (np.abs(fits.estimate) < 1).all()


@pytest.mark.parametrize("n", [30, 100])
def test_a_climb_that_rounding_stops_on_its_way_to_a_limit_has_no_maximum(n):
    one = cell(scenario(BetaGeometric), n, 4000)
    data = draw(one, 0, 4000)
    with np.errstate(all="ignore"):
        status = one.estimator.fit(one.likelihood, data).status
    assert set(status) == {Status.CONVERGED, Status.NO_MAXIMUM}
    mean = data.y.mean(axis=1)  # the slope at the limit has the sign of the excess variance
    assert (data.y.var(axis=1) < mean * (mean - 1) + 1e-3)[status == Status.NO_MAXIMUM].all()
