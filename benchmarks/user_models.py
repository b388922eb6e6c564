"""Models as users write them: a sampler and a density, and no other formula."""

import numpy as np
from scipy import special

from simstudy import Model, Positive, Real


class Weibull(Model):
    parameters = {"shape": Positive(1.5), "scale": Positive(2)}

    def sample(self, rng, theta, size):
        return theta.scale * rng.weibull(theta.shape, size)

    def logpdf(self, data, theta):
        z = data.y / theta.scale
        return np.log(theta.shape / theta.scale) + (theta.shape - 1) * np.log(z) - z**theta.shape


def covariates(rng, size, coefficients):
    """A column of ones, and standard normal columns."""
    x = rng.standard_normal((*size, coefficients))
    x[..., 0] = 1
    return x


class Logistic(Model):
    parameters = {"beta": Real([-1, 0.5, 0.4, 0.4, -0.3, 0.2])}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, len(theta.beta))
        return {"y": 1 * (rng.random(size) < special.expit(x @ theta.beta)), "x": x}

    def logpdf(self, data, theta):
        eta = (data.x * theta.beta).sum(axis=-1)
        return data.y * eta - np.logaddexp(0, eta)


class WideLogistic(Logistic):
    parameters = {"beta": Real([0.1] * 30)}


class TwoMeans(Model):
    parameters = {"mu0": Real(0), "mu1": Real(2.5)}

    def sample(self, rng, theta, size):
        return rng.standard_normal(size) + np.where(rng.random(size) < 0.3, theta.mu0, theta.mu1)

    def logpdf(self, data, theta):
        first = np.log(0.3) - 0.5 * (data.y - theta.mu0) ** 2
        return np.logaddexp(first, np.log(0.7) - 0.5 * (data.y - theta.mu1) ** 2)


class MedianRegression(Model):
    parameters = {"beta": Real([1, 0.5, -0.5]), "scale": Positive(1)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, len(theta.beta))
        return {"y": rng.laplace(x @ theta.beta, theta.scale), "x": x}

    def logpdf(self, data, theta):
        residual = data.y - (data.x * theta.beta).sum(axis=-1)
        return -np.abs(residual) / theta.scale - np.log(2 * theta.scale)
