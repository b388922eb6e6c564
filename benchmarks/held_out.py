"""Models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import special, stats
from user_models import covariates

from simstudy import Interval, Model, Positive, Real


class Nakagami(Model):
    parameters = {"m": Positive(1.8), "power": Positive(4)}

    def sample(self, rng, theta, size):
        return np.sqrt(rng.gamma(theta.m, theta.power / theta.m, size))

    def logpdf(self, data, theta):
        rate = theta.m / theta.power
        constant = np.log(2) + theta.m * np.log(rate) - special.gammaln(theta.m)
        return constant + (2 * theta.m - 1) * np.log(data.y) - rate * data.y**2


class GammaRegression(Model):
    parameters = {"beta": Real([6, 0.3, -0.2, 0.1, 0.4]), "shape": Positive(3)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 5)
        return {"y": rng.gamma(theta.shape, np.exp(x @ theta.beta) / theta.shape), "x": x}

    def logpdf(self, data, theta):
        mean = np.exp(np.sum(data.x * theta.beta, axis=-1))
        return stats.gamma.logpdf(data.y, theta.shape, scale=mean / theta.shape)


class BetaUniform(Model):
    """P-values, of which a share come from true null hypotheses."""

    parameters = {"null": Interval(0, 1, 0.6), "a": Interval(0, 1, 0.2)}

    def sample(self, rng, theta, size):
        return rng.random(size) ** np.where(rng.random(size) < theta.null, 1, 1 / theta.a)

    def logpdf(self, data, theta):
        return np.log(theta.null + (1 - theta.null) * theta.a * data.y ** (theta.a - 1))


class LowerQuartile(Model):
    """Its maximum is the regression of the 25% quantile."""

    parameters = {"beta": Real([-30, 4, 0.5]), "scale": Positive(2)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 3)
        noise = rng.exponential(1 / 0.25, size) - rng.exponential(1 / 0.75, size)
        return {"y": x @ theta.beta + theta.scale * noise, "x": x}

    def logpdf(self, data, theta):
        z = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        return np.log(0.25 * 0.75 / theta.scale) - z * (0.25 - (z < 0))
