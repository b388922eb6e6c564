"""Broyden's method, for equations that come with a step which nearly solves them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.driver import RUNNING, Batch, Outcome, iterate
from simstudy.numerics.linalg import across, dot
from simstudy.records import Status

# (rows, x) → the step (R, p), which is 0 at a root, and a metric (R, p, p) to measure it by
Stepper = Callable[[Array, Array], tuple[Array, Array]]

NOISE = 1e-3  # the length of a step that rounding may keep from shrinking
LEAST_DAMPING = 1e-6


@dataclass
class Search(Batch):
    rows: Array
    x: Array
    step: Array
    length: Array
    gain: Array  # (R, p, p): what turns a step into the way to the root
    damping: Array


def broyden(
    stepper: Stepper, start: Array, longest: Array, tolerance: float, max_iterations: int
) -> Outcome[Search]:
    """No coordinate moves by more than `longest` at once. ERROR is for a start without a step."""
    identity = np.eye(start.shape[1])

    def measured(rows: Array, x: Array) -> tuple[Search, Array]:
        step, metric = stepper(rows, x)
        length = np.sqrt(np.abs(dot(step, dot(metric, step[:, None]))))
        gain = np.tile(identity, (len(x), 1, 1))
        return Search(rows, x, step, length, gain, np.ones(len(x))), metric

    def advance(old: Search) -> Search:
        move = dot(old.gain, old.step[:, None])
        move *= (old.damping / np.maximum(across(np.maximum, np.abs(move) / longest), 1))[:, None]
        new, metric = measured(old.rows, old.x + move)
        new.damping = np.minimum(4 * old.damping, 1)

        expected, pull = dot(old.gain, (old.step - new.step)[:, None]), dot(metric, move[:, None])
        agreement = dot(pull, expected)
        row = dot(old.gain.swapaxes(1, 2), pull[:, None]) / agreement[:, None]
        is_sound = (agreement > 0.1 * dot(pull, move)) & (new.length < 1)
        new.gain[is_sound] = (old.gain + (move - expected)[:, :, None] * row[:, None])[is_sound]

        worse = np.flatnonzero(~(new.length < np.where(old.length < NOISE, 1, 1.5) * old.length))
        back = old.take(worse)
        back.gain[:], back.damping = identity, back.damping / 4
        new.put(worse, back)
        return new

    def judge(at: Search) -> Array:
        is_stuck = at.damping < np.where(at.length < NOISE, 0.01, LEAST_DAMPING)
        arrived = (at.length < tolerance) | (is_stuck & (at.length < NOISE))
        return np.select(
            [arrived, is_stuck, ~np.isfinite(at.length)],
            [Status.CONVERGED, Status.ITERATION_LIMIT, Status.ERROR],
            RUNNING,
        )

    return iterate(measured(np.arange(len(start)), start)[0], advance, judge, max_iterations)
