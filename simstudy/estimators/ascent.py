"""Climbing a smooth likelihood: Newton's safe step, and how to tell where a climb has ended.

The climb is on the unconstrained scale. Its `decrement`, scoreᵀ·(−Hessian)⁻¹·score, is the squared
distance left, in standard errors. Near a true maximum it vanishes while the curvature settles. On
the way to an edge or to infinity it vanishes too, but the curvature fades with it: the climb
*creeps*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.numerics.driver import RUNNING, Batch, iterate
from simstudy.numerics.linalg import FLAT, across, climbing_inverse, diagonal, dot, inverse
from simstudy.records import Status

LONGEST_MOVE = 2.0  # of a bounded coordinate in one step
NOISE = 1e-5  # a decrement that rounding may keep a climb from reducing
LOSER_TOLERANCE = 1e-3  # a decrement
WIDEST = 1e6  # variance of a bounded coordinate whose estimate can be told from its edge
PATIENCE = 4  # iterations of one symptom before it counts
PROFILE_STEPS = 12  # of half a log each
SLOW = 8  # iterations
LONGEST_STAY = 60  # iterations on level ground
POLE_DRIFT, FAR_DRIFT = 15.0, 60.0  # distance of a bounded coordinate from its start
FLAT_BY_DIFFERENCES = 1e-9
SAME_PEAK = 0.01  # squared gap between a step's end and a maximum, as a share of the step


@dataclass
class Point(Batch):
    """The log-likelihood at u, with Newton's direction from there."""

    rows: Array  # the data set of each
    u: Array
    steps: Array  # of finite differences
    loglik: Array
    gradient: Array
    hessian: Array
    direction: Array
    decrement: Array
    variance: Array  # (R, p)
    pivot: Array  # 0 unless the likelihood is concave here
    stalled: Array  # the step that should have left this point found nothing higher
    blocked: Array  # the step to this point was cut back from where the data are impossible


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


Step = Callable[[Point], Point]


@dataclass(frozen=True)
class Ascent:
    """Climbs from many points at once."""

    likelihood: Likelihood
    data: Named
    tolerance: float  # the distance left at the end, in standard errors
    max_iterations: Array | int
    # Ending with a Newton step squares the distance left, so the climb can stop that much sooner.
    polish: bool = True
    steep: float = np.inf  # a decrement past which only concave ground needs a good direction
    held: int | None = None  # a coordinate that stays where it starts
    shortcuts: bool = True  # whether a slow climb also tries `straight_step`

    def point(self, rows: Array, u: Array, steps: Array | None = None) -> Point:
        loglik, gradient, hessian, steps = self.likelihood.derivatives_by_u(
            self.data, u, rows, steps
        )
        if (j := self.held) is not None:
            gradient[:, j] = hessian[:, j] = hessian[:, :, j] = 0
            hessian[:, j, j] = -1
        covariance, pivot = climbing_inverse(-hessian, gradient, steep=self.steep)
        direction = dot(covariance, gradient[:, None])
        return Point(
            rows=rows,
            u=u,
            steps=steps,
            loglik=np.where(np.isnan(loglik), -np.inf, loglik),
            gradient=gradient,
            hessian=hessian,
            direction=direction,
            decrement=dot(direction, gradient),
            variance=diagonal(covariance),
            pivot=pivot,
            stalled=np.zeros(len(u), bool),
            blocked=np.zeros(len(u), bool),
        )

    def shortened(self, direction: Array, longest: float = LONGEST_MOVE) -> Array:
        """The direction, cut so that no bounded coordinate leaps towards its edge."""
        bounded = self.likelihood.space.bounded
        if not bounded.any():
            return direction
        reach = across(np.maximum, np.abs(direction[:, bounded]))
        return direction / np.maximum(reach / longest, 1)[:, None]

    def moved(self, at: Point, move: Array) -> Point:
        return self.point(at.rows, self.likelihood.space.clip(at.u + move), at.steps)

    def newton_step(self, at: Point, direction: Array | None = None) -> Point:
        """A step along Newton's direction, cut back until the log-likelihood rises."""
        move = self.shortened(at.direction if direction is None else direction)
        new = self.moved(at, move)
        failed = np.flatnonzero(~climbed(at, new))
        if len(failed):
            objective, clip = self.likelihood.objective(self.data), self.likelihood.space.clip
            old, move = at.take(failed), move[failed]
            stalled = np.ones(len(failed), bool)
            open_ = np.arange(len(failed))
            for _ in range(40):
                move[open_] /= 4
                open_ = open_[dot(move[open_], old.gradient[open_]) > 1e-13]
                if not len(open_):
                    break
                trial = objective(old.rows[open_], clip(old.u[open_] + move[open_]))
                rose = trial > old.loglik[open_]
                stalled[open_[rose]] = False
                open_ = open_[~rose]
            shorter = self.moved(old, np.where(stalled[:, None], 0, move))
            shorter.stalled, shorter.blocked = stalled, new.loglik[failed] == -np.inf
            new.put(failed, shorter)
        return new

    def straight_step(self, at: Point) -> Point:
        """Newton's step with the half-lines on their own scale, where many a valley is straight."""
        half = self.likelihood.space.half_line
        bending = (at.gradient * half)[:, :, None] * np.eye(len(half))
        covariance = climbing_inverse(bending - at.hessian, at.gradient)[0]
        move = self.shortened(dot(covariance, at.gradient[:, None]), 0.8)
        return self.moved(at, np.where(half, np.log1p(move), move))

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
        self._find_ridges(rows, end, at.pivot)
        self._find_plateaus(rows, start, end)
        find_escapes(
            self.likelihood,
            self.data,
            rows,
            start,
            end,
            self.likelihood.fixed_support | ~at.blocked,
        )
        self._find_valleys(rows, start, end)
        self._confirm_edges(rows, start, end)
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

    def _find_ridges(self, rows: Array, end: Ends, pivot: Array) -> None:
        """On a curved ridge the Hessian is only nearly singular, but the scores are collinear."""
        stopped = np.isin(end.status, (Status.CONVERGED, Status.ITERATION_LIMIT)) & ~end.merged
        doubtful = np.flatnonzero(stopped & (pivot < 1e-3) & np.isfinite(end.loglik))
        if len(doubtful):
            u = end.u[doubtful]
            products = self.likelihood.score_products(self.data, u, rows[doubtful])
            products += self.likelihood.space.on_closed_edge(u)[:, :, None] * np.eye(u.shape[1])
            flat = FLAT if self.likelihood.exact(self.data) else FLAT_BY_DIFFERENCES
            end.status[doubtful[inverse(products, flat)[1] == 0]] = Status.SINGULAR

    def _find_plateaus(self, rows: Array, start: Array, end: Ends) -> None:
        """Far out, rounding error can pass for a peak. A true one falls on each side."""
        space, objective = self.likelihood.space, self.likelihood.objective(self.data)
        far = space.bounded & (np.abs(end.u - start) > 5) & ~space.on_closed_edge(end.u)
        for j in np.flatnonzero(far.any(axis=0)):
            doubtful = np.flatnonzero(far[:, j] & (end.status == Status.CONVERGED))
            if not len(doubtful):
                continue
            at = self.point(rows[doubtful], end.u[doubtful])
            # The others follow as they would if the peak were true, as a plateau may lie aslant.
            column, variance = (
                climbing_inverse(-at.hessian, at.gradient)[0][:, j],
                at.variance[:, j],
            )
            reach = np.minimum(1, 2 * np.sqrt(variance))
            for sign in (1, -1):
                there = space.clip(at.u + (sign * reach / variance)[:, None] * column)
                fall = at.loglik - objective(at.rows, there)
                end.status[doubtful[fall < 0.05 * reach**2 / variance]] = Status.NO_MAXIMUM

    def _find_valleys(self, rows: Array, start: Array, end: Ends) -> None:
        """A climb may crawl along a curved valley for ever. The profile tells if it has an end."""
        crawled = (end.status == Status.ITERATION_LIMIT) & (end.iterations >= LONGEST_STAY)
        if not (self.shortcuts and start.shape[1] > 1 and crawled.any()):
            return
        drift = (end.u - start) * self.likelihood.space.half_line
        leader = np.abs(drift).argmax(axis=1)
        crawled &= ~end.merged & (np.abs(drift).max(axis=1) > 1)
        for j in np.unique(leader[crawled]).tolist():
            which = np.flatnonzero(crawled & (leader == j))
            endless = self._rises_on(rows[which], end.u[which], j, np.sign(drift[which, j]) / 2)
            end.status[which[endless]] = Status.NO_MAXIMUM

    def _rises_on(self, rows: Array, u: Array, j: int, stride: Array) -> Array:
        """Whether the profile of coordinate j never falls, as far as it can be followed."""
        held = replace(self, held=j, shortcuts=False, max_iterations=LONGEST_STAY)

        def summit(u: Array, rows: Array) -> Point:
            at = held.point(rows, u)
            return iterate(
                at,
                held.newton_step,
                lambda at: np.where((at.decrement > NOISE / 100) & ~at.stalled, RUNNING, 0),
                LONGEST_STAY,
            ).state

        at, open_ = summit(u, rows), np.arange(len(rows))
        (move, last), risen = np.zeros((2, *u.shape)), np.zeros(len(rows), int)
        move[:, j] = stride
        for _ in range(PROFILE_STEPS):
            new = summit(at.u + move, at.rows)
            found = (new.decrement < NOISE) & (new.pivot > 0)
            rose = found & (new.loglik > at.loglik - NOISE / 10)
            risen[open_] = np.where(found & ~rose, 0, risen[open_] + rose)
            # Along such a valley the coordinates on a line move ever faster.
            speeding = np.clip(
                np.nan_to_num((new.u - at.u) / last, nan=1, posinf=1, neginf=1), 1, 2
            )
            last = new.u - at.u
            move = last * np.where(self.likelihood.space.bounded, 1, speeding)
            going = np.flatnonzero(rose)
            at, move, last, open_ = new.take(going), move[going], last[going], open_[going]
            if not len(going):
                break
        return np.asarray(risen >= PROFILE_STEPS // 2)

    def _confirm_edges(self, rows: Array, start: Array, end: Ends) -> None:
        """A climb held on an edge has found a maximum only if the likelihood falls inwards."""
        held = self.likelihood.space.on_closed_edge(end.u)
        edged = np.flatnonzero((end.status == Status.CONVERGED) & across(np.logical_or, held))
        if len(edged):
            u = end.u[edged]
            inside = np.where(held[edged], start[edged] + np.copysign(12, u), u)
            for j, brink in self.likelihood.space.brinks:
                past = held[edged, j] & (brink.side * (inside[:, j] - brink.begins) > -1)
                inside[past, j] = brink.begins - brink.side
            rise = self.likelihood.objective(self.data)(rows[edged], inside) - end.loglik[edged]
            end.status[edged] = np.where(rise > NOISE, Status.ITERATION_LIMIT, Status.BOUNDARY)


def find_escapes(
    likelihood: Likelihood, data: Named, rows: Array, start: Array, end: Ends, free: Array | bool
) -> None:
    """A failed climb has no maximum if it ran for an open edge, or far beyond is no lower.

    One that is not `free` has met the edge of the support, where that says nothing.
    """
    space, objective = likelihood.space, likelihood.objective(data)
    stopped = np.isin(end.status, (Status.SINGULAR, Status.ITERATION_LIMIT)) & ~end.merged
    if len(doubtful := np.flatnonzero(stopped & free & np.isfinite(end.loglik))):
        u, top = end.u[doubtful], end.loglik[doubtful]
        risen = top > objective(rows[doubtful], start[doubtful]) + NOISE
        moved = u - start[doubtful]
        to_open_edge = ~np.where(moved > 0, space.closed_above, space.closed_below)
        ran = (space.bounded & to_open_edge & (np.abs(moved) > POLE_DRIFT)).any(axis=1)
        end.status[doubtful[risen & ran]] = Status.NO_MAXIMUM
        for way in (moved, u):
            far = u + 1000 * way * ~space.bounded
            escaped = risen & (objective(rows[doubtful], far) >= top) & (far != u).any(axis=1)
            end.status[doubtful[escaped]] = Status.NO_MAXIMUM


def climbed(old: Point, new: Point) -> Array:
    """Which rows have risen, or fallen by no more than rounding error."""
    risen: Array = new.loglik >= old.loglik - 1e-14 * np.abs(old.loglik)
    return risen
