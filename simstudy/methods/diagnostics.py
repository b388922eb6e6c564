"""How each maximum lies to the law that theory gives it. None of this reaches an estimate."""

import numpy as np

from simstudy.arrays import Array, shape_of
from simstudy.estimators.held import climb_held
from simstudy.likelihood.estimands import estimand_slopes
from simstudy.likelihood.integrated import NODES, Integrated
from simstudy.likelihood.statistics import statistics_at
from simstudy.methods.maxima import Maxima
from simstudy.numerics.linalg import dot, inverse
from simstudy.records import Assumption, CellRecord

FAR = 4  # SDs from the target, beyond the usual distance


def against_the_law(maxima: Maxima, record: CellRecord) -> dict[str, Array | None]:
    """Columns of `Replicates`; None takes one away."""
    likelihood, target = maxima.likelihood, np.array(record.centre)
    on_edge = Assumption.INTERIOR in record.broken and not likelihood.offers("score")
    has_score = record.covariance is not None and likelihood.smooth and not on_edge
    # With few nodes the score's mean is not 0, so it can't tell an estimate's error.
    is_rough = isinstance(likelihood, Integrated) and likelihood.nodes < NODES
    covariance = np.array(record.covariance) if has_score and not is_rough else None
    found = statistics_at(
        target, covariance, likelihood, maxima.data, maxima.theta, maxima.status, maxima.inference
    )
    columns = {"lr_statistic": found.ratio, "wald_statistic": found.wald}
    if not has_score:
        columns["sandwich_se"] = None
    if covariance is not None and found.step is not None:
        if not record.misspecified:
            columns["score_statistic"] = found.score
        if not record.broken:
            slopes = estimand_slopes(likelihood, target, shape_of(maxima.data)[1] * covariance)
            columns["linear_error"] = dot(slopes, found.step[:, None])
    if maxima.objective is not likelihood:  # a corrected estimate is no maximum to compare with
        del columns["lr_statistic"]
    if maxima.fits.peak_loglik is not None:
        columns["on_other_mode"] = _on_other_mode(maxima, record, target) & maxima.has_estimate
    return columns


def _on_other_mode(maxima: Maxima, record: CellRecord, target: Array) -> Array:
    """As the model tells it or, failing that, whether a lower maximum is nearer to the target."""
    likelihood, fits, theta = maxima.likelihood, maxima.fits, maxima.theta
    named = likelihood.space.named
    if likelihood.model.offers("on_other_mode"):
        return likelihood.model.on_other_mode(named(theta), named(target[None])).reshape(-1)
    other = np.zeros(len(theta), bool)
    if record.covariance is None or fits.peaks is None or fits.peak_loglik is None:
        return other
    if likelihood.one_mode and len(fits.peaks) == 1:
        return other
    precision = inverse(np.array([record.covariance]))[0]

    def distance(points: Array) -> Array:
        return np.sqrt(dot(points - target, dot(precision, (points - target)[:, None])))

    starts, rows = np.nonzero(np.isfinite(fits.peak_loglik))
    peaks = likelihood.relabelled(fits.peaks[starts, rows], like=target)
    other[rows[distance(peaks) < distance(theta)[rows] - 0.01]] = True
    # The search may have had no reason to visit the target's own peak.
    is_far = maxima.has_estimate & (distance(theta) > FAR + np.sqrt(len(target)))
    if len(rows := np.flatnonzero(is_far & ~other)) and not likelihood.one_mode:
        start = np.tile(likelihood.space.unconstrain(target[None]), (len(rows), 1))
        own = climb_held(likelihood, maxima.data, rows, start)
        peaks = likelihood.relabelled(likelihood.space.snapped(own.u), like=target)
        other[rows] = own.is_peak & (distance(peaks) < distance(theta[rows]) / 2)
    return other
