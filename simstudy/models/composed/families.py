"""The built-in laws of a response. Each is an ordinary model whose first parameter is predicted.

That parameter, `eta`, is on the scale of the link, where the tails keep their digits.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, ClassVar

import numpy as np
from scipy import special

from simstudy.arrays import Array, Named
from simstudy.models.base import Model, Size, Values
from simstudy.models.composed.normals import standard_normals
from simstudy.numerics.domains import COUNTS, Interval, NonNegative, Positive, Real
from simstudy.numerics.special import LOG_ROOT_TWO_PI, log_factorial, log_normal_density

TINY = np.finfo(float).tiny  # in place of a positive draw that underflows
STIRLING = 1000  # from here on the series has more digits than a difference of log Γ


@dataclass(frozen=True)
class Link:
    """A distribution function that turns eta into a probability."""

    cdf: Callable[[Array], Array]
    quantile: Callable[[Array], Array]
    log_cdf: Callable[[Array], Array]
    log_sf: Callable[[Array], Array] | None = None  # None if the law is symmetric

    def log_chance(self, eta: Array, success: Any) -> Array:
        if self.log_sf is None:
            return self.log_cdf((2 * success - 1) * eta)
        return np.where(success == 1, self.log_cdf(eta), self.log_sf(eta))


def _log_one_less_exp(x: Array) -> Array:
    return np.asarray(np.log(-np.expm1(x)))


LINKS = {
    "logit": Link(special.expit, special.logit, special.log_expit),
    "probit": Link(special.ndtr, special.ndtri, special.log_ndtr),
    "cloglog": Link(
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: _log_one_less_exp(-np.exp(np.minimum(eta, 6.0))),
        lambda eta: -np.exp(eta),
    ),
}


@dataclass(frozen=True)
class Family(Model):
    """Beyond a user's family, it tells where to start a climb, and what its coefficients mean."""

    link: str = ""  # by default the first of `links`

    links: ClassVar[Sequence[str]] = ("identity",)
    guarantees = ("regular", "checked", "identified")
    # A parameter, and the family that this one tends to as that grows without bound.
    limit: ClassVar[tuple[str, type["Family"]] | None] = None

    @property
    def scale(self) -> str:
        """Two families' coefficients can be compared if they have the same."""
        return self.link or self.links[0]

    def guaranteed(self, quality: str) -> bool:
        return type(self).__module__ == __name__

    def rough(self, data: Named) -> Array:
        """A guess at eta: (R, n), or (R, 1) for all observations."""
        raise NotImplementedError

    def others(self, data: Named, spread: Array) -> Values:
        """Guesses at the other parameters, given the SD of `rough` about its regression."""
        return {}


def _mean(values: Array) -> Array:
    return np.asarray(values.mean(axis=1, keepdims=True))


def _share(successes: Array, trials: Any) -> Array:
    return np.asarray((successes.sum(axis=1, keepdims=True) + 0.25) / (trials + 0.5))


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


class Bernoulli(Family):
    parameters = {"eta": Real()}
    support = Interval(0, 1, whole=True)
    formula = r"g(\Pr(Y = 1)) = \eta"
    links = tuple(LINKS)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return (rng.random(size) < LINKS[self.scale].cdf(theta.eta)).astype(int)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return LINKS[self.scale].log_chance(theta.eta, data.y)

    def rough(self, data: Named) -> Array:
        return LINKS[self.scale].quantile(_share(data.y, data.y.shape[1]))


class Binomial(Family):
    parameters = {"eta": Real()}
    support = COUNTS
    design = ("trials",)
    formula = r"Y \sim \mathrm{Binomial}(\mathrm{trials}, p), \quad g(p) = \eta"
    links = tuple(LINKS)

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        return {"y": rng.binomial(design.trials.astype(int), LINKS[self.scale].cdf(theta.eta))}

    def logpdf(self, data: Named, theta: Named) -> Array:
        link, y, failures = LINKS[self.scale], data.y, data.trials - data.y
        terms = log_factorial(data.trials) - log_factorial(y) - log_factorial(failures)
        for count, success in ((y, 1), (failures, 0)):
            terms = terms + np.where(count > 0, count * link.log_chance(theta.eta, success), 0)
        return np.asarray(terms)

    def rough(self, data: Named) -> Array:
        return LINKS[self.scale].quantile(_share(data.y, data.trials.sum(axis=1, keepdims=True)))


class Poisson(Family):
    parameters: Mapping[str, Interval] = {"eta": Real()}
    support = COUNTS
    formula = r"Y \sim \mathrm{Poisson}(e^{\eta})"
    links = ("log",)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.poisson(np.exp(theta.eta), size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return np.asarray(data.y * theta.eta - np.exp(theta.eta) - log_factorial(data.y))

    def rough(self, data: Named) -> Array:
        return np.asarray(np.log(data.y + np.minimum(0.5, _mean(data.y) + 0.01)))


class NegativeBinomial(Poisson):
    parameters = {"eta": Real(), "size": Positive(2)}
    formula = r"\mathrm{E}\,Y = \mu = e^{\eta}, \quad \mathrm{Var}\,Y = \mu + \mu^2/\mathrm{size}"
    limit = ("size", Poisson)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.poisson(np.exp(theta.eta) / theta.size * rng.standard_gamma(theta.size, size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        y, size = data.y, theta.size
        # log Γ(y + size)/(Γ(size)·size^y), which vanishes as the law tends to Poisson's.
        direct = special.gammaln(y + size) - special.gammaln(size) - y * np.log(size)
        stirling = (size + y - 0.5) * np.log1p(y / size) - y - y / (12 * size * (size + y))
        ways = np.where(size < STIRLING, direct, stirling) - log_factorial(y)
        return np.asarray(ways + y * theta.eta - (y + size) * np.log1p(np.exp(theta.eta) / size))

    def others(self, data: Named, spread: Array) -> Values:
        return {"size": 2.0}


class ZeroInflatedPoisson(Poisson):
    parameters = {"eta": Real(), "extra": Interval(0, 1, 0.2)}
    formula = (
        r"Y \sim \mathrm{extra} \cdot \delta_0 + (1 - \mathrm{extra})\,\mathrm{Poisson}(e^\eta)"
    )

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return super().sample(rng, theta, size) * (rng.random(size) >= theta.extra)

    def logpdf(self, data: Named, theta: Named) -> Array:
        zero = np.log(theta.extra + (1 - theta.extra) * np.exp(-np.exp(theta.eta)))
        return np.where(data.y == 0, zero, np.log1p(-theta.extra) + super().logpdf(data, theta))

    def rough(self, data: Named) -> Array:
        return np.log(_share(data.y, (data.y > 0).sum(axis=1, keepdims=True)))

    def others(self, data: Named, spread: Array) -> Values:
        return {"extra": np.clip(_mean(data.y == 0) / 2, 0.02, 0.98)}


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
        return np.log(data.y + 1e-3 * _mean(data.y))

    def others(self, data: Named, spread: Array) -> Values:
        return {"dispersion": spread**2 / (1 + spread / 2)}


class Beta(Family):
    parameters = {"eta": Real(), "precision": Positive(10)}
    support = Interval(0, 1, closed=False)
    formula = r"Y \sim \mathrm{Beta}(\mu\phi, (1 - \mu)\phi), \quad \mathrm{logit}\,\mu = \eta"
    links = ("logit",)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return np.clip(rng.beta(*_shapes(theta), size), TINY, np.nextafter(1, 0))

    def logpdf(self, data: Named, theta: Named) -> Array:
        a, b = _shapes(theta)
        constant = special.gammaln(theta.precision) - special.gammaln(a) - special.gammaln(b)
        return np.asarray(constant + (a - 1) * np.log(data.y) + (b - 1) * np.log1p(-data.y))

    def logsf(self, data: Named, theta: Named) -> Array:
        return np.log(special.betainc(*_shapes(theta)[::-1], 1 - data.y))

    def rough(self, data: Named) -> Array:
        y = 0.02 * _mean(data.y) + 0.98 * data.y
        return np.log(y / (1 - y))

    def others(self, data: Named, spread: Array) -> Values:
        mean = _mean(data.y)
        return {"precision": 1 / (spread**2 * mean * (1 - mean))}


def _shapes(theta: Named) -> tuple[Array, Array]:
    return special.expit(theta.eta) * theta.precision, special.expit(-theta.eta) * theta.precision


@dataclass(frozen=True)
class Ordinal(Family):
    """The cuts take the place of an intercept."""

    cuts: tuple[str, ...] = ("cut0", "cut1")

    formula = r"g(\Pr(Y \le j)) = \mathrm{cut}_j - \eta"
    links = tuple(LINKS)

    @property
    def parameters(self) -> Mapping[str, Interval]:
        count = len(self.cuts)
        return {"eta": Real()} | {cut: Real(2 * j - count + 1) for j, cut in enumerate(self.cuts)}

    @property
    def support(self) -> Interval:
        return Interval(0, len(self.cuts), whole=True)

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        values = vars(theta)
        return [f"{b} must be above {a}." for a, b in pairwise(self.cuts) if values[b] <= values[a]]

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        latent = theta.eta + LINKS[self.scale].quantile(rng.random(size))
        return np.asarray(sum(latent > vars(theta)[cut] for cut in self.cuts))

    def logpdf(self, data: Named, theta: Named) -> Array:
        link, y, cuts = LINKS[self.scale], data.y, [vars(theta)[cut] for cut in self.cuts]
        upper = sum((y == j) * cut for j, cut in enumerate(cuts)) - theta.eta
        lower = sum((y == j + 1) * cut for j, cut in enumerate(cuts)) - theta.eta
        is_first, is_last = y == 0, y == len(cuts)
        if self.scale == "logit":
            below = np.where(is_last, 0, link.log_chance(upper, 1))
            above = np.where(is_first, 0, link.log_chance(lower, 0))
            gap = np.where(is_first | is_last, 0, _log_one_less_exp(lower - upper))
            return np.asarray(below + above + gap)
        # A difference of the smaller tails keeps its digits.
        from_below = is_first | (~is_last & (upper + lower < 0))
        outer = link.log_chance(np.where(from_below, upper, lower), from_below)
        inner = link.log_chance(np.where(from_below, lower, upper), from_below)
        return outer + np.where(is_first | is_last, 0, _log_one_less_exp(inner - outer))

    def rough(self, data: Named) -> Array:
        return np.zeros((len(data.y), 1))

    def others(self, data: Named, spread: Array) -> Values:
        n, quantile = data.y.shape[1], LINKS[self.scale].quantile
        return {cut: quantile(_share(data.y <= j, n)) for j, cut in enumerate(self.cuts)}


class Exponential(Family):
    parameters: Mapping[str, Interval] = {"eta": Real()}
    support: Interval = NonNegative()
    formula = r"h(t) = e^{\eta}"
    links = ("log",)

    @property
    def scale(self) -> str:
        return "hazard"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return np.maximum(rng.standard_exponential(size) * np.exp(-theta.eta), TINY)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return theta.eta + self.logsf(data, theta)

    def logsf(self, data: Named, theta: Named) -> Array:
        return np.asarray(-data.y * np.exp(theta.eta))

    def rough(self, data: Named) -> Array:
        return _log_rate(data, data.y)


class Weibull(Exponential):
    parameters = {"eta": Real(), "shape": Positive(1)}
    support = Positive()
    formula = r"h(t) = \mathrm{shape} \cdot t^{\mathrm{shape} - 1} e^{\eta}"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        log_time = (np.log(rng.standard_exponential(size)) - theta.eta) / theta.shape
        return np.asarray(np.maximum(np.exp(log_time), TINY))

    def logpdf(self, data: Named, theta: Named) -> Array:
        log_hazard = np.log(theta.shape) + _log_cumulative(data, theta) - np.log(data.y)
        return np.asarray(log_hazard + self.logsf(data, theta))

    def logsf(self, data: Named, theta: Named) -> Array:
        return -np.exp(_log_cumulative(data, theta))

    def rough(self, data: Named) -> Array:
        shape, longest = _shape(data), data.y.max(axis=1, keepdims=True)
        return np.asarray(_log_rate(data, (data.y / longest) ** shape) - shape * np.log(longest))

    def others(self, data: Named, spread: Array) -> Values:
        return {"shape": _shape(data)}


def _log_cumulative(data: Named, theta: Named) -> Array:
    return np.asarray(theta.eta + theta.shape * np.log(data.y))


def _log_rate(data: Named, exposure: Array) -> Array:
    events = np.maximum(_mean(vars(data).get("event", np.ones((1, 1)))), 0.5 / data.y.shape[1])
    return np.asarray(np.log(events / _mean(exposure)))


def _shape(data: Named) -> Array:
    """From the spread of the log times of the first few events."""
    logs = np.log(data.y[:, :256])
    seen = vars(data).get("event", np.ones((1, logs.shape[1])))[:, :256] * 1.0
    deviations = logs - _mean(seen * logs) / _mean(seen)
    guess = 1.2 / np.sqrt(_mean(seen * deviations**2) / _mean(seen))
    return np.where((seen.sum(axis=1, keepdims=True) > 4) & (guess < inf), guess, 1)


class Lognormal(Normal):
    support = Positive()
    formula = r"\log Y \sim N(\eta, \sigma^2)"

    @property
    def scale(self) -> str:
        return "log time"

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return np.exp(super().sample(rng, theta, size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        return super().logpdf(Named(y=np.log(data.y)), theta) - np.log(data.y)

    def logsf(self, data: Named, theta: Named) -> Array:
        return super().logsf(Named(y=np.log(data.y)), theta)

    def rough(self, data: Named) -> Array:
        return np.log(data.y)


FAMILIES: Mapping[str, type[Family]] = {
    "normal": Normal,
    "student": Student,
    "bernoulli": Bernoulli,
    "binomial": Binomial,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "zero_inflated_poisson": ZeroInflatedPoisson,
    "gamma": Gamma,
    "beta": Beta,
    "ordinal": Ordinal,
    "exponential": Exponential,
    "weibull": Weibull,
    "lognormal": Lognormal,
}
