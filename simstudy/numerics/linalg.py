"""Linear algebra on stacks of small matrices, where one bad matrix harms no other.

NumPy's stacked solvers raise for the whole stack, and its reductions over a short axis are slow.
"""

from functools import reduce
from math import prod

import numpy as np

from simstudy.arrays import Array
from simstudy.native.loops import compiled

# A pivot this small beside its diagonal element is rounding error.
FLAT = 1e-12
TINY = 64  # multiplications in a product that costs less than matmul's call of BLAS


def dot(left: Array, right: Array) -> Array:
    """Inner products along a short last axis."""
    total: Array = left[..., 0] * right[..., 0]
    for j in range(1, left.shape[-1]):
        total += left[..., j] * right[..., j]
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
    _multiply(left, right, found)
    return found


@compiled
def _multiply(left: Array, right: Array, out: Array) -> None:
    for r in range(len(out)):
        first, second = left[min(r, len(left) - 1)], right[min(r, len(right) - 1)]
        for i in range(len(first)):
            for j in range(second.shape[1]):
                total = 0.0
                for k in range(len(second)):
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
    inverses, (count, size, _) = np.array(matrices, float, order="C"), matrices.shape
    smallest, pivots = np.empty(count), np.empty((count, size))
    _sweep(inverses, float(flat), smallest, pivots)
    return inverses, smallest, pivots.T


@compiled
def _sweep(matrices: Array, flat: float, smallest: Array, pivots: Array) -> None:
    work = np.empty((2, matrices.shape[1]))
    for r in range(len(matrices)):
        smallest[r] = invert(matrices[r], flat, pivots[r], work)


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
    if matrices.shape[1] == 2:  # one rotation, at a tenth of LAPACK's cost
        first, cross, second = matrices[:, 0, 0], matrices[:, 1, 0], matrices[:, 1, 1]
        middle, half = (first + second) / 2, (first - second) / 2
        radius, angle = np.hypot(half, cross), np.arctan2(cross, half) / 2
        cos, sin = np.cos(angle), np.sin(angle)
        values = np.stack([middle - radius, middle + radius], axis=1)
        values[~np.isfinite(middle + radius)] = np.nan
        return values, np.nan_to_num(np.stack([-sin, cos, cos, sin], axis=1).reshape(-1, 2, 2))
    finite = np.asarray(np.isfinite(matrices).all(axis=(1, 2)))
    values, vectors = np.linalg.eigh(np.where(finite[:, None, None], matrices, 0))
    values[~finite] = np.nan
    return values, vectors


def climbing_inverse(
    matrices: Array, gradient: Array, flat: float = FLAT, steep: float = np.inf
) -> tuple[Array, Array]:
    """As `inverse`, with every eigenvalue made positive, so that Newton's step always climbs.

    That is costly, so a diagonal lower bound stands in where even it gives a decrement of `steep`.
    """
    inverses, pivot = inverse(matrices, flat)
    if not len(bent := np.flatnonzero(pivot == 0)):
        return inverses, pivot
    matrices, gradient = matrices.take(bent, axis=0), gradient.take(bent, axis=0)
    scale = np.sqrt(np.abs(diagonal(matrices)))
    scale = np.where(scale > 0, scale, np.where(gradient == 0, 1, np.abs(gradient)))
    scales = scale[:, :, None] * scale[:, None, :]
    scaled = matrices / scales
    if steep < np.inf:
        bound = 1 / (np.sqrt(np.einsum("rij,rij->r", scaled, scaled))[:, None] * scale**2)
        inverses[bent] = bound[:, :, None] * np.eye(scale.shape[1])
        level = np.flatnonzero(~(dot(bound * gradient, gradient) > steep))
        bent, scaled, scales = bent[level], scaled[level], scales[level]
    values, vectors = eigen(scaled)
    weighted = vectors / np.maximum(np.abs(values), 1e-10)[:, None, :]
    inverses[bent] = product(weighted, transposed(vectors)) / scales
    return inverses, pivot
