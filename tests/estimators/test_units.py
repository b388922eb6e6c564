"""Starts in the units of the data."""

import numpy as np
import pytest
from compiler.formulas import compiled
from engine import cell, run, scenario
from scipy import optimize, special, stats

from simstudy import Interval, Model, Positive, Real
from simstudy.arrays import Named
from simstudy.engine.blocks import draw
from simstudy.estimators.held import climb_held
from simstudy.likelihood.held import held_maximum
from simstudy.records import Status

SCALE_AND_SHAPE = {"a": Positive(), "b": Positive()}


@pytest.mark.parametrize(
    ("logpdf", "domains", "wanted"),
    [
        (lambda d, t: stats.gamma.logpdf(d.y, t.b, scale=1 / t.a), SCALE_AND_SHAPE, [-1, 0, 0, 0]),
        (
            lambda d, t: stats.norm.logpdf(d.y, t.b, t.a**0.5),
            {"a": Positive(), "b": Real()},
            [2, 0, 0, 1],
        ),
        (
            lambda d, t: stats.lognorm.logpdf(d.y, t.a, 0, np.exp(t.b)),
            {"a": Positive(), "b": Real()},
            [0, 1, 0, 0],
        ),
        (
            lambda d, t: d.x * np.log(t.a) + d.x * t.b * d.y - t.a / t.b * np.expm1(t.b * d.y),
            SCALE_AND_SHAPE,
            [-1, -1, 0, 0],
        ),
    ],
)
def test_the_units_of_parameters_are_those_of_dimensional_analysis(logpdf, domains, wanted):
    data = Named(y=np.ones((1, 3)), x=np.ones((1, 3), bool))
    units = compiled(logpdf, data, **domains).compilation(data).units["y"]
    np.testing.assert_array_equal([*units.powers, *units.shifts], wanted)


def test_a_law_on_fixed_bounds_has_none():
    data = Named(y=np.ones((1, 3)))
    beta = compiled(lambda d, t: stats.beta.logpdf(d.y, t.a, t.b), data, **SCALE_AND_SHAPE)
    assert beta.compilation(data).units == {}


class Rice(Model):
    parameters = {"nu": Positive(60), "sigma": Positive(20)}

    def sample(self, rng, theta, size):
        return np.hypot(rng.normal(theta.nu, theta.sigma, size), rng.normal(0, theta.sigma, size))

    def logpdf(self, data, theta):
        y, variance = data.y, theta.sigma**2
        bessel = np.log(special.i0(y * theta.nu / variance))
        return np.log(y / variance) - (y**2 + theta.nu**2) / (2 * variance) + bessel


class DoseResponse(Model):
    parameters = {
        "bottom": Real(5),
        "top": Real(100),
        "half": Positive(30),
        "hill": Positive(1.3),
        "sigma": Positive(8),
    }

    def _mean(self, dose, theta):
        return theta.bottom + (theta.top - theta.bottom) / (1 + (theta.half / dose) ** theta.hill)

    def sample(self, rng, theta, size):
        dose = 10 ** rng.uniform(-0.5, 3, size)
        return {"y": rng.normal(self._mean(dose, theta), theta.sigma), "dose": dose}

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, self._mean(data.dose, theta), theta.sigma)


class Eruptions(Model):
    parameters = {
        "weight": Interval(0, 1, 0.36),
        "short": Real(54),
        "long": Real(80),
        "sd_short": Positive(6),
        "sd_long": Positive(6),
    }

    def sample(self, rng, theta, size):
        is_short = rng.random(size) < theta.weight
        mean = np.where(is_short, theta.short, theta.long)
        return rng.normal(mean, np.where(is_short, theta.sd_short, theta.sd_long))

    def logpdf(self, data, theta):
        first = theta.weight * stats.norm.pdf(data.y, theta.short, theta.sd_short)
        return np.log(
            first + (1 - theta.weight) * stats.norm.pdf(data.y, theta.long, theta.sd_long)
        )


@pytest.mark.parametrize(("model", "n"), [(Rice, 100), (DoseResponse, 20), (Eruptions, 25)])
def test_no_fit_is_given_up_below_the_truth(model, n):
    one = cell(scenario(model), n, 600)
    with np.errstate(all="ignore"):
        fits = one.estimator.fit(one.likelihood, data := draw(one, 0, 600))
    truth = one.likelihood.logpdf(data, one.scenario.theta[None]).sum(axis=1)
    assert (fits.loglik > truth)[fits.status != Status.CONVERGED].all()


@pytest.mark.parametrize("model", [Rice, DoseResponse])
def test_data_far_from_one_cost_a_short_climb(model):
    assert run(cell(scenario(model), 200, 200)).iterations.mean() < 10


def test_a_held_maximum_is_found_from_a_start_on_an_edge():
    one = cell(scenario(Rice), 100, 2)
    data, rows, nu = draw(one, 0, 2), np.arange(2), np.full((2, 1), 55.0)
    found = held_maximum(
        one.likelihood, data, rows, [0], nu, np.zeros((2, 2)), climb_held, rows < 2
    )
    for y, loglik in zip(data.y, found.loglik, strict=True):
        wanted = optimize.minimize_scalar(
            lambda sd, y=y: -stats.rice.logpdf(y, 55 / sd, scale=sd).sum(), bounds=(5, 80)
        )
        assert loglik == pytest.approx(-wanted.fun, abs=1e-6)
