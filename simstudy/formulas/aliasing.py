"""Columns of a design that depend on the others, exactly or nearly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.formulas.prepared import design_matrix, gram_matrix
from simstudy.native.loops import compiled
from simstudy.numerics.linalg import inverse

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
    few = 8 * (len(names) // 3 + 1)
    glance = Named(**{name: array[:, :few] for name, array in vars(data).items()})
    if len(rows := _unclear(glance, names)):
        rows = rows[_unclear(take(data, rows), names)]
    if not len(rows):
        return {}
    dependent, involved, inflation = dependencies(design_matrix(take(data, rows), names))
    labels, is_ill = np.array(names, object), inflation > WORST_INFLATION
    found = dict.fromkeys(rows[is_ill].tolist(), Aliasing(ill_conditioned=True))
    for k in np.flatnonzero(dependent.any(axis=1)):
        dropped, lost = tuple(labels[dependent[k]]), tuple(labels[involved[k]])
        found[int(rows[k])] = Aliasing(dropped, lost, bool(is_ill[k]))
    return found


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
    total = shares.sum(axis=2, keepdims=True)  # after an overflow, any column may take part
    involved = ((shares > 1e-9 * total) | ~np.isfinite(total)) & dependent[:, :, None]
    inflation = (shares**2 / np.where(dependent, np.inf, squares)[:, :, None]).sum(axis=1)
    return dependent, dependent | involved.any(axis=1), inflation.max(axis=1)


def orthogonalised(design: Array) -> tuple[Array, Array]:
    """Each of the columns (R, p, n) less its part along the earlier ones; 0 if that is all of it.

    Also gives the unit triangular (R, p, p) that makes them from the columns.
    """
    count, size, _ = design.shape
    residuals, combination = np.array(design, order="C"), np.tile(np.eye(size), (count, 1, 1))
    _subtract_earlier(residuals, combination)
    return residuals, combination


@compiled
def _subtract_earlier(residuals: Array, combinations: Array) -> None:
    count, size, _ = residuals.shape
    sizes, squares = np.empty(size), np.empty(size)
    for r in range(count):
        for j in range(size):
            rest, combination = residuals[r, j], combinations[r, j, : j + 1]
            sizes[j] = np.sqrt(rest @ rest)
            for step in range(2 * j):  # the second pass removes what rounding left of the first
                k = step % j
                along = rest @ residuals[r, k] / squares[k]
                rest -= along * residuals[r, k]
                combination -= along * combinations[r, k, : j + 1]
            squares[j] = rest @ rest
            if not np.sqrt(squares[j]) > ROUNDING * (abs(combination) @ sizes[: j + 1]):
                rest[:], squares[j] = 0, np.inf
