"""Nelder and Mead's search, for likelihoods with kinks or a moving edge."""

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.numerics.differences import Function
from simstudy.numerics.driver import RUNNING, iterate
from simstudy.records import Status

RESTARTS = 6


def search(function: Function, rows: Array, start: Array, spread: Array, tolerance: float) -> Named:
    """Maximise from `start`; gives `u`, `loglik`, `status` and `iterations` for each row."""
    best = _one_search(function, rows, start, spread, tolerance)
    open_ = np.flatnonzero(best.status == Status.CONVERGED)
    # A simplex can flatten against an edge short of the maximum; a fresh one moves on.
    for restart in range(1, RESTARTS + 1):
        if not len(open_):
            break
        fresh = spread[open_] * (-0.3) ** restart
        found = _one_search(function, rows[open_], best.u[open_], fresh, tolerance)
        gained = found.loglik > best.loglik[open_] + 10 * tolerance
        best.u[open_], best.loglik[open_], best.status[open_] = found.u, found.loglik, found.status
        best.iterations[open_] += found.iterations
        open_ = open_[gained & (found.status == Status.CONVERGED)]
    return best


def _one_search(
    function: Function, rows: Array, start: Array, spread: Array, tolerance: float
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

    corners = start[:, None] + np.eye(size + 1, size, -1) * spread[:, None]
    first = ranked(rows, spread, corners, evaluated(rows, corners))
    return iterate(first, step, judge, 600 * size, keep=("u", "loglik"))
