"""Climbing a smooth likelihood, step by step, until the climb's symptoms tell its status.

The climb is on the unconstrained scale. Its `decrement`, scoreᵀ·(−Hessian)⁻¹·score, is the squared
distance left, in standard errors. Near a true maximum it vanishes while the curvature settles. On
the way to an edge or to infinity it vanishes too, but the curvature fades with it: the climb
*creeps*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array
from simstudy.estimators.endings import (
    LONGEST_STAY,
    POLE_DRIFT,
    confirm_edges,
    find_escapes,
    find_plateaus,
    find_ridges,
    find_valleys,
)
from simstudy.estimators.steps import NOISE, Point, Step, Stepper
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.numerics.driver import RUNNING, Batch, iterate
from simstudy.numerics.linalg import across, dot
from simstudy.records import Status

LOSER_TOLERANCE = 1e-3  # a decrement
WIDEST = 1e6  # variance of a bounded coordinate whose estimate can be told from its edge
PATIENCE = 4  # iterations of one symptom before it counts
SLOW = 8  # iterations
FAR_DRIFT = 60.0  # as POLE_DRIFT, for a climb that is not yet lost
SAME_PEAK = 0.01  # squared gap between a step's end and a maximum, as a share of the step


@dataclass
class _Progress(Batch):
    """A climb's point, and the symptoms that it has shown. Those that are not flags are counts."""

    at: Point
    origin: Array
    rivals: Rivals
    age: Array
    quiet: Array  # iterations in a row within the tolerance
    lingering: Array
    creeping: Array
    blocked: Array  # in a row
    settled: Array  # the curvature has stopped changing
    merged: Array
    pole: Array


@dataclass(frozen=True)
class Ascent(Stepper):
    """Climbs from many points at once."""

    tolerance: float  # the distance left at the end, in standard errors
    max_iterations: Array | int
    # Ending with a Newton step squares the distance left, so the climb can stop that much sooner.
    polish: bool = True
    shortcuts: bool = True  # whether a slow climb also tries `straight_step`

    def climb(
        self,
        rows: Array,
        start: Array,
        step: Step,
        first_step: Callable[[Array, Array], Point] | None = None,
        rivals: Rivals | None = None,
        history: History | None = None,
    ) -> Ends:
        """Climb from each start until its status is clear, or it is heading for a rival."""
        space, count = self.likelihood.space, len(rows)
        rivals = rivals or Rivals(np.empty((count, 0, space.size)), np.full(count, -np.inf))
        counts, flags = np.zeros((5, count), np.int32), np.zeros((3, count), bool)
        first = _Progress((first_step or self.point)(rows, start), start, rivals, *counts, *flags)
        self._take_stock(first)
        outcome = iterate(
            first,
            lambda climbs: self._advance(climbs, step),
            self._judge,
            self.max_iterations - bool(first_step),
            None if history is None else lambda rows, now: history.append((rows, now.at.u.copy())),
        )
        at = outcome.state.at
        end = Ends.at(at.u, at.loglik, outcome.status, outcome.iterations + bool(first_step))
        end.pole, end.merged = outcome.state.pole, outcome.state.merged

        reached = end.status == Status.CONVERGED
        if self.polish:
            end.u = np.where(reached[:, None], space.clip(at.u + at.direction), at.u)
            end.loglik += np.where(reached, at.decrement / 2, 0)
        find_ridges(self, rows, end, at.pivot)
        find_plateaus(self, rows, start, end)
        free = self.likelihood.fixed_support | ~at.blocked
        find_escapes(self.likelihood, self.data, rows, start, end, free)
        if self.shortcuts:
            find_valleys(self, rows, start, end)
        confirm_edges(self, rows, start, end)
        return end

    def _advance(self, climbs: _Progress, step: Step) -> _Progress:
        old, at = climbs.at, step(climbs.at)
        receding = self._take_shortcuts(climbs, at)
        growth = at.variance / old.variance
        fading = (receding | (across(np.maximum, growth) > 1.5)) & (at.decrement < old.decrement)
        close = at.decrement < self.tolerance
        # A maximum that loses anyway needs fewer digits.
        close |= (at.decrement < LOSER_TOLERANCE) & (at.loglik + 1 < climbs.rivals.loglik)
        if not self.polish:  # go on while it pays
            close &= (at.decrement < self.tolerance**2) | (at.decrement >= old.decrement)
        new = replace(
            climbs,
            at=at,
            age=climbs.age + 1,
            quiet=(climbs.quiet + 1) * close,
            lingering=climbs.lingering + (self.polish & (at.decrement < 100 * NOISE)),
            creeping=climbs.creeping + (fading & (at.decrement < 1e-2)),
            blocked=(climbs.blocked + 1) * at.blocked,
            settled=across(np.maximum, np.abs(growth - 1)) < 0.1,
        )
        if self.likelihood.space.closed_below.any():
            self._snap(new)
        self._take_stock(new)
        return new

    def _take_shortcuts(self, climbs: _Progress, at: Point) -> Array:
        """Improves `at`, and gives which climbs have leapt along a valley towards infinity."""
        half, receding = self.likelihood.space.half_line, np.zeros(len(at.u), bool)
        if self.shortcuts and half.any() and len(half) > 1:
            slow = np.flatnonzero((climbs.age >= SLOW) & (at.decrement > NOISE))
            if len(slow):
                old = climbs.at.take(slow)
                other = self.straight_step(old)
                better = np.flatnonzero(other.loglik > at.loglik[slow])
                at.put(slow[better], other.take(better))
                receding[slow[better]] = ((other.u - old.u)[better][:, half] > 0.3).any(axis=1)
        return receding

    def _take_stock(self, climbs: _Progress) -> None:
        """Mark the climbs that are on their way to a pole, or to a rival."""
        space, at = self.likelihood.space, climbs.at
        climbs.pole = at.loglik == np.inf
        if space.bounded.any():
            free = space.bounded & ~space.on_closed_edge(at.u)
            drift = across(np.maximum, np.abs(at.u - climbs.origin) * free)
            lost = (at.stalled & (at.decrement > NOISE)) | ~np.isfinite(at.decrement)
            climbs.pole |= drift > np.where(lost, POLE_DRIFT, FAR_DRIFT)
            climbs.pole |= across(np.logical_or, free & (np.abs(at.u) >= space.edge))
        if self.likelihood.fixed_support:  # else the edge itself may be the maximum
            climbs.pole |= at.stalled & at.blocked & (at.decrement > NOISE)
            climbs.pole |= climbs.blocked > LONGEST_STAY
        climbs.merged = np.zeros(len(at.u), bool)
        for rival in climbs.rivals.u.swapaxes(0, 1):
            gap = at.u + at.direction - rival
            distance = -dot(gap, dot(at.hessian, gap[:, None]))
            lands_on_it = distance < SAME_PEAK * np.minimum(at.decrement, 1)
            climbs.merged |= (at.pivot > 0) & lands_on_it & (at.decrement < 4)

    def _judge(self, climbs: _Progress) -> Array:
        at, bounded = climbs.at, self.likelihood.space.bounded
        peaked = at.pivot > 0
        if bounded.any():
            peaked &= across(np.maximum, at.variance[:, bounded]) < WIDEST
        level, creeping = at.decrement < NOISE, climbs.creeping >= PATIENCE
        spent = at.stalled | (climbs.quiet > PATIENCE) | ~np.isfinite(at.decrement + at.loglik)
        spent |= climbs.lingering > LONGEST_STAY
        if not self.likelihood.fixed_support:
            spent |= climbs.blocked >= PATIENCE
        arrived = (climbs.quiet > 0) & climbs.settled
        reached = peaked & (arrived | (at.stalled & level & ~creeping))
        status = np.where(reached, Status.CONVERGED, RUNNING)
        rules = [
            (spent & ~reached, Status.ITERATION_LIMIT),
            (spent & ~reached & level, Status.SINGULAR),
            (spent & ~reached & creeping, Status.NO_MAXIMUM),
            (climbs.merged, Status.ITERATION_LIMIT),
            (climbs.pole, Status.NO_MAXIMUM),
        ]
        for applies, outcome in rules:  # a later rule overrides an earlier one
            status[applies] = outcome
        return status

    def _snap(self, climbs: _Progress) -> None:
        """Put a coordinate that has drifted towards a closed edge on it, if that is as good.

        A climb that still creeps goes there only if it gains what a straight line would, for the
        likelihood then rises all the way.
        """
        space, objective = self.likelihood.space, self.likelihood.objective(self.data)
        at = climbs.at
        spent = (climbs.quiet > 1) | at.stalled
        which = np.flatnonzero(spent | (self.polish & (climbs.creeping > 0) & (at.pivot > 0)))
        for j in np.flatnonzero(space.closed_below):
            drift = at.u[which, j] - climbs.origin[which, j]
            heading = (drift < -2) | ((drift > 2) & space.closed_above[j])
            heading &= np.abs(at.u[which, j]) < space.edge[j]
            if heading.any():
                tried, side = which[heading], np.sign(drift[heading])
                u = at.u[tried]
                u[:, j] = side * space.edge[j]
                gain = objective(at.rows[tried], u) - at.loglik[tried]
                linear = side * at.gradient[tried, j]
                straight = (np.abs(gain - linear) < 0.1 * linear) & (at.decrement[tried] < 2 * gain)
                good = np.where(spent[tried], gain > -1 / WIDEST, straight) & (gain < 1e-2)
                if good.any():
                    tried = tried[good]
                    at.put(tried, self.point(at.rows[tried], u[good], at.steps[tried]))
                    climbs.quiet[tried] = climbs.creeping[tried] = climbs.settled[tried] = 0
