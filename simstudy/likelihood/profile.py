"""The profile likelihood: the highest log-likelihood with some parameters held at values.

Its *deviance* is twice the fall from the maximum. Every test and interval but Wald's rests on the
fits along it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.likelihood.centring import Centring, centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.held import Climb, HeldMaxima, held_maximum
from simstudy.likelihood.integrated import Integrated
from simstudy.likelihood.maxima import ROUGHLY, same_height, same_place
from simstudy.likelihood.shortcuts import Shortcuts, shortcuts_for
from simstudy.numerics.crossing import crossings, limits
from simstudy.numerics.domains import Interval
from simstudy.numerics.linalg import dot
from simstudy.numerics.space import Space

SHORT_STEP = 0.7  # in standard errors; a longer one may land on another ridge
JUST_BEYOND = 1.5  # a deviance, as a multiple of the critical one
CURVE_STAGES = 4
COPIED_VALUES = 1 << 21


@dataclass(frozen=True)
class Restricted:
    """Fits with the parameters at `places` held, each for one of the data sets."""

    rows: Array
    places: Sequence[int]
    theta: Array
    deviance: Array  # NaN where the maximum was not found
    sign: Array  # of the first held value less its estimate


# The signed root of a statistic. Where several parameters are held, only its square counts.
Statistic = Callable[[Restricted], Array]


def likelihood_root(fits: Restricted) -> Array:
    return np.asarray(fits.sign * np.sqrt(np.maximum(fits.deviance, 0)))


@dataclass(frozen=True)
class ProfileInterval:
    """A limit is the end of the domain if it is never reached, and NaN if it is lost."""

    low: float
    high: float
    has_gap: bool  # some values between the limits are ruled out
    least_deviance: float  # met on the way; below 0 if the estimate is not the highest maximum


@dataclass(frozen=True)
class Intervals:
    """A `ProfileInterval` for each of R data sets."""

    low: Array
    high: Array
    has_gap: Array
    least_deviance: Array

    def of_row(self, row: int) -> ProfileInterval:
        return ProfileInterval(*(values[row].item() for values in vars(self).values()))


@dataclass(frozen=True)
class Profiles:
    """Of R data sets, each with up to S maxima."""

    likelihood: Likelihood
    data: Named
    modes: Array  # (S, R, p), the estimates first; NaN pads them, and stands for a failed fit
    covariance: Array  # (R, p, p) of the estimates; it may hold NaN
    climb: Climb
    _near_limits: dict[float, Array] = field(default_factory=dict, init=False)  # by z

    @cached_property
    def centring(self) -> Centring:
        return centred(self.likelihood, self.data)

    @cached_property
    def heights(self) -> Array:
        """(S, R): the log-likelihood of each mode."""
        heights = np.full(self.modes.shape[:2], np.nan)
        found = np.asarray(np.isfinite(self.modes).all(axis=2))
        if (found := found & found[0]).any():
            centring = self.centring
            theta = self.likelihood.space.computable(centring.inward(self.modes)[found])
            heights[found] = self.likelihood.loglik(centring.data, theta, np.nonzero(found)[1])
        return heights

    @cached_property
    def fitted(self) -> Array:
        """The data sets that have an estimate."""
        return np.flatnonzero(np.isfinite(self.heights[0]))

    def high_modes(self, z: float) -> tuple[Array, Array]:
        """The ranks and data sets of the modes that lie inside every interval, by data set."""
        rows, ranks = np.nonzero((2 * (self.heights[0] - self.heights) < z**2).T)
        return ranks, rows

    def intervals(
        self, j: int, z: float, statistic: Statistic = likelihood_root, centre: Array | None = None
    ) -> Intervals:
        """The span of the values of parameter j, near any high mode, whose root is within ±z.

        `centre` (R,) is the root at the estimate, for a statistic that knows only that one mode.
        """
        count, (ranks, rows) = len(self.covariance), self.high_modes(z)
        if centre is not None:
            ranks, rows = ranks[ranks == 0], rows[ranks == 0]
        pieces, least = np.full((2, len(self.modes), count), np.nan), np.zeros(count)
        if statistic is likelihood_root and self._shortcuts:
            if z not in self._near_limits:
                self._near_limits[z] = self._shortcuts.limits(z)
            pieces[:, 0, self.fitted] = self._near_limits[z][..., j]
        is_left = np.isnan(pieces[:, ranks, rows]).any(axis=0)
        if is_left.any():
            left = ranks[is_left], rows[is_left]
            pieces[:, *left], deviances = self._along_ridges(j, z, statistic, centre, *left)
            np.fmin.at(least, left[1], deviances)
        lows, highs = pieces[:, ranks, rows]
        low, high = np.fmin.reduce(pieces[0]), np.fmax.reduce(pieces[1])
        low[rows[np.isnan(lows)]] = high[rows[np.isnan(highs)]] = np.nan
        lows, highs = np.take_along_axis(pieces, np.argsort(pieces[:1], axis=1), axis=1)
        has_gap = (lows[1:] > np.fmax.accumulate(highs)[:-1]).any(axis=0)
        return Intervals(low, high, has_gap, least)

    def roots(self, values: Array, others: Array | None = None) -> Array:
        """(R, p): the likelihood root with each parameter in turn at its value, unless that is NaN.

        `others` is as for `at`.
        """
        roots, rows = np.full(self.modes.shape[1:], np.nan), self.fitted
        if self._shortcuts and not np.isnan(values).all():
            sizes = np.sqrt(np.maximum(self._shortcuts.deviances(values), 0))
            roots[rows] = np.where(values < self.modes[0, rows], -sizes, sizes)
        for j in np.flatnonzero(~np.isnan(values)).tolist():
            if len(left := rows[np.isnan(roots[rows, j])]):
                roots[left, j] = likelihood_root(self.at([j], values[[j]], others, left))
        return roots

    @cached_property
    def _shortcuts(self) -> Shortcuts | None:
        if not (kind := len(rows := self.fitted) and shortcuts_for(self.likelihood, self.centring)):
            return None
        known = self.modes[0, rows], self.heights[0, rows], self.covariance[rows]
        return kind(self.likelihood, self.centring, rows, *known)

    def _along_ridges(
        self,
        j: int,
        z: float,
        statistic: Statistic,
        centre: Array | None,
        ranks: Array,
        rows: Array,
    ) -> tuple[tuple[Array, Array], Array]:
        """The limits round each of these modes, and the least deviance met on the way."""
        ridges = Ridges(self, j, np.tile(ranks, 2), np.tile(rows, 2), z**2)
        sides, own = np.repeat([-1, 1], len(rows)), slice(len(rows))

        def root(tracks: Array, values: Array, explore: bool = False) -> Array:
            roots = statistic(ridges.follow(tracks, values, explore))
            # Another mode's interval may lie wholly on one side of the estimate.
            return roots if centre is not None else sides[tracks] * np.abs(roots)

        at_estimate = 0.0 if centre is None else centre[rows]
        estimate, se = self.modes[ranks, rows, j], ridges.se[own]
        domain, fades = ridges.domain, centre is not None
        ends = np.concatenate(limits(root, estimate, se, z, domain, at_estimate, fades))
        tracks = np.flatnonzero((ends > domain.low) & (ends < domain.high) & self.may_branch)
        there = root(tracks, ends[tracks], explore=True) if len(tracks) else np.empty(0)
        if (is_inside := np.abs(there) < z - ROUGHLY).any():  # on a higher branch, which goes on
            tracks, there = tracks[is_inside], there[is_inside]

            def highest(some: Array, values: Array) -> Array:
                return root(tracks[some], values, explore=True)

            way = ends[tracks], ridges.se[tracks], z * sides[tracks]
            ends[tracks] = crossings(highest, *way, domain, there, fades)
        return (ends[own], ends[len(rows) :]), np.fmin.reduce(ridges.least.reshape(2, -1))

    @property
    def may_branch(self) -> bool:
        """Whether the other parameters may have several maxima with one held."""
        likelihood = self.likelihood
        return likelihood.regular and likelihood.space.size > 1 and not likelihood.one_mode

    def explore(
        self, best: HeldMaxima, rows: Array, places: Sequence[int], values: Array, also: Array
    ) -> Array:
        """Moves `best` to higher branches, around it or from `also`, and gives which it has moved.

        One that leads up to a mirror image of a mode, as with exchanged labels, doesn't count.
        """
        space, found = self.likelihood.space, best.take(np.arange(len(rows)))
        if len(which := np.flatnonzero(np.isfinite(best.loglik))):
            there = rows[which], places, values[which], best.theta[which]
            found.put(which, self.held(*there, explored=also[which]))
        if not len(which := np.flatnonzero(found.loglik > best.loglik + ROUGHLY)):
            return which
        own = rows[which]
        top = self.climb(self.likelihood, self.data, own, space.unconstrain(found.theta[which]))
        modes, is_level = self.modes[:, own], same_height(self.heights[:, own], top.loglik, ROUGHLY)
        u = space.unconstrain(modes.reshape(-1, space.size)).reshape(modes.shape)
        is_there = same_place(u, top.u, 5 * (1 + np.abs(u) * ~space.bounded))
        which = which[~is_level.any(axis=0) | (is_level & is_there).any(axis=0)]
        best.put(which, found.take(which))
        return which

    def at(
        self,
        places: Sequence[int],
        values: Array,
        others: Array | None = None,
        rows: Array | None = None,
    ) -> Restricted:
        """The best fit of each data set in `rows`, or else `fitted`, with the same `values` held.

        Climbs start along the ridge, at each mode, and at `others` (p,) if that is given.
        """
        rows, space = self.fitted if rows is None else rows, self.likelihood.space
        held = np.tile(values, (len(rows), 1))
        first = self.modes[0, rows]
        if len(places) == 1 and space.size > 1:
            ridges = Ridges(self, places[0], np.zeros(len(rows), int), rows, np.inf)
            first = ridges.ahead(np.arange(len(rows)), held[:, 0])
        best = self.held(rows, places, held, first)
        for start in [*self.modes[:, rows], *([] if others is None else [others + 0 * first])]:
            wanted = np.isfinite(start).all(axis=1) & (
                (start != first).any(axis=1) | np.isnan(best.loglik)
            )
            if self.likelihood.one_mode or len(places) == space.size:
                wanted &= ~best.complete
            self.improve(best, np.flatnonzero(wanted), rows, places, held, start)
        if self.may_branch and len(places) < space.size:
            self.explore(best, rows, places, held, np.full(first.shape, np.nan))
        return self.restricted(rows, places, best, -np.inf)

    def curve(self, row: int, j: int, z: float, values: Array) -> Array:
        """One data set's deviance at these values of parameter j: the least from any high mode."""
        ranks, rows = self.high_modes(z)
        ranks = np.repeat(ranks[rows == row], len(values))
        ridges = Ridges(self, j, ranks, np.full(len(ranks), row), np.inf)
        tracks, origins = np.arange(len(ranks)), self.modes[ranks, row, j]
        values = np.resize(values, len(ranks))
        for share in np.arange(1, CURVE_STAGES + 1) / CURVE_STAGES:
            explore = self.may_branch and share == 1
            deviance = ridges.follow(tracks, origins + share * (values - origins), explore).deviance
        return np.asarray(np.fmin.reduce(deviance.reshape(len(set(ranks)), -1)))

    def held(
        self,
        rows: Array,
        places: Sequence[int],
        values: Array,
        start: Array,
        insist: Array | bool = False,
        explored: Array | None = None,
    ) -> HeldMaxima:
        each = np.broadcast_to(insist, len(rows))
        if isinstance(self.likelihood, Integrated):
            start = self.likelihood.off_zero(self.data, rows, start)
        # Each fit gets a copy of its data set, and a curve has dozens of fits of one.
        width = sum(array[:1].size for array in vars(self.data).values())
        step = max(COPIED_VALUES // width, 1) if len(rows) else 1
        held = partial(held_maximum, self.likelihood, self.data)
        parts = (slice(first, first + step) for first in range(0, max(len(rows), 1), step))
        found = []
        for at in parts:
            also = None if explored is None else explored[at]
            found.append(held(rows[at], places, values[at], start[at], self.climb, each[at], also))
        return HeldMaxima.join(found)

    def improve(
        self,
        best: HeldMaxima,
        which: Array,
        rows: Array,
        places: Sequence[int],
        values: Array,
        start: Array,
    ) -> None:
        """Climb again for `which` of the fits, and keep the higher end."""
        if len(which):
            other = self.held(
                rows[which], places, values[which], start[which], ~best.complete[which]
            )
            other.complete |= best.complete[which]
            best.complete[which] = other.complete
            higher = (other.loglik > best.loglik[which]) | np.isnan(best.loglik[which])
            best.put(which[higher], other.take(np.flatnonzero(higher)))

    def restricted(
        self, rows: Array, places: Sequence[int], found: HeldMaxima, critical: float
    ) -> Restricted:
        """An incomplete climb will do only if it shows that the deviance is below `critical`."""
        deviance = 2 * (self.heights[0, rows] - found.loglik)
        deviance[~(found.complete | (deviance < critical))] = np.nan
        sign = np.where(found.theta[:, places[0]] < self.modes[0, rows, places[0]], -1, 1)
        return Restricted(rows, places, found.theta, deviance, sign)


class Ridges:
    """Follows profiles of parameter j out from some modes. Each track remembers its way."""

    def __init__(
        self, profiles: Profiles, j: int, ranks: Array, rows: Array, critical: float
    ) -> None:
        likelihood, space = profiles.likelihood, profiles.likelihood.space
        self._profiles, self._j, self._critical, self.rows = profiles, j, critical, rows
        self.domain = Interval(float(space.low[j]), float(space.high[j]))
        self._line = Space({"t": self.domain}, {})
        self._theta = profiles.modes[ranks, rows]
        self._u, self._t = space.unconstrain(self._theta), self._place(self._theta[:, j])
        self._branches = np.full(self._theta.shape, np.nan)  # the last point on a higher one
        self.least = 2 * (profiles.heights[0, rows] - profiles.heights[ranks, rows])

        column = np.where(ranks[:, None] == 0, profiles.covariance[rows, j], np.nan)
        stretch = self._line.jacobian(self._t[:, None])[:, 0]
        self.se = np.sqrt(column[:, j])
        if len(unknown := np.flatnonzero(~(self.se > 0))):
            steps = likelihood.steps(take(profiles.data, rows[unknown]), self._u[unknown])
            self.se[unknown] = 100 * steps[:, j] * np.abs(stretch[unknown, 0])
        # How far the others follow, at first as they would if the likelihood were quadratic.
        by_theta = _finite(column / column[:, j, None])
        self._slopes = _finite(dot(space.inverse_jacobian(self._u), by_theta[:, None]) * stretch)
        self._unit = self.se / np.abs(stretch[:, 0])

    def ahead(self, tracks: Array, values: Array) -> Array:
        """(T, p): where the ridges seem to lead."""
        space, way = self._profiles.likelihood.space, self._place(values) - self._t[tracks]
        move = self._slopes[tracks] * way[:, None]
        move[:, space.bounded] = move[:, space.bounded].clip(-5, 5)
        return space.constrain(space.clip(self._u[tracks] + move))

    def follow(self, tracks: Array, values: Array, explore: bool = False) -> Restricted:
        """To `explore` gives the highest branch that is found. The track stays on its own."""
        profiles, space = self._profiles, self._profiles.likelihood.space
        rows, places, held, t = self.rows[tracks], [self._j], values[:, None], self._place(values)
        way = t - self._t[tracks]
        best = profiles.held(rows, places, held, self.ahead(tracks, values))
        if space.size > 1:
            doubtful = ~best.complete
            if not profiles.likelihood.one_mode:
                doubtful |= ~(np.abs(way) < SHORT_STEP * self._unit[tracks])
            doubtful &= self._slopes[tracks].any(axis=1) | np.isnan(best.loglik)
            near = self._theta[tracks]
            profiles.improve(best, np.flatnonzero(doubtful), rows, places, held, near)
        fits = profiles.restricted(rows, places, best, self._critical)

        # A point far beyond the limit may belong to another ridge.
        kept = np.flatnonzero(fits.deviance < JUST_BEYOND * self._critical)
        own, u = tracks[kept], space.unconstrain(fits.theta[kept])
        # Each climb would begin where the last ran off to, and soon be lost in rounding.
        stays = best.ran_off[kept, None] & space.bounded & (np.arange(space.size) != self._j)
        theta, u = (
            np.where(stays, self._theta[own], fits.theta[kept]),
            np.where(stays, self._u[own], u),
        )
        inside = (np.abs(u) < space.edge) & (np.abs(self._u[own]) < space.edge)
        self._slopes[own] = _finite(inside * (u - self._u[own]) / way[kept, None])
        self._theta[own], self._u[own], self._t[own] = theta, u, t[kept]
        if explore:
            moved = profiles.explore(best, rows, places, held, self._branches[tracks])
            self._branches[tracks[moved]] = best.theta[moved]
            fits = profiles.restricted(rows, places, best, self._critical)
        self.least[tracks] = np.fmin(self.least[tracks], fits.deviance)
        return fits

    def _place(self, values: Array) -> Array:
        return self._line.unconstrain(values[:, None])[:, 0]


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
