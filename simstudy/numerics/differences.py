"""Finite differences of log-likelihoods that give the same answer in any units.

A step is sized by what it does to the function, never by the size of the argument: it is about a
hundredth of a standard error.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.linalg import eigen, inverse, product, transposed

# (which rows of the batch, a point for each) → a value for each
Function = Callable[[Array, Array], Array]

SECOND_DIFFERENCE = 1e-5
COLLINEAR = 1e-3


def _shifted(x: Array, j: int, step: Array) -> Array:
    moved = x.copy()
    moved[:, j] += step
    return moved


def sized_steps(
    function: Function, rows: Array, x: Array, value: Array, guess: Array, longest: Array
) -> tuple[Array, Array, Array]:
    """A step for each coordinate, found from `guess`, and the values one step up and down."""
    steps = np.minimum(guess, longest)
    longest = np.broadcast_to(longest, x.shape)
    up, down = np.full(x.shape, np.nan), np.full(x.shape, np.nan)
    wanted = np.maximum(SECOND_DIFFERENCE, 1e-10 * np.abs(value))  # stay above rounding error
    for j in range(x.shape[1]):
        open_ = np.flatnonzero(np.isfinite(value))
        leap = np.full(len(x), 1e3)  # the most by which a step changes, signed by its last change
        for rounds_left in reversed(range(24)):
            if not len(open_):
                break
            here = x.take(open_, axis=0)
            # A step that the sum holds exactly, and never none.
            step = np.maximum(steps[open_, j], np.spacing(np.abs(here[:, j])))
            steps[open_, j] = step = (here[:, j] + step) - here[:, j]
            up[open_, j] = above = function(rows[open_], _shifted(here, j, step))
            down[open_, j] = below = function(rows[open_], _shifted(here, j, -step))
            bend = np.abs(above + below - 2 * value[open_]) / wanted[open_]
            rise = np.abs(above - below) / (2e4 * wanted[open_])  # limits the step on a straight
            excess = np.nan_to_num(np.maximum(np.sqrt(bend), rise), nan=np.inf)
            # Around a kink the step would swing for ever, so each turn narrows the swing.
            way, most = np.where(excess > 1, -1, 1), np.abs(leap[open_])
            most = np.where(way * leap[open_] < 0, np.sqrt(most), most)
            leap[open_] = way * most
            better = np.minimum(step / np.clip(excess, 1 / most, most), longest[open_, j])
            again = (better > 4 * step) | (better < step / 4)
            open_ = open_[again]
            if rounds_left:
                steps[open_, j] = better[again]
    return steps, up, down


def _along_axes(
    function: Function, rows: Array, x: Array, value: Array, guess: Array, longest: Array
) -> tuple[Array, Array, Array]:
    steps, up, down = sized_steps(function, rows, x, value, guess, longest)
    bend = up + down - 2 * value[:, None]
    hessian = bend[:, :, None] * np.eye(x.shape[1])
    for i, j in combinations(range(x.shape[1]), 2):
        both = sum(
            function(rows, _shifted(_shifted(x, i, sign * steps[:, i]), j, sign * steps[:, j]))
            for sign in (1, -1)
        )
        hessian[:, i, j] = hessian[:, j, i] = (both - 2 * value - bend[:, i] - bend[:, j]) / 2
    return (up - down) / (2 * steps), hessian / (steps[:, :, None] * steps[:, None, :]), steps


def differentiate(
    function: Function, rows: Array, x: Array, guess: Array, longest: Array
) -> tuple[Array, Array, Array, Array]:
    """Value, gradient, Hessian, and the steps used: a good `guess` for a point nearby."""
    value = function(rows, x)
    gradient, hessian, steps = _along_axes(function, rows, x, value, guess, longest)

    # Nearly collinear coordinates magnify the error, so those rows go again along their own axes.
    pivot = inverse(-hessian)[1]
    doubtful = np.flatnonzero(pivot < COLLINEAR)
    scaled = hessian[doubtful] * steps[doubtful, :, None] * steps[doubtful, None, :]
    sizes, axes = eigen(scaled)
    collinear = np.abs(sizes).min(axis=1) < COLLINEAR * np.abs(sizes).max(axis=1)
    again, axes = doubtful[collinear], axes[collinear]
    if len(again) and x.shape[1] > 1:
        basis = steps[again, :, None] * axes

        def turned(which: Array, z: Array) -> Array:
            offset = product(basis[which], z[:, :, None])[:, :, 0]
            return function(rows[again[which]], x[again[which]] + offset)

        origin = np.zeros((len(again), x.shape[1]))
        reach = np.minimum((longest[:, None] / np.abs(basis)).min(axis=1), 1e6)
        slope, bend, _ = _along_axes(
            turned, np.arange(len(again)), origin, value[again], origin + 1, reach
        )
        back = axes / steps[again, :, None]
        gradient[again] = product(back, slope[:, :, None])[:, :, 0]
        hessian[again] = product(back, bend, transposed(back))
    return value, gradient, hessian, steps
