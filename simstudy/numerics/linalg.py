"""Linear algebra on stacks of small matrices, where one bad matrix harms no other.

NumPy's stacked solvers raise for the whole stack, and its reductions over a short axis are slow.
"""

from functools import reduce
from math import prod

import numpy as np

from simstudy.arrays import Array
from simstudy.native.loops import Size, compiled

# A pivot this small beside its diagonal element is rounding error.
FLAT = 1e-12
TINY = 64  # multiplications in a product that costs less than matmul's call of BLAS


def dot(left: Array, right: Array) -> Array:
    """Inner products along a short last axis."""
    total: Array = left[..., 0] * right[..., 0]
    for j in range(1, left.shape[-1]):
        total += left[..., j] * right[..., j]
    return total


def short_dot(left: Array, right: Array) -> float:
    """For a compiled loop, of vectors too short to gain by `@`."""
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


def across(combine: np.ufunc, columns: Array) -> Array:
    """Reduce (R, p) to (R,) for a small p."""
    combined: Array = reduce(combine, columns.T)
    return combined.copy()


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1).copy()


def product(*matrices: Array) -> Array:
    """The matrix product of stacks."""
    # matmul picks its kernel, and so its rounding, by memory layout.
    return reduce(_product, map(np.ascontiguousarray, matrices))


def _product(left: Array, right: Array) -> Array:
    are_stacks = left.ndim == right.ndim == 3 and left.dtype == right.dtype == float
    if not (
        are_stacks
        and left.shape[2] == right.shape[1]
        and left.shape[1] * prod(right.shape[1:]) <= TINY
    ):
        return np.asarray(np.matmul(left, right))
    found = np.empty((*np.broadcast_shapes(len(left), len(right)), left.shape[1], right.shape[2]))
    _multiply(left, right, found, *map(Size, right.shape[1:]))
    return found


@compiled
def _multiply(left: Array, right: Array, out: Array, inner: int, columns: int) -> None:
    for r in range(len(out)):
        first, second = left[min(r, len(left) - 1)], right[min(r, len(right) - 1)]
        for i in range(len(first)):
            for j in range(columns):
                total = 0.0
                for k in range(inner):
                    total = total + first[i, k] * second[k, j]
                out[r, i, j] = total


def inverse(matrices: Array, flat: float = FLAT) -> tuple[Array, Array]:
    """Invert symmetric (R, p, p) by the sweep operator.

    Also returns each matrix's smallest pivot, as a share of its diagonal element: 1 for a diagonal
    matrix and 0 unless it is positive definite. Pivots under `flat` are skipped, which gives a
    generalised inverse.
    """
    return swept(matrices, flat)[:2]


def swept(matrices: Array, flat: float = FLAT) -> tuple[Array, Array, Array]:
    """As `inverse`, and the pivots (p, R), whose product is the determinant."""
    inverses, (count, size, _) = np.empty(matrices.shape), matrices.shape
    smallest, pivots = np.empty(count), np.empty((count, size))
    _sweep(in_rows(matrices), Size(size), float(flat), inverses, smallest, pivots)
    return inverses, smallest, pivots.T


@compiled
def _sweep(
    matrices: Array, size: int, flat: float, inverses: Array, smallest: Array, pivots: Array
) -> None:
    own, work = np.empty((size, size)), np.empty((2, size))
    for r in range(len(matrices)):
        copy_matrix(size, 1.0, matrices[r], own)
        smallest[r] = invert(own, flat, pivots[r], work)
        copy_matrix(size, 1.0, own, inverses[r])


def copy_matrix(size: int, sign: float, matrix: Array, out: Array) -> None:
    for i in range(size):
        for j in range(size):
            out[i, j] = sign * matrix[i, j]


def invert(matrix: Array, flat: float, pivots: Array, work: Array) -> float:
    """`inverse` in place, for compiled loops. `work` is two rows."""
    size, scales, row, least = len(matrix), work[0], work[1], 1.0
    for k in range(size):
        scales[k] = matrix[k, k]
    for k in range(size):
        pivots[k] = pivot = matrix[k, k]
        is_sound = scales[k] > 0 and pivot > flat * scales[k]
        reciprocal = 1 / pivot if is_sound else 0.0
        least = min(least, pivot / scales[k] if is_sound else 0.0)
        row[:] = matrix[k]
        for i in range(size):
            share = matrix[i, k] * reciprocal
            matrix[i] -= share * row
            matrix[i, k] = share
        matrix[k] = reciprocal * row
        matrix[k, k] = -reciprocal
    for i in range(size):
        matrix[i] = -matrix[i]
    return least


def eigen(matrices: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of symmetric (R, p, p); NaN for a matrix that isn't finite."""
    finite = np.asarray(np.isfinite(matrices).all(axis=(1, 2)))
    values, vectors = np.linalg.eigh(np.where(finite[:, None, None], matrices, 0))
    values[~finite] = np.nan
    return values, vectors


def in_rows(array: Array) -> Array:
    """As floats, with the last axis in one piece, which is how a compiled loop reads them."""
    fits = array.dtype == float and array.strides[-1] == array.itemsize
    return array if fits else np.array(array, float, order="C")
