"""Families for measurements and proportions."""

import numpy as np
from scipy import special

from simstudy.arrays import Array, Named
from simstudy.models.base import Size, Values
from simstudy.models.composed.families.base import STIRLING, TINY, Family, row_mean
from simstudy.models.composed.families.links import logistic
from simstudy.models.composed.normals import standard_normals
from simstudy.numerics.domains import Interval, NonNegative, Positive, Real
from simstudy.numerics.special import LOG_ROOT_TWO_PI, log_normal_density

NEARLY_ONE = 1 - 2.0**-53
LAST_REACH = float(np.log(1.5))  # what rounds to that number lies up to 1.5 times as far from 1


class Normal(Family):
    parameters = {"eta": Real(), "sigma": Positive(1)}
    formula = r"Y \sim N(\eta, \sigma^2)"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return np.asarray(theta.eta + theta.sigma * standard_normals(rng, size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        return log_normal_density((data.y - theta.eta) / theta.sigma) - np.log(theta.sigma)

    def logsf(self, data: Named, theta: Named) -> Array:
        return np.asarray(special.log_ndtr((theta.eta - data.y) / theta.sigma))

    def rough(self, data: Named) -> Array:
        return data.y

    def others(self, data: Named, spread: Array) -> Values:
        return {"sigma": spread}


class Studies(Family):
    """Of a meta-analysis: a normal random intercept for each row, beside its known variance."""

    parameters = {"eta": Real(), "tau2": NonNegative(0.1)}
    design = ("variance",)
    has_one_mode = False
    formula = r"Y \sim N(\eta, \tau^2 + v)"

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        spread = np.sqrt(theta.tau2 + design.variance)
        return {"y": theta.eta + spread * rng.standard_normal(spread.shape)}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Values:
        design = Named(variance=np.ones(size))
        return {**self.sample_given(rng, theta, design), **vars(design)}

    def logpdf(self, data: Named, theta: Named) -> Array:
        variance = theta.tau2 + data.variance
        return np.asarray(
            -((data.y - theta.eta) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
        )

    def rough(self, data: Named) -> Array:
        return data.y

    def others(self, data: Named, spread: Array) -> Values:
        return {"tau2": spread**2 / 2}


class Student(Family):
    parameters = {"eta": Real(), "sigma": Positive(1), "df": Positive(5)}
    formula = r"Y = \eta + \sigma T, \quad T \sim t_{\mathrm{df}}"
    limit = ("df", Normal)
    has_one_mode, scattered = False, ({"df": 0.7}, {"df": 1.5}, {"df": 100.0})

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return theta.eta + theta.sigma * rng.standard_t(theta.df, size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        z, df = (data.y - theta.eta) / theta.sigma, theta.df
        direct = special.betaln(df / 2, 0.5) + np.log(df) / 2
        stirling = LOG_ROOT_TWO_PI + (1 - 1 / (6 * df * df)) / (4 * df)
        constant = np.where(df < STIRLING, direct, stirling) + np.log(theta.sigma)
        return np.asarray(-(df + 1) / 2 * np.log1p(z * z / df) - constant)

    def logsf(self, data: Named, theta: Named) -> Array:
        return np.log(special.stdtr(theta.df, (theta.eta - data.y) / theta.sigma))

    def rough(self, data: Named) -> Array:
        return data.y

    def others(self, data: Named, spread: Array) -> Values:
        return {"sigma": 0.75 * spread, "df": 5.0}


class Gamma(Family):
    parameters = {"eta": Real(), "dispersion": Positive(0.5)}
    support = Positive()
    formula = r"\mathrm{E}\,Y = \mu = e^{\eta}, \quad \mathrm{Var}\,Y = \mathrm{dispersion}\,\mu^2"
    links = ("log",)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        draws = rng.standard_gamma(1 / theta.dispersion, size)
        return np.asarray(np.maximum(np.exp(theta.eta) * theta.dispersion * draws, TINY))

    def logpdf(self, data: Named, theta: Named) -> Array:
        shape, ratio = 1 / theta.dispersion, np.log(data.y) - theta.eta
        constant = shape * np.log(shape) - special.gammaln(shape)
        return np.asarray(shape * (ratio - np.exp(ratio)) + constant - np.log(data.y))

    def logsf(self, data: Named, theta: Named) -> Array:
        shape = 1 / theta.dispersion
        return np.asarray(np.log(special.gammaincc(shape, shape * data.y * np.exp(-theta.eta))))

    def rough(self, data: Named) -> Array:
        return np.log(data.y + 1e-3 * row_mean(data.y))

    def others(self, data: Named, spread: Array) -> Values:
        return {"dispersion": spread**2 / (1 + spread / 2)}


class Beta(Family):
    parameters = {"eta": Real(), "precision": Positive(10)}
    support = Interval(0, 1, closed=False)
    formula = r"Y \sim \mathrm{Beta}(\mu\phi, (1 - \mu)\phi), \quad \mathrm{logit}\,\mu = \eta"
    links = ("logit",)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        a, b = (logistic(sign * theta.eta) * theta.precision for sign in (1, -1))
        return np.clip(rng.beta(a, b, size), TINY, NEARLY_ONE)

    def logpdf(self, data: Named, theta: Named) -> Array:
        """The last number before an end stands for all beyond it, which a small shape makes many.

        Their chance is proportional to the density over that shape, and b·Γ(b) is Γ(b + 1).
        """
        (a, b), is_last = _shapes(theta), data.y >= NEARLY_ONE
        constant = special.gammaln(theta.precision) - special.gammaln(a + (data.y <= TINY))
        constant = constant - special.gammaln(b + is_last) + b * is_last * LAST_REACH
        return np.asarray(constant + (a - 1) * np.log(data.y) + (b - 1) * np.log1p(-data.y))

    def logsf(self, data: Named, theta: Named) -> Array:
        return np.log(special.betainc(*_shapes(theta)[::-1], 1 - data.y))

    def rough(self, data: Named) -> Array:
        y = 0.02 * row_mean(data.y) + 0.98 * data.y
        return np.log(y / (1 - y))

    def others(self, data: Named, spread: Array) -> Values:
        mean = row_mean(data.y)
        return {"precision": 1 / (spread**2 * mean * (1 - mean))}


def _shapes(theta: Named) -> tuple[Array, Array]:
    return special.expit(theta.eta) * theta.precision, special.expit(-theta.eta) * theta.precision
