"""Climbing a smooth likelihood, step by step, until the climb's symptoms tell its status.

The climb is on the unconstrained scale. Its `decrement`, scoreᵀ·(−Hessian)⁻¹·score, is the squared
distance left, in standard errors. Near a true maximum it vanishes while the curvature settles. On
the way to an edge or to infinity it vanishes too, but the curvature fades with it: the climb
*creeps*.
"""

from collections.abc import Callable
from dataclasses import dataclass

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
from simstudy.likelihood.maxima import ROUGHLY, SAME_HEIGHT, Ends, History, Rivals
from simstudy.likelihood.sprints import sprint
from simstudy.likelihood.steps import NOISE, ROUNDING, STEADY, Point, Step, Stepper
from simstudy.native.loops import Size, compiled
from simstudy.numerics.driver import RUNNING, Batch, iterate
from simstudy.numerics.linalg import in_rows
from simstudy.numerics.newton import squared_gap
from simstudy.numerics.space import HALF_LINE_EDGE
from simstudy.records import Status

LOSER_TOLERANCE = 1e-3  # a decrement
WIDEST = 1e6  # variance of a bounded coordinate whose estimate can be told from its edge
PATIENCE = 4  # iterations of one symptom before it counts
SLOW = 8  # iterations
FAR_DRIFT = 60.0  # as POLE_DRIFT, for a climb that is not yet lost
SAME_PEAK = 0.01  # squared gap between a step's end and a maximum, as a share of the step

# A climb's symptoms. It counts its iterations: all, those in a row within the tolerance, those on
# level ground, those that creep, and those in a row that were blocked. The others are flags: that
# the curvature has stopped changing, and that it is on its way to a rival, or to a pole.
AGE, QUIET, LINGERING, CREEPING, BLOCKED, SETTLED, MERGED, POLE = range(8)
CONVERGED, SINGULAR = int(Status.CONVERGED), int(Status.SINGULAR)
NO_MAXIMUM, LIMIT = int(Status.NO_MAXIMUM), int(Status.ITERATION_LIMIT)


@dataclass
class _Progress(Batch):
    at: Point
    index: Array  # among the climbs
    symptoms: Array  # (R, 8)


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
        start, rivals = in_rows(start), Rivals(in_rows(rivals.u), in_rows(rivals.loglik))
        at = (first_step or self.point)(rows, start)
        outcome = iterate(
            _Progress(at, np.arange(count), np.zeros((count, 8), np.int32)),
            lambda climbs: self._advance(climbs, step, start, rivals),
            lambda climbs: self._judge(climbs, start, rivals),
            self.max_iterations - bool(first_step),
            None if history is None else lambda rows, now: history.append((rows, now.at.u.copy())),
        )
        at, symptoms = outcome.state.at, outcome.state.symptoms
        end = Ends.at(at.u, at.loglik, outcome.status, outcome.iterations + bool(first_step))
        end.pole, end.merged = symptoms[:, POLE] > 0, symptoms[:, MERGED] > 0

        reached = end.status == Status.CONVERGED
        if self.polish:
            end.u = np.where(reached[:, None], space.clip(at.u + at.direction), at.u)
            end.loglik += np.where(reached, at.decrement / 2, 0)
        find_ridges(self, rows, end, at.pivot)
        find_plateaus(self, rows, start, end, at.variance)
        free = self.likelihood.fixed_support | ~at.blocked
        find_escapes(self.likelihood, self.data, rows, start, end, free)
        if self.shortcuts:
            find_valleys(self, rows, start, end)
        confirm_edges(self, rows, start, end)
        return end

    def sprint(self, rows: Array, start: Array) -> Ends:
        """As `climb` by Newton's steps, which is left with those that reach no clear peak."""
        found = sprint(self.likelihood, self.data, rows, start, self.tolerance)
        status = np.where(found.arrived, CONVERGED, LIMIT).astype(np.int8)
        end = Ends.at(found.u + found.step, found.loglik, status, found.iterations)
        end.merged = ~found.arrived  # which spares them the checks
        find_ridges(self, rows, end, found.pivot)
        find_plateaus(self, rows, start, end, found.variance)
        if len(left := np.flatnonzero(end.status != CONVERGED)):
            at = self.point(rows[left], found.u[left])
            rest = self.climb(at.rows, start[left], self.newton_step, lambda *_: at)
            rest.iterations += found.iterations[left] - 1
            end.put(left, rest)
        return end

    def _advance(self, climbs: _Progress, step: Step, start: Array, rivals: Rivals) -> _Progress:
        old, at = climbs.at, step(climbs.at)
        receding = self._take_shortcuts(climbs, at)
        now = at.loglik, at.variance, at.decrement, at.blocked, receding
        before = Size(start.shape[1]), climbs.symptoms, old.loglik, old.variance, old.decrement
        _observe(*before, *now, climbs.index, rivals.loglik, self.tolerance, self.polish)
        new = _Progress(at, climbs.index, climbs.symptoms)
        if self.likelihood.space.closed:
            self._snap(new, start)
        return new

    def _take_shortcuts(self, climbs: _Progress, at: Point) -> Array:
        """Improves `at`, and gives which climbs have leapt along a valley towards infinity."""
        half, receding = self.likelihood.space.half_line, np.zeros(len(at.u), bool)
        # All climbs of a batch are equally old.
        if self.shortcuts and climbs.symptoms[0, AGE] >= SLOW and half.any() and len(half) > 1:
            slow = np.flatnonzero(at.decrement > NOISE)
            if len(slow):
                old = climbs.at.take(slow)
                u = self.straight_step(old)
                heights = self.likelihood.objective(self.data)(old.rows, u)
                if len(better := np.flatnonzero(heights > at.loglik[slow])):
                    at.put(slow[better], self.point(old.rows[better], u[better], old.steps[better]))
                    receding[slow[better]] = ((u - old.u)[better][:, half] > 0.3).any(axis=1)
        return receding

    def _judge(self, climbs: _Progress, start: Array, rivals: Rivals) -> Array:
        space, at = self.likelihood.space, climbs.at
        status = np.empty(len(at.u), np.int8)
        if rivals.u.size:
            step = at.u, at.direction, at.hessian, at.decrement, at.pivot
            _find_mergers(climbs.symptoms, climbs.index, rivals.u, *step)
        place = start, at.u, space.on_closed_edge(at.u), space.edge, self.likelihood.fixed_support
        state = at.loglik, at.decrement, at.variance, at.pivot, at.stalled
        _diagnose(Size(space.size), status, climbs.symptoms, climbs.index, *place, *state)
        return status

    def _snap(self, climbs: _Progress, start: Array) -> None:
        """Put a coordinate that has drifted towards a closed edge on it, if that is as good.

        A climb that still creeps goes there only if it gains what a straight line would, for the
        likelihood then rises all the way.
        """
        space, objective = self.likelihood.space, self.likelihood.objective(self.data)
        at, symptoms = climbs.at, climbs.symptoms
        spent, creeping = (symptoms[:, QUIET] > 1) | at.stalled, symptoms[:, CREEPING] > 0
        which = np.flatnonzero(spent | (self.polish & creeping & (at.pivot > 0)))
        for j in space.closed if len(which) else ():
            drift = at.u[which, j] - start[climbs.index[which], j]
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
                    symptoms[np.ix_(tried, [QUIET, CREEPING, SETTLED])] = 0


@compiled
def _observe(
    size: int,
    symptoms: Array,
    old_loglik: Array,
    old_variance: Array,
    old_decrement: Array,
    loglik: Array,
    variance: Array,
    decrement: Array,
    blocked: Array,
    receding: Array,
    index: Array,
    highest: Array,
    tolerance: float,
    polish: bool,
) -> None:
    """What a step shows."""
    for r in range(len(symptoms)):
        own, left, fading, settled = symptoms[r], decrement[r], receding[r] != 0, True
        for j in range(size):
            growth = variance[r, j] / old_variance[r, j]
            fading, settled = fading | (growth > 1.5), settled & (abs(growth - 1) < STEADY)
        # A maximum that loses anyway needs fewer digits.
        behind = highest[index[r]] - loglik[r]
        close = left < tolerance or (left < LOSER_TOLERANCE and behind > 1)
        if not polish:  # go on while it pays
            close = close and (left < tolerance * tolerance or left >= old_decrement[r])
        own[AGE] += 1
        own[QUIET] = own[QUIET] + 1 if close else 0
        is_idle = loglik[r] - old_loglik[r] < ROUNDING * abs(loglik[r])  # whatever it promises
        own[LINGERING] += polish and (left < 100 * NOISE or is_idle)
        own[CREEPING] += fading and left < old_decrement[r] and left < 1e-2
        own[BLOCKED] = own[BLOCKED] + 1 if blocked[r] else 0
        own[SETTLED] = settled
        # It creeps after a rival, and with the `left` that it has to gain would only draw level.
        is_near = left < ROUGHLY and behind < ROUGHLY and behind > 0.99 * left - SAME_HEIGHT
        own[MERGED] = own[CREEPING] >= PATIENCE and is_near


@compiled
def _find_mergers(
    symptoms: Array,
    index: Array,
    rivals: Array,
    u: Array,
    direction: Array,
    hessian: Array,
    decrement: Array,
    pivot: Array,
) -> None:
    """The climbs whose next step lands on a known maximum."""
    size = u.shape[1]
    landing = np.empty(size)
    for r in range(len(symptoms)):
        for k in range(rivals.shape[1] if pivot[r] > 0 and decrement[r] < 4 else 0):
            if not np.isfinite(rivals[index[r], k, 0]):
                continue
            for i in range(size):
                landing[i] = u[r, i] + direction[r, i]
            distance = squared_gap(hessian[r], landing, rivals[index[r], k])
            if distance < SAME_PEAK * min(decrement[r], 1.0):
                symptoms[r, MERGED] = 1


@compiled
def _diagnose(
    size: int,
    status: Array,
    symptoms: Array,
    index: Array,
    start: Array,
    u: Array,
    held: Array,
    edge: Array,
    fixed_support: bool,
    loglik: Array,
    decrement: Array,
    variance: Array,
    pivot: Array,
    stalled: Array,
) -> None:
    for r in range(len(symptoms)):
        own, left = symptoms[r], decrement[r]
        is_stuck = stalled[r] and left > NOISE
        farthest = POLE_DRIFT if is_stuck or not np.isfinite(left) else FAR_DRIFT
        pole, peaked = loglik[r] == np.inf, pivot[r] > 0
        level, creeping, has_left = left < NOISE, own[CREEPING] >= PATIENCE, False
        for j in range(size):
            if edge[j] < np.inf:
                drift = u[r, j] - start[index[r], j]
                # It has crept so far up a half-line that it would only wander in rounding error.
                has_left |= creeping and drift > POLE_DRIFT and edge[j] == HALF_LINE_EDGE
                peaked = peaked and variance[r, j] < WIDEST
                is_far = abs(drift) > farthest or abs(u[r, j]) >= edge[j]
                pole = pole or (is_far and not held[r, j])
        spent = stalled[r] or own[QUIET] > PATIENCE or own[LINGERING] > LONGEST_STAY
        spent = spent or has_left or not np.isfinite(left + loglik[r])
        if fixed_support:
            pole = pole or (is_stuck and own[BLOCKED] > 0) or own[BLOCKED] > LONGEST_STAY
        else:  # the edge itself may be the maximum
            spent = spent or own[BLOCKED] >= PATIENCE
        arrived = (own[QUIET] > 0 and own[SETTLED]) or (stalled[r] and level and not creeping)
        arrived = arrived and not own[BLOCKED]  # a step cut short changes no curvature
        own[POLE] = pole
        if pole:
            status[r] = NO_MAXIMUM
        elif own[MERGED]:
            status[r] = LIMIT
        elif peaked and arrived:
            status[r] = CONVERGED
        elif spent:
            status[r] = NO_MAXIMUM if creeping else SINGULAR if level else LIMIT
        else:
            status[r] = RUNNING
