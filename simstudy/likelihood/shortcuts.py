"""Points on the profiles of a likelihood with one mode, by Newton's steps in all parameters.

The local quadratic gives the profile's height, slope and curvature where a parameter stands, and
how the others follow it. A test moves it to a value, and a limit to where the deviance is z².
Whatever doesn't settle quickly is NaN, and left to the climbs.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from simstudy.arrays import Array
from simstudy.likelihood.centring import Centring
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.held import SETTLED
from simstudy.likelihood.integrated import AWAY, Integrated, Moments, with_signed_sd
from simstudy.models.composed.mixed import SD
from simstudy.native.loops import compiled
from simstudy.numerics.crossing import LONGEST_BOUNDED_STEP
from simstudy.numerics.domains import Simplex
from simstudy.numerics.linalg import inverse, product, short_dot
from simstudy.numerics.space import Space

CACHED_ENTRIES = 1 << 16
STIFFNESS = 100  # added to the held parameter's curvature, as only the others' must be a peak's
STRIDE = 0.7  # the longest step in an SD's coordinate
NEAR_ZERO = 1e-4  # a share of a cluster's error variance; any nearer, and the curvature is lost


def shortcuts_for(likelihood: Likelihood, centring: Centring) -> type["Shortcuts"] | None:
    """Holding an element of a simplex holds no coordinate of u."""
    has_simplex = any(isinstance(domain, Simplex) for domain in likelihood.space.domains.values())
    has_one_start = likelihood.one_mode or isinstance(likelihood, Integrated)
    if has_simplex or not (has_one_start and likelihood.regular):
        return None
    has_sd = isinstance(likelihood, Integrated) and SD in likelihood.space.names
    return (_ToZeroSD if has_sd else Shortcuts) if likelihood.exact(centring.data) else None


@dataclass(frozen=True)
class Shortcuts:
    """From the estimates of the F data sets in `rows`. Results have a column for each parameter."""

    likelihood: Likelihood
    centring: Centring
    rows: Array
    theta: Array  # (F, p)
    heights: Array  # (F,)
    covariance: Array  # (F, p, p)
    _bends: list[Array] = field(default_factory=list, init=False)  # of the ridges, once seen

    longest = 25.0  # a first step's squared length, in standard errors
    floor = -np.inf  # of the last coordinate

    def limits(self, z: float) -> Array:
        """(2, F, p): where the deviance is z²."""
        (u, slopes, se), tops = self._ridges, self.heights.repeat(self._space.size)
        way = self._within_reach(z * se[..., None] * slopes)
        low = self._settled(u[:, None] - way, tops, -z)[0]
        # A skew moves both limits the same way.
        start = np.where(low[..., -1:] > self.floor, low + 2 * way, u[:, None] + way)
        points = np.array([low, self._settled(start, tops, z)[0]])
        ways = ((ends := np.einsum("sfjj->sfj", points)) - u)[..., None]
        bends = ((points - u[:, None] - ways * slopes) / ways**2).mean(axis=0)
        self._bends[:] = [] if np.isfinite(self.floor) else [np.nan_to_num(bends)]
        is_astray = np.array([ends[0] > u, ends[1] < u])
        return np.where(is_astray, np.nan, [self._values(end) for end in ends])

    def deviances(self, values: Array) -> Array:
        """(F, p): with each parameter in turn held at its element of `values`."""
        (u, slopes, _), held = self._ridges, self._places(np.tile(values, (len(self.rows), 1)))
        held[~(np.abs(held) < self._space.edge)] = np.nan
        way = (held - u)[..., None]
        start = u[:, None] + self._within_reach(way * (slopes + way * sum(self._bends)))
        heights = self._settled(start, held.ravel(), 0.0)[1]
        return np.asarray(2 * (self.heights[:, None] - heights))

    @property
    def _space(self) -> Space:
        return self.likelihood.space

    def _places(self, theta: Array) -> Array:
        return self._space.unconstrain(theta)

    def _values(self, u: Array) -> Array:
        return self._space.constrain(u)

    def _quadratic(self, fits: Array, u: Array, holding: Array) -> tuple[Array, Array, Array]:
        return self.likelihood.derivatives_by_u(self.centring.data, u, self.rows[fits])[:3]

    def _covariance_by_u(self, u: Array) -> Array:
        inward = self._space.inverse_jacobian(u)
        return product(inward, self.covariance, inward)

    @cached_property
    def _ridges(self) -> tuple[Array, Array, Array]:
        """By u: the estimates, how far (F, p, p) all follow each one, and their SEs."""
        covariance = self._covariance_by_u(u := self._places(self.theta))
        variances = np.einsum("fjj->fj", covariance)
        return u, covariance / variances[..., None], np.sqrt(variances)

    def _within_reach(self, ways: Array) -> Array:
        is_far = np.abs(ways[..., self._space.bounded]) > LONGEST_BOUNDED_STEP
        return np.where(is_far.any(axis=2, keepdims=True), np.nan, ways)

    def _settled(self, start: Array, targets: Array, z: float) -> tuple[Array, Array]:
        """The points (F, p, p) and their heights. A data set's tracks follow on, for the cache.

        `targets` are the heights of the maxima, or with a z of 0 the places to hold.
        """
        space, size = self._space, start.shape[2]
        centring, u = self.centring.of_rows(self.rows.repeat(size)), start.reshape(-1, size)
        axes = centring.by_centred(np.tile(np.eye(size), (len(start), 1))[:, None])[:, 0]
        ends, heights = np.full(u.shape, np.nan), np.full(len(u), np.nan)
        tracks = np.flatnonzero((np.abs(u) < space.edge).all(axis=1))
        at, allowed, before = centring.inward(u)[tracks], self.longest, np.inf
        most = max(1, CACHED_ENTRIES // size**2)
        while len(tracks):
            parts = [
                self._step(tracks[part], at[part], axes[tracks[part]], targets[tracks[part]], z)
                for part in (slice(k, k + most) for k in range(0, len(tracks), most))
            ]
            new, length, height = map(np.concatenate, zip(*parts, strict=True))
            reach = np.abs((new - at)[:, space.bounded]).max(axis=1, initial=0)
            at = np.where(reach[:, None] > 1, at + (new - at) / reach[:, None], new)
            is_near = (np.abs(at - u[tracks])[:, space.bounded] < LONGEST_BOUNDED_STEP).all(axis=1)
            is_sound = (length < allowed) & is_near & np.isfinite(height)
            arrived = is_sound & (length < np.minimum(SETTLED, before / 10)) & (reach < 0.01)
            ends[tracks[arrived]], heights[tracks[arrived]] = at[arrived], height[arrived]
            going = is_sound & ~arrived
            tracks, at, allowed, before = tracks[going], at[going], allowed / 3, length[going]
        return centring.outward(ends).reshape(start.shape), heights.reshape(-1, size)

    def _step(
        self, tracks: Array, u: Array, axes: Array, targets: Array, z: float
    ) -> tuple[Array, Array, Array]:
        """The next points, the steps' squared lengths in standard errors, and the heights there."""
        u[:, -1], se = np.maximum(u[:, -1], self.floor + NEAR_ZERO), self._ridges[2].take(tracks)
        holding = np.einsum("ti,tj->tij", axes * (STIFFNESS / se**2)[:, None], axes)
        local = self._quadratic(tracks // u.shape[1], u, holding)
        height, gradient, hessian = map(np.ascontiguousarray, local)
        (covariance, pivot), length = inverse(holding - hessian), np.empty(len(u))
        given = height, gradient, hessian, np.ascontiguousarray(covariance)
        _advance(u, *given, axes, se, targets, z, self.floor, np.empty((4, u.shape[1])), length)
        return u, np.where(pivot > 0, length, np.nan), height


@compiled
def _advance(
    points: Array,
    heights: Array,
    gradients: Array,
    hessians: Array,
    covariances: Array,
    axes: Array,  # each track's parameter, as a linear function of its point
    errors: Array,
    targets: Array,
    z: float,
    floor: float,
    room: Array,
    lengths: Array,
) -> None:
    """Moves `points`, and their `heights` as the quadratics say."""
    uphill, ridge, column, step = room[0], room[1], room[2], room[3]  # to the profile; along it
    last = room.shape[1] - 1
    for t in range(len(points)):
        u, gradient, hessian, axis = points[t], gradients[t], hessians[t], axes[t]
        for j in range(last + 1):
            uphill[j], column[j] = (
                short_dot(covariances[t, j], gradient),
                short_dot(covariances[t, j], axis),
            )
        variance, aside = short_dot(column, axis), short_dot(uphill, axis)
        for j in range(last + 1):
            ridge[j] = column[j] / variance
            uphill[j] -= aside * ridge[j]
        place = short_dot(u, axis)
        way = _way(place, heights[t], gradient, hessian, uphill, ridge, targets[t], z)
        is_bound = u[last] + uphill[last] + way * ridge[last] < floor
        if is_bound and axis[last] != 0:
            way = floor - place
        elif is_bound:  # the same again, with the last coordinate held too
            lift, lean = floor - u[last] - uphill[last], ridge[last]
            for j in range(last + 1):
                follows = covariances[t, last, j] - column[last] * ridge[j]
                follows /= covariances[t, last, last] - column[last] * lean
                uphill[j], ridge[j] = uphill[j] + lift * follows, ridge[j] - lean * follows
            way = _way(place, heights[t], gradient, hessian, uphill, ridge, targets[t], z)
        for j in range(last + 1):
            step[j] = uphill[j] + way * ridge[j]
        if np.isfinite(floor) and abs(step[last]) > STRIDE:
            share, is_bound = STRIDE / abs(step[last]), False
            step[:] *= share
        heights[t] += short_dot(step, gradient) + _form(step, hessian, step) / 2
        end = floor if is_bound else u[last] + step[last]
        step[last] = max(end, floor + NEAR_ZERO) - u[last]  # to where the next quadratic would be
        way = short_dot(step, axis)
        for j in range(last + 1):
            u[j], step[j] = u[j] + step[j], step[j] - way * ridge[j]
        u[last], lengths[t] = end, way * way / (errors[t] * errors[t]) - _form(step, hessian, step)


def _way(
    place: float,
    height: float,
    gradient: Array,
    hessian: Array,
    uphill: Array,
    ridge: Array,
    target: float,
    z: float,
) -> float:
    """To a limit by Halley's step on the root of the deviance, as that is nearly straight."""
    way = target - place
    if z != 0:
        fall = target - height - short_dot(uphill, gradient) - _form(uphill, hessian, uphill) / 2
        root = np.sqrt(max(2 * fall, 1e-6))
        rise = abs(short_dot(ridge, gradient) + _form(ridge, hessian, uphill)) / root
        way, bend = (abs(z) - root) / rise, -(_form(ridge, hessian, ridge) / rise + rise) / root
        way *= np.copysign(1.0, z) / min(max(1 + way * bend / 2, 0.5), 2.0)
    return way


def _form(left: Array, matrix: Array, right: Array) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * short_dot(matrix[j], right)
    return total


class _ToZeroSD(Shortcuts):
    """With a random intercept, whose SD may reach 0 on any profile.

    Its coordinate is log(1 + SD²/c), where c is the error variance of one cluster's intercept. In
    that the likelihood is about concave, as a balanced linear model's is, and 0 is a plain bound.
    """

    longest, floor = 1e4, 0.0  # the standard errors at an SD of 0 may be far too small

    @cached_property
    def _space(self) -> Space:
        return with_signed_sd(self.likelihood.space)

    @cached_property
    def _moments(self) -> Moments:
        assert isinstance(self.likelihood, Integrated)
        theta = self.centring.of_rows(self.rows).inward(self.theta)
        return self.likelihood.moments(self.centring.data, self.rows, theta)

    def _settled(self, start: Array, targets: Array, z: float) -> tuple[Array, Array]:
        """With unequal clusters a held fit may have two maxima, of which one has an SD of 0."""
        ends, heights = super()._settled(start, targets, z)
        other = np.where(self._moments.are_unequal[:, None, None], ends, np.nan)
        other[..., -1] = np.where(ends[..., -1] == 0, AWAY, 0)
        other[(ends[:, -1, -1] == 0) | (z >= 0), -1] = np.nan  # the SD's own interval may reach 0
        other, height = super()._settled(other, np.einsum("fjj->fj", other).flatten(), 0.0)
        if (is_higher := height > heights + SETTLED).any():
            other[~is_higher] = np.nan
            other, height = super()._settled(other, targets, z)
            ends[is_higher], heights[is_higher] = other[is_higher], height[is_higher]
        return ends, heights

    def _places(self, theta: Array) -> Array:
        u = self._space.unconstrain(theta)
        u[:, -1] = np.log1p(
            np.where(theta[:, -1] < 0, np.nan, theta[:, -1]) ** 2 / self._moments.error
        )
        return u

    def _values(self, u: Array) -> Array:
        theta = self._space.constrain(u)
        theta[:, -1] = np.sqrt(self._moments.error * np.expm1(u[:, -1]))
        return theta

    def _covariance_by_u(self, u: Array) -> Array:
        inward, sd = self._space.inverse_jacobian(u), self.theta[:, -1]
        inward[:, -1, -1] = 2 * sd / (self._moments.error + sd * sd)
        covariance = product(inward, np.nan_to_num(self.covariance), inward)
        covariance[sd == 0, -1, -1] = 0.25  # it has no standard error there, and any start will do
        return covariance

    def _quadratic(self, fits: Array, u: Array, holding: Array) -> tuple[Array, Array, Array]:
        errors, theta = self._moments.error[fits], self._space.constrain(u)
        theta[:, -1] = sd = np.sqrt(errors * np.expm1(u[:, -1]))
        data, slope = self.centring.data, (errors + sd * sd) / (2 * sd)
        height, *by_sd = self.likelihood.provider(data).hessian(data, theta, self.rows[fits])
        gradient, hessian = self._space.derivatives_by_u(u, *by_sd)
        gradient[:, -1] *= slope
        hessian[:, -1] *= slope[:, None]
        hessian[:, :, -1] *= slope[:, None]
        hessian[:, -1, -1] += gradient[:, -1] * (1 - slope / sd)
        # Where it is too flat or convex for a short step, it gets more curvature.
        (stiff := holding - hessian)[:, -1, -1] += STIFFNESS
        bend = 1 / inverse(stiff)[0][:, -1, -1] - STIFFNESS
        hessian[:, -1, -1] -= np.maximum(np.abs(bend), np.abs(gradient[:, -1])) - bend
        return height, gradient, hessian
