"""Likelihoods that have a second mode only in a few small samples, against a grid."""

import numpy as np
import pytest
from engine import cell, run, scenario
from scipy import stats

from simstudy import Interval, Model, NonNegative, Real
from simstudy.engine.blocks import draw

Z = stats.norm.ppf(0.975)


class Correlation(Model):
    parameters = {"r": Interval(-1, 1, 0.7, closed=False)}

    def sample(self, rng, theta, size):
        x = rng.normal(size=size)
        return {"x": x, "y": theta.r * x + np.sqrt(1 - theta.r**2) * rng.normal(size=size)}

    def logpdf(self, data, theta):
        squares = data.x**2 - 2 * theta.r * data.x * data.y + data.y**2
        return -np.log(1 - theta.r**2) / 2 - squares / (2 * (1 - theta.r**2))


class Studies(Model):
    parameters = {"mean": Real(0), "tau": NonNegative(0.6)}

    def sample(self, rng, theta, size):
        variance = np.broadcast_to(np.geomspace(0.05, 3, size[1]), size)
        return {"y": rng.normal(theta.mean, np.sqrt(variance + theta.tau**2)), "v": variance}

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, theta.mean, np.sqrt(data.v + theta.tau**2))


def profile_of_tau(data, taus):
    """(R, K) from taus (R or 1, K)."""
    weights, y = 1 / (data.v[:, None] + taus[:, :, None] ** 2), data.y[:, None]
    mean = (weights * y).sum(axis=2, keepdims=True) / weights.sum(axis=2, keepdims=True)
    return stats.norm.logpdf(y, mean, weights**-0.5).sum(axis=2)


@pytest.mark.parametrize("r", [0, 0.4, 0.7, 0.9])
def test_a_correlation_may_peak_with_either_sign(r):
    one = cell(scenario(Correlation, r=r), 5, 2000)
    data, grid = draw(one, 0, 2000), np.linspace(-0.999, 0.999, 400)
    squares = (data.x**2 + data.y**2).sum(axis=1, keepdims=True)
    squares = squares - 2 * grid * (data.x * data.y).sum(axis=1, keepdims=True)
    heights = -2.5 * np.log(1 - grid**2) - squares / (2 * (1 - grid**2))
    assert (run(one).loglik > heights.max(axis=1) - 1e-6).all()


@pytest.mark.parametrize("n", [3, 5])
def test_a_variance_between_few_studies_may_peak_at_zero_too(n):
    one = cell(scenario(Studies), n, 1000, inference=("profile",))
    data, fits = draw(one, 0, 1000), run(one)
    assert (fits.loglik > profile_of_tau(data, np.linspace(0, 8, 200)[None]).max(1) - 1e-6).all()
    at_limits = profile_of_tau(data, fits.high[:, [1]])[:, 0]
    np.testing.assert_allclose(2 * (fits.loglik - at_limits), Z**2, 1e-4)
