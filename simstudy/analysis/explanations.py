"""Why a check differs, from what the replicates show. Each finder stands for one kind of cause.

A finder also works out what the checks would be without its cause. Only a cause that takes away
at least half of a discrepancy is given as the reason for it.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.checks import MOST_FAILURES, Check, Verdict, severity
from simstudy.analysis.montecarlo import (
    SAME_ESTIMATE,
    Measured,
    distance_of,
    mean_of,
    quartile_range,
    share_of,
    variance_of,
)
from simstudy.analysis.sample import Sample
from simstudy.analysis.wording import percent, rounded, share_of_fits, short
from simstudy.arrays import Array
from simstudy.records import Replicates, Status

IDEAL = {"bias": 0, "variance": 1, "coverage": 1, "normality": 0}
NORMAL_QUARTILE_RANGE = 1.349
FAILURES = {
    Status.ITERATION_LIMIT: "reached the iteration limit",
    Status.SINGULAR: "ended at a singular information matrix",
    Status.NO_MAXIMUM: "found no maximum",
    Status.ERROR: "gave an error or no number",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    kind: str
    clause: str  # completes "because …"
    replicate: int | None = None  # one that shows it
    evidence: str = ""  # a further sentence
    accounts_for: Set[Check] = frozenset()  # the differing checks of which it is half or more


@dataclass(frozen=True)
class Suspect:
    """A sample, its measures, and by name those of its checks that differ."""

    sample: Sample
    measures: dict[str, Measured]
    differing: dict[str, Check]

    def worst(self, among: Array) -> int:
        """The replicate with the largest error, of those marked."""
        sample = self.sample
        return int(sample.replicate[among][np.abs(sample.error[among]).argmax()])

    @cached_property
    def ordinary(self) -> Array:
        """Marks the fits that aren't on another mode."""
        other = self.sample.take(self.sample.fits.on_other_mode)
        return np.ones(len(self.sample.error), bool) if other is None else ~other

    @property
    def distance(self) -> float:
        """The Kolmogorov distance from the normal law, if that check differs."""
        check = self.differing.get("normality")
        return check.measured.value if check else nan

    def mended_by(self, **without_cause: float) -> set[Check]:
        """The checks that would be at least twice as near their ideal at these values."""
        return {
            check
            for name, value in without_cause.items()
            if (check := self.differing.get(name))
            and abs(value - IDEAL[name]) <= abs(check.measured.value - IDEAL[name]) / 2
        }

    def miss_ratio(self, covered: Array | None) -> float:
        """Where no interval is left to miss, nothing is wrong with coverage."""
        if covered is None or not len(covered):
            return IDEAL["coverage"]
        return float(1 - covered.mean()) / (1 - self.sample.cell.level)


def explain(
    samples: Sequence[Sample], measures: dict[str, dict[str, Measured]], checks: Sequence[Check]
) -> list[Explanation]:
    """One explanation of each kind that the evidence supports, the most telling kind first."""
    suspects = []
    for sample in samples:
        name = sample.estimand.name
        differing = {
            check.name: check
            for check in checks
            if check.parameter == name and check.verdict is Verdict.DIFFERS
        }
        if differing:
            suspects.append(Suspect(sample, measures[name], differing))
    by_kind = (list(filter(None, map(finder, suspects))) for finder in FINDERS)
    return [
        replace(
            max(found, key=lambda one: severity(one.accounts_for)),
            accounts_for={check for one in found for check in one.accounts_for},
        )
        for found in by_kind
        if found
    ]


def explain_failures(fits: Replicates, failed: Array) -> Explanation | None:
    if not failed.sum() > MOST_FAILURES * len(failed):
        return None
    status = Status(int(np.bincount(fits.status[failed]).argmax()))
    such = failed & (fits.status == status)
    clause = f"{share_of_fits(int(failed.sum()), len(failed))} have no estimate"
    if failed.all():
        clause = "no fit has an estimate"
    how_many = "All" if (such == failed).all() else "Most"
    evidence = f"{how_many} of the failed fits {FAILURES.get(status, 'gave none')}."
    if not failed.all():
        evidence += " The measures describe only the others, which are no random sample."
    return Explanation("failures", clause, int(fits.replicate[such][0]), evidence)


def explain_missed_maxima(fits: Replicates) -> Explanation | None:
    """No fit that found the highest maximum can be less likely than the target."""
    if fits.lr_statistic is None or not (missed := fits.lr_statistic < 0).any():
        return None
    share = f"{missed.sum():,} of {len(missed):,} fits"
    clause = f"the search missed the highest maximum in at least {share}"
    evidence = "In these the likelihood is higher at the target than at the estimate."
    return Explanation("missed maxima", clause, int(fits.replicate[missed][0]), evidence)


def other_mode(suspect: Suspect) -> Explanation | None:
    """Named only if those fits carry a fair part of the error."""
    sample, ordinary = suspect.sample, suspect.ordinary
    squares = np.square(sample.error)
    if ordinary.all() or squares[~ordinary].sum() < 0.05 * squares.sum():
        return None
    clause = f"{share_of_fits(int((~ordinary).sum()), len(ordinary))} {sample.cell.other_mode}"
    rest = sample.error[ordinary]
    ratio = variance_of(rest).scaled(1 / sample.law_variance)
    evidence = ""
    if "variance" in suspect.differing and ratio.value > 0:
        text = rounded(ratio.value, ratio.mcse)
        evidence = f"Without those fits the variance ratio of {sample.estimand.name} is {text}."
    mended = suspect.mended_by(
        bias=mean_of(rest).value / sample.scale.value if sample.scale.value > 0 else nan,
        variance=ratio.value,
        coverage=suspect.miss_ratio(None if sample.covered is None else sample.covered[ordinary]),
        normality=_distance(rest / sample.scale.value),
    )
    return Explanation("other mode", clause, int(sample.replicate[~ordinary][0]), evidence, mended)


def off_centre(suspect: Suspect) -> Explanation | None:
    sample, median = suspect.sample, suspect.measures["median_bias"]
    spread, mended = quartile_range(sample.ordered), {*suspect.differing.values()}
    if abs(median.value) <= spread:
        if sample.scale.value > 0:
            return None  # the bias has a check of its own
        centred = sample.holds(sample.target + median.value)
        mended = suspect.mended_by(coverage=suspect.miss_ratio(centred))
    if not mended or sample.estimand.limit:
        return None
    target = sample.estimand.target
    clause = (
        f"the estimates of {sample.estimand.name} centre on "
        f"{rounded(target + median.value, median.mcse)}, not on {short(target)}"
    )
    typical = sample.replicate[np.abs(sample.error - median.value).argmin()]
    return Explanation("off centre", clause, int(typical), "", mended)


def boundary(suspect: Suspect) -> Explanation | None:
    """Fits on an edge have no interval, and stand in for the part of the law beyond it."""
    sample = suspect.sample
    on_edge = sample.fits.status[sample.kept] == Status.BOUNDARY
    share = float(on_edge.mean())
    if share < 0.01:
        return None
    clause = (
        f"{share_of_fits(int(on_edge.sum()), len(on_edge))} lie on the boundary of the parameter "
        "space"
    )
    mended = suspect.mended_by(
        coverage=suspect.miss_ratio(None if sample.covered is None else sample.covered[~on_edge]),
        normality=max(suspect.distance - share, 0),
    )
    # Cutting a normal law where a tenth of it lies beyond takes 16% off its variance.
    if share >= 0.1:
        mended |= suspect.mended_by(bias=0, variance=1)
    evidence = ""
    if "coverage" in suspect.differing and _without_interval(sample)[on_edge].all():
        evidence = "Fits on the boundary have no interval, which counts as a miss."
    return Explanation("boundary", clause, int(sample.replicate[on_edge][0]), evidence, mended)


def missing_intervals(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    if "coverage" not in suspect.differing or sample.covered is None:
        return None
    missing = _without_interval(sample)
    inside = sample.fits.status[sample.kept] != Status.BOUNDARY
    if (missing & inside).mean() < 0.2 * (1 - sample.cell.level):
        return None
    share = share_of_fits(int(missing.sum()), len(missing))
    clause = f"{share} have no interval, which counts as a miss"
    mended = suspect.mended_by(coverage=suspect.miss_ratio(sample.covered[~missing]))
    return Explanation("missing intervals", clause, int(sample.replicate[missing][0]), "", mended)


def discrete(suspect: Suspect) -> Explanation | None:
    """An atom keeps any continuous law at a Kolmogorov distance of half its mass."""
    if "normality" not in suspect.differing:
        return None
    sample = suspect.sample
    # Equal estimates may differ in their last bits, when an iteration found them.
    grain = SAME_ESTIMATE * (
        sample.scale.value if sample.scale.value > 0 else np.ptp(sample.error) or 1
    )
    values, counts = np.unique(np.round(sample.error / grain), return_counts=True)
    if counts.max() < max(0.04 * len(sample.error), 5) or len(values) > len(sample.error) / 10:
        return None
    at = np.abs(sample.error - values[counts.argmax()] * grain).argmin()
    if sample.fits.status[sample.kept][at] == Status.BOUNDARY:
        return None  # which `boundary` has told
    commonest = sample.estimate[at]
    share = share_of_fits(int(counts.max()), len(sample.error))
    clause = (
        f"the estimates of {sample.estimand.name} are discrete: {share} give {short(commonest)}"
    )
    rest = suspect.distance - counts.max() / len(sample.error) / 2
    return Explanation("discrete", clause, accounts_for=suspect.mended_by(normality=rest))


def wrong_standard_errors(suspect: Suspect) -> Explanation | None:
    """Named only if intervals of the right width would cover much better."""
    sample, error = suspect.sample, suspect.measures.get("relative_se_error")
    if not (error and (error.high < -5 or error.low > 5) and suspect.ordinary.all()):
        return None
    assert sample.se is not None
    rescaled = np.abs(sample.error) * (1 + error.value / 100) <= sample.z * sample.se
    if not (mended := suspect.mended_by(coverage=suspect.miss_ratio(rescaled))):
        return None
    clause = (
        f"the standard errors of {sample.estimand.name} are "
        f"{rounded(abs(error.value), error.mcse)}% too {'small' if error.value < 0 else 'large'}"
    )
    evidence, limit = "", suspect.measures["coverage"].theory
    if sample.cell.misspecified and limit > 0:
        evidence = f"Under the wrong model Wald coverage tends to {short(100 * limit, 3)}%."
    return Explanation("standard errors", clause, None, evidence, mended)


def unsteady_standard_errors(suspect: Suspect) -> Explanation | None:
    """Named only if intervals that all had the same width would cover much better."""
    sample, typical = suspect.sample, suspect.measures.get("model_se")
    if "coverage" not in suspect.differing or not (typical and sample.interval):
        return None
    given = ~_without_interval(sample)
    steady = given & (np.abs(sample.error) <= sample.z * typical.value)
    if not (mended := suspect.mended_by(coverage=suspect.miss_ratio(steady))):
        return None
    low, high = sample.interval
    below, above = share_of(high < sample.target), share_of(low > sample.target)
    lopsided = max(below.low, above.low) > 2 * min(below.high, above.high)
    how = "move with the estimate" if lopsided else "vary from fit to fit"
    evidence = f"With one SE for all fits, coverage would be {percent(share_of(steady))}."
    if lopsided:
        evidence += (
            f" As it is, {percent(below)} of intervals lie below the target and "
            f"{percent(above)} above."
        )
    clause = f"the standard errors of {sample.estimand.name} {how}"
    return Explanation("unsteady standard errors", clause, None, evidence, mended)


def shape(suspect: Suspect) -> Explanation | None:
    """Heavy tails or skewness, beyond what other modes account for."""
    sample, ordinary = suspect.sample, suspect.ordinary
    error, scale = sample.error[ordinary], sample.scale.value
    if len(error) < 2 or not (np.ptp(error) and scale > 0):
        return None
    standard = (error - error.mean()) / error.std()
    squares = np.square(standard)
    skewness, kurtosis = (squares * standard).mean(), np.square(squares).mean()
    noise = 4 * sqrt(6 / len(error))  # four SEs of a normal sample's skewness; twice for kurtosis
    skewed, heavy = abs(skewness) > max(0.5, noise), kurtosis > max(5, 3 + 2 * noise)
    if not (skewed or heavy):
        return None
    # The median and the quartiles are what the mean and the variance would be but for the tails.
    mended = suspect.mended_by(
        bias=suspect.measures["median_bias"].value / scale,
        variance=(quartile_range(sample.ordered) / NORMAL_QUARTILE_RANGE / scale) ** 2,
        normality=max(suspect.distance - _distance(standard), 0),
    )
    subject, worst = f"the estimates of {sample.estimand.name}", suspect.worst(ordinary)
    if not heavy:
        clause = f"{subject} are skewed (skewness {short(skewness, 2)})"
        return Explanation("skewness", clause, worst, "", mended)
    left, right = int((standard < -3).sum()), int((standard > 3).sum())
    tails = "heavy tails"
    if max(left, right) >= 5 * min(left, right) + 5:
        tails = f"a heavy {'right' if right > left else 'left'} tail"
    clause = f"{subject} have {tails} (kurtosis {short(kurtosis, 2)}, against 3)"
    evidence = "A few fits carry the variance, so its MCSE is rough." if kurtosis > 100 else ""
    return Explanation("heavy tails", clause, worst, evidence, mended)


def _without_interval(sample: Sample) -> Array:
    assert sample.interval is not None
    missing: Array = np.isnan(sample.interval[0]) | np.isnan(sample.interval[1])
    return missing


def _distance(standardised: Array) -> float:
    return distance_of(special.ndtr(np.sort(standardised))).value


FINDERS: list[Callable[[Suspect], Explanation | None]] = [
    other_mode,
    off_centre,
    boundary,
    missing_intervals,
    discrete,
    wrong_standard_errors,
    unsteady_standard_errors,
    shape,
]
