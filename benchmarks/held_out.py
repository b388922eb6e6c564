"""Models that were written after the tuning, and were no part of it."""

import numpy as np
from scipy import special, stats

from simstudy import Interval, Model, Positive, Real


class KDistribution(Model):
    """K-distributed amplitudes of radar sea clutter."""

    parameters = {"shape": Positive(1.5), "power": Positive(1.0)}

    def sample(self, rng, theta, size):
        texture = rng.gamma(theta.shape, theta.power / theta.shape, size)
        return np.sqrt(texture * rng.exponential(1.0, size))

    def logpdf(self, data, theta):
        nu = theta.shape
        b = np.sqrt(nu / theta.power)
        z = 2 * b * data.y
        log_bessel = np.log(special.kve(nu - 1, z)) - z
        return np.log(4 * b) - special.gammaln(nu) + nu * np.log(b * data.y) + log_bessel


class NeymanTypeA(Model):
    """Larvae per plot: a Poisson number of egg masses, each with a Poisson number of survivors."""

    parameters = {"clusters": Positive(1.8), "survivors": Positive(2.2)}

    def sample(self, rng, theta, size):
        masses = rng.poisson(theta.clusters, size)
        return rng.poisson(masses * theta.survivors)

    def logpdf(self, data, theta):
        terms = [
            stats.poisson.logpmf(j, theta.clusters)
            + stats.poisson.logpmf(data.y, j * theta.survivors)
            for j in range(40)
        ]
        return special.logsumexp(terms, axis=0)


class NelsonSiegel(Model):
    """The Nelson-Siegel curve of bond yields against maturity, with normal errors."""

    parameters = {
        "level": Real(4.5),
        "slope": Real(-2.0),
        "curvature": Real(-1.5),
        "decay": Positive(0.73),
        "sigma": Positive(0.08),
    }

    def sample(self, rng, theta, size):
        maturity = np.exp(rng.uniform(np.log(0.25), np.log(30), size))
        u = theta.decay * maturity
        loading = (1 - np.exp(-u)) / u
        mean = theta.level + theta.slope * loading + theta.curvature * (loading - np.exp(-u))
        return {"y": rng.normal(mean, theta.sigma), "maturity": maturity}

    def logpdf(self, data, theta):
        u = theta.decay * data.maturity
        loading = (1 - np.exp(-u)) / u
        mean = theta.level + theta.slope * loading + theta.curvature * (loading - np.exp(-u))
        return stats.norm.logpdf(data.y, mean, theta.sigma)


class ZhangLuck(Model):
    """Recall errors (radians) in visual working memory: von Mises memories and uniform guesses."""

    parameters = {"guess": Interval(0, 1, 0.25), "kappa": Positive(8.0)}

    def sample(self, rng, theta, size):
        guessed = rng.random(size) < theta.guess
        return np.where(
            guessed, rng.uniform(-np.pi, np.pi, size), rng.vonmises(0, theta.kappa, size)
        )

    def logpdf(self, data, theta):
        memory = stats.vonmises.pdf(data.y, theta.kappa)
        return np.log((1 - theta.guess) * memory + theta.guess / (2 * np.pi))


class BirthWeightQuantile(Model):
    """The first decile of birth weight (kg), given weeks of gestation beyond 39 and smoking."""

    tau = 0.1
    parameters = {"beta": Real([2.85, 0.17, -0.2]), "scale": Positive(0.06)}

    def sample(self, rng, theta, size):
        weeks = rng.normal(0, 1.8, size)
        smoker = rng.binomial(1, 0.3, size)
        x = np.stack([np.ones(size), weeks, smoker], axis=-1)
        error = rng.exponential(1 / self.tau, size) - rng.exponential(1 / (1 - self.tau), size)
        return {"y": x @ theta.beta + theta.scale * error, "x": x}

    def logpdf(self, data, theta):
        u = (data.y - np.sum(data.x * theta.beta, axis=-1)) / theta.scale
        return np.log(self.tau * (1 - self.tau) / theta.scale) - u * (self.tau - (u < 0))
