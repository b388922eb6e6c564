"""Columns of a design that depend on the others, exactly or nearly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.formulas.prepared import design_matrix, gram_matrix
from simstudy.numerics.linalg import inverse, product

WORST_INFLATION = 1e5  # of a variance, past which sums of products lose too many digits
ROUNDING = 1e-13


@dataclass(frozen=True)
class Aliasing:
    dropped: tuple[str, ...] = ()  # combinations of earlier columns, which a fit goes without
    lost: tuple[str, ...] = ()  # those, and all others that then stand for a mixture
    ill_conditioned: bool = False  # as with a date, far from its origin

    def __or__(self, other: "Aliasing") -> "Aliasing":
        ill = self.ill_conditioned or other.ill_conditioned
        return Aliasing(self.dropped + other.dropped, self.lost + other.lost, ill)


def aliasings(data: Named, names: Sequence[str]) -> dict[int, Aliasing]:
    """For the data sets whose columns are not clearly independent."""
    if not names:
        return {}
    # A few rows usually show it.
    few = 32 * (1 + len(names) // 9)
    glance = Named(**{name: array[:, :few] for name, array in vars(data).items()})
    if len(rows := _unclear(glance, names)):
        rows = rows[_unclear(take(data, rows), names)]
    if not len(rows):
        return {}
    dependent, involved, inflation = dependencies(design_matrix(take(data, rows), names))
    labels = np.array(names, object)
    return {
        row: Aliasing(tuple(labels[dropped]), tuple(labels[lost]), bool(worst > WORST_INFLATION))
        for row, dropped, lost, worst in zip(
            rows.tolist(), dependent, involved, inflation, strict=True
        )
    }


def _unclear(data: Named, names: Sequence[str]) -> Array:
    gram = gram_matrix(data, names)
    inverted, pivot = inverse(gram)
    total = np.einsum("rjj,rjj->r", gram, inverted)  # the sum of all inflations
    return np.flatnonzero(~((pivot > 0) & (total < WORST_INFLATION)))


def dependencies(design: Array) -> tuple[Array, Array, Array]:
    """Of (R, p, n): which columns depend on earlier ones, which take part, and the worst VIF."""
    sizes = np.sqrt(np.vecdot(design, design))
    residuals, combination = orthogonalised(design)
    squares = np.vecdot(residuals, residuals)
    dependent, shares = squares == 0, np.abs(combination) * sizes[:, None]
    involved = (shares > 1e-9 * shares.sum(axis=2, keepdims=True)) & dependent[:, :, None]
    inflation = (shares**2 / np.where(dependent, np.inf, squares)[:, :, None]).sum(axis=1)
    return dependent, dependent | involved.any(axis=1), inflation.max(axis=1)


def orthogonalised(design: Array) -> tuple[Array, Array]:
    """Each of the columns (R, p, n) less its part along the earlier ones; 0 if that is all of it.

    Also gives the unit triangular (R, p, p) that makes them from the columns.
    """
    count, size, _ = design.shape
    residuals, combination = design.copy(), np.tile(np.eye(size), (count, 1, 1))
    sizes, squares = np.sqrt(np.vecdot(design, design)), np.full((count, size), np.inf)
    for j in range(size):
        for _ in range(2):  # the second pass removes what rounding left of the first
            along = (np.vecdot(residuals[:, :j], residuals[:, j, None]) / squares[:, :j])[:, None]
            residuals[:, j] -= product(along, residuals[:, :j])[:, 0]
            combination[:, j] -= product(along, combination[:, :j])[:, 0]
        square = np.vecdot(residuals[:, j], residuals[:, j])
        is_new = np.sqrt(square) > ROUNDING * np.vecdot(np.abs(combination[:, j]), sizes)
        residuals[~is_new, j], squares[is_new, j] = 0, square[is_new]
    return residuals, combination
