"""The performance measures. To add one, write a function of a `Sample` under `@measure`.

Its name is the `measure` of summary.csv. It returns None where it should have no row. One under
`@kind_measure` also takes an `Inference`, and has a row for each kind.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isnan, nan, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.inference import PLAIN, Inference, of_kind
from simstudy.analysis.montecarlo import (
    Measured,
    distance_of,
    mcse_of,
    mean_of,
    median_of,
    share_of,
    untied,
)
from simstudy.analysis.sample import Sample
from simstudy.arrays import Array
from simstudy.numerics.wald import f_power

Measure = Callable[[Sample], Measured | None]
KindMeasure = Callable[[Sample, Inference], Measured | None]
MEASURES: list[Measure] = []  # of estimates, which a test doesn't have
KIND_MEASURES: list[KindMeasure] = []
NORMAL_TAILS = 0.001
HC_KINDS = ("hc0", "hc1", "hc2", "hc3")
EXTRA = "mean_"  # begins the measure of an extra


def measure(function: Measure) -> Measure:
    MEASURES.append(function)
    return function


def kind_measure(function: KindMeasure) -> KindMeasure:
    KIND_MEASURES.append(function)
    return function


def measure_sample(sample: Sample) -> dict[str, Measured]:
    return {name: measured for name, measured in _measures(sample) if measured is not None}


def _measures(sample: Sample) -> Iterator[tuple[str, Measured | None]]:
    for function in MEASURES if sample.estimand.estimated else ():
        yield function.__name__, function(sample)
    plain = sample.inferences[PLAIN]
    for of_inference in KIND_MEASURES:
        yield of_inference.__name__, (measured := of_inference(sample, plain))
        if plain.kind:
            yield of_kind(plain.kind, of_inference.__name__), measured
    for kind, inference in sample.inferences.items():
        for of_inference in KIND_MEASURES if kind not in (PLAIN, plain.kind) else ():
            yield of_kind(kind, of_inference.__name__), of_inference(sample, inference)
    for name in sample.fits.extras:
        if (values := sample.given(name)) is not None:
            yield EXTRA + name, mean_of(values[~np.isnan(values)])
    yield "failure_rate", share_of(sample.failed).expecting(sample.by_law(0))
    yield "warning_rate", _warning_rate(sample)


@measure
def bias(sample: Sample) -> Measured:
    return mean_of(sample.error).widened(sample.target_mcse).expecting(sample.law_bias)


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
    target = sample.mean_target
    theory = sample.law_bias / target if np.ndim(sample.target) == 0 else nan
    return relative.widened(sample.target_mcse and sample.target_mcse / abs(target)).expecting(
        theory
    )


@measure
def median_bias(sample: Sample) -> Measured:
    return median_of(sample.ordered).widened(sample.target_mcse).expecting(sample.law_bias)


@measure
def variance(sample: Sample) -> Measured:
    return sample.variance.expecting(sample.law_variance)


@measure
def emp_se(sample: Sample) -> Measured:
    return sample.variance.root().expecting(sample.law_sd)


@measure
def mse(sample: Sample) -> Measured:
    return _mean_square(sample.error).expecting(sample.law_variance + sample.offset**2)


@measure
def rmse(sample: Sample) -> Measured:
    return _mean_square(sample.error).expecting(sample.law_variance + sample.offset**2).root()


@measure
def median_absolute_error(sample: Sample) -> Measured:
    sizes = np.sort(np.abs(sample.error))
    mostly_exact = not sizes[: len(sizes) // 2 + 1].any()
    median = median_of(sizes if mostly_exact else untied(sizes))
    shift = abs(sample.offset) / sample.law_sd
    # Far from 0 the folded normal law is the normal one.
    typical = shift if shift > 6 else sqrt(special.chndtrix(0.5, 1, shift**2))
    return median.expecting(typical * sample.law_sd)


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
    covered = np.abs(sample.error) <= sample.z * sample.law_sd
    return share_of(covered).expecting(_coverage(sample, 1, sample.offset))


@measure
def sandwich_coverage(sample: Sample) -> Measured | None:
    se = sample.given("sandwich_se")
    if se is None:
        return None
    covered = np.abs(sample.error) <= sample.z * se
    return share_of(covered).expecting(_coverage(sample, 1, sample.offset))


@measure
def profile_coverage(sample: Sample) -> Measured | None:
    """Of profile-likelihood intervals. A profile that couldn't be found is a miss."""
    statistic = sample.given("profile_statistic")
    if statistic is None or sample.estimand.derived:
        return None
    theory = nan if sample.cell.misspecified else sample.by_law(sample.cell.level)
    return share_of(statistic <= sample.z**2).expecting(theory)


@measure
def bias_eliminated_coverage(sample: Sample) -> Measured | None:
    covered = sample.holds(sample.target + mean_of(sample.error).value)
    theory = _coverage(sample, _factor(sample, sample.inferences[PLAIN]), 0)
    return None if covered is None else share_of(covered).expecting(theory)


@measure
def power(sample: Sample) -> Measured | None:
    """The share of intervals that exclude 0. A fit without an interval rejects nothing."""
    if sample.interval is None:
        return None
    low, high = sample.interval
    factor = _factor(sample, sample.inferences[PLAIN])
    theory = 1 - _coverage(sample, factor, sample.mean_target + sample.offset)
    return share_of((low > 0) | (high < 0)).expecting(theory)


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


@kind_measure
def coverage(sample: Sample, inference: Inference) -> Measured | None:
    if inference.covered is None:
        return None
    theory = _coverage(sample, _factor(sample, inference), sample.offset)
    return share_of(inference.covered).expecting(theory)


@kind_measure
def width(sample: Sample, inference: Inference) -> Measured | None:
    if inference.width is None:
        return None
    theory = 2 * sample.z * _factor(sample, inference) * sample.law_sd
    return mean_of(inference.width[np.isfinite(inference.width)]).expecting(theory)


@kind_measure
def infinite_rate(sample: Sample, inference: Inference) -> Measured | None:
    """The share of intervals that `width` leaves out for having no end, if there are any."""
    if inference.width is None or not (infinite := np.isinf(inference.width)).any():
        return None
    return share_of(infinite)


@kind_measure
def miss_below(sample: Sample, inference: Inference) -> Measured | None:
    if inference.interval is None:
        return None
    theory = _miss_above(sample, _factor(sample, inference), -sample.offset)
    return share_of(inference.interval[1] < sample.target).expecting(theory)


@kind_measure
def miss_above(sample: Sample, inference: Inference) -> Measured | None:
    if inference.interval is None:
        return None
    theory = _miss_above(sample, _factor(sample, inference), sample.offset)
    return share_of(inference.interval[0] > sample.target).expecting(theory)


@kind_measure
def rejection_rate(sample: Sample, inference: Inference) -> Measured | None:
    if inference.rejected is None:
        return None
    null = sample.estimand.null_value
    distance = nan if null is None else sample.mean_target + sample.offset - null
    factor, df = _factor(sample, inference), sample.estimand.df
    theory = 1 - _coverage(sample, factor, distance)
    if df and inference.kind in (PLAIN, "wald", *HC_KINDS) and not isnan(theory):
        theory = f_power(1, df, (distance / sample.law_sd) ** 2, sample.cell.level, factor)
    if sample.estimand.power is not None:  # under a wrong model only Wald's has that law
        is_like_wald = inference.kind in (PLAIN, "wald") or not sample.cell.misspecified
        theory = sample.estimand.power if is_like_wald else nan
    return share_of(inference.rejected).expecting(theory)


def _warning_rate(sample: Sample) -> Measured | None:
    """Of all fits, since those that fail often warn first."""
    if (warnings := sample.fits.warning) is not None:
        return share_of(warnings.astype(bool))
    return share_of(np.zeros(len(sample.fits.status), bool)) if sample.cell.runs_user_code else None


def measure_whole_vector(samples: Sequence[Sample]) -> dict[str, Measured]:
    """The coverage of Wald ellipsoids and of likelihood-ratio regions."""
    cell, fits = samples[0].cell, samples[0].fits
    parameters = [s for s in samples if s.estimand.estimated and not s.estimand.derived]
    kept = np.logical_and.reduce([sample.kept for sample in parameters])
    critical = special.chdtri(len(parameters), 1 - cell.level)
    # Under a wrong model neither statistic is χ².
    theory = nan if cell.covariance is None or cell.misspecified else cell.level
    statistics = {"joint_coverage": fits.wald_statistic, "lr_coverage": fits.lr_statistic}
    return {
        name: share_of(statistic[kept] <= critical).expecting(theory)
        for name, statistic in statistics.items()
        if statistic is not None and parameters
    }


def distance_from_normal(sample: Sample) -> Measured:
    scale = sample.scale.value
    if not scale > 0:
        return Measured()
    # The normal CDF moves by at most φ(0) per SD of shift and φ(1) per unit of log scale.
    shift = sample.estimand.target_mcse / scale
    stretch = sample.scale.mcse / scale if sample.cell.maximises_likelihood else 0
    distance = distance_of(special.ndtr((sample.ordered - sample.offset) / scale))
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


def _factor(sample: Sample, inference: Inference) -> float:
    """The half-width that intervals of a kind tend to, in multiples of the right one."""
    if inference.kind in (PLAIN, "wald"):
        return _wald_factor(sample)
    # These allow for a wrong model, as long as its rows are independent.
    is_robust = inference.kind in ("sandwich", *HC_KINDS)
    is_robust &= not sample.cell.model_values.get("groups")
    return sample.by_law(1) if is_robust or not sample.cell.misspecified else nan


def _miss_above(sample: Sample, factor: float, distance: float) -> float:
    """The chance that an interval lies above a value `distance` below the law's centre."""
    return float(special.ndtr(distance / sample.law_sd - sample.z * factor))


def _coverage(sample: Sample, factor: float, distance: float) -> float:
    """The chance that an interval holds a value at that distance from the law's centre."""
    if factor == 1 and distance == 0:
        return sample.by_law(sample.cell.level)
    return 1 - _miss_above(sample, factor, distance) - _miss_above(sample, factor, -distance)


def _without_law(sample: Sample) -> Measured | None:
    """A measure that needs I is empty for a model without one, and absent without a model."""
    return Measured() if sample.has_theory else None
