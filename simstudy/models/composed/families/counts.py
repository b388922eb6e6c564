"""Families for counts."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from simstudy.arrays import Array, Named
from simstudy.models.base import Size, Values
from simstudy.models.composed.families.base import STIRLING, Family, row_mean, share
from simstudy.numerics.domains import COUNTS, Interval, Positive, Real
from simstudy.numerics.special import log_factorial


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
        return np.asarray(np.log(data.y + np.minimum(0.5, row_mean(data.y) + 0.01)))


class NegativeBinomial(Poisson):
    parameters = {"eta": Real(), "size": Positive(2)}
    formula = r"\mathrm{E}\,Y = \mu = e^{\eta}, \quad \mathrm{Var}\,Y = \mu + \mu^2/\mathrm{size}"
    limit = ("size", Poisson)
    has_one_mode, scattered = False, ({"size": 0.3}, {"size": 1e5})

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
        """From the counts' variance, of which the covariates may explain a third."""
        mean = row_mean(data.y)
        excess = np.vecdot(data.y, data.y)[:, None] / data.y.shape[1] - mean * (mean + 1)
        return {"size": np.clip(1.5 * mean**2 / np.maximum(excess, 1e-9), 0.02, 10)}


class ZeroInflatedPoisson(Poisson):
    parameters = {"eta": Real(), "extra": Interval(0, 1, 0.2)}
    formula = (
        r"Y \sim \mathrm{extra} \cdot \delta_0 + (1 - \mathrm{extra})\,\mathrm{Poisson}(e^\eta)"
    )
    has_one_mode = False

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return super().sample(rng, theta, size) * (rng.random(size) >= theta.extra)

    def logpdf(self, data: Named, theta: Named) -> Array:
        zero = np.log(theta.extra + (1 - theta.extra) * np.exp(-np.exp(theta.eta)))
        return np.where(data.y == 0, zero, np.log1p(-theta.extra) + super().logpdf(data, theta))

    def rough(self, data: Named) -> Array:
        return np.log(share(data.y, (data.y > 0).sum(axis=1, keepdims=True)))

    def others(self, data: Named, spread: Array) -> Values:
        return {"extra": np.clip(row_mean(data.y == 0) / 2, 0.02, 0.98)}
