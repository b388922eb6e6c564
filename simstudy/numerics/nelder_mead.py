"""Nelder and Mead's search, for likelihoods with kinks or a moving edge."""

from itertools import cycle

import numpy as np

from simstudy.arrays import Array, Named, put, take
from simstudy.numerics.differences import Function
from simstudy.numerics.driver import RUNNING, iterate
from simstudy.records import Status

RESTARTS = 30
RETREATS = (0.3, 0.1, 0.0, 0.01)  # shares of the way back to the start
PATIENCE = 8  # restarts that gain nothing


def search(function: Function, rows: Array, start: Array, spread: Array, tolerance: float) -> Named:
    """Maximise from `start`; gives `u`, `loglik`, `status` and `iterations` for each row.

    A simplex can flatten against an edge short of the maximum. So the search starts afresh, turned
    another way and from further inside, until it has twice more come to the same height.
    """
    size = start.shape[1]
    turns = np.linalg.qr(
        np.random.Generator(np.random.SFC64(0)).normal(size=(RESTARTS, size, size))
    )
    best = _one_search(function, rows, start, spread, np.eye(size), tolerance)
    confirmed, idle = np.zeros((2, len(rows)), int)
    for turn, retreat in zip(turns.Q, cycle(RETREATS)):
        open_ = np.flatnonzero((confirmed < 2) & (idle < PATIENCE) & np.isfinite(best.loglik))
        open_ = open_[best.status[open_] != Status.NO_MAXIMUM]
        if not len(open_):
            break
        inside = best.u[open_] + retreat * (start - best.u)[open_]
        reach = spread[open_] * (retreat or 1)
        found = _one_search(function, rows[open_], inside, reach, turn, tolerance)
        gain = (found.loglik - best.loglik[open_]) / (100 * tolerance)
        idle[open_] = (idle[open_] + 1) * (gain <= 1)
        confirmed[open_] = (confirmed[open_] + ((gain > -1) & (retreat > 0))) * (gain <= 1)
        found.iterations += best.iterations[open_]
        put(best, open_[gain >= 0], take(found, gain >= 0))
    settled = (confirmed >= 2) | (idle >= PATIENCE)
    sure = np.where(settled, Status.CONVERGED, Status.ITERATION_LIMIT)
    best.status = np.where(best.status == Status.NO_MAXIMUM, best.status, sure).astype(np.int8)
    return best


def _one_search(
    function: Function, rows: Array, start: Array, spread: Array, turn: Array, tolerance: float
) -> Named:
    size = start.shape[1]

    def value(rows: Array, points: Array) -> Array:
        values = function(rows, points)
        return np.where(np.isnan(values), -np.inf, values)

    def evaluated(rows: Array, corners: Array) -> Array:
        return value(rows.repeat(size + 1), corners.reshape(-1, size)).reshape(-1, size + 1)

    def ranked(rows: Array, spread: Array, corners: Array, values: Array) -> Named:
        order = np.argsort(-values, axis=1, kind="stable")
        corners = np.take_along_axis(corners, order[:, :, None], axis=1)
        values = np.take_along_axis(values, order, axis=1)
        best = {"u": corners[:, 0], "loglik": values[:, 0]}
        return Named(rows=rows, spread=spread, corners=corners, values=values, **best)

    def step(at: Named) -> Named:
        corners, values = at.corners.copy(), at.values.copy()
        centre = sum(corners[:, j] for j in range(size)) / size
        away = centre - corners[:, -1]
        reflected = value(at.rows, centre + away)
        reach = np.select(
            [reflected > values[:, 0], reflected > values[:, -2], reflected > values[:, -1]],
            [2.0, 1.0, 0.5],
            -0.5,
        )
        second = value(at.rows, centre + reach[:, None] * away)
        reach[reflected >= second] = 1
        new = np.maximum(reflected, second)
        shrink = np.flatnonzero(new <= values[:, -2])
        better = np.flatnonzero(new > values[:, -1])
        corners[better, -1] = (centre + reach[:, None] * away)[better]
        values[better, -1] = new[better]
        shrink = np.setdiff1d(shrink, better)
        if len(shrink):
            corners[shrink] = (corners[shrink] + corners[shrink, :1]) / 2
            values[shrink] = evaluated(at.rows[shrink], corners[shrink])
        return ranked(at.rows, at.spread, corners, values)

    def judge(at: Named) -> Array:
        gap = at.loglik - at.values[:, -1]
        extent = np.ptp(at.corners, axis=1)
        tiny = (extent <= 1e-13 * np.abs(at.spread) + 8 * np.spacing(np.abs(at.u))).all(axis=1)
        return np.select(
            [
                at.loglik == -np.inf,
                (at.loglik == np.inf) | (tiny & np.isfinite(gap) & (gap > 1e-2)),  # a pole
                tiny | ((gap < tolerance) & (extent < 1e-3 * np.abs(at.spread)).all(axis=1)),
            ],
            [Status.ITERATION_LIMIT, Status.NO_MAXIMUM, Status.CONVERGED],
            RUNNING,
        )

    corners = start[:, None] + np.vstack([np.zeros(size), turn]) * spread[:, None]
    first = ranked(rows, spread, corners, evaluated(rows, corners))
    return iterate(first, step, judge, 150 * size, keep=("u", "loglik"))
