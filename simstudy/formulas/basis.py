"""Orthonormal bases of stacked design matrices, whatever the scale and origin of their columns."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.aliasing import ROUNDING, orthogonalised
from simstudy.numerics.driver import Batch
from simstudy.numerics.linalg import transposed

# A pivot of the cross-products above this share of its diagonal leaves twelve digits.
WELL_POSED = 1e-4


@dataclass(frozen=True)
class Basis(Batch):
    """For x of shape (R, p, n). A column that repeats earlier ones gets a vector of zeros."""

    vectors: Array  # (R, p, n) = transform @ x
    transform: Array  # (R, p, p), lower triangular
    null: Array  # (R, p, p): for each column that repeats others, a row v with v @ x = 0
    estimable: Array  # (R, p): the coefficients that no such v changes

    @property
    def rank(self) -> Array:
        return np.asarray(self.transform.any(axis=2).sum(axis=1))


@np.errstate(all="ignore")
def basis_of(x: Array) -> Basis:
    x = np.ascontiguousarray(x, float)
    transform, is_well_posed = _inverse_cholesky(x @ transposed(x))
    vectors = transform * x if x.shape[1] == 1 else transform @ x
    found = Basis(vectors, transform, np.zeros(transform.shape), np.ones(x.shape[:2], bool))
    if len(rows := np.flatnonzero(~is_well_posed)):
        found.put(rows, _by_gram_and_schmidt(x[rows]))
    return found


def _inverse_cholesky(gram: Array) -> tuple[Array, Array]:
    work = np.moveaxis(gram, 0, -1).copy()  # replicates last, so that NumPy's inner loops are long
    size, floors = len(work), WELL_POSED * np.diagonal(work).T
    transform = np.zeros(work.shape)
    transform[range(size), range(size)] = 1
    is_well_posed = np.ones(len(gram), bool)
    for k in range(size):
        is_well_posed &= work[k, k] > floors[k]
        shares = work[k + 1 :, k, None] / work[k, k]
        work[k + 1 :, k + 1 :] -= shares * work[k, k + 1 :]
        transform[k + 1 :, : k + 1] -= shares * transform[k, : k + 1]
        transform[k] /= np.sqrt(work[k, k])
    return np.ascontiguousarray(np.moveaxis(transform, -1, 0)), is_well_posed


def _by_gram_and_schmidt(x: Array) -> Basis:
    residuals, recipes = orthogonalised(x)
    lengths = np.sqrt(np.vecdot(residuals, residuals))[:, :, None]
    scales = np.where(lengths > 0, 1 / lengths, 0)
    transform, null = recipes * scales, np.where(lengths > 0, 0, recipes)
    # A column takes part in a repetition if the others alone would leave more than rounding.
    noise = ROUNDING * np.vecdot(np.abs(recipes), np.sqrt(np.vecdot(x, x))[:, None])
    spread = np.sqrt(np.square(transform).sum(axis=1))
    takes_part = np.abs(null) > 10 * noise[:, :, None] * spread[:, None]
    return Basis(residuals * scales, transform, null, ~takes_part.any(axis=1))
