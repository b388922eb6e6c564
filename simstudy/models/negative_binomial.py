"""Counts with variance mean + mean²/size: Poisson, with a gamma-distributed rate.

The MLE of `mean` is the sample's. That of `size` is infinite, and the fit has no maximum, unless
the sample's variance exceeds its mean.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Model, Size, Values
from simstudy.numerics.domains import COUNTS, Positive
from simstudy.numerics.special import log_factorial


class NegativeBinomial(Model):
    """Overdispersed counts, by their mean and size."""

    formula = r"Y \sim \mathrm{NegBin}(\mu, r), \quad \mathrm{Var}\,Y = \mu + \mu^2 / r"
    parameters = {"mean": Positive(), "size": Positive()}
    support = COUNTS
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.poisson(rng.gamma(theta.size, theta.mean / theta.size, size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        y, mean, size = data.y, theta.mean, theta.size
        poisson = y * np.log(mean) - log_factorial(y)
        terms: Array = poisson + _log_rising_ratio(y, size) - (y + size) * np.log1p(mean / size)
        return terms

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        mean, variance = data.y.mean(axis=1), data.y.var(axis=1)
        return [{"mean": mean, "size": mean**2 / np.maximum(variance - mean, mean / 20)}]


def _log_rising_ratio(y: Array, size: Array) -> Array:
    """log(Γ(size + y) / (Γ(size)·size^y)), which must keep its digits as size grows."""
    plain = gammaln(size + y) - gammaln(size) - y * np.log(size)

    def remainder(x: Array) -> Array:  # of Stirling's series
        return np.asarray((1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x)

    stirling = (size + y - 0.5) * np.log1p(y / size) - y
    values: Array = np.where(size < 50, plain, stirling + remainder(size + y) - remainder(size))
    return values
