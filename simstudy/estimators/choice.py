"""The choice of an estimate among the ends of several climbs."""

import numpy as np

from simstudy.arrays import Array, Named, put_rows
from simstudy.estimators.base import Fits
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import ROUGHLY, SAME_HEIGHT, Ends, fingerprint, same_height
from simstudy.records import Status


def best_of(likelihood: Likelihood, data: Named, ends: Ends, count: int) -> Fits:
    """Choose among `count` climbs for each data set, stacked start by start."""
    space, rows = likelihood.space, np.arange(len(ends.u) // count)
    places, is_new = _ranked(likelihood, data, ends, count) if count > 1 else (rows, ends.is_peak)
    chosen = ends.take(places[: len(rows)])
    estimate, others = _reported(likelihood, chosen.u), np.flatnonzero(is_new[len(rows) :])
    peaks = np.full(ends.u.shape, np.nan)
    put_rows(peaks, own := np.flatnonzero(is_new[: len(rows)]), estimate.take(own, axis=0))
    peaks[len(rows) + others] = _reported(likelihood, ends.u[places[len(rows) + others]])

    rejected = rejected_loglik = None
    if likelihood.model.offers("collapsed"):
        heights = np.where(ends.rejected, ends.loglik, -np.inf).reshape(count, -1)
        top = heights.argmax(axis=0)
        higher = heights[top, rows] > np.where(chosen.pole, -np.inf, chosen.loglik)
        rejected_loglik = np.where(higher, heights[top, rows], np.nan)
        rejected = np.full(chosen.u.shape, np.nan)
        rejected[higher] = _reported(likelihood, ends.u[(top * len(rows) + rows)[higher]])
    return Fits(
        estimate=estimate,
        status=chosen.status,
        loglik=chosen.loglik,
        iterations=chosen.iterations,
        peaks=peaks.reshape(count, len(rows), space.size),
        peak_loglik=np.where(is_new, ends.loglik[places], np.nan).reshape(count, len(rows)),
        rejected=rejected,
        rejected_loglik=rejected_loglik,
    )


def _ranked(likelihood: Likelihood, data: Named, ends: Ends, count: int) -> tuple[Array, Array]:
    """The climbs' places, with the winners first, and which are maxima that none before reached.

    A failed climb wins if it got higher than every maximum: the global one is then not known.
    Only a pole doesn't count, for it says nothing against the maxima elsewhere.
    """
    space = likelihood.space
    is_peak, loglik = ends.is_peak.reshape(count, -1), ends.loglik.reshape(count, -1)
    rows = np.arange(loglik.shape[1])
    height = np.where(is_peak, loglik, loglik - SAME_HEIGHT)
    height[ends.pole.reshape(count, -1)] = -1e300
    height[ends.merged.reshape(count, -1)] = -np.inf
    winner = height.argmax(axis=0)

    # Of failures that differ by rounding, the earliest with a diagnosis: later ones began far out.
    status = ends.status.reshape(count, -1)
    alike = same_height(height, height[winner, rows], ROUGHLY) & (status > Status.ITERATION_LIMIT)
    earliest = alike.argmax(axis=0)
    is_other = ~is_peak[winner, rows] & (status[earliest, rows] != status[winner, rows])
    winner = np.where(alike.any(axis=0) & is_other, earliest, winner)

    # Of equally high maxima the fingerprint chooses, and of mirror images the earliest start.
    tied = is_peak & same_height(loglik, height[winner, rows])
    tied &= tied.sum(axis=0) > 1
    marks = np.zeros(loglik.shape)
    if len(found := np.flatnonzero(tied)):
        theta = space.constrain(ends.u[found])
        marks[tied] = fingerprint(likelihood, data, theta, found % len(rows))
        best = tied & same_height(marks, np.where(tied, marks, -np.inf).max(axis=0), ROUGHLY)
        winner = np.where(best.any(axis=0), best.argmax(axis=0), winner)

    order = np.tile(np.arange(count)[:, None], len(rows))
    order[winner, rows], order[0] = 0, winner
    is_peak, tied = is_peak[order, rows], tied[order, rows]
    loglik, marks = loglik[order, rows], marks[order, rows]
    for later in np.flatnonzero(is_peak[1:].any(axis=1)) + 1:
        own = np.flatnonzero(is_peak[later])
        earlier = np.s_[:later, own]
        repeated = is_peak[earlier] & same_height(loglik[earlier], loglik[later, own], ROUGHLY)
        repeated &= same_height(marks[earlier], marks[later, own], ROUGHLY) | ~tied[later, own]
        is_peak[later, own] = ~repeated.any(axis=0)
    return (order * len(rows) + rows).ravel(), is_peak.ravel()


def _reported(likelihood: Likelihood, u: Array) -> Array:
    theta = likelihood.space.snapped(u)
    return likelihood.relabelled(theta) if len(theta) else theta
