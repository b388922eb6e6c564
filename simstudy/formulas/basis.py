"""Orthonormal bases of stacked design matrices, whatever the scale and origin of their columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.aliasing import ROUNDING, orthogonalised
from simstudy.formulas.prepared import sums_of_products
from simstudy.native.loops import compiled

# A pivot of the cross-products above this share of its diagonal leaves twelve digits.
WELL_POSED = 1e-4


@dataclass(frozen=True)
class Basis:
    """For x of shape (R, p, n). A column that repeats earlier ones gets a vector of zeros."""

    transform: Array  # (R, p, p), lower triangular: vectors = transform @ x
    null: Array  # (R, p, p): for each column that repeats others, a row v with v @ x = 0
    estimable: Array  # (R, p): the coefficients that no such v changes
    rank: Array  # (R,)
    # vectors = mixing @ columns. These are x and `transform`, unless that would lose digits.
    mixing: Array
    columns: tuple[Array, ...]

    @cached_property
    def vectors(self) -> Array:
        """(R, p, n)"""
        x = np.stack(self.columns, axis=1)
        return np.asarray(self.mixing * x if x.shape[1] == 1 else self.mixing @ x)


def basis_of(x: Array) -> Basis:
    return basis_of_columns(tuple(np.ascontiguousarray(x, float).swapaxes(0, 1)))


@np.errstate(all="ignore")
def basis_of_columns(columns: tuple[Array, ...]) -> Basis:
    gram = sums_of_products(columns)
    count, size, _ = gram.shape
    (transform, null), is_well_posed = np.zeros((2, *gram.shape)), np.ones(count, bool)
    _inverse_cholesky(gram, transform, is_well_posed)
    estimable, rank, mixing = np.ones((count, size), bool), np.full(count, size), transform
    if len(rows := np.flatnonzero(~is_well_posed)):
        x, mixing = np.stack(columns, axis=1), transform.copy()
        x[rows], transform[rows], null[rows], estimable[rows] = _by_gram_and_schmidt(x[rows])
        rank[rows] = transform[rows].any(axis=2).sum(axis=1)
        mixing[rows], columns = np.eye(size), tuple(x.swapaxes(0, 1))
    return Basis(transform, null, estimable, rank, mixing, columns)


@compiled
def _inverse_cholesky(gram: Array, transform: Array, is_well_posed: Array) -> None:
    count, size, _ = gram.shape
    for r in range(count):
        for j in range(size):
            pivot, transform[r, j, j] = gram[r, j, j], 1
            for k in range(j):
                share = transform[r, k, : k + 1] @ gram[r, j, : k + 1]
                pivot -= share * share
                transform[r, j, : k + 1] -= share * transform[r, k, : k + 1]
            is_well_posed[r] &= pivot > WELL_POSED * gram[r, j, j]
            transform[r, j] *= 1 / np.sqrt(pivot)


def _by_gram_and_schmidt(x: Array) -> tuple[Array, Array, Array, Array]:
    """The vectors, `transform`, `null` and `estimable`."""
    residuals, recipes = orthogonalised(x)
    lengths = np.sqrt(np.vecdot(residuals, residuals))[:, :, None]
    scales = np.where(lengths > 0, 1 / lengths, 0)
    transform, null = recipes * scales, np.where(lengths > 0, 0, recipes)
    # A column takes part in a repetition if the others alone would leave more than rounding.
    noise = ROUNDING * np.vecdot(np.abs(recipes), np.sqrt(np.vecdot(x, x))[:, None])
    spread = np.sqrt(np.square(transform).sum(axis=1))
    is_apart = np.abs(null) <= 10 * noise[:, :, None] * spread[:, None]  # not after an overflow
    return residuals * scales, transform, null, is_apart.all(axis=1)
