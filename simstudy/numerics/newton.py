"""Newton's direction for stacks of small matrices, made to climb on ground that isn't concave."""

import numpy as np

from simstudy.arrays import Array
from simstudy.native.loops import Size, compiled
from simstudy.numerics.linalg import FLAT, copy_matrix, in_rows, invert, short_dot

ROUGH = 1e-2  # the `shares` of `_diagonalise` that do for a step
LANES = 32  # matrices that are rotated side by side, as each rotation waits for two square roots
FEW_TURNS = 7  # so many are quicker one by one

Outputs = tuple[Array, Array, Array, Array]  # inverses, if wanted; directions; variances; rises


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
    directions, variances = np.empty((2, *gradient.shape))
    rises, pivots = np.empty((2, len(gradient)))
    given, out = (in_rows(matrices), sign, in_rows(gradient)), (directions, variances, rises)
    _on_concave_ground(Size(gradient.shape[1]), *given, pivots, inverses, *out)
    if len(bent := (pivots == 0).nonzero()[0]):
        _on_bent_ground(bent, *given, float(steep), inverses, *out)
    return directions, rises, variances, pivots


@compiled
def _on_concave_ground(
    size: int,
    matrices: Array,
    sign: float,
    gradient: Array,
    pivots: Array,
    inverses: Array,
    directions: Array,
    variances: Array,
    rises: Array,
) -> None:
    own, work, each = np.empty((size, size)), np.empty((2, size)), np.empty(size)
    for r in range(len(gradient)):
        copy_matrix(size, sign, matrices[r], own)
        pivots[r] = invert(own, FLAT, each, work)
        _write(own, gradient[r], r, (inverses, directions, variances, rises))


def _write(inverse: Array, gradient: Array, r: int, outputs: Outputs) -> None:
    (inverses, directions, variances, rises), size = outputs, len(inverse)
    if r < len(inverses):
        copy_matrix(size, 1.0, inverse, inverses[r])
    for i in range(size):
        variances[r, i] = inverse[i, i]
    rises[r] = direct(inverse, gradient, directions[r])


def direct(inverse: Array, gradient: Array, direction: Array) -> float:
    """For a compiled loop: fills in Newton's direction, and gives its product with the gradient."""
    rise = 0.0
    for i in range(len(inverse)):
        total = short_dot(inverse[i], gradient)
        direction[i], rise = total, rise + total * gradient[i]
    return rise


def squared_gap(hessian: Array, first: Array, second: Array) -> float:
    """For a compiled loop: between two points or steps, in standard errors."""
    total = 0.0
    for i in range(len(first)):
        for j in range(len(first)):
            total -= (first[i] - second[i]) * hessian[i, j] * (first[j] - second[j])
    return total


@compiled
def _on_bent_ground(
    rows: Array,
    matrices: Array,
    sign: float,
    gradient: Array,
    steep: float,
    inverses: Array,
    directions: Array,
    variances: Array,
    rises: Array,
) -> None:
    size, outputs = gradient.shape[1], (inverses, directions, variances, rises)
    most = min(len(rows), LANES)
    scaled, axes = np.empty((size, size, most)), np.empty((size, size, most))
    units, own, work = np.empty((size, most)), np.empty((size, size)), np.empty((4, most))
    waiting, lanes = np.empty(most, int), 0
    for place in range(len(rows)):
        r, squares, rise = rows[place], 0.0, 0.0
        for i in range(size):
            scale, slope = np.sqrt(abs(matrices[r, i, i])), abs(gradient[r, i])
            units[i, lanes] = unit = 1 / (scale if scale > 0 else slope if slope != 0 else 1.0)
            rise += slope * unit * slope * unit
            for j in range(i + 1):
                # Adding 0 drops the sign of a zero, which an idle rotation might change.
                entry = sign * matrices[r, i, j] * (unit * units[j, lanes]) + 0.0
                scaled[i, j, lanes] = scaled[j, i, lanes] = entry
                squares += entry * entry * (1 if i == j else 2)
        if np.isfinite(squares) and not rise / np.sqrt(squares) > steep:
            waiting[lanes], work[0, lanes] = r, 1e-32 * squares
            work[1, lanes] = ROUGH if rise > 1 and not len(inverses) else 0.0
            lanes += 1
        else:
            for i in range(size):
                own[i] = 0.0 if np.isfinite(squares) else np.nan
                own[i, i] += units[i, lanes] * units[i, lanes] / np.sqrt(squares)
            _write(own, gradient[r], r, outputs)
        if lanes == LANES or place == len(rows) - 1:
            _diagonalise(lanes, scaled, axes, work)
            _invert_sizes(lanes, scaled, axes, units)
            for lane in range(lanes):
                for i in range(size):
                    for j in range(i + 1):
                        own[i, j] = own[j, i] = scaled[i, j, lane]
                _write(own, gradient[waiting[lane]], waiting[lane], outputs)
            lanes = 0


def _diagonalise(lanes: int, matrices: Array, axes: Array, work: Array) -> None:
    """(p, p, lanes), by Jacobi's rotations, which turn the rows of `axes`. LAPACK costs more.

    An entry stays if its square is `negligible`, or a `share` of its diagonal entries' product.
    """
    negligible, shares, cosines, tangents = work[0], work[1], work[2], work[3]
    size, turns, sweeps = len(matrices), 1, 0
    for i in range(size):
        for j in range(size):
            axes[i, j, :lanes] = 1.0 if i == j else 0.0
    while turns and sweeps < 30:
        turns, sweeps = 0, sweeps + 1
        for i in range(size):
            for j in range(i):
                before = turns
                for m in range(lanes):
                    first, second, cross = matrices[i, i, m], matrices[j, j, m], matrices[i, j, m]
                    is_large = cross * cross > negligible[m] + shares[m] * abs(first * second)
                    half = (second - first) / 2
                    tan = cross / (half + np.copysign(np.sqrt(half * half + cross * cross), half))
                    tangents[m] = tan = tan if is_large else 0.0
                    matrices[i, i, m], matrices[j, j, m] = first - tan * cross, second + tan * cross
                    matrices[i, j, m] = 0.0 if is_large else cross
                    turns += is_large
                if turns == before:
                    continue
                for m in range(lanes):
                    cosines[m] = 1 / np.sqrt(1 + tangents[m] * tangents[m])
                if turns - before > FEW_TURNS:
                    _rotate(0, lanes, i, j, matrices, axes, work)
                    continue
                for m in range(lanes):
                    if tangents[m] != 0:
                        _rotate(m, m + 1, i, j, matrices, axes, work)


def _rotate(
    start: int, stop: int, i: int, j: int, matrices: Array, axes: Array, work: Array
) -> None:
    """These lanes' rows i and j. Of the matrices, only the lower triangle is kept."""
    for k in range(len(axes)):
        _mix(start, stop, axes[i, k], axes[j, k], work[2], work[3])
        if k != i and k != j:
            pair = matrices[max(i, k), min(i, k)], matrices[max(j, k), min(j, k)]
            _mix(start, stop, pair[0], pair[1], work[2], work[3])


def _mix(start: int, stop: int, first: Array, second: Array, cos: Array, tan: Array) -> None:
    for m in range(start, stop):
        a, b = first[m], second[m]
        first[m], second[m] = cos[m] * (a - tan[m] * b), cos[m] * (b + tan[m] * a)


def _invert_sizes(lanes: int, matrices: Array, axes: Array, units: Array) -> None:
    """From eigenvalues on the diagonal, the lower triangle of the inverse in the old units."""
    size = len(matrices)
    for k in range(size):
        for m in range(lanes):
            matrices[k, k, m] = 1 / np.sqrt(max(abs(matrices[k, k, m]), 1e-10))
        for i in range(size):
            axes[k, i, :lanes] *= units[i, :lanes] * matrices[k, k, :lanes]
    for i in range(size):
        for j in range(i + 1):
            matrices[i, j, :lanes] = 0.0
            for k in range(size):
                matrices[i, j, :lanes] += axes[k, i, :lanes] * axes[k, j, :lanes]
