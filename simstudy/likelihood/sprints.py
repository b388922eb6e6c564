"""The quickest way up an ordinary likelihood. A sprint gives up at any sign of trouble.

It keeps no symptoms, so all that it can tell is that it has reached a clear peak. With third
derivatives its steps are Halley's, which cube the distance left where Newton's square it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.steps import LONGEST_MOVE, ROUNDING, STEADY
from simstudy.native.loops import Size, compiled
from simstudy.numerics.linalg import FLAT, copy_matrix, in_rows, invert, short_dot
from simstudy.numerics.newton import direct, squared_gap

LONGEST_SPRINT, LONGEST_BENT = 10, 5  # points, and how many of them need not be on concave ground
MOST_BENT = 2  # parameters; with more, a damped step leads astray too often
RETREAT = 0.35  # the share that is left of a step that has failed
MOST_CHANGE = 0.5  # Halley's squared change to Newton's step, as a share of that step's square
CREEPING = 1e-2  # a decrement under which each step must reduce it tenfold
HEIGHT, LEFT, PLACE = range(3)  # what is kept of the last good point; variances follow its place


@dataclass(frozen=True)
class Sprints:
    """The best point of each. `step`, `variance` and `pivot` are 0 unless it has arrived."""

    arrived: Array
    u: Array
    step: Array  # (R, p), on to the peak
    loglik: Array  # after that step
    variance: Array  # (R, p)
    pivot: Array
    iterations: Array


def sprint(
    likelihood: Likelihood,
    data: Named,
    rows: Array,
    start: Array,
    tolerance: float = 0.0,
    near: float = 0.0,
    far: float = np.inf,
) -> Sprints:
    """To within `tolerance` standard errors of a peak, or only until the decrement is `near`.

    It gives up at once where the first decrement is over `far`.
    """
    (count, size), u = start.shape, np.array(start, float, order="C")
    found = Sprints(
        arrived=np.zeros(count, bool),
        u=u.copy(),
        step=np.zeros(u.shape),
        loglik=np.empty(count),
        variance=np.zeros(u.shape),
        pivot=np.zeros(count),
        iterations=np.zeros(count, np.int32),
    )
    index, last, going = np.arange(count), np.zeros((count, PLACE + 2 * size)), np.array([count])
    # A damped step may well pass the nearest copy of a peak.
    bends = LONGEST_BENT if size <= MOST_BENT and not likelihood.has_copies else 0
    for age in range(LONGEST_SPRINT):
        if not (count := going[0]):
            break
        loglik, *derivatives = likelihood.expansion_by_u(data, u[:count], rows[index[:count]])
        here = Size(size), loglik[:, None], *map(in_rows, derivatives)
        rules = likelihood.space.edge, float(tolerance), float(near), float(far), age, age < bends
        arguments: list[Any] = [*here, *rules, u, index, last, going, *vars(found).values()]
        _advance(*arguments)
    return found


@compiled
def _advance(
    size: int,
    loglik: Array,
    gradient: Array,
    hessian: Array,
    thirds: Array,
    edge: Array,
    tolerance: float,
    near: float,
    far: float,
    age: int,
    may_bend: bool,
    u: Array,
    index: Array,
    last: Array,
    going: Array,
    arrived: Array,
    best_u: Array,
    best_step: Array,
    best_loglik: Array,
    best_variance: Array,
    best_pivot: Array,
    iterations: Array,
) -> None:
    """The `going` that take another step move to the front of `u`, `index` and `last`."""
    inverse, other, work = np.empty((size, size)), np.empty((size, size)), np.empty((2, size))
    step, halley, pivots, kept = np.empty(size), np.empty(size), np.empty(size), 0
    for r in range(len(loglik)):
        own, height = index[r], loglik[r, 0]
        if age > 0 and not height >= last[r, HEIGHT] - ROUNDING * abs(last[r, HEIGHT]):
            for j in range(PLACE + 2 * size):
                last[kept, j] = last[r, j]
            for j in range(size):
                u[kept, j] = last[r, PLACE + j] + RETREAT * (u[r, j] - last[r, PLACE + j])
            index[kept], kept = own, kept + 1
            continue
        copy_matrix(size, -1.0, hessian[r], inverse)
        pivot = invert(inverse, FLAT, pivots, work)
        can_step = pivot > 0
        if may_bend and not can_step:
            can_step = _invert_damped(size, hessian[r], gradient[r], edge, inverse, pivots, work)
        left = direct(inverse, gradient[r], step)
        error = left  # the distance left after the step, at most about
        if len(thirds) > 0 and pivot > 0:
            _bend(size, hessian[r], thirds[r], step, other)
            if invert(other, FLAT, pivots, work) > 0:
                direct(other, gradient[r], halley)
                change = squared_gap(hessian[r], step, halley)
                if change < MOST_CHANGE * left:
                    error = max(left * left, change) / np.sqrt(left)
                    for j in range(size):
                        step[j] = halley[j]
        reach, is_steady, can_step = LONGEST_MOVE, True, can_step and np.isfinite(left + height)
        for j in range(size):
            reach = max(reach, abs(step[j]) if edge[j] < np.inf else 0.0)
            before = last[r, PLACE + size + j]
            is_steady &= abs(inverse[j, j] - before) < STEADY * before
            can_step &= abs(u[r, j]) + LONGEST_MOVE < edge[j]
            best_u[own, j] = u[r, j]
        best_loglik[own], iterations[own], share = height, age, LONGEST_MOVE / reach
        is_quick = left < far if age == 0 else left > CREEPING or 10 * left < last[r, LEFT]
        if can_step and pivot > 0 and (left < near or (error < tolerance and is_steady)):
            arrived[own], best_pivot[own], best_loglik[own] = 1, pivot, height + left / 2
            for j in range(size):
                best_step[own, j], best_variance[own, j] = share * step[j], inverse[j, j]
        elif can_step and is_quick:
            last[kept, HEIGHT], last[kept, LEFT] = height, left
            for j in range(size):
                last[kept, PLACE + j], last[kept, PLACE + size + j] = u[r, j], inverse[j, j]
                u[kept, j] = u[r, j] + share * step[j]
            index[kept], kept = own, kept + 1
    going[0] = kept


def _bend(size: int, hessian: Array, thirds: Array, step: Array, out: Array) -> None:
    """Minus the Hessian halfway along the step."""
    for i in range(size):
        for j in range(size):
            out[i, j] = -hessian[i, j] - 0.5 * short_dot(step, thirds[i, j])


def _invert_damped(
    size: int, hessian: Array, gradient: Array, edge: Array, out: Array, pivots: Array, work: Array
) -> bool:
    """With as heavy a diagonal as it takes for the step to climb. Gives whether any does."""
    weight, pivot = 1.0, 0.0
    while pivot < 0.1 and weight < 1000:
        copy_matrix(size, -1.0, hessian, out)
        for j in range(size):
            slope = abs(gradient[j]) / LONGEST_MOVE if edge[j] < np.inf else 0.0
            out[j, j] = weight * max(abs(hessian[j, j]), slope)
        weight, pivot = 1.5 * weight, invert(out, FLAT, pivots, work)
    return pivot > 0
