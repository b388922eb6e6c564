"""Why a check differs, from what the replicates show. Each finder stands for one kind of cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from simstudy.analysis.checks import MOST_FAILURES, Check, Verdict
from simstudy.analysis.montecarlo import Measured, mean_of, variance_of
from simstudy.analysis.sample import Sample
from simstudy.analysis.wording import rounded, share_of_fits, short
from simstudy.arrays import Array
from simstudy.records import Replicates, Status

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


@dataclass(frozen=True)
class Suspect:
    """A sample, its measures, and the names of its checks that differ."""

    sample: Sample
    measures: dict[str, Measured]
    differing: set[str]

    def worst(self, among: Array) -> int:
        """The replicate with the largest error, of those marked."""
        sample = self.sample
        return int(sample.replicate[among][np.abs(sample.error[among]).argmax()])

    @property
    def ordinary(self) -> Array:
        """Marks the fits that aren't on another mode."""
        other = self.sample.take(self.sample.fits.on_other_mode)
        return np.ones(len(self.sample.error), bool) if other is None else ~other


def explain(
    samples: Sequence[Sample], measures: dict[str, dict[str, Measured]], checks: Sequence[Check]
) -> list[Explanation]:
    """One explanation of each kind that the evidence supports, the most telling kind first."""
    suspects = []
    for sample in samples:
        name = sample.estimand.name
        differing = {c.name for c in checks if c.parameter == name and c.verdict is Verdict.DIFFERS}
        if differing:
            suspects.append(Suspect(sample, measures[name], differing))
    found = (next(filter(None, map(finder, suspects)), None) for finder in FINDERS)
    return [explanation for explanation in found if explanation]


def explain_failures(fits: Replicates, failed: Array) -> Explanation | None:
    if not failed.sum() > MOST_FAILURES * len(failed):
        return None
    status = Status(int(np.bincount(fits.status[failed]).argmax()))
    such = failed & (fits.status == status)
    clause = f"{share_of_fits(int(failed.sum()), len(failed))} have no estimate"
    evidence = (
        f"{'They' if (such == failed).all() else 'Most'} {FAILURES.get(status, 'gave none')}."
    )
    if not failed.all():
        evidence += " The measures describe only the others, which are no random sample."
    return Explanation("failures", clause, int(fits.replicate[such][0]), evidence)


def other_mode(suspect: Suspect) -> Explanation | None:
    """Named only if leaving those fits out takes away much of the error."""
    sample, ordinary = suspect.sample, suspect.ordinary
    squares = np.square(sample.error)
    if ordinary.all() or squares[~ordinary].sum() < 0.05 * squares.sum():
        return None
    clause = f"{share_of_fits(int((~ordinary).sum()), len(ordinary))} {sample.cell.other_mode}"
    rest = variance_of(sample.error[ordinary]).scaled(1 / sample.law_variance)
    evidence = ""
    if "variance" in suspect.differing and rest.value > 0:
        ratio = rounded(rest.value, rest.mcse)
        evidence = f"Without those fits the variance ratio of {sample.estimand.name} is {ratio}."
    return Explanation("other mode", clause, int(sample.replicate[~ordinary][0]), evidence)


def boundary(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    on_edge = sample.fits.status[sample.kept] == Status.BOUNDARY
    if on_edge.mean() < 0.01:
        return None
    share = share_of_fits(int(on_edge.sum()), len(on_edge))
    clause = f"{share} lie on the boundary of the parameter space"
    return Explanation("boundary", clause, int(sample.replicate[on_edge][0]))


def missing_intervals(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    if "coverage" not in suspect.differing or sample.interval is None:
        return None
    missing = np.isnan(sample.interval[0]) | np.isnan(sample.interval[1])
    if missing.mean() < 0.2 * (1 - sample.cell.level):
        return None
    share = share_of_fits(int(missing.sum()), len(missing))
    clause = f"{share} have no interval, which counts as a miss"
    return Explanation("missing intervals", clause, int(sample.replicate[missing][0]))


def off_centre(suspect: Suspect) -> Explanation | None:
    sample, median = suspect.sample, suspect.measures["median_bias"]
    lower, upper = sample.ordered[[len(sample.error) // 4, 3 * len(sample.error) // 4]]
    if abs(median.value) <= upper - lower or sample.estimand.limit:
        return None
    target = sample.estimand.target
    clause = (
        f"the estimates of {sample.estimand.name} centre on "
        f"{rounded(target + median.value, median.mcse)}, not on {short(target)}"
    )
    typical = sample.replicate[np.abs(sample.error - median.value).argmin()]
    return Explanation("off centre", clause, int(typical))


def wrong_standard_errors(suspect: Suspect) -> Explanation | None:
    error = suspect.measures.get("relative_se_error")
    if "coverage" not in suspect.differing or not (error and suspect.ordinary.all()):
        return None
    coverage, cell = suspect.measures["coverage"], suspect.sample.cell
    too_small = coverage.value < cell.level
    if not (error.high < -5 if too_small else error.low > 5):
        return None
    clause = (
        f"the standard errors of {suspect.sample.estimand.name} are "
        f"{rounded(abs(error.value), error.mcse)}% too {'small' if too_small else 'large'}"
    )
    evidence = ""
    if cell.misspecified and coverage.theory > 0:
        evidence = (
            f"Under the wrong model Wald coverage tends to {short(100 * coverage.theory, 3)}%."
        )
    return Explanation("standard errors", clause, evidence=evidence)


def shape(suspect: Suspect) -> Explanation | None:
    """Heavy tails or skewness, beyond what other modes account for."""
    sample, ordinary = suspect.sample, suspect.ordinary
    error = sample.error[ordinary]
    if suspect.differing == {"bias"} or len(error) < 2 or not np.ptp(error):
        return None
    standard = (error - error.mean()) / error.std()
    squares = np.square(standard)
    skewness, kurtosis = mean_of(squares * standard).value, mean_of(np.square(squares)).value
    noise = 4 * sqrt(6 / len(error))  # four SEs of a normal sample's skewness; twice for kurtosis
    subject = f"the estimates of {sample.estimand.name}"
    if kurtosis > max(5, 3 + 2 * noise):
        clause = f"{subject} have heavy tails (kurtosis {short(kurtosis, 2)}, against 3)"
        evidence = "A few fits carry the variance, so its MCSE is rough." if kurtosis > 100 else ""
        return Explanation("heavy tails", clause, suspect.worst(ordinary), evidence)
    if abs(skewness) > max(0.5, noise):
        clause = f"{subject} are skewed (skewness {short(skewness, 2)})"
        return Explanation("skewness", clause, suspect.worst(ordinary))
    return None


def discrete(suspect: Suspect) -> Explanation | None:
    """An atom keeps any continuous law at a Kolmogorov distance of half its mass."""
    if "normality" not in suspect.differing:
        return None
    sample = suspect.sample
    # Equal estimates may differ in their last bits, when an iteration found them.
    grain = 1e-6 * (sample.scale.value if sample.scale.value > 0 else np.ptp(sample.error) or 1)
    values, counts = np.unique(np.round(sample.error / grain), return_counts=True)
    if counts.max() < max(0.04 * len(sample.error), 5) or len(values) > len(sample.error) / 10:
        return None
    commonest = sample.estimate[np.abs(sample.error - values[counts.argmax()] * grain).argmin()]
    share = share_of_fits(int(counts.max()), len(sample.error))
    clause = (
        f"the estimates of {sample.estimand.name} are discrete: {share} give {short(commonest)}"
    )
    return Explanation("discrete", clause)


FINDERS: list[Callable[[Suspect], Explanation | None]] = [
    other_mode,
    off_centre,
    boundary,
    missing_intervals,
    discrete,
    wrong_standard_errors,
    shape,
]
