"""Five models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import stats
from user_models import covariates

from simstudy import Interval, Model, Positive, Real


class ExponentiatedExponential(Model):
    parameters = {"shape": Positive(2.5), "rate": Positive(0.2)}

    def sample(self, rng, theta, size):
        return -np.log(1 - rng.random(size) ** (1 / theta.shape)) / theta.rate

    def logpdf(self, data, theta):
        below = 1 - np.exp(-theta.rate * data.y)
        return (
            np.log(theta.shape * theta.rate)
            - theta.rate * data.y
            + (theta.shape - 1) * np.log(below)
        )


class BivariateNormal(Model):
    parameters = {
        "mean_x": Real(5),
        "mean_y": Real(-2),
        "sd_x": Positive(2),
        "sd_y": Positive(0.5),
        "rho": Interval(-1, 1, 0.6, closed=False),
    }

    def sample(self, rng, theta, size):
        first, second = rng.standard_normal(size), rng.standard_normal(size)
        second = theta.rho * first + np.sqrt(1 - theta.rho**2) * second
        return {"y": theta.mean_y + theta.sd_y * second, "x": theta.mean_x + theta.sd_x * first}

    def logpdf(self, data, theta):
        a, b = (data.x - theta.mean_x) / theta.sd_x, (data.y - theta.mean_y) / theta.sd_y
        distance = (a**2 - 2 * theta.rho * a * b + b**2) / (1 - theta.rho**2)
        area = 2 * np.pi * theta.sd_x * theta.sd_y * np.sqrt(1 - theta.rho**2)
        return -distance / 2 - np.log(area)


class OrderedProbit(Model):
    parameters = {"beta": Real([0.4, 0.7, -0.5, 0.2]), "cut": Positive(1)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 4)
        latent = x @ theta.beta + rng.standard_normal(size)
        return {"y": 1 * (latent > 0) + (latent > theta.cut), "x": x}

    def logpdf(self, data, theta):
        eta = np.sum(data.x * theta.beta, axis=-1)
        low, high = stats.norm.cdf(-eta), stats.norm.cdf(theta.cut - eta)
        return np.log(np.where(data.y == 0, low, np.where(data.y == 1, high - low, 1 - high)))


class Contaminated(Model):
    """A share of the observations has four times the spread."""

    parameters = {"share": Interval(0, 1, 0.15), "mu": Real(50), "sigma": Positive(3)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.mu, theta.sigma * np.where(rng.random(size) < theta.share, 4, 1))

    def logpdf(self, data, theta):
        narrow, wide = (stats.norm(theta.mu, k * theta.sigma).pdf(data.y) for k in (1, 4))
        return np.log((1 - theta.share) * narrow + theta.share * wide)


class UpperDecile(Model):
    """Its maximum is the regression of the 90% quantile."""

    parameters = {"beta": Real([10, 2, -1, 0.5]), "scale": Positive(0.3)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 4)
        noise = rng.exponential(1 / 0.9, size) - rng.exponential(1 / 0.1, size)
        return {"y": x @ theta.beta + theta.scale * noise, "x": x}

    def logpdf(self, data, theta):
        z = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        return np.log(0.09 / theta.scale) - np.maximum(0.9 * z, -0.1 * z)
