"""Models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import special, stats
from user_models import covariates

from simstudy import Interval, Model, Positive, Real


class NadarajahHaghighi(Model):
    """Nadarajah-Haghighi lifetimes, with survival function exp(1 - (1 + rate * y)^shape)."""

    parameters = {"shape": Positive(0.7), "rate": Positive(1.5)}

    def sample(self, rng, theta, size):
        return ((1 + rng.exponential(size=size)) ** (1 / theta.shape) - 1) / theta.rate

    def logpdf(self, data, theta):
        z = 1 + theta.rate * data.y
        return np.log(theta.shape * theta.rate) + (theta.shape - 1) * np.log(z) + 1 - z**theta.shape


class BetaBinomialRegression(Model):
    """Overdispersed successes in 12 trials, with a logit link for the mean."""

    parameters = {"beta": Real([-0.4, 0.7, -0.5, 0.3]), "precision": Positive(6)}
    trials = 12

    def sample(self, rng, theta, size):
        x = covariates(rng, size, len(theta.beta))
        mu = special.expit(x @ theta.beta)
        p = rng.beta(mu * theta.precision, (1 - mu) * theta.precision)
        return {"y": rng.binomial(self.trials, p), "x": x}

    def logpdf(self, data, theta):
        mu = special.expit(np.sum(data.x * theta.beta, axis=-1))
        a, b = mu * theta.precision, (1 - mu) * theta.precision
        return stats.betabinom.logpmf(data.y, self.trials, a, b)


class WeibullMixture(Model):
    """Early failures (Weibull, shape 0.8, scale 1) mixed with wear-out (Weibull, shape 3)."""

    parameters = {"weight": Interval(0, 1, 0.3), "scale": Positive(5)}

    def sample(self, rng, theta, size):
        early = rng.random(size) < theta.weight
        return np.where(early, rng.weibull(0.8, size), theta.scale * rng.weibull(3, size))

    def logpdf(self, data, theta):
        early = stats.weibull_min.pdf(data.y, 0.8)
        wear_out = stats.weibull_min.pdf(data.y, 3, scale=theta.scale)
        return np.log(theta.weight * early + (1 - theta.weight) * wear_out)


class QuantileRegression(Model):
    """Linear regression for the 0.75 quantile, with asymmetric Laplace errors."""

    parameters = {"beta": Real([1, 0.8, -0.5]), "scale": Positive(0.5)}
    tau = 0.75

    def sample(self, rng, theta, size):
        x = covariates(rng, size, len(theta.beta))
        above = rng.exponential(1 / self.tau, size)
        below = rng.exponential(1 / (1 - self.tau), size)
        return {"y": x @ theta.beta + theta.scale * (above - below), "x": x}

    def logpdf(self, data, theta):
        u = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        return np.log(self.tau * (1 - self.tau) / theta.scale) - u * (self.tau - (u < 0))


class GeneralizedPoisson(Model):
    """Consul's generalized Poisson counts: the total size of a Poisson branching process."""

    parameters = {"rate": Positive(2.5), "dispersion": Interval(0, 1, 0.3, closed=False)}

    def sample(self, rng, theta, size):
        generation = rng.poisson(theta.rate, size)
        total = generation
        while generation.any():
            generation = rng.poisson(theta.dispersion * generation)
            total = total + generation
        return total

    def logpdf(self, data, theta):
        m = theta.rate + theta.dispersion * data.y
        return np.log(theta.rate) + (data.y - 1) * np.log(m) - m - special.gammaln(data.y + 1)
