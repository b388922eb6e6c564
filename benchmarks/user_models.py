"""Models as users write them: a sampler and a density, and no other formula."""

import numpy as np
from scipy import special, stats

from simstudy import Interval, Model, NonNegative, Positive, Real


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


class Kumaraswamy(Model):
    parameters = {"a": Positive(2), "b": Positive(3)}

    def sample(self, rng, theta, size):
        return (1 - rng.random(size) ** (1 / theta.b)) ** (1 / theta.a)

    def logpdf(self, data, theta):
        rest = (theta.b - 1) * np.log1p(-(data.y**theta.a))
        return np.log(theta.a * theta.b) + (theta.a - 1) * np.log(data.y) + rest


class BetaBinomial(Model):
    parameters = {"a": Positive(2), "b": Positive(4)}

    def sample(self, rng, theta, size):
        return rng.binomial(20, rng.beta(theta.a, theta.b, size))

    def logpdf(self, data, theta):
        return stats.betabinom.logpmf(data.y, 20, theta.a, theta.b)


class PoissonRates(Model):
    parameters = {"beta": Real([0.5, 0.3, -0.2, 0.1])}

    def sample(self, rng, theta, size):
        x, exposure = covariates(rng, size, 4), rng.uniform(0.5, 2, size)
        return {"y": rng.poisson(exposure * np.exp(x @ theta.beta)), "x": x, "exposure": exposure}

    def logpdf(self, data, theta):
        mean = data.exposure * np.exp(np.einsum("rnk,rnk->rn", data.x, theta.beta))
        return special.xlogy(data.y, mean) - mean - special.gammaln(data.y + 1)


class CensoredLognormal(Model):
    parameters = {"beta": Real([1, 0.5, -0.3]), "sigma": Positive(0.8)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 3)
        time, end = rng.lognormal(x @ theta.beta, theta.sigma), rng.exponential(10, size)
        return {"y": np.minimum(time, end), "event": time < end, "x": x}

    def logpdf(self, data, theta):
        z = (np.log(data.y) - np.vecdot(data.x, theta.beta)) / theta.sigma
        seen = stats.norm.logpdf(z) - np.log(theta.sigma * data.y)
        return np.where(data.event, seen, stats.norm.logsf(z))


class TwoPoissons(Model):
    parameters = {"share": Interval(0, 1, 0.4), "low": Positive(2), "high": Positive(8)}

    def sample(self, rng, theta, size):
        return rng.poisson(np.where(rng.random(size) < theta.share, theta.low, theta.high))

    def logpdf(self, data, theta):
        first, second = (stats.poisson.pmf(data.y, rate) for rate in (theta.low, theta.high))
        return np.log(theta.share * first + (1 - theta.share) * second)


class TwoBinomials(Model):
    parameters = {"share": Interval(0, 1, 0.3), "p": Interval(0, 1, 0.2), "q": Interval(0, 1, 0.7)}

    def sample(self, rng, theta, size):
        return rng.binomial(12, np.where(rng.random(size) < theta.share, theta.p, theta.q))

    def logpdf(self, data, theta):
        first, second = stats.binom.pmf(data.y, 12, theta.p), stats.binom.pmf(data.y, 12, theta.q)
        return np.log(theta.share * first + (1 - theta.share) * second)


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


class BirnbaumSaunders(Model):
    parameters = {"shape": Positive(0.5), "median": Positive(130)}

    def sample(self, rng, theta, size):
        half = theta.shape * rng.standard_normal(size) / 2
        return theta.median * (half + np.sqrt(half**2 + 1)) ** 2

    def logpdf(self, data, theta):
        root = np.sqrt(data.y / theta.median)
        slope = (root + 1 / root) / (2 * theta.shape * data.y)
        return stats.norm.logpdf((root - 1 / root) / theta.shape) + np.log(slope)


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


class BetaRegression(Model):
    parameters = {"beta": Real([0.2, 0.5, -0.3, 0.2]), "precision": Positive(15)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 4)
        mean = special.expit(x @ theta.beta)
        return {"y": rng.beta(mean * theta.precision, (1 - mean) * theta.precision), "x": x}

    def logpdf(self, data, theta):
        mean = special.expit(np.sum(data.x * theta.beta, axis=-1))
        return stats.beta.logpdf(data.y, mean * theta.precision, (1 - mean) * theta.precision)


class CensoredGamma(Model):
    parameters = {"shape": Positive(2), "scale": Positive(3)}

    def sample(self, rng, theta, size):
        time, end = rng.gamma(theta.shape, theta.scale, size), rng.uniform(0, 20, size)
        return {"y": np.minimum(time, end), "event": time < end}

    def logpdf(self, data, theta):
        law = stats.gamma(theta.shape, scale=theta.scale)
        return np.where(data.event, law.logpdf(data.y), law.logsf(data.y))


class Extremes(Model):
    """The generalised extreme-value law."""

    parameters = {"mode": Real(10), "scale": Positive(2), "shape": Real(0.15)}

    def sample(self, rng, theta, size):
        z = rng.exponential(size=size) ** -theta.shape
        return theta.mode + theta.scale * (z - 1) / theta.shape

    def logpdf(self, data, theta):
        return stats.genextreme.logpdf(data.y, -theta.shape, theta.mode, theta.scale)


class InverseGaussianRegression(Model):
    parameters = {"beta": Real([1.5, 0.3, -0.2, 0.1]), "shape": Positive(10)}

    def sample(self, rng, theta, size):
        x = covariates(rng, size, 4)
        return {"y": rng.wald(np.exp(x @ theta.beta), theta.shape), "x": x}

    def logpdf(self, data, theta):
        mean = np.exp(np.sum(data.x * theta.beta, axis=-1))
        return stats.invgauss.logpdf(data.y, mean / theta.shape, scale=theta.shape)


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


class UpperQuartile(Model):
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


class PolyaAeppli(Model):
    """Counts from a Poisson number of clusters, each of geometric size."""

    parameters = {"rate": Positive(2.5), "p": Interval(0, 1, 0.4, closed=False)}

    def sample(self, rng, theta, size):
        clusters = rng.poisson(theta.rate, size)
        extra = rng.negative_binomial(np.maximum(clusters, 1), 1 - theta.p)
        return np.where(clusters == 0, 0, clusters + extra)

    def logpdf(self, data, theta):
        z = theta.rate * (1 - theta.p) / theta.p
        positive = np.log(z) + data.y * np.log(theta.p) + np.log(special.hyp1f1(1 - data.y, 2, -z))
        return -theta.rate + np.where(data.y == 0, 0, positive)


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
