"""Differences between two estimators on the same data sets, matched by replicate."""

from dataclasses import replace

import numpy as np

from simstudy.analysis.montecarlo import SAME_ESTIMATE, Measured, mcse_of, mean_of, quartile_range
from simstudy.analysis.sample import Sample
from simstudy.arrays import Array


def compare(sample: Sample, reference: Sample) -> dict[str, Measured]:
    """`sample` less `reference`, over the replicates in which both have an estimate."""
    _, ours, theirs = np.intersect1d(
        sample.replicate, reference.replicate, assume_unique=True, return_indices=True
    )
    if not len(ours):
        return {}
    error, reference_error = sample.error[ours], reference.error[theirs]
    if np.abs(error - reference_error).max() <= SAME_ESTIMATE * quartile_range(reference.ordered):
        error = reference_error  # one estimator by two routes, which differ by their tolerances
    differences = {
        "bias": mean_of(error - reference_error),
        "mse": mean_of(np.square(error) - np.square(reference_error)),
    }
    if sample.covered is not None and reference.covered is not None:
        differences["coverage"] = _share_difference(sample.covered[ours], reference.covered[theirs])
    differences["relative_precision"] = _relative_precision(error, reference_error)
    return differences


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
