"""The least deviance at which some estimates have given values.

Each function takes `rows`, which may repeat, and gives for each the excess over the fit's own.
"""

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Weighed
from simstudy.mixed.descent import Surface, descend
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.search import minimum
from simstudy.mixed.small import times
from simstudy.records import Status


def at_coefficients(fit: MixedFit, rows: Array, contrasts: Array, values: Array) -> Array:
    """Of the full likelihood, for (M, c, p) contrasts of the scaled columns and (M, c) values."""
    design, held = fit.design, contrasts.shape[1]
    axes, triangle = np.linalg.qr(contrasts.mT, "complete")
    gaps = values - np.vecdot(contrasts, design.scaling.origin[rows, None])
    point = times(axes[:, :, :held], np.linalg.solve(triangle[:, :held].mT, gaps[:, :, None]))
    columns = np.zeros((len(rows), axes.shape[1] - held + 1, axes.shape[1] + 1))
    columns[:, :, :-1], columns[:, -1, -1] = np.concatenate([axes[:, :, held:], -point], 2).mT, 1
    reduced = design.reduced.take(rows).combined(columns)
    precision = None if design.precision is None else design.precision[rows]
    if not fit.estimates_effects:
        deviance = Weighed(reduced, fit.factor[rows]).deviance(False, precision)
        return _excess(fit, rows, deviance)
    found = minimum(reduced, design.effects, False, precision, near=fit.factor[rows])
    return _excess(fit, rows, found.deviance, found.status)


def at_spread(fit: MixedFit, rows: Array, place: int, values: Array) -> Array:
    """`place` counts the estimates after the coefficients."""
    design, effects = fit.design, fit.design.effects
    reduced = design.reduced.take(rows)
    if design.known_errors:
        factor = np.sqrt(values)[:, None, None] * design.scaling.to_z[rows]
        deviance = Weighed(reduced, factor).deviance(fit.restricted, fit.precision[rows])
        return _excess(fit, rows, deviance)
    if (place := place - (design.precision is None)) < 0:
        found = minimum(reduced, effects, fit.restricted, values**-2.0, near=fit.factor[rows])
        return _excess(fit, rows, found.deviance, found.status)
    held = [*((a,) for a in range(len(effects.names))), *effects.pairs][place]
    surface, starts = _holding(fit, rows, held, values)
    ends = descend(surface, np.tile(np.arange(len(rows)), len(starts)), np.concatenate(starts), 40)
    deviances = np.where(ends.status != Status.NO_MAXIMUM, ends.deviance, np.nan)
    return _excess(fit, rows, np.fmin.reduce(deviances.reshape(len(starts), -1)))


def _holding(
    fit: MixedFit, rows: Array, held: tuple[int, ...], values: Array
) -> tuple[Surface, list[Array]]:
    """With one effect's SD, or two effects' correlation, held; and some points to start from.

    Those effects come first in a triangular factor L, and the others are made orthogonal to them.
    """
    design, size = fit.design, len(fit.design.effects.names)
    order = [*held, *(a for a in range(size) if a not in held)]
    effects = design.scaling.of_z[rows][:, :, order]
    lengths = np.sqrt(np.square(effects).sum(axis=1))
    frame = np.linalg.qr(effects)[0]
    frame[:, :, : len(held)] = (effects / lengths[:, None])[:, :, : len(held)]
    is_tied = design.effects.units.sum(axis=0)[np.ix_(order, order)]
    free = np.argwhere(np.tril(is_tied)[len(held) :]) + np.array([len(held), 0])
    basis = np.zeros((len(rows), len(held) + len(free), size, size))
    basis[:, np.arange(len(free)) + len(held), free[:, 0], free[:, 1]] = 1

    own = times(frame.mT, fit.factor[rows])
    covariance = times(own, own.mT)
    ridge = 0.01 + 1e-12 * np.trace(covariance, axis1=1, axis2=2)
    triangle = np.linalg.cholesky(covariance + ridge[:, None, None] * np.eye(size))
    rest, sds = triangle[:, free[:, 0], free[:, 1]], np.sqrt(np.square(triangle).sum(axis=2))
    precision = None if design.precision is None else design.precision[rows]
    inward = np.linalg.inv(frame).mT[:, None]
    reduced = design.reduced.take(rows)
    if len(held) == 2:
        basis[:, 0, 0, 0], basis[:, 1, 1, 0], basis[:, 1, 1, 1] = 1, values, np.sqrt(1 - values**2)
        roots = np.sqrt(sds[:, :2])
        starts = [np.hstack([roots * shares, rest]) for shares in ((1, 1), (1, 0.1), (0.1, 1))]
        return Surface(reduced, fit.restricted, times(inward, basis), precision, squared=2), starts
    # The first coordinate is the fit's σ over the new one.
    basis[:, 0, 0, 0] = values * np.sqrt(fit.precision[rows]) / lengths[:, 0]
    start, basis = np.column_stack([np.ones(len(rows)), rest]), times(inward, basis)
    starts, is_shared = [start], np.r_[False, free[:, 1] == 0]
    if is_shared.any():  # a small SD is best at a correlation of ±1, which is a long way round
        whole = np.column_stack(
            [start[:, 0], np.where(is_shared[1:], sds[:, free[:, 0]], rest / 9)]
        )
        starts += [whole, np.where(is_shared, -whole, whole)]
    return Surface(
        reduced,
        fit.restricted,
        basis,
        fit.precision[rows],
        "free" if precision is None else "given",
    ), starts


def _excess(
    fit: MixedFit, rows: Array, deviance: Array, status: Array | Status = Status.CONVERGED
) -> Array:
    excess = deviance - fit.deviance[rows]
    return np.where(status <= Status.BOUNDARY, np.where(excess < 1e-10, 0, excess), np.nan)
