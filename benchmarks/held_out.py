"""Models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import stats
from user_models import covariates

from simstudy import Interval, Model, NonNegative, Positive, Real


class LinearFailureRate(Model):
    """Lifetimes whose hazard at age y is base + wear * y."""

    parameters = {"base": Positive(0.2), "wear": NonNegative(0.15)}

    def sample(self, rng, theta, size):
        e = rng.exponential(size=size)
        return 2 * e / (theta.base + np.sqrt(theta.base**2 + 2 * theta.wear * e))

    def logpdf(self, data, theta):
        hazard = theta.base + theta.wear * data.y
        return np.log(hazard) - theta.base * data.y - theta.wear * data.y**2 / 2


class StochasticFrontier(Model):
    """A production frontier with normal noise and half-normal inefficiency."""

    parameters = {"beta": Real([1, 0.6, 0.3]), "sigma_v": Positive(0.2), "sigma_u": Positive(0.4)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 3)
        noise = rng.normal(0, theta.sigma_v, size)
        inefficiency = np.abs(rng.normal(0, theta.sigma_u, size))
        return {"y": x @ theta.beta + noise - inefficiency, "x": x}

    def logpdf(self, data, theta):
        residual = data.y - np.sum(data.x * theta.beta, axis=-1)
        sigma = np.sqrt(theta.sigma_u**2 + theta.sigma_v**2)
        ratio = theta.sigma_u / theta.sigma_v
        z = residual / sigma
        return np.log(2 / sigma) + stats.norm.logpdf(z) + stats.norm.logcdf(-ratio * z)


class CubRatings(Model):
    """Ratings from 1 to 7: a mixture of a shifted binomial and a uniform guess (the CUB model)."""

    parameters = {"weight": Interval(0, 1, 0.7), "xi": Interval(0, 1, 0.25)}
    levels = 7

    def sample(self, rng, theta, size):
        feeling = 1 + rng.binomial(self.levels - 1, 1 - theta.xi, size)
        guess = rng.integers(1, self.levels + 1, size)
        return np.where(rng.random(size) < theta.weight, feeling, guess)

    def logpdf(self, data, theta):
        feeling = stats.binom.pmf(data.y - 1, self.levels - 1, 1 - theta.xi)
        return np.log(theta.weight * feeling + (1 - theta.weight) / self.levels)


class QuantileRegression30(Model):
    """Linear regression of the 0.3 quantile, by the asymmetric Laplace likelihood."""

    parameters = {"beta": Real([2, 1, -0.5]), "scale": Positive(0.4)}
    tau = 0.3

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 3)
        above = rng.exponential(size=size) / self.tau
        below = rng.exponential(size=size) / (1 - self.tau)
        return {"y": x @ theta.beta + theta.scale * (above - below), "x": x}

    def logpdf(self, data, theta):
        u = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        loss = u * (self.tau - (u < 0))
        return np.log(self.tau * (1 - self.tau) / theta.scale) - loss
