"""What `ols` and `cox` hand to their kinds of inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.base import Fits
from simstudy.formulas.basis import Basis
from simstudy.numerics.linalg import diagonal, product, transposed
from simstudy.records import Status


@dataclass(frozen=True, eq=False)
class Solution:
    """The p coefficients of R data sets, as coordinates in an orthonormal basis of their columns.

    So a covariate's scale and origin cost no digits. `contrasts` (R, k, p) are linear functions of
    the coordinates; the coefficients themselves are one such set.
    """

    names: Sequence[str]
    data: Named
    basis: Basis
    point: Array  # (R, p)
    bread: Array  # (R, p, p) the inverse slope of the estimating equations
    dispersion: Array  # (R,) what turns the bread into the model's own covariance
    df: Array | None  # (R,) of t and F; None for z and χ²
    status: Array
    loglik: Array
    iterations: Array | None
    message: Array | None

    @cached_property
    def coefficients(self) -> Array:
        """As contrasts."""
        return np.ascontiguousarray(transposed(self.basis.transform))

    @cached_property
    def estimate(self) -> Array:
        """(R, p), whether or not it is estimable."""
        return np.asarray(np.einsum("rjk,rj->rk", self.basis.transform, self.point))

    @cached_property
    def se(self) -> Array:
        return np.sqrt(diagonal(self.covariance(self.coefficients)))

    @cached_property
    def has_estimate(self) -> Array:
        """(R, p)"""
        is_solved = (self.status == Status.CONVERGED) | (self.status == Status.SINGULAR)
        return np.asarray(is_solved[:, None] & self.basis.estimable)

    @property
    def fits(self) -> Fits:
        estimate, se = (
            np.where(self.has_estimate, own, np.nan) for own in (self.estimate, self.se)
        )
        return Fits(estimate, self.status, se, self.names, self.loglik, df=self.df)

    @property
    def scores(self) -> Array:
        """(R, p, n): each row's part of the estimating equations, in the order of the data."""
        raise NotImplementedError

    def influence(self, contrasts: Array) -> Array:
        """(R, k, n): how far each row moves the contrasts, to first order."""
        return product(contrasts, self.bread, self.scores)

    def covariance(self, contrasts: Array) -> Array:
        """(R, k, k), if the model is right."""
        plain = product(contrasts, self.bread, transposed(contrasts))
        return np.asarray(plain * self.dispersion[:, None, None])

    def sandwich(self, contrasts: Array) -> Array:
        influence = self.influence(contrasts)
        return np.asarray(influence @ transposed(influence))
