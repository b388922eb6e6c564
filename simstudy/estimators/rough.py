"""Climbing a likelihood that has kinks, jumps or a moving edge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle

import numpy as np

from simstudy.arrays import Array, Named, response
from simstudy.compiler.plan import WIDTH
from simstudy.estimators.ascent import Ascent
from simstudy.estimators.endings import POLE_DRIFT, RUN_OFF, find_escapes
from simstudy.estimators.newton import MAX_ITERATIONS
from simstudy.likelihood.chunks import in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.likelihood.providers.differences import Differences
from simstudy.numerics.barrier import Barrier, well_inside
from simstudy.numerics.bfgs import bfgs
from simstudy.numerics.bisection import last_holding
from simstudy.numerics.differences import Function
from simstudy.numerics.linalg import across, diagonal
from simstudy.numerics.nelder_mead import nelder_mead
from simstudy.numerics.newton import climbing_inverse
from simstudy.records import Status

RESTARTS = 30
RETREATS = (0.3, 0.1, 0.0, 0.01)  # shares of the way back to the start
PATIENCE = 8  # restarts that gain nothing
FAR = 4.0  # in logs
LONGEST_SEARCH = 150  # iterations for each parameter, unless the user sets a limit

# (rows, start, spread, a rotation or None at first, the iterations left) → where the search ends
Search = Callable[[Array, Array, Array, Array | None, Array], Ends]


@dataclass(frozen=True)
class RoughAscent:
    """Uses what derivatives there are, and Nelder and Mead's search where they fail."""

    likelihood: Likelihood
    data: Named
    tolerance: float  # about a hundred times what may be left to gain
    max_iterations: int | None  # of all of a climb's methods together

    def climb(
        self, rows: Array, start: Array, rivals: Rivals | None, history: History | None
    ) -> Ends:
        likelihood = self.likelihood
        if likelihood.smooth:
            return self._to_edges(rows, start, rivals, history)
        left = np.full(len(rows), self.max_iterations or np.inf)
        if likelihood.fixed_support:
            is_easy = likelihood.one_mode and likelihood.exact(self.data)
            checks = int(start.shape[1] > 2) if is_easy else 2
            return self._restarted(self._along_kinks, rows, start, left, checks, rivals)
        return self._restarted(self._by_simplex, rows, start, left, 2)

    def _to_edges(
        self, rows: Array, start: Array, rivals: Rivals | None, history: History | None
    ) -> Ends:
        """Newton's method, as the maximum may well be inside; then a barrier; then a simplex."""
        limit = self.max_iterations or MAX_ITERATIONS
        ascent = Ascent(self.likelihood, self.data, self.tolerance, limit)
        end = ascent.climb(rows, start, ascent.newton_step, rivals=rivals, history=history)
        space, exact = self.likelihood.space, self.likelihood.exact(self.data)
        for attempt in range(0 if exact else 2, 3):
            left = (self.max_iterations or np.inf) - end.iterations
            stuck = np.isin(end.status, (Status.ITERATION_LIMIT, Status.SINGULAR)) & ~end.merged
            if attempt and exact:  # a simplex gets no farther along a valley than the barrier did
                stuck &= ~across(np.logical_or, space.half_line & (end.u - start > FAR))
            if not len(open_ := np.flatnonzero(stuck & (left > 0))):
                break
            origin = start[open_]
            if attempt == 1:  # the walls look different from elsewhere
                origin = space.unconstrain(
                    (space.constrain(origin) + space.constrain(end.u[open_])) / 2
                )
            if attempt < 2:
                found = self._by_barrier(rows[open_], origin, left[open_])
            else:
                found = self._restarted(self._by_simplex, rows[open_], origin, left[open_], 2)
            found.iterations += end.iterations[open_]
            end.put(open_, found)
        return end

    def _by_barrier(self, rows: Array, start: Array, left: Array) -> Ends:
        """In theta, where the edges of most supports are flat."""
        likelihood, data, space = self.likelihood, self.data, self.likelihood.space

        def derivatives(rows: Array, theta: Array) -> tuple[Array, Array, Array]:
            u = space.unconstrain(theta)
            loglik, gradient, hessian, _ = likelihood.derivatives_by_u(data, u, rows)
            return loglik, *space.derivatives_by_theta(u, gradient, hessian)

        def culprit(rows: Array, theta: Array) -> Function:
            def first_impossible(data: Named, at: Named) -> list[Array]:
                return [(likelihood.terms(data, at.theta, 0).value > -np.inf).argmin(axis=1)]

            (place,) = in_chunks(first_impossible, data, Named(theta=theta), rows)
            places = rows[:, None], place.repeat(WIDTH).reshape(-1, WIDTH)
            alone = Named(**{name: array[places] for name, array in vars(data).items()})
            return partial(_loglik, likelihood.provider(alone), alone)

        unit = np.abs(diagonal(space.jacobian(start)))
        unit[:, ~space.bounded] = self._data_scale(rows)[:, None]
        loglik = partial(_loglik, likelihood.provider(data), data)
        barrier = Barrier(
            loglik,
            derivatives,
            culprit,
            rows,
            well_inside(loglik, rows, space.constrain(start), unit, space.low, space.high),
            unit,
            space.low,
            space.high,
            self.tolerance / 10,
        )
        outcome, touching = barrier.climb(np.minimum(left, LONGEST_SEARCH * space.size))
        at = outcome.state
        end = Ends.at(space.unconstrain(at.x), at.value, outcome.status, outcome.iterations)
        end.pole = (end.status == Status.NO_MAXIMUM) & (at.receding == 0)
        drift = end.u - start
        ran = space.to_open_edge(drift) & (np.abs(drift) > RUN_OFF)
        end.status[ran.any(axis=1) & (end.status == Status.ITERATION_LIMIT)] = Status.NO_MAXIMUM
        if len(inside := np.flatnonzero((end.status == Status.CONVERGED) & ~touching)):
            limit = np.minimum(left - end.iterations, MAX_ITERATIONS)[inside]
            ascent = Ascent(likelihood, data, self.tolerance, limit)
            found = ascent.climb(rows[inside], end.u[inside], ascent.newton_step)
            found.iterations += end.iterations[inside]
            end.put(inside, found)
        return end

    def _along_kinks(
        self, rows: Array, start: Array, spread: Array, turn: Array | None, left: Array
    ) -> Ends:
        likelihood, data, space = self.likelihood, self.data, self.likelihood.space
        provider, products = likelihood.provider(data), likelihood.score_products(data, start, rows)
        covariance = climbing_inverse(products, 1 / spread)[0]
        se = np.sqrt(np.abs(diagonal(covariance)))
        if turn is not None:  # kinks can make many small peaks, about a standard error apart
            start = start + np.minimum(se, 3 * spread) * turn[0]
        steps = 2e-9 / np.sqrt(diagonal(products))
        steps = np.fmax(np.where(np.isfinite(steps), steps, 2e-9 * spread), 1e-14 * np.abs(start))

        def sloped(which: Array, u: Array) -> tuple[Array, Array]:
            if provider.exact:
                return provider.gradient_by_u(data, space.clip(u), rows[which])
            own, moves = rows[which], steps[which] * np.eye(space.size)[:, None]
            rises = [self._height(own, u + move) - self._height(own, u - move) for move in moves]
            return self._height(own, u), np.stack(rises, axis=1) / (2 * steps[which])

        longest = np.where(space.bounded, 2, np.inf)
        return Ends.at(*bfgs(sloped, start, covariance, longest, self.tolerance / 1e4, left))

    def _by_simplex(
        self, rows: Array, start: Array, spread: Array, turn: Array | None, left: Array
    ) -> Ends:
        edges = spread[:, None] * (np.eye(start.shape[1]) if turn is None else turn)
        outcome = nelder_mead(self._height, rows, start, edges, self.tolerance / 100, left)
        best = outcome.state
        return Ends.at(best.corners[:, 0], best.values[:, 0], outcome.status, outcome.iterations)

    def _restarted(
        self,
        search: Search,
        rows: Array,
        start: Array,
        left: Array,
        checks: int,
        rivals: Rivals | None = None,
    ) -> Ends:
        """A search can stop short of the maximum, as when a simplex flattens against an edge.

        So it starts afresh, turned another way and from further inside, until it has come to the
        same height `checks` times more. One that ends no higher than a rival is left at that.
        """
        size, spread = start.shape[1], self._spread(rows, start)
        longest = self.max_iterations or LONGEST_SEARCH * size
        rng = np.random.Generator(np.random.SFC64(0))
        turns = np.linalg.qr(rng.normal(size=(RESTARTS, size, size))).Q
        turns *= np.resize([1, -1], (RESTARTS, 1, 1))
        best = search(rows, start, spread, None, np.minimum(left, longest))
        confirmed, idle = np.zeros((2, len(rows)), int)
        confirmed[best.status != Status.CONVERGED] = min(checks - 1, 0)
        if rivals:
            beaten = best.loglik < rivals.loglik + self._precision
            confirmed[beaten & (best.status == Status.CONVERGED)] = checks
        spent = best.iterations.copy()
        for turn, retreat in zip(turns, cycle(RETREATS)):
            unsure = (confirmed < checks) & (idle < PATIENCE) & (spent < left)
            unsure &= np.isfinite(best.loglik) & (best.status != Status.NO_MAXIMUM)
            if not len(open_ := np.flatnonzero(unsure)):
                break
            inside = best.u[open_] + retreat * (start - best.u)[open_]
            limit = np.minimum((left - spent)[open_], longest)
            found = search(rows[open_], inside, spread[open_] * (retreat or 1), turn, limit)
            gain = (found.loglik - best.loglik[open_]) / self._precision
            idle[open_] = (idle[open_] + 1) * (gain <= 1)
            confirmed[open_] = (confirmed[open_] + ((gain > -1) & (retreat > 0))) * (gain <= 1)
            spent[open_] += found.iterations
            best.put(open_[gain >= 0], found.take(np.flatnonzero(gain >= 0)))
        settled = (confirmed >= checks) | (idle >= PATIENCE)
        going = best.status != Status.NO_MAXIMUM
        best.status[going] = np.where(settled, Status.CONVERGED, Status.ITERATION_LIMIT)[going]
        best.iterations = spent
        return self._judged(rows, start, spread, best)

    def _judged(self, rows: Array, start: Array, spread: Array, end: Ends) -> Ends:
        space = self.likelihood.space
        drift = end.u - start
        onwards = 3 * np.sign(drift) * (space.to_open_edge(drift) & (np.abs(drift) > FAR))
        rise = np.full(len(rows), -np.inf)
        if len(far := np.flatnonzero(onwards.any(axis=1))):
            rise[far] = self._height(rows[far], (end.u + onwards)[far]) - end.loglik[far]
        end.status[(rise > -1e-6) | self.is_spike(rows, start, end.u)] = Status.NO_MAXIMUM
        near_edge = space.bounded & (np.abs(drift) > POLE_DRIFT)
        end.u = np.where(near_edge, np.copysign(space.edge, drift), end.u)
        reached = end.status == Status.CONVERGED
        end.status[reached] = status_by_place(self.likelihood, end.u[reached])
        end.pole = (end.status == Status.NO_MAXIMUM) & ~(np.abs(rise) < 1e-2)  # or it levels off
        for j in range(space.size):
            self._centre(rows, spread, end, j)
        find_escapes(self.likelihood, self.data, rows, start, end, self.likelihood.fixed_support)
        return end

    def is_spike(self, rows: Array, start: Array, end: Array) -> Array:
        """Near a pole, each thousandth of the way back to the start loses as much as the last.

        Where a curved edge bars that way, each axis is tried.
        """
        is_spike, is_barred = self._falls_evenly(rows, end, start - end)
        if len(barred := np.flatnonzero(is_barred)):
            rows, end = rows[barred], end[barred]
            axes, spread = np.eye(start.shape[1]), self._spread(rows, start[barred])
            for axis in (*axes, *-axes):
                is_spike[barred] |= self._falls_evenly(rows, end, spread * axis)[0]
        return is_spike

    def _falls_evenly(self, rows: Array, u: Array, way: Array) -> tuple[Array, Array]:
        """Also gives where the way is barred."""
        heights = np.array([self._height(rows, u + share * way) for share in (1e-12, 1e-9, 1e-6)])
        falls = (np.diff(heights, axis=0) < -0.05).all(axis=0) & (heights[-1] > -np.inf)
        return falls, ~np.isfinite(heights).all(axis=0)

    def _centre(self, rows: Array, spread: Array, end: Ends, j: int) -> None:
        """Take the middle of a level top, such as the gap that holds an even sample's median."""
        axis = np.eye(spread.shape[1])[j]
        floor = end.loglik - 1e-11 - 1e-14 * np.abs(end.loglik)

        def level(which: Array, side: int) -> Callable[[Array], Array]:
            own, u, way, least = rows[which], end.u[which], spread[which] * axis, floor[which]
            return lambda t: self._height(own, u + side * t[:, None] * way) >= least

        if not len(which := np.flatnonzero(end.is_peak & np.isfinite(floor))):
            return
        which = which[np.abs(end.u[which, j]) < self.likelihood.space.edge[j]]
        near = np.full(len(which), 1e-4)
        if not len(which := which[level(which, 1)(near) | level(which, -1)(near)]):
            return
        ends = []
        for side in (1, -1):
            holds, zero = level(which, side), np.zeros(len(which))
            power = last_holding(lambda t: holds(2.0**t), zero - 32, zero + 32, 6)  # noqa: B023
            ends.append(last_holding(holds, zero, 2 ** (power + 1), 36))
        endless = np.maximum(*ends) > 2.0**31
        end.status[which[endless]] = Status.SINGULAR
        u = end.u[which] + (spread[which] * axis) * ((ends[0] - ends[1]) / 2)[:, None]
        good = ~endless & (self._height(rows[which], u) >= floor[which])
        end.u[which[good]] = u[good]

    @property
    def _precision(self) -> float:
        """Of the height that a search ends at. Differences blur a kink."""
        blurred = self.likelihood.fixed_support and not self.likelihood.exact(self.data)
        return self.tolerance * (3 if blurred else 1)

    def _height(self, rows: Array, u: Array) -> Array:
        return self._objective(rows, self.likelihood.space.clip(u))

    @cached_property
    def _objective(self) -> Function:
        return self.likelihood.objective(self.data)

    def _spread(self, rows: Array, start: Array) -> Array:
        """A free coordinate is a location in the data's units, or else a number of its own size."""
        scale = np.minimum(self._data_scale(rows)[:, None], np.where(start == 0, 1, np.abs(start)))
        return 0.3 * np.where(self.likelihood.space.bounded, 1, scale)

    def _data_scale(self, rows: Array) -> Array:
        spread = response(self.data)[rows].reshape(len(rows), -1).std(axis=1)
        return np.where(spread > 0, spread, 1)


def _loglik(provider: Differences, data: Named, rows: Array, theta: Array) -> Array:
    return provider.loglik(data, theta, rows)


def status_by_place(likelihood: Likelihood, u: Array) -> Array:
    """The status of a point that is known to be the highest."""
    closed = likelihood.space.on_closed_edge(u)
    outside = (np.abs(u) >= likelihood.space.edge) & ~closed
    return np.select(
        [across(np.logical_or, where) for where in (outside, np.isnan(u), closed)],
        [Status.NO_MAXIMUM, Status.SINGULAR, Status.BOUNDARY],
        Status.CONVERGED,
    ).astype(np.int8)
