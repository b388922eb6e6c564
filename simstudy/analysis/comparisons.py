"""Differences between two estimators on the same data sets, matched by replicate."""

from dataclasses import replace

import numpy as np

from simstudy.analysis.inference import Inference, of_kind
from simstudy.analysis.measures import EXTRA
from simstudy.analysis.montecarlo import SAME_ESTIMATE, Measured, mcse_of, mean_of, quartile_range
from simstudy.analysis.sample import Sample
from simstudy.arrays import Array

OF_ESTIMATES = ("bias", "mse", "relative_precision")
OF_KINDS = ("coverage", "width", "miss_below", "miss_above", "rejection_rate")


def compare(sample: Sample, reference: Sample) -> dict[str, Measured]:
    """`sample` less `reference`, over the replicates that count for both."""
    _, ours, theirs = np.intersect1d(
        sample.replicate, reference.replicate, assume_unique=True, return_indices=True
    )
    if not len(ours):
        return {}
    differences = {}
    if sample.estimand.estimated and reference.estimand.estimated:
        error, reference_error = sample.error[ours], reference.error[theirs]
        tolerance = SAME_ESTIMATE * quartile_range(reference.ordered)
        if np.abs(error - reference_error).max() <= tolerance:
            error = reference_error  # one estimator by two routes, each with its own tolerance
        differences = {
            "bias": mean_of(error - reference_error),
            "mse": mean_of(np.square(error) - np.square(reference_error)),
            "relative_precision": _relative_precision(error, reference_error),
        }
    others = _outcomes(reference)
    for name, values in _outcomes(sample).items():
        if name in others:
            difference = _share_difference if values.dtype == bool else _mean_difference
            differences[name] = difference(values[ours], others[name][theirs])
    return differences


def _outcomes(sample: Sample) -> dict[str, Array]:
    """For each measure that is a mean, the values of which it is the mean."""

    def of_inference(inference: Inference) -> list[Array | None]:
        below = above = None
        if inference.interval:
            low, high = inference.interval
            below, above = high < sample.target, low > sample.target
        return [inference.covered, inference.width, below, above, inference.rejected]

    outcomes = {
        of_kind(kind, name): values
        for kind, inference in sample.inferences.items()
        for name, values in zip(OF_KINDS, of_inference(inference), strict=True)
    }
    outcomes |= {EXTRA + name: sample.given(name) for name in sample.fits.extras}
    return {name: values for name, values in outcomes.items() if values is not None}


def _mean_difference(values: Array, reference_values: Array) -> Measured:
    difference = values - reference_values
    return mean_of(difference[np.isfinite(difference)])


def _share_difference(events: Array, reference_events: Array) -> Measured:
    difference = mean_of(events.astype(float) - reference_events)
    count = difference.used
    if count < 2:
        return difference
    # As for a share of 0: that no pair has disagreed yet doesn't make the difference exact.
    wide = Measured.around(difference.value, difference.mcse or 1 / (count + 1), count)
    return replace(wide, low=max(wide.low, -1), high=min(wide.high, 1))


def _relative_precision(error: Array, reference_error: Array) -> Measured:
    """100 · (the reference's variance / this variance − 1)"""
    if len(error) < 2 or not (np.ptp(error) and np.ptp(reference_error)):
        return Measured(used=len(error))
    ours, theirs = (np.square(values - values.mean()) for values in (error, reference_error))
    ratio = theirs.mean() / ours.mean()
    mcse = ratio * mcse_of(theirs / theirs.mean() - ours / ours.mean())
    return Measured.positive(ratio, mcse, len(error)).scaled(100, -100)
