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
from simstudy.numerics.linalg import across, climbing_inverse, dot, product, transposed
from simstudy.records import Status

# (which rows of the batch, a point for each) → the value, gradient and Hessian of each
Curved = Callable[[Array, Array], tuple[Array, Array, Array]]

FADING = 0.01  # of the barrier, and the most that a step leaves of the way to a plane
TILT = 1e-4  # between the rays that find a plane, as a share of each coordinate's unit
TOUCHING = 1e-6  # a slack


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
    caution: Array  # the share of Newton's step to try
    decrement: Array  # twice what the last step stood to gain
    planes: Array  # how many were found


@dataclass(frozen=True)
class Barrier:
    """Climbs from `anchor` (R, p), well inside the walls, and stays between `low` and `high`."""

    function: Function
    derivatives: Curved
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
            caution=np.ones(count),
            decrement=np.full(count, np.inf),
            planes=np.zeros(count, int),
        )
        outcome = iterate(first, self._step, self._judge, max_iterations)
        slack = self._slack(outcome.state, outcome.state.x)
        touching = (slack < TOUCHING) & (outcome.status == Status.CONVERGED)[:, None]
        outcome.status[self._is_phantom(outcome.state, slack, touching)] = Status.ITERATION_LIMIT
        return outcome, touching.any(axis=1)

    def _slack(self, at: Walled, x: Array) -> Array:
        return 1 - dot(at.normals, (x - self.anchor[at.index])[:, None])

    def _covariance(self, at: Walled, slack: Array) -> Array:
        walls = product(transposed(at.normals * (at.forces / slack)[:, :, None]), at.normals)
        # Where the function is straight, what the walls don't hold of its slope limits the step.
        loose = at.gradient - dot(transposed(at.normals), at.forces[:, None])
        damping = 0.1 * np.abs(loose) / self.unit[at.index]
        curvature = walls - at.hessian + damping[:, :, None] * np.eye(at.x.shape[1])
        return climbing_inverse(curvature, loose, flat=1e-15)[0]

    def _step(self, at: Walled) -> Walled:
        slack, weight = self._slack(at, at.x), at.weight[:, None]
        pull = at.gradient - dot(transposed(at.normals), (weight / slack)[:, None])
        move = dot(self._covariance(at, slack), pull[:, None])
        at.decrement = dot(move, pull)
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
        beyond = ~(value > -np.inf)

        forces = np.maximum(weight / slack + at.forces * closing, FADING * at.forces)
        moved = np.flatnonzero(rose)
        at.x[moved], at.value[moved], at.forces[moved] = x[moved], value[moved], forces[moved]
        at.gradient[moved], at.hessian[moved] = gradient[moved], hessian[moved]
        at.caution = np.where(rose, 1, at.caution / np.where(beyond, 1, 4))
        centred = rose & (length > 0.5) & (at.decrement < 2 * at.weight / FADING) & (at.planes > 0)
        fading = centred & (at.weight > self.tolerance)
        at.weight = np.where(fading, np.maximum(FADING * at.weight, self.tolerance), at.weight)
        if len(lost := np.flatnonzero(beyond)):
            self._add_plane(at, lost, x[lost], slack[lost])
        return at

    def _add_plane(self, at: Walled, lost: Array, beyond: Array, slack: Array) -> None:
        """It takes the place of the plane that is farthest away."""
        index = at.index[lost]
        rows, anchor, tilts = self.rows[index], self.anchor[index], TILT * self.unit[index]
        ray = beyond - anchor

        def inside(which: Array | slice, ray: Array) -> Callable[[Array], Array]:
            own, origin = rows[which], anchor[which]
            return lambda t: self.function(own, origin + t[:, None] * ray) > -np.inf

        hit = last_holding(inside(slice(None), ray), np.zeros(len(ray)), np.ones(len(ray)), 52)
        normal = np.zeros(ray.shape)
        for j, axis in enumerate(np.eye(ray.shape[1])):
            tilted = ray + tilts * axis
            holds = inside(slice(None), tilted)
            matters = np.flatnonzero(~holds(hit * (1 - 1e-13)) | holds(hit * (1 + 1e-13)))
            if len(matters):
                near = hit[matters]
                there = last_holding(inside(matters, tilted[matters]), near / 2, 2 * near, 52)
                normal[matters, j] = (1 / there - 1 / near) / tilts[matters, j]
        normal /= (dot(normal, ray) * hit)[:, None]

        unused = ~at.normals[lost].any(axis=2)
        place = np.where(unused, np.inf, slack).argmax(axis=1)
        at.weight[lost] = np.maximum(at.weight[lost], np.minimum(FADING * at.decrement[lost], 1))
        at.normals[lost, place] = normal
        at.forces[lost, place] = at.weight[lost] / (1 - dot(normal, at.x[lost] - anchor))
        at.planes[lost] += 1
        at.decrement[lost] = np.inf

    def _judge(self, at: Walled) -> Array:
        slack = across(np.minimum, self._slack(at, at.x))
        faded = (at.weight <= self.tolerance) | (at.planes == 0)
        status = np.where(faded & (at.decrement < self.tolerance), Status.CONVERGED, RUNNING)
        lost = (at.planes > 6 * at.x.shape[1]) | (at.caution < 1e-6) | ~(slack > 0)
        status[lost | np.isnan(at.decrement) | ~np.isfinite(at.value)] = Status.ITERATION_LIMIT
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
            way = dot(self._covariance(at, slack)[climbs], normal[:, None])
            way *= ((slack[climbs, planes] + 1e-9) / dot(way, normal))[:, None]
            phantom[climbs[self.function(self.rows[climbs], at.x[climbs] + way) > -np.inf]] = True
        return phantom
