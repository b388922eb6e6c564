"""BFGS with a weak line search, which also converges on functions with kinks.

The inverse Hessian shrinks across each kink that the maximum lies on, so the steps follow the
kinks to where they meet (Lewis and Overton, 2013).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.native.loops import compiled
from simstudy.numerics.linalg import short_dot
from simstudy.records import Status

# (which rows of the batch, a point for each) → the value and the gradient of each
Sloped = Callable[[Array, Array], tuple[Array, Array]]

ENOUGH_RISE, ENOUGH_BEND = 1e-4, 0.5  # as shares of the slope at the start of a line
CONVERGED, NO_MAXIMUM, LIMIT = map(
    int, (Status.CONVERGED, Status.NO_MAXIMUM, Status.ITERATION_LIMIT)
)
# A search's vectors: its point, the gradient there, the line's direction, and three for scratch.
POINT, GRADIENT, DIRECTION, MOVE, FALL, TURNED = range(6)
# Its numbers. All but the first are of the line; the last four are lengths of steps.
VALUE, SLOPE, NEXT, TOO_SHORT, TOO_LONG, FURTHEST = range(6)


def bfgs(
    function: Sloped,
    start: Array,
    covariance: Array,
    longest: Array,
    tolerance: float,
    max_iterations: Array,
) -> tuple[Array, Array, Array, Array]:
    """Maximise until a step could gain only `tolerance`. Each iteration tries one step.

    `covariance` (R, p, p) is a guess at the inverse curvature, and `longest` (p,) limits a move.
    Gives each search's point, value, status and iterations.
    """
    count, size = start.shape
    vectors, numbers = np.zeros((count, 6, size)), np.zeros((count, 6))
    status, iterations = np.full(count, -1, np.int8), np.full(count, -1, np.int32)
    state = vectors, numbers, np.array(covariance, order="C"), status, iterations
    limits = longest.astype(float), float(tolerance), max_iterations.astype(float)
    active, trials, left = np.arange(count), np.array(start, order="C"), np.array([count])
    while left[0]:
        active, trials = active[: left[0]], trials[: left[0]]
        values, gradients = map(np.array, function(active, trials))
        _advance(active, trials, left, values, np.ascontiguousarray(gradients), *state, *limits)
    return vectors[:, POINT].copy(), numbers[:, VALUE].copy(), status, iterations


@compiled
def _advance(
    active: Array,
    trials: Array,
    left: Array,
    values: Array,
    gradients: Array,
    vectors: Array,
    numbers: Array,
    covariances: Array,
    status: Array,
    iterations: Array,
    longest: Array,
    tolerance: float,
    max_iterations: Array,
) -> None:
    """Takes in the trials. The searches that go on, `left` in number, move to the front."""
    left[0] = 0
    for k in range(len(active)):
        r = active[k]
        own, line = vectors[r], numbers[r]
        iterations[r] += 1
        if iterations[r] == 0 or _ends_line(own, line, covariances[r], values[k], gradients[k]):
            own[POINT], own[GRADIENT], line[VALUE] = trials[k], gradients[k], values[k]
            _begin_line(own, line, covariances[r], longest)
        if line[VALUE] == np.inf:
            status[r] = NO_MAXIMUM
        elif not np.isfinite(line[VALUE] + line[SLOPE]):
            status[r] = LIMIT
        elif not line[NEXT] * line[SLOPE] > max(tolerance, 1e-15 * abs(line[VALUE])):
            status[r] = CONVERGED
        elif iterations[r] >= max_iterations[r]:
            status[r] = LIMIT
        else:
            active[left[0]] = r
            trials[left[0]] = own[POINT] + line[NEXT] * own[DIRECTION]
            left[0] += 1


def _begin_line(own: Array, line: Array, covariance: Array, longest: Array) -> None:
    reach = 1e-300
    for j in range(len(longest)):
        own[DIRECTION, j] = short_dot(covariance[j], own[GRADIENT])
        reach = max(reach, abs(own[DIRECTION, j]) / longest[j])
    line[SLOPE], line[FURTHEST] = short_dot(own[DIRECTION], own[GRADIENT]), 1 / reach
    line[NEXT], line[TOO_SHORT], line[TOO_LONG] = min(1 / reach, 1.0), 0.0, np.inf


def _ends_line(own: Array, line: Array, covariance: Array, value: float, gradient: Array) -> Any:
    """Whether the step is taken. If it isn't, the next is longer or shorter."""
    length, slope = line[NEXT], short_dot(gradient, own[DIRECTION])
    rose = value > line[VALUE] + ENOUGH_RISE * length * line[SLOPE] and np.isfinite(slope)
    bent = slope < ENOUGH_BEND * line[SLOPE]
    # Rounding, or a jump, can leave no step that is both long and short enough.
    cornered = length >= line[FURTHEST] or line[TOO_LONG] - line[TOO_SHORT] < 1e-6 * length
    line[TOO_SHORT if rose else TOO_LONG] = length
    line[NEXT] = (line[TOO_SHORT] + line[TOO_LONG]) / 2
    if line[TOO_LONG] == np.inf:
        line[NEXT] = min(3 * length, line[FURTHEST])
    if rose and bent:
        own[MOVE], own[FALL] = length * own[DIRECTION], own[GRADIENT] - gradient
        _update(covariance, own[MOVE], own[FALL], own[TURNED])
    return rose and (bent or cornered)


def _update(covariance: Array, move: Array, fall: Array, turned: Array) -> None:
    """To the nearest matrix that turns the gradient's fall into the move."""
    curvature = short_dot(move, fall)
    if curvature > 0:
        for i in range(len(move)):
            turned[i] = short_dot(covariance[i], fall)
        share = (1 + short_dot(turned, fall) / curvature) / 2
        turned[:] = (share * move - turned) / curvature
        for i in range(len(move)):
            for j in range(i + 1):
                covariance[i, j] += turned[i] * move[j] + turned[j] * move[i]
                covariance[j, i] = covariance[i, j]
