"""Climbing a smooth likelihood: Newton's safe step, and how to tell where a climb has ended.

The climb is on the unconstrained scale. Its `decrement`, scoreᵀ·(−Hessian)⁻¹·score, is the squared
distance left, in standard errors. Near a true maximum it vanishes while the curvature settles. On
the way to an edge or to infinity it vanishes too, but the curvature fades with it: the climb
*creeps*.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, put, take
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.driver import RUNNING, History, iterate
from simstudy.numerics.linalg import FLAT, absolute_inverse, across, diagonal, dot, inverse
from simstudy.records import Status

LONGEST_MOVE = 2.0  # of a bounded coordinate in one step
NOISE = 1e-5  # a decrement that rounding may keep a climb from reducing
LOSER_TOLERANCE = 1e-3  # a decrement
WIDEST = 1e6  # variance of a bounded coordinate whose estimate can be told from its edge
PATIENCE = 4  # iterations of one symptom before it counts
LONGEST_STAY = 60  # iterations on level ground
POLE_DRIFT, FAR_DRIFT = 15.0, 60.0  # distance of a bounded coordinate from its start
FLAT_BY_DIFFERENCES = 1e-9
SAME_PEAK = 0.01  # squared gap between a step's end and a maximum, as a share of the step

Step = Callable[[Named], Named]


@dataclass(frozen=True)
class Ascent:
    """Climbs from many points at once. A point is a `Named` with a row for each climb."""

    likelihood: Likelihood
    data: Named
    tolerance: float  # the distance left at the end, in standard errors
    max_iterations: int
    # Ending with a Newton step squares the distance left, so the climb can stop that much sooner.
    polish: bool = True

    def point(self, rows: Array, u: Array, steps: Array | None = None) -> Named:
        """The log-likelihood at u, with Newton's direction from there."""
        loglik, gradient, hessian, steps = self.likelihood.derivatives_by_u(
            self.data, u, rows, steps
        )
        covariance, pivot = inverse(-hessian)
        if len(bent := np.flatnonzero(pivot == 0)):
            covariance[bent] = absolute_inverse(-hessian[bent], gradient[bent])
        direction = dot(covariance, gradient[:, None])
        return Named(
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
        )

    def shortened(self, direction: Array, longest: float = LONGEST_MOVE) -> Array:
        """The direction, cut so that no bounded coordinate leaps towards its edge."""
        bounded = self.likelihood.space.bounded
        if not bounded.any():
            return direction
        reach = across(np.maximum, np.abs(direction[:, bounded]))
        return direction / np.maximum(reach / longest, 1)[:, None]

    def moved(self, at: Named, move: Array) -> Named:
        return self.point(at.rows, self.likelihood.space.clip(at.u + move), at.steps)

    def newton_step(self, at: Named, direction: Array | None = None) -> Named:
        """A step along Newton's direction, cut back until the log-likelihood rises."""
        move = self.shortened(at.direction if direction is None else direction)
        new = self.moved(at, move)
        failed = np.flatnonzero(~climbed(at, new))
        if len(failed):
            objective, clip = self.likelihood.objective(self.data), self.likelihood.space.clip
            old, move = take(at, failed), move[failed]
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
            shorter.stalled = stalled
            put(new, failed, shorter)
        return new

    def climb(
        self,
        rows: Array,
        start: Array,
        step: Step,
        first_step: Step | None = None,
        rival: Named | None = None,
        history: History | None = None,
    ) -> Named:
        """Climb from each start until its status is clear.

        A climb that is heading for its `rival`, the `u` and `loglik` of a maximum already found, is
        cut short and marked `merged`. Gives `u`, `loglik`, `status`, `iterations`, `merged` and
        `pole`.
        """
        space = self.likelihood.space
        at = Named(rows=rows, u=start, steps=None)
        at = first_step(at) if first_step else self.point(rows, start)
        unset, none = np.zeros(len(rows), bool), np.zeros(len(rows), np.int32)
        vars(at).update(dict.fromkeys(("quiet", "lingering", "creeping", "collapsing"), none))
        at.origin, at.settled = start, unset
        if rival is not None:
            at.rival, at.rival_loglik = rival.u, rival.loglik
        self._take_stock(at)
        keep = ("u", "loglik", "direction", "decrement", "pivot", "merged", "pole")
        limit = self.max_iterations - bool(first_step)
        end = iterate(at, lambda at: self._advance(at, step), self._judge, limit, keep, history)
        end.iterations += bool(first_step)

        reached = end.status == Status.CONVERGED
        if self.polish:
            end.u = np.where(reached[:, None], space.clip(end.u + end.direction), end.u)
            end.loglik += np.where(reached, end.decrement / 2, 0)
        if self.likelihood.model.offers("collapsed"):
            end.pole |= self._collapsed(end.u)
            end.status[end.pole] = Status.NO_MAXIMUM
        self._find_ridges(rows, end)
        self._find_plateaus(rows, start, end)
        self._find_escapes(rows, start, end)
        self._confirm_edges(rows, start, end)
        return end

    def _advance(self, at: Named, step: Step) -> Named:
        new = Named(**vars(at) | vars(step(at)))
        growth = new.variance / at.variance
        new.settled = across(np.maximum, np.abs(growth - 1)) < 0.1
        fading = (across(np.maximum, growth) > 1.5) & (new.decrement < at.decrement)
        new.creeping = at.creeping + (fading & (new.decrement < 1e-2))
        close = new.decrement < self.tolerance
        if "rival" in vars(at):  # a maximum that loses anyway needs fewer digits
            close |= (new.decrement < LOSER_TOLERANCE) & (new.loglik + 1 < at.rival_loglik)
        if not self.polish:  # go on while it pays
            close &= (new.decrement < self.tolerance**2) | (new.decrement >= at.decrement)
        new.quiet = (at.quiet + 1) * close
        new.lingering = at.lingering + (self.polish & (new.decrement < 100 * NOISE))
        if self.likelihood.space.closed_below.any():
            self._snap(new, np.flatnonzero((new.quiet > 1) | new.stalled))
        self._take_stock(new)
        return new

    def _take_stock(self, at: Named) -> None:
        """Mark the climbs that are on their way to a pole, or to their rival."""
        space = self.likelihood.space
        at.pole = at.loglik == np.inf
        if space.bounded.any():
            free = space.bounded & ~space.on_closed_edge(at.u)
            drift = across(np.maximum, np.abs(at.u - at.origin) * free)
            lost = (at.stalled & (at.decrement > NOISE)) | ~np.isfinite(at.decrement)
            at.pole |= drift > np.where(lost, POLE_DRIFT, FAR_DRIFT)
            at.pole |= across(np.logical_or, free & (np.abs(at.u) >= space.edge))
        if self.likelihood.model.offers("collapsed"):
            at.collapsing = (at.collapsing + 1) * self._collapsed(at.u)
            at.pole |= at.collapsing > PATIENCE
        at.merged = np.zeros(len(at.u), bool)
        if "rival" in vars(at):
            gap = at.u + at.direction - at.rival
            distance = -dot(gap, dot(at.hessian, gap[:, None]))
            lands_on_it = distance < SAME_PEAK * np.minimum(at.decrement, 1)
            at.merged = (at.pivot > 0) & lands_on_it & (at.decrement < 4)

    def _judge(self, at: Named) -> Array:
        bounded = self.likelihood.space.bounded
        peaked = at.pivot > 0
        if bounded.any():
            peaked &= across(np.maximum, at.variance[:, bounded]) < WIDEST
        level, creeping = at.decrement < NOISE, at.creeping >= PATIENCE
        spent = at.stalled | (at.quiet > PATIENCE) | ~np.isfinite(at.decrement + at.loglik)
        spent |= at.lingering > LONGEST_STAY
        reached = peaked & (((at.quiet > 0) & at.settled) | (at.stalled & level & ~creeping))
        status = np.where(reached, Status.CONVERGED, RUNNING)
        rules: list[tuple[Array, Any]] = [
            (spent & ~reached, Status.ITERATION_LIMIT),
            (spent & ~reached & level, Status.SINGULAR),
            (spent & ~reached & creeping, Status.NO_MAXIMUM),
            (at.merged, Status.ITERATION_LIMIT),
            (at.pole, Status.NO_MAXIMUM),
        ]
        for applies, outcome in rules:  # a later rule overrides an earlier one
            status[applies] = outcome
        return status

    def _snap(self, at: Named, which: Array) -> None:
        """Put a coordinate that has drifted towards a closed edge on it, if that is as good."""
        space, objective = self.likelihood.space, self.likelihood.objective(self.data)
        for j in np.flatnonzero(space.closed_below):
            drift = at.u[which, j] - at.origin[which, j]
            heading = (drift < -2) | ((drift > 2) & space.closed_above[j])
            heading &= np.abs(at.u[which, j]) < space.edge[j]
            if heading.any():
                tried = which[heading]
                u = at.u[tried]
                u[:, j] = np.copysign(space.edge[j], drift[heading])
                gain = objective(at.rows[tried], u) - at.loglik[tried]
                good = (gain > -1 / WIDEST) & (gain < 1e-2)
                if good.any():
                    tried = tried[good]
                    put(at, tried, self.point(at.rows[tried], u[good], at.steps[tried]))
                    at.quiet[tried] = at.creeping[tried] = at.settled[tried] = 0

    def _collapsed(self, u: Array) -> Array:
        space = self.likelihood.space
        return self.likelihood.model.collapsed(space.named(space.constrain(u))).reshape(-1)

    def _find_ridges(self, rows: Array, end: Named) -> None:
        """On a curved ridge the Hessian is only nearly singular, but the scores are collinear."""
        stopped = np.isin(end.status, (Status.CONVERGED, Status.ITERATION_LIMIT)) & ~end.merged
        doubtful = np.flatnonzero(stopped & (end.pivot < 1e-3) & np.isfinite(end.loglik))
        if len(doubtful):
            u = end.u[doubtful]
            products = self.likelihood.score_products(self.data, u, rows[doubtful])
            products += self.likelihood.space.on_closed_edge(u)[:, :, None] * np.eye(u.shape[1])
            flat = FLAT if self.likelihood.offers("score") else FLAT_BY_DIFFERENCES
            end.status[doubtful[inverse(products, flat)[1] == 0]] = Status.SINGULAR

    def _find_plateaus(self, rows: Array, start: Array, end: Named) -> None:
        """Far out, rounding error can pass for a peak. A true one falls on each side."""
        space, objective = self.likelihood.space, self.likelihood.objective(self.data)
        far = space.bounded & (np.abs(end.u - start) > 5) & ~space.on_closed_edge(end.u)
        for j in np.flatnonzero(far.any(axis=0)):
            doubtful = np.flatnonzero(far[:, j] & (end.status == Status.CONVERGED))
            if not len(doubtful):
                continue
            at = self.point(rows[doubtful], end.u[doubtful])
            # The others follow as they would if the peak were true, as a plateau may lie aslant.
            column, variance = absolute_inverse(-at.hessian, at.gradient)[:, j], at.variance[:, j]
            reach = np.minimum(1, 2 * np.sqrt(variance))
            for sign in (1, -1):
                there = space.clip(at.u + (sign * reach / variance)[:, None] * column)
                fall = at.loglik - objective(at.rows, there)
                end.status[doubtful[fall < 0.05 * reach**2 / variance]] = Status.NO_MAXIMUM

    def _find_escapes(self, rows: Array, start: Array, end: Named) -> None:
        """A failed climb has no maximum if it ran for an open edge, or far beyond is no lower."""
        space, objective = self.likelihood.space, self.likelihood.objective(self.data)
        stopped = np.isin(end.status, (Status.SINGULAR, Status.ITERATION_LIMIT)) & ~end.merged
        if len(doubtful := np.flatnonzero(stopped & np.isfinite(end.loglik))):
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

    def _confirm_edges(self, rows: Array, start: Array, end: Named) -> None:
        """A climb held on an edge has found a maximum only if the likelihood falls inwards."""
        held = self.likelihood.space.on_closed_edge(end.u)
        edged = np.flatnonzero((end.status == Status.CONVERGED) & across(np.logical_or, held))
        if len(edged):
            u = end.u[edged]
            inside = np.where(held[edged], start[edged] + np.copysign(12, u), u)
            rise = self.likelihood.objective(self.data)(rows[edged], inside) - end.loglik[edged]
            end.status[edged] = np.where(rise > NOISE, Status.ITERATION_LIMIT, Status.BOUNDARY)


def climbed(old: Named, new: Named) -> Array:
    """Which rows have risen, or fallen by no more than rounding error."""
    risen: Array = new.loglik >= old.loglik - 1e-14 * np.abs(old.loglik)
    return risen
