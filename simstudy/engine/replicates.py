"""From a range of replicate numbers to their stored fits."""

import warnings
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.engine.blocks import block_size, draw
from simstudy.engine.cell import Cell
from simstudy.engine.fitting import checked_fit
from simstudy.estimators.base import Fits
from simstudy.estimators.function import FunctionEstimator
from simstudy.estimators.held import climb_held
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import estimand_slopes
from simstudy.likelihood.inference import infer
from simstudy.likelihood.profile import deviance_at
from simstudy.methods.matching import matched
from simstudy.numerics.linalg import dot, inverse
from simstudy.records import Assumption, CellRecord, Replicates, Status

# A batch shares the interpreter's cost of an iteration among its rows, within bounded memory.
BATCH_BLOCKS = 32
BATCH_ENTRIES = 1 << 18  # replicates × parameters²
BATCH_REPLICATES = 1 << 14


def simulate(cell: Cell, record: CellRecord, start: int, stop: int) -> Replicates:
    """Draw and fit replicates `start` to `stop`. How a study is cut into ranges changes no bit."""
    # Once it has freed a block this large, glibc reuses the memory of temporary arrays instead of
    # handing it back to the system after each.
    np.empty(30 << 20, np.uint8)
    block = block_size(cell)
    most = min(BATCH_BLOCKS * block, BATCH_REPLICATES, BATCH_ENTRIES // cell.fitted.space.size**2)
    size = most // block * block or most
    cuts = [start, *range((start // size + 1) * size, stop, size), stop]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return Replicates.join(
            [
                fit_replicates(cell, record, draw(cell, first, last), first)
                for first, last in pairwise(cuts)
            ]
        )


def fit_replicates(cell: Cell, record: CellRecord, data: Named, first: int) -> Replicates:
    """Fit a batch. If user code raises, halve the batch until that costs one replicate only."""
    count = shape_of(data)[0]
    try:
        return _fitted(cell, record, data, first)
    except Exception as error:
        if not runs_user_code(cell):
            raise
        message = f"{type(error).__name__}: {error}"
    if count == 1:
        return Replicates(
            replicate=np.array([first]),
            status=np.array([Status.ERROR], np.int8),
            estimate=np.full((1, len(record.estimands)), np.nan),
            message=np.array([message], object),
        )
    halves = (slice(0, count // 2), slice(count // 2, count))
    return Replicates.join(
        [fit_replicates(cell, record, take(data, half), first + half.start) for half in halves]
    )


def runs_user_code(cell: Cell) -> bool:
    """If not, an exception is a bug of ours and must not pass for a failed fit."""
    modules = (type(part).__module__ for part in (cell.fitted.model, cell.estimator))
    ours = all(module.startswith(("simstudy.models", "simstudy.estimators")) for module in modules)
    return isinstance(cell.estimator, FunctionEstimator) or not ours


def _fitted(cell: Cell, record: CellRecord, data: Named, first: int) -> Replicates:
    fits = checked_fit(cell, data, first)
    assert fits.status is not None
    if cell.estimator.maximises_likelihood:
        columns = _likelihood_columns(cell, record, data, fits)
    else:
        # Only a likelihood can show what a singular fit still determines.
        singular = (fits.status == Status.SINGULAR)[:, None]
        columns = {
            "estimate": np.where(singular, np.nan, _in_order(fits.estimate, fits, record)),
            "se": None if fits.se is None else _in_order(fits.se, fits, record),
            "loglik": fits.loglik,
        }
    found = Replicates(
        replicate=first + np.arange(len(fits.status)),
        status=fits.status,
        iterations=None if fits.iterations is None else fits.iterations.astype(np.int32),
        message=fits.message,
        **columns,
    )
    if found.se is None:
        return found
    se = np.where(found.se >= 0, found.se, np.nan)
    reach = ndtri((1 + cell.level) / 2) * se
    return replace(found, se=se, low=found.estimate - reach, high=found.estimate + reach)


def _in_order(values: Array, fits: Fits, record: CellRecord) -> Array:
    by_name = dict(zip(fits.names or (), values.T, strict=True))
    missing = np.full(len(values), np.nan)
    return np.column_stack([by_name.get(estimand.name, missing) for estimand in record.estimands])


def _likelihood_columns(cell: Cell, record: CellRecord, data: Named, fits: Fits) -> dict[str, Any]:
    """Standard errors, and the statistics that need both the model and the target."""
    assert fits.status is not None
    likelihood, n = cell.likelihood, cell.n
    size = likelihood.space.size
    target = np.array([estimand.target for estimand in record.estimands[:size]])
    theta = matched(likelihood, data, fits, target)
    found = infer(likelihood, data, theta, fits.status)
    has_estimate = fits.status <= Status.BOUNDARY
    columns: dict[str, Any] = {"estimate": found.estimate, "loglik": found.loglik, "se": found.se}

    at_target = np.tile(target, (len(theta), 1))
    on_edge = Assumption.INTERIOR in record.broken and not likelihood.offers("score")
    if record.covariance is None or not likelihood.smooth or on_edge:
        target_loglik = likelihood.loglik(data, at_target)
    else:
        target_loglik, score = likelihood.total_score(data, at_target)
        covariance = np.array(record.covariance)
        linear = dot(covariance, score[:, None])
        columns["sandwich_se"] = found.sandwich_se
        if not record.misspecified:
            columns["score_statistic"] = dot(linear, score)
        if not record.broken:
            slopes = estimand_slopes(likelihood, target, n * covariance)
            columns["linear_error"] = dot(slopes, linear[:, None])
    # Past rounding, a negative ratio proves that the search missed the highest maximum.
    ratio = 2 * (found.loglik - target_loglik)
    ratio[(ratio < 0) & (ratio > -1e-3)] = 0
    columns["lr_statistic"] = np.where(has_estimate, ratio, np.nan)
    if found.covariance is not None:
        precision, pivot = inverse(found.covariance)
        error = theta - target
        wald = dot(error, dot(precision, error[:, None]))
        columns["wald_statistic"] = np.where(pivot > 0, wald, np.nan)
        if getattr(cell.estimator, "profile", False):
            columns["profile_statistic"] = profiled = np.full(found.estimate.shape, np.nan)
            if len(rows := np.flatnonzero(has_estimate)):
                profiled[rows, :size] = deviance_at(
                    likelihood,
                    take(data, rows),
                    theta[rows],
                    found.covariance[rows],
                    target,
                    climb_held,
                )
    if fits.peak_loglik is not None:
        columns["modes"] = np.isfinite(fits.peak_loglik).sum(axis=0).clip(max=127).astype(np.int8)
        other = _on_other_mode(likelihood, record, fits, theta, target)
        columns["on_other_mode"] = other & has_estimate
    return columns


def _on_other_mode(
    likelihood: Likelihood, record: CellRecord, fits: Fits, theta: Array, target: Array
) -> Array:
    """As the model tells it or, failing that, whether a lower maximum is nearer to the target."""
    named = likelihood.space.named
    if likelihood.model.offers("on_other_mode"):
        return likelihood.model.on_other_mode(named(theta), named(target[None])).reshape(-1)
    other = np.zeros(len(theta), bool)
    if record.covariance is None or fits.peaks is None or fits.peak_loglik is None:
        return other
    precision = inverse(np.array([record.covariance]))[0]

    def distance(points: Array) -> Array:
        return np.sqrt(dot(points - target, dot(precision, (points - target)[:, None])))

    starts, rows = np.nonzero(np.isfinite(fits.peak_loglik))
    peaks = likelihood.relabelled(fits.peaks[starts, rows], like=target)
    other[rows[distance(peaks) < distance(theta)[rows] - 0.01]] = True
    return other
