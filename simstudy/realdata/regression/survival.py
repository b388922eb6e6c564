"""Estimates from one censored data set that need no family: survival, censoring and hazard."""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.solution import Solution
from simstudy.formulas.prepared import design_matrix


def kaplan_meier(time: Array, event: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The distinct times, and the share that is left after each."""
    times, which = np.unique(time, return_inverse=True)
    weights = np.ones(len(time)) if weights is None else weights
    at_risk = np.bincount(which, weights)[::-1].cumsum()[::-1]
    return times, np.cumprod(1 - np.bincount(which, weights * event) / at_risk)


def censoring_times(
    time: Array, event: Array, strata: Array | None, rng: np.random.Generator
) -> Array:
    """Where it wasn't seen, one is drawn from its law beyond the event. None is past the last time.

    This is the conditional resampling of Davison and Hinkley (1997).
    """
    limits = time.astype(float)
    for rows in _strata(strata, len(time)):
        own, seen = time[rows], rows[event[rows]]
        times, which = np.unique(own, return_inverse=True)
        counts, censored = np.bincount(which), np.bincount(which, ~event[rows])
        at_risk = counts[::-1].cumsum()[::-1] - counts + censored  # among ties, events come first
        left = np.cumprod(1 - censored / np.maximum(at_risk, 1))
        before = np.r_[1, left][which[event[rows]]]
        places = np.searchsorted(-left, -before * rng.random(len(seen)), "right")
        limits[seen] = times[places.clip(max=len(times) - 1)]
    return limits


def risk_scores(solution: Solution) -> tuple[Array, float]:
    """Each row's linear predictor less their mean, and that mean."""
    x, offset = (
        design_matrix(solution.data, solution.names)[0],
        vars(solution.data).get("offset", 0),
    )
    scores = np.ravel(np.where(solution.basis.null[0].any(1), 0, solution.estimate[0]) @ x + offset)
    return scores - scores.mean(), float(scores.mean())


def baseline_hazard(data: Named, scores: Array, rows: Array, at: Array) -> Array:
    """Breslow's cumulative hazard for a score of 0, in each row's stratum and `at` its time."""
    arrays = {name: array[0] for name, array in vars(data).items()}
    time, strata = arrays["y"], arrays.get("strata")
    weights = arrays.get("weights", np.ones(len(time)))
    events, risks = weights * arrays.get("event", 1), weights * np.exp(scores)
    hazard = np.empty(len(rows))
    asked = _strata(None if strata is None else strata[rows], len(rows))
    for own, wanted in zip(_strata(strata, len(time)), asked, strict=True):
        times, which = np.unique(time[own], return_inverse=True)
        steps = (
            np.bincount(which, events[own]) / np.bincount(which, risks[own])[::-1].cumsum()[::-1]
        )
        hazard[wanted] = np.r_[0, steps.cumsum()][np.searchsorted(times, at[wanted], "right")]
    return hazard


def _strata(strata: Array | None, n: int) -> Iterator[Array]:
    """The rows of each."""
    codes = np.zeros(n, int) if strata is None else np.unique(strata, return_inverse=True)[1]
    return iter(np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]))
