"""Models that have a sampler and a density, and nothing else."""

import numpy as np
from scipy.special import expit, gammaln

from simstudy import Model, Positive, Real


class Waiting(Model):
    parameters = {"rate": Positive(2)}

    def sample(self, rng, theta, size):
        return rng.exponential(1 / theta.rate, size)

    def logpdf(self, data, theta):
        return np.log(theta.rate) - theta.rate * data.y

    def derived(self, theta):
        return {"mean": 1 / theta.rate}


class Censored(Model):
    """At a random time, whose rate is 1."""

    parameters = {"rate": Positive(2)}

    def sample(self, rng, theta, size):
        time, limit = rng.exponential(1 / theta.rate, size), rng.exponential(1, size)
        return {"y": np.minimum(time, limit), "event": 1 * (time <= limit)}

    def logpdf(self, data, theta):
        return data.event * np.log(theta.rate) - theta.rate * data.y


class ByVariance(Model):
    parameters = {"mu": Real(0), "variance": Positive(2)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.mu, theta.variance**0.5, size)

    def logpdf(self, data, theta):
        return -(np.log(2 * np.pi * theta.variance) + (data.y - theta.mu) ** 2 / theta.variance) / 2


class BySigma(Model):
    parameters = {"mu": Real(0), "sigma": Positive(2)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.mu, theta.sigma, size)

    def logpdf(self, data, theta):
        return (
            -np.log(2 * np.pi * theta.sigma**2) / 2 - ((data.y - theta.mu) / theta.sigma) ** 2 / 2
        )


class Untraced(BySigma):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta) + 0 * np.sort(data.y)


class Gamma(Model):
    parameters = {"shape": Positive(2.5), "scale": Positive(3)}

    def sample(self, rng, theta, size):
        return rng.gamma(theta.shape, theta.scale, size)

    def logpdf(self, data, theta):
        z = data.y / theta.scale
        return theta.shape * np.log(z) - z - np.log(data.y) - gammaln(theta.shape)


class Logistic(Model):
    """Its linear predictor involves the response, and it doesn't say that x is a covariate."""

    parameters = {"beta": Real([0.2, 0.5, -0.5])}

    def sample(self, rng, theta, size):
        x = rng.standard_normal((*size, 2))
        return {"y": 1 * (rng.random(size) < expit(theta.beta[0] + x @ theta.beta[1:])), "x": x}

    def logpdf(self, data, theta):
        eta = theta.beta[..., 0] + (data.x * theta.beta[..., 1:]).sum(axis=-1)
        return -np.logaddexp(0, (1 - 2 * data.y) * eta)
