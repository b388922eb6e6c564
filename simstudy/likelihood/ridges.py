"""The way of the other parameters, as the one that is held moves out from a mode."""

from typing import TYPE_CHECKING

import numpy as np

from simstudy.arrays import Array, take
from simstudy.numerics.domains import Interval
from simstudy.numerics.linalg import dot
from simstudy.numerics.space import Space

if TYPE_CHECKING:
    from simstudy.likelihood.profile import Profiles, Restricted

SHORT_STEP = 0.7  # in standard errors; a longer one may land on another ridge
JUST_BEYOND = 1.5  # a deviance, as a multiple of the critical one


class Ridges:
    """Follows profiles of parameter j out from some modes. Each track remembers its way."""

    def __init__(
        self, profiles: "Profiles", j: int, ranks: Array, rows: Array, critical: float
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

    def follow(self, tracks: Array, values: Array, explore: bool = False) -> "Restricted":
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
