"""The performance measures. To add one, write a function of a `Sample` under `@measure`.

Its name is the `measure` of summary.csv. It returns None where it should have no row.
"""

from collections.abc import Callable
from dataclasses import replace
from math import nan, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.montecarlo import (
    Measured,
    distance_of,
    mcse_of,
    mean_of,
    median_of,
    share_of,
    untied,
)
from simstudy.analysis.sample import Sample, has_model
from simstudy.arrays import Array
from simstudy.records import CellRecord, Replicates

Measure = Callable[[Sample], Measured | None]
MEASURES: list[Measure] = []
NORMAL_TAILS = 0.001
WHOLE_VECTOR = "all"  # the `parameter` of measures that concern every parameter at once


def measure(function: Measure) -> Measure:
    MEASURES.append(function)
    return function


def measure_sample(sample: Sample) -> dict[str, Measured]:
    found = {function.__name__: function(sample) for function in MEASURES}
    return {name: measured for name, measured in found.items() if measured is not None}


@measure
def bias(sample: Sample) -> Measured:
    return mean_of(sample.error).widened(sample.estimand.target_mcse).expecting(sample.by_law(0))


@measure
def bias_controlled(sample: Sample) -> Measured | None:
    """The bias, less a term of mean 0 that carries most of its noise."""
    linear = sample.take(sample.fits.linear_error)
    # Among the fits that happen to succeed, the score no longer has mean 0.
    if linear is None or not (len(linear) and sample.kept.all() and np.isfinite(linear).all()):
        return None
    remainder = sample.error - linear
    if np.abs(remainder).max() <= 1e-10 * np.abs(linear).max():  # linear, up to rounding
        remainder = np.zeros_like(remainder)
    return mean_of(remainder).expecting(0)


@measure
def relative_bias(sample: Sample) -> Measured | None:
    if np.any(sample.target == 0):
        return None
    relative = mean_of(sample.error / sample.target)
    target, target_mcse = sample.estimand.target, sample.estimand.target_mcse
    return relative.widened(target_mcse and target_mcse / abs(target)).expecting(sample.by_law(0))


@measure
def median_bias(sample: Sample) -> Measured:
    median = median_of(sample.ordered)
    return median.widened(sample.estimand.target_mcse).expecting(sample.by_law(0))


@measure
def variance(sample: Sample) -> Measured:
    return sample.variance.expecting(sample.law_variance)


@measure
def emp_se(sample: Sample) -> Measured:
    return sample.variance.root().expecting(sample.law_sd)


@measure
def mse(sample: Sample) -> Measured:
    return _mean_square(sample.error).expecting(sample.law_variance)


@measure
def rmse(sample: Sample) -> Measured:
    return _mean_square(sample.error).root().expecting(sample.law_sd)


@measure
def median_absolute_error(sample: Sample) -> Measured:
    sizes = np.sort(np.abs(sample.error))
    mostly_exact = not sizes[: len(sizes) // 2 + 1].any()
    median = median_of(sizes if mostly_exact else untied(sizes))
    return median.expecting(float(special.ndtri(0.75)) * sample.law_sd)


@measure
def variance_ratio(sample: Sample) -> Measured | None:
    if not sample.law_variance > 0:
        return _without_law(sample)
    ratio = sample.variance.scaled(1 / sample.law_variance).expecting(1)
    return ratio.widened(ratio.value * sample.estimand.variance_mcse / sample.law_variance)


@measure
def model_se(sample: Sample) -> Measured | None:
    if sample.se is None:
        return None
    reported = sample.se[np.isfinite(sample.se)]
    return _mean_square(reported).root().expecting(sample.law_sd * _wald_factor(sample))


@measure
def relative_se_error(sample: Sample) -> Measured | None:
    """100 · (model_se / emp_se − 1), from the replicates that have both."""
    if sample.se is None:
        return None
    both = np.isfinite(sample.se)
    error, reported = sample.error[both], np.square(sample.se[both])
    count = len(error)
    if count < 2 or error.min() == error.max():
        return Measured(used=count)
    squares = np.square(error - error.mean())
    ratio = sqrt(reported.mean() / error.var(ddof=1))
    mcse = ratio / 2 * mcse_of(reported / reported.mean() - squares / squares.mean())
    return Measured.around(ratio, mcse, count).expecting(_wald_factor(sample)).scaled(100, -100)


@measure
def law_coverage(sample: Sample) -> Measured | None:
    if not sample.law_variance > 0:
        return _without_law(sample)
    return share_of(np.abs(sample.error) <= sample.z * sample.law_sd).expecting(sample.cell.level)


@measure
def coverage(sample: Sample) -> Measured | None:
    if sample.covered is None:
        return None
    return share_of(sample.covered).expecting(_wald_coverage(sample))


@measure
def sandwich_coverage(sample: Sample) -> Measured | None:
    se = sample.take(sample.fits.sandwich_se)
    if se is None:
        return None
    covered = np.abs(sample.error) <= sample.z * se
    return share_of(covered).expecting(sample.by_law(sample.cell.level))


@measure
def profile_coverage(sample: Sample) -> Measured | None:
    """Of profile-likelihood intervals. A profile that couldn't be found is a miss."""
    statistic = sample.take(sample.fits.profile_statistic)
    if statistic is None or sample.estimand.derived:
        return None
    theory = nan if sample.cell.misspecified else sample.by_law(sample.cell.level)
    return share_of(statistic <= sample.z**2).expecting(theory)


@measure
def bias_eliminated_coverage(sample: Sample) -> Measured | None:
    covered = sample.holds(sample.target + mean_of(sample.error).value)
    return None if covered is None else share_of(covered).expecting(_wald_coverage(sample))


@measure
def power(sample: Sample) -> Measured | None:
    """The share of intervals that exclude 0. A fit without an interval rejects nothing."""
    if sample.interval is None:
        return None
    low, high = sample.interval
    shift, critical = sample.estimand.target / sample.law_sd, sample.z * _wald_factor(sample)
    theory = special.ndtr(shift - critical) + special.ndtr(-shift - critical)
    return share_of((low > 0) | (high < 0)).expecting(float(theory))


@measure
def ks_distance(sample: Sample) -> Measured | None:
    if not sample.law_variance > 0:
        return _without_law(sample)
    return distance_from_normal(sample).expecting(0)


@measure
def limit_distance(sample: Sample) -> Measured | None:
    """The Kolmogorov distance from a limit law that isn't normal."""
    limit = sample.limit_law()
    if limit is None:
        return None
    family, scaled = limit
    return distance_of(family.cdf(scaled))


@measure
def failure_rate(sample: Sample) -> Measured:
    return share_of(~sample.kept).expecting(sample.by_law(0))


def measure_whole_vector(cell: CellRecord, fits: Replicates) -> dict[str, Measured]:
    """The coverage of Wald ellipsoids and of likelihood-ratio regions."""
    parameters = [not estimand.derived for estimand in cell.estimands]
    kept = fits.has_estimate[:, parameters].all(axis=1)
    critical = special.chdtri(sum(parameters), 1 - cell.level)
    # Under a wrong model neither statistic is χ².
    theory = nan if cell.covariance is None or cell.misspecified else cell.level
    statistics = {"joint_coverage": fits.wald_statistic, "lr_coverage": fits.lr_statistic}
    return {
        name: share_of(statistic[kept] <= critical).expecting(theory)
        for name, statistic in statistics.items()
        if statistic is not None
    }


def distance_from_normal(sample: Sample) -> Measured:
    scale = sample.scale.value
    if not scale > 0:
        return Measured()
    # The normal CDF moves by at most φ(0) per SD of shift and φ(1) per unit of log scale.
    shift = sample.estimand.target_mcse / scale
    stretch = sample.scale.mcse / scale if sample.cell.maximises_likelihood else 0
    distance = distance_of(special.ndtr(sample.ordered / scale))
    distance = distance.widened(float(np.hypot(0.399 * shift, 0.242 * stretch)))
    return replace(distance, low=max(distance.low, 0))


def tail_ratio(sample: Sample) -> Measured:
    """The share of estimates beyond 3.29 SDs of their mean, over the normal law's 0.1%.

    Fits on another mode are no tail: they are counted, and show in the variance.
    """
    other = sample.take(sample.fits.on_other_mode)
    error = sample.error if other is None else sample.error[~other]
    if not len(error):
        return Measured()
    far = np.abs(error - error.mean()) > -special.ndtri(NORMAL_TAILS / 2) * error.std()
    return share_of(far).scaled(1 / NORMAL_TAILS)


def sharpest_bias(measures: dict[str, Measured]) -> Measured:
    """Of the two estimates of the bias, the one with the smaller Monte Carlo error."""
    plain = measures["bias"]
    controlled = measures.get("bias_controlled", plain)
    return controlled if controlled.mcse < plain.mcse else plain


def _mean_square(values: Array) -> Measured:
    mean = mean_of(np.square(values))
    return Measured.positive(mean.value, mean.mcse, mean.used)


def _wald_factor(sample: Sample) -> float:
    """What the reported SE tends to, in SDs of the limit law: 1 unless the model is wrong."""
    return sqrt((sample.estimand.model_variance or sample.law_variance) / sample.law_variance)


def _wald_coverage(sample: Sample) -> float:
    factor = _wald_factor(sample)
    return sample.cell.level if factor == 1 else 2 * float(special.ndtr(sample.z * factor)) - 1


def _without_law(sample: Sample) -> Measured | None:
    """A measure that needs I is empty for a model without one, and absent without a model."""
    return Measured() if has_model(sample.cell) else None
