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
ROUGH = 1e-2  # the `share` of `_diagonalise` that does for a step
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
        _copy(size, 1.0, matrices[r], own)
        smallest[r] = invert(own, flat, pivots[r], work)
        _copy(size, 1.0, own, inverses[r])


def _copy(size: int, sign: float, matrix: Array, out: Array) -> None:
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


def climbing_inverse(matrices: Array, gradient: Array) -> tuple[Array, Array]:
    """As `inverse`, with every eigenvalue made positive, so that Newton's step always climbs."""
    inverses = np.empty(matrices.shape)
    return inverses, _newton(matrices, 1.0, gradient, np.inf, inverses)[-1]


def newton_steps(hessian: Array, gradient: Array, steep: float) -> tuple[Array, ...]:
    """By `climbing_inverse`: the direction, its product with the gradient, variances, the pivot.

    Eigenvalues are costly. Far from a maximum they are rough, and a diagonal bound stands in where
    even it gives a product of `steep`.
    """
    return _newton(hessian, -1.0, gradient, steep, np.empty((0, *hessian.shape[1:])))


def _newton(
    matrices: Array, sign: float, gradient: Array, steep: float, inverses: Array
) -> tuple[Array, ...]:
    (directions, variances), sums = np.empty((2, *gradient.shape)), np.empty((2, len(gradient)))
    given = in_rows(matrices), Size(gradient.shape[1]), sign, in_rows(gradient), float(steep)
    _climb(*given, inverses, directions, variances, sums)
    return directions, sums[0], variances, sums[1]


def in_rows(array: Array) -> Array:
    """As floats, with the last axis in one piece, which is how a compiled loop reads them."""
    fits = array.dtype == float and array.strides[-1] == array.itemsize
    return array if fits else np.array(array, float, order="C")


@compiled
def _climb(
    matrices: Array,
    size: int,
    sign: float,
    gradient: Array,
    steep: float,
    inverses: Array,
    directions: Array,
    variances: Array,
    sums: Array,
) -> None:
    own, work, pivots = np.empty((size, size)), np.empty((2, size)), np.empty(size)
    # These are seldom needed, and of a fixed size they would only take longer to compile.
    squares, units = np.empty((3, gradient.shape[1], size)), np.empty(gradient.shape[1])
    for r in range(len(gradient)):
        _copy(size, sign, matrices[r], own)
        sums[1, r] = invert(own, FLAT, pivots, work)
        if sums[1, r] == 0:
            _copy(size, sign, matrices[r], squares[0])
            share = 0.0 if len(inverses) else ROUGH
            _invert_bent(squares[0], gradient[r], steep, share, squares[2], squares[1], units)
            _copy(size, 1.0, squares[2], own)
        if r < len(inverses):
            _copy(size, 1.0, own, inverses[r])
        rise = 0.0
        for i in range(size):
            total = 0.0
            for j in range(size):
                total = total + own[i, j] * gradient[r, j]
            directions[r, i], variances[r, i] = total, own[i, i]
            rise = rise + total * gradient[r, i]
        sums[0, r] = rise


def _invert_bent(
    matrix: Array,
    gradient: Array,
    steep: float,
    share: float,
    out: Array,
    axes: Array,
    units: Array,
) -> None:
    size, squares, rise = len(matrix), 0.0, 0.0
    for i in range(size):
        scale = np.sqrt(abs(matrix[i, i]))
        units[i] = 1 / (scale if scale > 0 else abs(gradient[i]) if gradient[i] != 0 else 1.0)
        rise += gradient[i] * units[i] * gradient[i] * units[i]
    for i in range(size):
        for j in range(size):
            matrix[i, j] *= units[i] * units[j]
            squares += matrix[i, j] * matrix[i, j]
            axes[i, j], out[i, j] = 1.0 if i == j else 0.0, 0.0
    if not np.isfinite(squares):
        for i in range(size):
            out[i] = np.nan
    elif rise / np.sqrt(squares) > steep:
        for i in range(size):
            out[i, i] = units[i] * units[i] / np.sqrt(squares)
    else:
        _diagonalise(matrix, axes, 1e-32 * squares, share if rise > 1 else 0.0)
        for k in range(size):
            weight = 1 / max(abs(matrix[k, k]), 1e-10)
            for i in range(size):
                for j in range(size):
                    out[i, j] += weight * (axes[k, i] * units[i] * (axes[k, j] * units[j]))


def _diagonalise(matrix: Array, axes: Array, negligible: float, share: float) -> None:
    """By Jacobi's rotations, which also turn the rows of `axes`. A call of LAPACK costs more.

    An entry stays if its square is `negligible`, or that `share` of its diagonal entries' product.
    """
    size, turned, sweeps = len(matrix), True, 0
    while turned and sweeps < 30:
        turned, sweeps = False, sweeps + 1
        for i in range(size):
            for j in range(i):
                cross = matrix[i, j]
                if cross * cross <= negligible + share * abs(matrix[i, i] * matrix[j, j]):
                    continue
                half, turned = (matrix[j, j] - matrix[i, i]) / 2, True
                tan = cross / (half + np.copysign(np.sqrt(half * half + cross * cross), half))
                cos = 1 / np.sqrt(1 + tan * tan)
                first, second = matrix[i, i] - tan * cross, matrix[j, j] + tan * cross
                for k in range(size):
                    a, b = matrix[i, k], matrix[j, k]
                    matrix[i, k], matrix[j, k] = cos * (a - tan * b), cos * (b + tan * a)
                    a, b = axes[i, k], axes[j, k]
                    axes[i, k], axes[j, k] = cos * (a - tan * b), cos * (b + tan * a)
                matrix[i, i], matrix[j, j], matrix[i, j], matrix[j, i] = first, second, 0.0, 0.0
                for k in range(size):
                    matrix[k, i], matrix[k, j] = matrix[i, k], matrix[j, k]
