"""Maximises a smooth function up to the walls beyond which it is −∞, without being told them.

A step that lands beyond a wall reveals it: bisection along a few rays gives its plane. Newton's
method then climbs the function plus a fading logarithmic barrier at each known plane. Flat walls
are found to rounding error; an end that rests on a plane where there is no wall is not trusted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.bisection import last_holding
from simstudy.numerics.differences import Function
from simstudy.numerics.driver import RUNNING, Batch, Outcome, iterate
from simstudy.numerics.linalg import across, dot, inverse, product, transposed
from simstudy.numerics.newton import climbing_inverse
from simstudy.records import Status

# (which rows of the batch, a point for each) → the value, gradient and Hessian of each
Curved = Callable[[Array, Array], tuple[Array, Array, Array]]
# (which rows, a point beyond the walls for each) → a function of these rows, counted from 0, that
# has only one of the walls that the point is beyond
Culprit = Callable[[Array, Array], Function]

FADING = 0.01  # of the barrier, and the most that a step leaves of the way to a plane
ENDLESS = 12  # receding steps
LONGEST_RISE = 1e3  # of one step
# The share by which tilting a ray may change its way to a wall: much for a flat one, little else.
FLAT_TILT, CURVED_TILT = 1e-2, 1e-6
PLANE_ERROR = 1e-12  # of a normal, relative to its size
ON_BOUND = 1e-7  # the share of the way to `low` or `high` at which a climb gives up
TOUCHING, CLEARANCE = 1e-6, 0.1  # distances from a wall, in units


def well_inside(
    function: Function, rows: Array, x: Array, unit: Array, low: Array, high: Array
) -> Array:
    """Points that have backed away from a wall, as rays from right beside one only graze it."""
    x = x.copy()
    for j, axis in enumerate(np.eye(x.shape[1])):
        room = np.minimum(x[:, j] - low[j], high[j] - x[:, j]) / 2
        move = np.minimum(CLEARANCE * unit[:, j], room)[:, None] * axis
        up, down = (1.0 * (function(rows, x + side * move) > -np.inf) for side in (1, -1))
        moved = x + (up - down)[:, None] * move / 2
        x = np.where((function(rows, moved) > -np.inf)[:, None], moved, x)
    return x


@dataclass
class Walled(Batch):
    """A point and m planes, each normal·(x − anchor) = 1. An unused one has a normal of 0."""

    index: Array  # among the climbs
    x: Array
    value: Array
    gradient: Array
    hessian: Array
    normals: Array  # (R, m, p)
    forces: Array  # (R, m): the Lagrange multipliers
    weight: Array  # of the barrier
    least: Array  # to which the weight fades
    caution: Array  # the share of Newton's step to try
    decrement: Array  # twice what the last step stood to gain
    earlier: Array  # the same for the step before
    planes: Array  # how many were found
    receding: Array  # steps that took a half-line's coordinate much farther, for little gain


@dataclass(frozen=True)
class Barrier:
    """Climbs from `anchor` (R, p), well inside the walls, and stays between `low` and `high`."""

    function: Function
    derivatives: Curved
    culprit: Culprit
    rows: Array
    anchor: Array
    unit: Array  # (R, p): a fair move of each coordinate
    low: Array
    high: Array
    tolerance: float  # what may be left to gain

    def climb(self, max_iterations: Array) -> tuple[Outcome[Walled], Array]:
        """Also gives which ends touch a wall."""
        count, size = self.anchor.shape
        first = Walled(
            np.arange(count),
            self.anchor.copy(),
            *self.derivatives(self.rows, self.anchor),
            normals=np.zeros((count, 2 * size, size)),
            forces=np.zeros((count, 2 * size)),
            weight=np.ones(count),
            least=np.full(count, self.tolerance),
            caution=np.ones(count),
            decrement=np.full(count, np.inf),
            earlier=np.full(count, np.inf),
            planes=np.zeros(count, int),
            receding=np.zeros(count, int),
        )
        outcome = iterate(first, self._step, self._judge, max_iterations)
        slack = self._slack(outcome.state, outcome.state.x)
        width = 1 + dot(np.abs(outcome.state.normals), self.unit[:, None])
        touching = (slack < TOUCHING * width) & (outcome.status == Status.CONVERGED)[:, None]
        outcome.status[self._is_phantom(outcome.state, slack, touching)] = Status.ITERATION_LIMIT
        return outcome, touching.any(axis=1)

    def _slack(self, at: Walled, x: Array) -> Array:
        return 1 - dot(at.normals, (x - self.anchor[at.index])[:, None])

    def _room(self, x: Array) -> Array:
        return np.asarray(np.minimum(x - self.low, self.high - x))

    def _solved(self, at: Walled, slack: Array, pull: Array) -> Array:
        """The move that Newton's method makes under this pull."""
        unit, stiffness = self.unit[at.index], np.sqrt(at.forces / slack)[:, :, None]
        # Where the function is straight, what the walls don't hold of its slope limits the step.
        loose = at.gradient - dot(transposed(at.normals), at.forces[:, None])
        # So does the way to a bound, lest that cut the other coordinates' steps short too.
        room = np.where(loose > 0, self.high - at.x, at.x - self.low)
        damping = loose**2 / LONGEST_RISE + np.abs(loose) / room
        own = damping[:, :, None] * np.eye(unit.shape[1]) - at.hessian
        walls = stiffness * at.normals
        covariance, pivot = inverse(own + product(transposed(walls), walls))
        move = dot(covariance, pull[:, None])
        # A stiff wall drowns the curvature along it, unless the axes follow the wall.
        if len(hard := np.flatnonzero(~(pivot > 1e-8) & np.isfinite(walls).all(axis=(1, 2)))):
            walls = walls[hard] * unit[hard, None]
            order = np.argsort(-dot(walls, walls), axis=1)[:, :, None]
            turn, walls = np.linalg.qr(transposed(np.take_along_axis(walls, order, axis=1)))
            axes = unit[hard, :, None] * turn
            turned = dot(transposed(axes), pull[hard, None])
            bends = product(transposed(axes), own[hard], axes) + product(walls, transposed(walls))
            steps = dot(climbing_inverse(bends, turned)[0], turned[:, None])
            move[hard] = dot(axes, steps[:, None])
        return move

    def _step(self, at: Walled) -> Walled:
        slack, weight = self._slack(at, at.x), at.weight[:, None]
        pull = at.gradient - dot(transposed(at.normals), (weight / slack)[:, None])
        move = self._solved(at, slack, pull)
        at.earlier, at.decrement = at.decrement, dot(move, pull)
        closing = dot(at.normals, move[:, None]) / slack
        leaving = np.maximum(move / (self.high - at.x), move / (self.low - at.x))
        reach = np.maximum(
            across(np.maximum, closing) / (1 - FADING / 2), across(np.maximum, leaving) / 0.7
        )
        length = at.caution / np.maximum(reach, 1)
        x = at.x + length[:, None] * move
        value, gradient, hessian = self.derivatives(self.rows[at.index], x)
        barrier = at.weight * across(np.add, np.log1p(-length[:, None] * closing))
        rose = value + barrier >= at.value - 1e-14 * np.abs(at.value) - self.tolerance
        rose &= across(np.minimum, self._slack(at, x)) > 0  # rounding may have put it on a plane
        beyond = ~(value > -np.inf)

        leapt = across(
            np.logical_or, np.isinf(self.high) & (x - self.low > 1.2 * (at.x - self.low))
        )
        at.receding += rose & leapt & (at.decrement < 1e-2)
        forces = np.maximum(weight / slack + at.forces * closing, FADING * at.forces)
        moved = np.flatnonzero(rose)
        at.x[moved], at.value[moved], at.forces[moved] = x[moved], value[moved], forces[moved]
        at.gradient[moved], at.hessian[moved] = gradient[moved], hessian[moved]
        # A new plane mends a step, unless the walls take more planes than there is room for.
        mended = beyond & (at.planes < at.forces.shape[1])
        at.caution = np.where(
            rose, np.minimum(4 * at.caution, 1), at.caution / np.where(mended, 1, 3)
        )
        centred = rose & (length > 0.5) & (at.decrement < 2 * at.weight / FADING) & (at.planes > 0)
        # Far along a plane its error grows, and the barrier must keep the climb clear of that.
        way = np.abs(at.x - self.anchor[at.index])
        errors = PLANE_ERROR * dot(np.abs(at.normals), way[:, None])
        at.least = np.maximum(dot(at.forces, errors), self.tolerance)
        at.weight = np.maximum(np.where(centred, FADING, 1) * at.weight, at.least)
        if len(lost := np.flatnonzero(beyond)):
            self._add_plane(at, lost, x[lost], slack[lost])
        return at

    def _add_plane(self, at: Walled, lost: Array, beyond: Array, slack: Array) -> None:
        """It takes the place of the plane that is farthest away."""
        index = at.index[lost]
        anchor = self.anchor[index]
        normal = self._normal(index, beyond - anchor)
        # The climb's own point is inside, whatever the plane's error.
        way = at.x[lost] - anchor
        normal /= np.maximum(dot(normal, way) + 1e-12 * dot(np.abs(normal), np.abs(way)), 1)[
            :, None
        ]
        unused = ~at.normals[lost].any(axis=2)
        place = np.where(unused, np.inf, slack).argmax(axis=1)
        at.weight[lost] = np.maximum(at.weight[lost], np.minimum(FADING * at.decrement[lost], 1))
        at.normals[lost, place] = normal
        at.forces[lost, place] = at.weight[lost] / (1 - dot(normal, way))
        at.planes[lost] += 1
        at.decrement[lost] = np.inf

    def _normal(self, index: Array, ray: Array) -> Array:
        """Of the wall that a ray from the anchor meets: tilting the ray shows how the wall lies."""

        rows, anchor = self.rows[index], self.anchor[index]
        everyone, zero = np.arange(len(ray)), np.zeros(len(ray))
        first = last_holding(
            lambda t: self.function(rows, anchor + t[:, None] * ray) > -np.inf, zero, zero + 1, 12
        )
        wall = self.culprit(rows, anchor + (first + 2.0**-12)[:, None] * ray)

        def inside(which: Array, ray: Array) -> Callable[[Array], Array]:
            origin = anchor[which]
            return lambda t: wall(which, origin + t[:, None] * ray) > -np.inf

        def misses(which: Array, ray: Array, at: Array, share: float) -> Array:
            holds = inside(which, ray)
            return np.asarray(~holds(at * (1 - share)) | holds(at * (1 + share)))

        def plane(own: Array, most: float) -> tuple[Array, Array]:
            normal, tilts = np.zeros(ray.shape), np.zeros(ray.shape)
            for j, axis in enumerate(np.eye(ray.shape[1])):
                tilt = self.unit[index, j, None] * most / hit[:, None] * axis
                if not len(which := own[misses(own, (ray + tilt)[own], hit[own], 1e-12)]):
                    continue
                wide = which
                for _ in range(12):  # a ray that is tilted too far may meet another wall
                    if not len(wide := wide[misses(wide, (ray + tilt)[wide], hit[wide], most)]):
                        break
                    tilt[wide] /= 8
                holds, near = inside(which, (ray + tilt)[which]), hit[which]
                there = last_holding(holds, near * (1 - most), near * (1 + most), 45)
                tilts[which, j] = tilt[which, j]
                normal[which, j] = (1 / there - 1 / near) / tilt[which, j]
            return (normal / (dot(normal, ray) * hit)[:, None])[own], tilts[own]

        hit = last_holding(inside(everyone, ray), first, first + 2.0**-12, 42)
        normal, tilts = plane(everyone, FLAT_TILT)
        other = ray - tilts / np.arange(2, 2 + ray.shape[1])
        if len(curved := everyone[misses(everyone, other, 1 / dot(normal, other), 1e-9)]):
            normal[curved] = plane(curved, CURVED_TILT)[0]
        return normal

    def _judge(self, at: Walled) -> Array:
        slack = across(np.minimum, self._slack(at, at.x))
        faded = (at.weight <= 2 * at.least) | (at.planes == 0)
        # After a long step the forces lag behind, which damps the next one.
        arrived = (at.decrement < self.tolerance) & (at.earlier < 1e3 * self.tolerance)
        status = np.where(faded & arrived, Status.CONVERGED, RUNNING)
        lost = (at.planes > 30 * at.x.shape[1]) | (at.caution < 1e-6) | ~(slack > 0)
        status[lost | np.isnan(at.decrement) | ~np.isfinite(at.value)] = Status.ITERATION_LIMIT
        # Far out along a wall, rounding may end the climb sooner.
        status[at.receding >= np.where(lost, ENDLESS // 3, ENDLESS)] = Status.NO_MAXIMUM
        room, at_first = (self._room(x) for x in (at.x, self.anchor[at.index]))
        status[across(np.logical_or, room < ON_BOUND * at_first)] = Status.ITERATION_LIMIT
        # At a pole each cut of the slack gains as much as the last.
        outwards = dot(at.gradient, at.x - self.anchor[at.index])
        pole = (slack < 1e-9) & (slack * outwards > 1e-3)
        status[pole | (at.value == np.inf)] = Status.NO_MAXIMUM
        return status

    def _is_phantom(self, at: Walled, slack: Array, touching: Array) -> Array:
        """Which ends touch a plane that can be crossed, along the others, without harm."""
        climbs, planes = np.nonzero(touching)
        phantom = np.zeros(len(slack), bool)
        if len(climbs):
            normal = at.normals[climbs, planes]
            way = self._solved(at.take(climbs), slack[climbs], normal)
            blur = 1e-9 * (1 + dot(np.abs(normal), np.abs(at.x - self.anchor)[climbs]))
            way *= ((slack[climbs, planes] + blur) / dot(way, normal))[:, None]
            phantom[climbs[self.function(self.rows[climbs], at.x[climbs] + way) > -np.inf]] = True
        return phantom
