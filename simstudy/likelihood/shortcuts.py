"""Points on the profiles of a likelihood with one mode, by Newton's steps in all parameters.

On a profile the gradient is a multiple of that parameter's axis, its *pull*. A test fixes the
parameter, and a limit fixes the height, as in Venzon and Moolgavkar's method. Either gives the
pull on the local quadratic. Whatever doesn't settle quickly is NaN, and left to the climbs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from simstudy.arrays import Array
from simstudy.likelihood.centring import Centring
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.held import SETTLED
from simstudy.numerics.crossing import LONGEST_BOUNDED_STEP
from simstudy.numerics.domains import Simplex
from simstudy.numerics.linalg import dot, inverse, product

LONGEST_FIRST_STEP = 25.0  # squared, in standard errors
CACHED_ENTRIES = 1 << 16

# (tracks, the top of the quadratic, the parameter's u there, its variance) → the pull
Pull = Callable[[Array, Array, Array, Array], Array]


def has_shortcuts(likelihood: Likelihood, centring: Centring) -> bool:
    """Holding an element of a simplex holds no coordinate of u."""
    has_simplex = any(isinstance(domain, Simplex) for domain in likelihood.space.domains.values())
    is_plain = likelihood.one_mode and likelihood.regular and not has_simplex
    return is_plain and likelihood.exact(centring.data)


@dataclass(frozen=True)
class Shortcuts:
    """From the estimates of the F data sets in `rows`. Results have a column for each parameter."""

    likelihood: Likelihood
    centring: Centring
    rows: Array
    theta: Array  # (F, p)
    heights: Array  # (F,)
    covariance: Array  # (F, p, p)

    def limits(self, z: float) -> Array:
        """(2, F, p): where the deviance is z²."""
        space, (u, slopes, se) = self.likelihood.space, self._ridges()
        goal, way = self.heights.repeat(space.size) - z**2 / 2, z * se[..., None] * slopes

        def pull(side: int, tracks: Array, top: Array, _: Array, variance: Array) -> Array:
            return np.asarray(side * np.sqrt(2 * (top - goal[tracks]) / variance))

        way = self._within_reach(way)
        low = self._settled(u[:, None] - way, partial(pull, -1))[0]
        high = self._settled(low + 2 * way, partial(pull, 1))[0]  # a skew moves both the same way
        return np.array([space.constrain(np.einsum("fjj->fj", end)) for end in (low, high)])

    def deviances(self, values: Array) -> Array:
        """(F, p): with each parameter in turn held at its element of `values`."""
        space, (u, slopes, _) = self.likelihood.space, self._ridges()
        held = space.unconstrain(values[None])[0]
        held[~(np.abs(held) < space.edge)] = np.nan

        def pull(tracks: Array, _: Array, place: Array, variance: Array) -> Array:
            return np.asarray((held[tracks % space.size] - place) / variance)

        start = u[:, None] + self._within_reach((held - u)[..., None] * slopes)
        return np.asarray(2 * (self.heights[:, None] - self._settled(start, pull)[1]))

    def _ridges(self) -> tuple[Array, Array, Array]:
        """By u: the estimates, how far (F, p, p) all follow each one, and their SEs."""
        u = self.likelihood.space.unconstrain(self.theta)
        inward = self.likelihood.space.inverse_jacobian(u)
        covariance = product(inward, self.covariance, inward)
        variances = np.einsum("fjj->fj", covariance)
        return u, covariance / variances[..., None], np.sqrt(variances)

    def _within_reach(self, ways: Array) -> Array:
        is_far = np.abs(ways[..., self.likelihood.space.bounded]) > LONGEST_BOUNDED_STEP
        return np.where(is_far.any(axis=2, keepdims=True), np.nan, ways)

    def _settled(self, start: Array, pull: Pull) -> tuple[Array, Array]:
        """The points (F, p, p) and their heights. A data set's tracks follow on, for the cache."""
        space, size = self.likelihood.space, start.shape[2]
        rows, u = self.rows.repeat(size), start.reshape(-1, size)
        centring = self.centring.of_rows(rows)
        axes = centring.by_centred(np.tile(np.eye(size), (len(start), 1))[:, None])[:, 0]
        ends, heights = np.full(u.shape, np.nan), np.full(len(u), np.nan)
        tracks = np.flatnonzero((np.abs(u) < space.edge).all(axis=1))
        at, allowed = centring.inward(u)[tracks], np.full(len(tracks), LONGEST_FIRST_STEP)
        most = max(1, CACHED_ENTRIES // size**2)
        while len(tracks):
            parts = [
                self._step(tracks[part], rows[tracks[part]], at[part], axes[tracks[part]], pull)
                for part in (slice(k, k + most) for k in range(0, len(tracks), most))
            ]
            step, length, height = map(np.concatenate, zip(*parts, strict=True))
            at, reach = at + step, np.abs(step[:, space.bounded]).max(axis=1, initial=0)
            is_sound = (length < allowed) & (reach < 0.5) & np.isfinite(height)
            arrived = is_sound & (length < SETTLED) & (reach < 0.01)
            ends[tracks[arrived]], heights[tracks[arrived]] = at[arrived], height[arrived]
            going = is_sound & ~arrived
            tracks, at, allowed = tracks[going], at[going], length[going] / 10
        return centring.outward(ends).reshape(start.shape), heights.reshape(-1, size)

    def _step(
        self, tracks: Array, rows: Array, u: Array, axes: Array, pull: Pull
    ) -> tuple[Array, Array, Array]:
        """With its squared length in standard errors, and the height that it should reach."""
        height, gradient, hessian, _ = self.likelihood.derivatives_by_u(self.centring.data, u, rows)
        covariance, pivot = inverse(-hessian)
        uphill, ridge = (np.einsum("tij,tj->ti", covariance, each) for each in (gradient, axes))
        top, variance = height + dot(uphill, gradient) / 2, dot(ridge, axes)
        own = np.where(pivot > 0, pull(tracks, top, dot(u + uphill, axes), variance), np.nan)
        step = uphill + own[:, None] * ridge
        return step, dot(step, gradient + own[:, None] * axes), top - own**2 * variance / 2
