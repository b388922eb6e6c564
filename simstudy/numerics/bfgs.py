"""BFGS with a weak line search, which also converges on functions with kinks.

The inverse Hessian shrinks across each kink that the maximum lies on, so the steps follow the
kinks to where they meet (Lewis and Overton, 2013).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.driver import RUNNING, Batch, Outcome, iterate
from simstudy.numerics.linalg import across, dot
from simstudy.records import Status

# (which rows of the batch, a point for each) → the value and the gradient of each
Sloped = Callable[[Array, Array], tuple[Array, Array]]

ENOUGH_RISE, ENOUGH_BEND = 1e-4, 0.5  # as shares of the slope at the start of a line


@dataclass
class Search(Batch):
    """A point, and the line search that leaves it. Each iteration tries one step."""

    rows: Array
    u: Array
    value: Array
    gradient: Array
    covariance: Array
    direction: Array
    slope: Array
    length: Array  # of the next step
    too_short: Array
    too_long: Array


def bfgs(
    function: Sloped,
    rows: Array,
    start: Array,
    covariance: Array,
    longest: Array,
    tolerance: float,
    max_iterations: Array,
) -> Outcome[Search]:
    """Maximise until a step could gain only `tolerance`.

    `covariance` (R, p, p) is a guess at the inverse curvature, and `longest` (p,) limits a move.
    """

    def most(direction: Array) -> Array:
        return np.asarray(1 / across(np.maximum, np.abs(direction) / longest))

    def leaving(rows: Array, u: Array, value: Array, gradient: Array, covariance: Array) -> Search:
        direction = dot(covariance, gradient[:, None])
        line = np.minimum(most(direction), 1), np.zeros(len(u)), np.full(len(u), np.inf)
        slope = dot(direction, gradient)
        return Search(rows, u, value, gradient, covariance, direction, slope, *line)

    def step(at: Search) -> Search:
        move = at.length[:, None] * at.direction
        value, gradient = function(at.rows, at.u + move)
        slope, furthest = dot(gradient, at.direction), most(at.direction)
        rose = (value > at.value + ENOUGH_RISE * at.length * at.slope) & np.isfinite(slope)
        bent = slope < ENOUGH_BEND * at.slope
        # Rounding, or a jump, can leave no step that is both long and short enough.
        cornered = (at.length >= furthest) | (at.too_long - at.too_short < 1e-6 * at.length)
        at.too_short = np.where(rose, at.length, at.too_short)
        at.too_long = np.where(rose, at.too_long, at.length)
        at.length = np.where(
            np.isinf(at.too_long),
            np.minimum(3 * at.length, furthest),
            (at.too_short + at.too_long) / 2,
        )
        if len(moved := np.flatnonzero(rose & (bent | cornered))):
            move, gradient = move[moved], gradient[moved]
            fall = (at.gradient[moved] - gradient) * bent[moved, None]
            covariance = _updated(at.covariance[moved], move, fall)
            u = at.u[moved] + move
            at.put(moved, leaving(at.rows[moved], u, value[moved], gradient, covariance))
        return at

    def judge(at: Search) -> Array:
        floor = np.maximum(tolerance, 1e-15 * np.abs(at.value))
        status = np.where(at.length * at.slope > floor, RUNNING, Status.CONVERGED)
        status[~np.isfinite(at.value + at.slope)] = Status.ITERATION_LIMIT
        status[at.value == np.inf] = Status.NO_MAXIMUM
        return status

    first = leaving(rows.copy(), start.copy(), *function(rows, start), covariance.copy())
    return iterate(first, step, judge, max_iterations)


def _updated(covariance: Array, move: Array, fall: Array) -> Array:
    """The nearest matrix that turns the gradient's fall into the move; as it was, without one."""
    curvature = dot(move, fall)
    weight = np.where(curvature > 0, 1 / curvature, 0)[:, None]
    turned = dot(covariance, fall[:, None])
    half = weight * ((1 + weight * dot(turned, fall)[:, None]) / 2 * move - turned)
    change = half[:, :, None] * move[:, None]
    return np.asarray(covariance + (change + change.swapaxes(1, 2)))
