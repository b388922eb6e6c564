"""Models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import special, stats
from user_models import covariates

from simstudy import Interval, Model, Positive, Real


class MarshallOlkinExponential(Model):
    """Marshall-Olkin lifetimes, whose odds of survival are `tilt` times an exponential's."""

    parameters = {"tilt": Positive(2.5), "rate": Positive(0.8)}

    def sample(self, rng, theta, size):
        u = rng.random(size)
        return np.log1p(theta.tilt * u / (1 - u)) / theta.rate

    def logpdf(self, data, theta):
        z = theta.rate * data.y
        return np.log(theta.tilt * theta.rate) - z - 2 * np.log(1 - (1 - theta.tilt) * np.exp(-z))


class SimplexRegression(Model):
    """Proportions from the simplex distribution, with a logit link for the mean."""

    parameters = {"beta": Real([0.4, 0.7, -0.5, 0.2]), "sigma": Positive(1.5)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 4)
        mu = special.expit(x @ theta.beta)
        # The odds are inverse Gaussian, length-biased with probability mu.
        odds = rng.wald(mu / (1 - mu), 1 / (theta.sigma * (1 - mu)) ** 2)
        odds += (rng.random(size) < mu) * (theta.sigma * mu) ** 2 * rng.chisquare(1, size)
        return {"y": odds / (1 + odds), "x": x}

    def logpdf(self, data, theta):
        y = data.y
        mu = special.expit(np.sum(data.x * theta.beta, axis=-1))
        deviance = (y - mu) ** 2 / (y * (1 - y) * mu**2 * (1 - mu) ** 2)
        variance = theta.sigma**2
        return -0.5 * np.log(2 * np.pi * variance * (y * (1 - y)) ** 3) - deviance / (2 * variance)


class PeakOnBackground(Model):
    """A normal peak of unknown weight and position on a known exponential background."""

    parameters = {"weight": Interval(0, 1, 0.3), "position": Real(5)}
    width = 0.8
    background_mean = 4.0

    def sample(self, rng, theta, size):
        peak = rng.normal(theta.position, self.width, size)
        background = rng.exponential(self.background_mean, size)
        return np.where(rng.random(size) < theta.weight, peak, background)

    def logpdf(self, data, theta):
        peak = stats.norm.pdf(data.y, theta.position, self.width)
        background = stats.expon.pdf(data.y, scale=self.background_mean)
        return np.log(theta.weight * peak + (1 - theta.weight) * background)


class QuantileRegression80(Model):
    """Linear regression for the 0.8 quantile, with asymmetric Laplace errors."""

    parameters = {"beta": Real([2, 1, -0.5]), "scale": Positive(0.5)}
    tau = 0.8

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 3)
        error = rng.exponential(1 / self.tau, size) - rng.exponential(1 / (1 - self.tau), size)
        return {"y": x @ theta.beta + theta.scale * error, "x": x}

    def logpdf(self, data, theta):
        u = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        return np.log(self.tau * (1 - self.tau) / theta.scale) - u * (self.tau - (u < 0))


class SiteOccupancy(Model):
    """Zero-inflated binomial detections of a species in five visits to each site."""

    parameters = {"occupancy": Interval(0, 1, 0.6), "detection": Interval(0, 1, 0.4)}
    visits = 5

    def sample(self, rng, theta, size):
        occupied = rng.random(size) < theta.occupancy
        return occupied * rng.binomial(self.visits, theta.detection, size)

    def logpdf(self, data, theta):
        if_occupied = stats.binom.pmf(data.y, self.visits, theta.detection)
        return np.log(theta.occupancy * if_occupied + (1 - theta.occupancy) * (data.y == 0))
