"""Least squares for a batch of data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of
from simstudy.formulas.prepared import design_matrix
from simstudy.numerics.linalg import product, transposed
from simstudy.records import Status

WHOLE_LEVERAGE = 1e-10  # from 1: the row has a coefficient to itself, and so no residual


@dataclass(frozen=True, eq=False)
class LeastSquares(Solution):
    residuals: Array  # (R, n), times the root of the weights

    @cached_property
    def scores(self) -> Array:
        return np.asarray(self.basis.vectors * self.residuals[:, None])

    @cached_property
    def leverages(self) -> Array:
        return np.asarray(np.square(self.basis.vectors).sum(axis=1))

    def robust(self, contrasts: Array, power: int) -> Array:
        """The sandwich, with squared residuals divided by (1 − leverage) to this power."""
        loadings, squares = product(contrasts, self.basis.vectors), np.square(self.residuals)
        if power:
            is_alone = self.leverages > 1 - WHOLE_LEVERAGE
            squares *= np.where(is_alone, 0, 1 / (1 - self.leverages) ** power)
        covariance: Array = (loadings * squares[:, None]) @ transposed(loadings)
        if power and is_alone.any():  # 0/0, for whatever depends on such a row
            shares = np.vecdot(loadings**2, is_alone[:, None]) / np.vecdot(loadings, loadings)
            covariance[shares > WHOLE_LEVERAGE] = np.nan
        return covariance


@np.errstate(divide="ignore", invalid="ignore")
def least_squares(data: Named, names: Sequence[str]) -> LeastSquares:
    """Of prepared data. Weights are precisions, and a row of weight 0 doesn't count."""
    arrays, x = vars(data), design_matrix(data, names)
    count, size, n = x.shape
    y = data.y - data.offset if "offset" in arrays else data.y
    used, log_weights = np.full(count, n), 0
    if "weights" in arrays:
        roots = np.sqrt(data.weights, dtype=float)
        x *= roots[:, None]
        y, used = y * roots, (roots > 0).sum(axis=1)
        log_weights = 2 * np.log(np.where(roots > 0, roots, 1)).sum(axis=1)
    basis = basis_of(x)
    point, residuals = np.zeros((count, size)), np.ascontiguousarray(y, float)
    for _ in range(2):  # the second pass matters where y is far from 0
        shares = np.vecdot(basis.vectors, residuals[:, None])
        point, residuals = point + shares, residuals - (shares[:, None] @ basis.vectors)[:, 0]
    squares = np.vecdot(residuals, residuals)
    df = (used - basis.rank).astype(float)
    df[df <= 0] = np.nan
    loglik = (log_weights - used * (np.log(2 * np.pi * squares / used) + 1)) / 2
    return LeastSquares(
        names,
        data,
        basis,
        point,
        bread=np.broadcast_to(np.eye(size), (count, size, size)),
        dispersion=squares / df,
        df=df,
        status=np.where(basis.estimable.all(axis=1), Status.CONVERGED, Status.SINGULAR),
        loglik=np.where(df > 0, loglik, np.nan),
        iterations=None,
        message=None,
        residuals=residuals,
    )
