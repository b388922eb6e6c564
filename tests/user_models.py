"""Models as users write them: `sample` and `logpdf`, and nothing else."""

import numpy as np
from scipy import special, stats

from simstudy import Interval, Model, Positive, Real


class Weibull(Model):
    parameters = {"shape": Positive(1.5), "scale": Positive(2)}

    def sample(self, rng, theta, size):
        return theta.scale * rng.weibull(theta.shape, size)

    def logpdf(self, data, theta):
        z = data.y / theta.scale
        return np.log(theta.shape / theta.scale) + (theta.shape - 1) * np.log(z) - z**theta.shape


class Logistic(Model):
    parameters = {"location": Real(0), "scale": Positive(1)}

    def sample(self, rng, theta, size):
        return rng.logistic(theta.location, theta.scale, size)

    def logpdf(self, data, theta):
        return stats.logistic.logpdf(data.y, theta.location, theta.scale)


class ZeroInflated(Model):
    parameters = {"zero": Interval(0, 1, 0.2), "rate": Positive(2)}

    def sample(self, rng, theta, size):
        return rng.poisson(theta.rate, size) * (rng.random(size) >= theta.zero)

    def logpdf(self, data, theta):
        count = (1 - theta.zero) * stats.poisson.pmf(data.y, theta.rate)
        return np.log(count + theta.zero * (data.y == 0))


class Laplace(Model):
    parameters = {"location": Real(0), "scale": Positive(1)}

    def sample(self, rng, theta, size):
        return rng.laplace(theta.location, theta.scale, size)

    def logpdf(self, data, theta):
        return -np.abs(data.y - theta.location) / theta.scale - np.log(2 * theta.scale)


class Logit(Model):
    parameters = {"intercept": Real(0), "slope": Real(2)}

    def sample(self, rng, theta, size):
        x = rng.standard_normal(size)
        return {
            "y": 1 * (rng.random(size) < special.expit(theta.intercept + theta.slope * x)),
            "x": x,
        }

    def logpdf(self, data, theta):
        return special.log_expit((2 * data.y - 1) * (theta.intercept + theta.slope * data.x))


class Regression(Model):
    parameters = {"intercept": Real(1), "slope": Real(0.5), "sigma": Positive(1)}

    def sample(self, rng, theta, size):
        x = rng.standard_normal(size)
        return {"y": rng.normal(theta.intercept + theta.slope * x, theta.sigma), "x": x}

    def logpdf(self, data, theta):
        z = (data.y - theta.intercept - theta.slope * data.x) / theta.sigma
        return -z * z / 2 - np.log(theta.sigma)


class Student(Model):
    """Scaled to variance 1, which needs more than 2 degrees of freedom."""

    parameters = {"df": Interval(2, np.inf, 4, closed=False)}

    def sample(self, rng, theta, size):
        return rng.standard_t(theta.df, size) * np.sqrt(1 - 2 / theta.df)

    def logpdf(self, data, theta):
        return stats.t.logpdf(data.y, theta.df, scale=np.sqrt(1 - 2 / theta.df))


class CarelessStudent(Student):
    """Its domain doesn't say that the density is NaN up to 2."""

    parameters = {"df": Positive(4)}


class Product(Model):
    """Only a·b is identified, so the ridge is curved."""

    parameters = {"a": Positive(2), "b": Real(3)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.a * theta.b, 1, size)

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y - theta.a * theta.b)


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


class Unnormalised(BySigma):
    """Its density lacks its constant."""

    parameters = {"mu": Real(1), "sigma": Positive(2)}

    def logpdf(self, data, theta):
        return -np.log(theta.sigma) - ((data.y - theta.mu) / theta.sigma) ** 2 / 2


class Untraced(BySigma):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta) + 0 * np.sort(data.y)


class Gamma(Model):
    parameters = {"shape": Positive(2.5), "scale": Positive(3)}

    def sample(self, rng, theta, size):
        return rng.gamma(theta.shape, theta.scale, size)

    def logpdf(self, data, theta):
        z = data.y / theta.scale
        return theta.shape * np.log(z) - z - np.log(data.y) - special.gammaln(theta.shape)


class TwoSlopes(Model):
    """Its linear predictor involves the response, and it doesn't say that x is a covariate."""

    parameters = {"beta": Real([0.2, 0.5, -0.5])}

    def sample(self, rng, theta, size):
        x = rng.standard_normal((*size, 2))
        return {
            "y": 1 * (rng.random(size) < special.expit(theta.beta[0] + x @ theta.beta[1:])),
            "x": x,
        }

    def logpdf(self, data, theta):
        eta = theta.beta[..., 0] + (data.x * theta.beta[..., 1:]).sum(axis=-1)
        return -np.logaddexp(0, (1 - 2 * data.y) * eta)


class BetaGeometric(Model):
    """Waiting times with a chance of their own. It tends to the geometric law."""

    parameters = {"a": Positive(3), "b": Positive(4)}

    def sample(self, rng, theta, size):
        return rng.geometric(rng.beta(theta.a, theta.b, size))

    def logpdf(self, data, theta):
        return special.betaln(theta.a + 1, theta.b + data.y - 1) - special.betaln(theta.a, theta.b)


class HeavyTails(Model):
    parameters = {"centre": Real(1), "scale": Positive(2), "df": Positive(4)}

    def sample(self, rng, theta, size):
        return theta.centre + theta.scale * rng.standard_t(theta.df, size)

    def logpdf(self, data, theta):
        return stats.t.logpdf(data.y, theta.df, theta.centre, theta.scale)
