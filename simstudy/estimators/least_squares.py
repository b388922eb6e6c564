"""Least squares for a batch of data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of_columns
from simstudy.formulas.cluster_robust import WHOLE_LEVERAGE
from simstudy.formulas.prepared import columns_of
from simstudy.native.loops import compiled
from simstudy.numerics.linalg import product, transposed
from simstudy.records import Status

CANCELLED = 1e-3  # residuals with a smaller share of y's squares are projected once more


@dataclass(frozen=True, eq=False)
class LeastSquares(Solution):
    residuals: Array  # (R, n), times the root of the weights

    @cached_property
    def scores(self) -> Array:
        return np.asarray(self.basis.vectors * self.residuals[:, None])

    @cached_property
    def leverages(self) -> Array:
        return np.asarray(np.square(self.basis.vectors).sum(axis=1))

    @cached_property
    def se(self) -> Array:
        transform = self.basis.transform
        unscaled: Array = np.einsum("rjk,rjk->rk", transform, transform)
        return np.asarray(np.sqrt(unscaled * self.dispersion[:, None]))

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
    arrays, columns, size, (count, n) = (
        vars(data),
        columns_of(data, names),
        len(names),
        data.y.shape,
    )
    y = data.y - data.offset if "offset" in arrays else data.y
    used, log_weights = np.full(count, n), 0
    if "weights" in arrays:
        roots = np.sqrt(data.weights, dtype=float, order="C")
        columns = tuple(np.multiply(column, roots, order="C") for column in columns)
        y, used = y * roots, (roots > 0).sum(axis=1)
        log_weights = 2 * np.log(np.where(roots > 0, roots, 1)).sum(axis=1)
    basis, residuals = basis_of_columns(columns), np.array(y, float, order="C")
    point, squares = np.zeros((count, size)), np.empty(count)
    _project(basis.columns, basis.mixing, residuals, point, squares)
    df = (used - basis.rank).astype(float)
    df[df <= 0] = np.nan
    loglik = (log_weights - used * (np.log(2 * np.pi * squares / used) + 1)) / 2
    message = np.full(count, None) if (basis.rank < size).any() else None
    if message is not None:
        for row in np.flatnonzero(basis.rank < size):
            lost = compress(names, ~basis.estimable[row])
            message[row] = f"these data can't tell {', '.join(lost)}"
    return LeastSquares(
        names,
        data,
        basis,
        point,
        bread=np.broadcast_to(np.eye(size), (count, size, size)),
        dispersion=squares / df,
        df=df,
        status=np.where(basis.rank == size, Status.CONVERGED, Status.SINGULAR),
        loglik=np.where((df > 0) & basis.estimable.any(axis=1), loglik, np.nan),
        iterations=None,
        message=message,
        residuals=residuals,
    )


@compiled
def _project(
    columns: tuple[Array, ...], mixing: Array, residuals: Array, point: Array, squares: Array
) -> None:
    """Moves the part of `residuals` that lies along the basis into `point`."""
    sums, slopes = np.empty(len(columns)), np.empty(len(columns))
    for r in range(len(residuals)):
        rest = residuals[r]
        for _ in range(2):
            explained, slopes[:] = 0.0, 0
            for j in range(len(columns)):
                sums[j] = columns[j][r] @ rest
                share = float(mixing[r, j, : j + 1] @ sums[: j + 1])
                point[r, j] += share
                explained += share * share
                slopes[: j + 1] += share * mixing[r, j, : j + 1]
            for j in range(len(columns)):
                rest -= slopes[j] * columns[j][r]
            squares[r] = rest @ rest
            if squares[r] > CANCELLED * explained:
                break
