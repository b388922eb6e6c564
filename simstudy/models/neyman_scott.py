"""n groups of m normal values with variance sigma2, each group with an unknown mean of its own.

With S a group's sum of squares about its mean, the profile log-likelihood has the term
−(m·log(2π·sigma2) + S/sigma2)/2. The MLE, mean(S)/m, tends to sigma2·(m−1)/m. The m − 1 contrasts
within a group are free of its mean, and their likelihood has m − 1 in place of m. Either way the
information of a group is that number over 2·sigma2².
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import Interval, Positive
from simstudy.records import Assumption


@dataclass(frozen=True)
class NeymanScott(Model):
    """Groups with one unknown variance, and each an unknown mean of its own."""

    repeats: Annotated[int, Interval(1, 1e5)]

    formula = r"Y_{ij} \sim N(\mu_i, \sigma^2), \quad i \le n, \quad j \le m"
    parameters = {"sigma2": Positive()}
    guarantees: ClassVar[tuple[str, ...]] = ("regular", "checked", "identified")

    @classmethod
    def settings_from(cls, data: Named) -> Values:
        return {"repeats": data.y[0, 0].size}

    @property
    def dimensions(self) -> int:
        """The number of values in a group that the likelihood counts."""
        return self.repeats

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        noise = rng.standard_normal((*size, self.repeats))
        values: Array = np.sqrt(theta.sigma2) * (rng.standard_normal((*size, 1)) + noise)
        return values

    def logpdf(self, data: Named, theta: Named) -> Array:
        scaled = _sum_of_squares(data) / theta.sigma2
        return np.asarray(-(self.dimensions * np.log(2 * np.pi * theta.sigma2) + scaled) / 2)

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        return [(_sum_of_squares(data) / theta.sigma2 - self.dimensions) / (2 * theta.sigma2)]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        return [[(self.dimensions / 2 - _sum_of_squares(data) / theta.sigma2) / theta.sigma2**2]]

    def information(self, theta: Named) -> Matrix:
        return [[self.dimensions / (2 * theta.sigma2**2)]]

    def mle(self, data: Named) -> Values:
        return {"sigma2": _sum_of_squares(data).mean(axis=1) / self.dimensions}

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        how = "Each group brings a mean of its own, so the parameters grow in number with n."
        return {Assumption.FIXED_DIMENSION: how} if self.dimensions == self.repeats else {}

    def without_nuisance(self) -> Model:
        if self.repeats == 1:
            raise InputError("with one value in a group there are no contrasts within it")
        return Contrasts(self.repeats)


class Contrasts(NeymanScott):
    """The orthonormal contrasts within each group."""

    guarantees = ("regular", "identified")

    @property
    def dimensions(self) -> int:
        return self.repeats - 1


def _sum_of_squares(data: Named) -> Array:
    # Groups come last in the data, but NumPy is quick only along a long axis.
    y = np.ascontiguousarray(np.moveaxis(data.y, -1, 1))
    return np.asarray(((y - y.mean(axis=1, keepdims=True)) ** 2).sum(axis=1))
