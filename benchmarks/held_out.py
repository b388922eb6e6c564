"""Models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import special
from user_models import covariates

from simstudy import Interval, Model, Positive, Real


class InverseGamma(Model):
    parameters = {"shape": Positive(4), "scale": Positive(12)}

    def sample(self, rng, theta, size):
        return theta.scale / rng.gamma(theta.shape, size=size)

    def logpdf(self, data, theta):
        constant = theta.shape * np.log(theta.scale) - special.gammaln(theta.shape)
        return constant - (theta.shape + 1) * np.log(data.y) - theta.scale / data.y


class Chen(Model):
    """Lifetimes with a hazard in the shape of a bathtub."""

    parameters = {"rate": Positive(0.3), "shape": Positive(0.7)}

    def sample(self, rng, theta, size):
        return np.log(1 - np.log(1 - rng.random(size)) / theta.rate) ** (1 / theta.shape)

    def logpdf(self, data, theta):
        power = data.y**theta.shape
        log_hazard = np.log(theta.rate * theta.shape) + (theta.shape - 1) * np.log(data.y) + power
        return log_hazard + theta.rate * (1 - np.exp(power))


class ComplementaryLogLog(Model):
    parameters = {"beta": Real([-0.8, 0.5, -0.4, 0.3, 0.1])}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 5)
        return {"y": 1 * (rng.random(size) < 1 - np.exp(-np.exp(x @ theta.beta))), "x": x}

    def logpdf(self, data, theta):
        hazard = np.exp(np.sum(data.x * theta.beta, axis=-1))
        return np.where(data.y == 1, np.log(-np.expm1(-hazard)), -hazard)


class TwoGeometrics(Model):
    parameters = {"share": Interval(0, 1, 0.35), "p": Interval(0, 1, 0.6), "q": Interval(0, 1, 0.1)}

    def sample(self, rng, theta, size):
        return rng.geometric(np.where(rng.random(size) < theta.share, theta.p, theta.q))

    def logpdf(self, data, theta):
        first, second = (p * (1 - p) ** (data.y - 1) for p in (theta.p, theta.q))
        return np.log(theta.share * first + (1 - theta.share) * second)


class UpperTercile(Model):
    """Its maximum is the regression of the quantile at two thirds."""

    parameters = {"beta": Real([100, 8, -3, 0, 1]), "scale": Positive(5)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 5)
        noise = rng.exponential(1.5, size) - rng.exponential(3, size)
        return {"y": x @ theta.beta + theta.scale * noise, "x": x}

    def logpdf(self, data, theta):
        z = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        return np.log(2 / 9 / theta.scale) - np.where(z > 0, 2 * z, -z) / 3
