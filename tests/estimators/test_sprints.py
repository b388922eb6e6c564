"""A sprint ends where a careful climb does, and claims no peak where there is none."""

import numpy as np
import pytest
from engine import cell, estimator, scenario
from scipy import optimize, special
from user_models import Logit, Weibull, ZeroInflated

from simstudy import Model, Real
from simstudy.arrays import Named, take
from simstudy.engine.blocks import draw
from simstudy.likelihood.sprints import sprint
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class LogOdds(Model):
    parameters = {"odds": Real(0)}

    def sample(self, rng, theta, size):
        return 1.0 * (rng.random(size) < special.expit(theta.odds))

    def logpdf(self, data, theta):
        return data.y * theta.odds - np.logaddexp(0, theta.odds)


def weibull_maximum(y):
    def slope(shape):
        return 1 / shape + np.log(y).mean() - np.average(np.log(y), weights=y**shape)

    shape = optimize.brentq(slope, 0.05, 50, xtol=1e-15, rtol=1e-15)
    return np.log([shape, np.mean(y**shape) ** (1 / shape)])


@pytest.mark.loops("likelihood.sprints")
@pytest.mark.parametrize("n", [5, 100])
@pytest.mark.parametrize("tolerance", [1e-4, 1e-8, 1e-12])
def test_a_sprint_arrives_within_its_tolerance(n, tolerance):
    rng = np.random.default_rng(n)
    data, start = Named(y=2 * rng.weibull(1.5, (40, n))), rng.normal(0, 1, (40, 2))
    found = sprint(likelihood_of(scenario(Weibull)), data, np.arange(40), start, tolerance)
    errors = found.u + found.step - [weibull_maximum(y) for y in data.y]
    assert found.arrived.mean() > 0.75
    assert (np.abs(errors) < tolerance * np.sqrt(found.variance))[found.arrived].all()


def test_third_derivatives_spare_a_step_or_more():
    one = cell(scenario(Weibull), 100, 200)
    data = draw(one, 0, 200)
    quick, plain = (estimator(name).fit(one.likelihood, data) for name in ("mle", "newton"))
    np.testing.assert_allclose(quick.estimate, plain.estimate, 1e-8)
    np.testing.assert_allclose(quick.loglik, plain.loglik, atol=1e-8)
    assert quick.iterations.mean() < plain.iterations.mean() - 1


@pytest.mark.parametrize("start", [-30, -3, 0, 3, 20, 30])
def test_a_slope_that_fades_is_no_peak(start):
    data, likelihood = Named(y=np.ones((1, 20))), likelihood_of(scenario(LogOdds))
    assert not sprint(likelihood, data, np.arange(1), np.array([[start]]), 1e-8).arrived.any()


@pytest.mark.parametrize(("model", "n"), [(Logit, 8), (ZeroInflated, 10)])
def test_those_that_give_up_end_as_a_careful_climb_does_in_any_batch(model, n):
    one = cell(scenario(model), n, 300)
    data, likelihood = draw(one, 0, 300), one.likelihood
    assert likelihood.one_mode
    quick, plain = (estimator(name).fit(likelihood, data) for name in ("mle", "newton"))
    assert 0.02 < (plain.status != Status.CONVERGED).mean() < 0.98
    np.testing.assert_array_equal(quick.status, plain.status)
    peaks = plain.status <= Status.BOUNDARY
    np.testing.assert_allclose(quick.estimate[peaks], plain.estimate[peaks], 1e-5, 1e-7)
    some = estimator().fit(likelihood, take(data, slice(7, 20)))
    np.testing.assert_array_equal(some.estimate, quick.estimate[7:20])
    np.testing.assert_array_equal(some.iterations, quick.iterations[7:20])
