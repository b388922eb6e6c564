"""Nelder and Mead's search, for functions whose derivatives are of no use."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.differences import Function
from simstudy.numerics.driver import RUNNING, Batch, Outcome, iterate
from simstudy.records import Status

# Of the second trial, by how many of the worst, second worst and best corner the first one beats.
REACHES = np.array([-0.5, 0.5, 1.0, 2.0])


@dataclass
class Polytope(Batch):
    rows: Array
    spread: Array  # (R, p): the first extent along each coordinate
    corners: Array  # (R, p + 1, p), the highest first
    values: Array  # (R, p + 1)


def nelder_mead(
    function: Function,
    rows: Array,
    start: Array,
    edges: Array,
    tolerance: float,
    max_iterations: Array,
) -> Outcome[Polytope]:
    """Maximise from the simplex whose `edges` (R, p, p) leave `start`."""
    size = start.shape[1]

    def value(rows: Array, points: Array) -> Array:
        values = function(rows, points)
        return np.where(np.isnan(values), -np.inf, values)

    def evaluated(rows: Array, corners: Array) -> Array:
        return value(rows.repeat(size + 1), corners.reshape(-1, size)).reshape(-1, size + 1)

    def ranked(rows: Array, spread: Array, corners: Array, values: Array) -> Polytope:
        order = np.argsort(-values, axis=1, kind="stable")
        corners = np.take_along_axis(corners, order[:, :, None], axis=1)
        values = np.take_along_axis(values, order, axis=1)
        return Polytope(rows, spread, corners, values)

    def step(at: Polytope) -> Polytope:
        corners, values = at.corners.copy(), at.values.copy()
        centre = sum(corners[:, j] for j in range(size)) / size
        away = centre - corners[:, -1]
        reflected = value(at.rows, centre + away)
        beaten = (reflected[:, None] > values[:, [0, -2, -1]]).sum(axis=1)
        reach = REACHES[beaten]
        second = value(at.rows, centre + reach[:, None] * away)
        reach[reflected >= second] = 1
        new = np.maximum(reflected, second)
        shrink = np.flatnonzero(new <= values[:, -1])
        better = np.flatnonzero(new > values[:, -1])
        corners[better, -1] = (centre + reach[:, None] * away)[better]
        values[better, -1] = new[better]
        if len(shrink):
            corners[shrink] = (corners[shrink] + corners[shrink, :1]) / 2
            values[shrink] = evaluated(at.rows[shrink], corners[shrink])
        return ranked(at.rows, at.spread, corners, values)

    def judge(at: Polytope) -> Array:
        u, top = at.corners[:, 0], at.values[:, 0]
        gap = top - at.values[:, -1]
        extent = np.ptp(at.corners, axis=1)
        tiny = (extent <= 1e-13 * at.spread + 8 * np.spacing(np.abs(u))).all(axis=1)
        small = (gap < tolerance) & (extent < 1e-3 * at.spread).all(axis=1)
        status = np.where(tiny | small, Status.CONVERGED, RUNNING)
        pole = (top == np.inf) | (tiny & np.isfinite(gap) & (gap > 1e-2))
        status[pole], status[top == -np.inf] = Status.NO_MAXIMUM, Status.ITERATION_LIMIT
        return status

    corners = np.concatenate([start[:, None], start[:, None] + edges], axis=1)
    first = ranked(rows, np.linalg.norm(edges, axis=1), corners, evaluated(rows, corners))
    return iterate(first, step, judge, max_iterations)
