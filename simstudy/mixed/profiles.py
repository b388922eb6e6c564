"""The least deviance at which some estimates have given values.

Each function takes `rows`, which may repeat, and gives for each the excess over the fit's own.
"""

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Weighed
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.held import leading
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
    if not fit.estimates_effects:
        deviance = Weighed(reduced, fit.factor[rows]).deviance(False, fit.precision[rows])
        return _excess(fit, rows, deviance)
    found = fit.least(rows, reduced, {})[1]
    return _excess(fit, rows, found.deviance, found.status)


def at_spread(fit: MixedFit, rows: Array, name: str, values: Array) -> Array:
    """Of one of the estimates after the coefficients."""
    design = fit.design
    if design.known_errors:
        factor = np.sqrt(values)[:, None, None] * design.scaling.to_z[rows]
        weighed = Weighed(design.reduced, factor, rows)
        return _excess(fit, rows, weighed.deviance(fit.restricted, fit.precision[rows]))
    if leading(design.effects, [*design.known, name]) is None:
        return np.full(len(rows), np.nan)
    found = fit.least(rows, design.reduced.take(rows), {name: values})[1]
    return _excess(fit, rows, found.deviance, found.status)


def _excess(
    fit: MixedFit, rows: Array, deviance: Array, status: Array | Status = Status.CONVERGED
) -> Array:
    excess = deviance - fit.deviance[rows]
    return np.where(status != Status.NO_MAXIMUM, np.where(excess < 1e-10, 0, excess), np.nan)
