"""All that is kept of a cell once its replicates have been read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from simstudy.analysis.checks import Bands, Check, Verdict, check_sample, overall
from simstudy.analysis.explanations import (
    Explanation,
    explain,
    explain_failures,
    explain_missed_maxima,
)
from simstudy.analysis.measures import measure_sample, measure_whole_vector
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.sample import Sample, has_theory
from simstudy.arrays import Array
from simstudy.records import WHOLE_VECTOR, CellRecord, Estimand, Status

MoreMeasures = Callable[[Sample], Mapping[str, Measured]]


@dataclass(eq=False)
class CellAnalysis:
    record: CellRecord
    statuses: dict[Status, int]
    messages: Counter[str]  # what user code raised
    warnings: Counter[str]
    failure_share: float
    main: Sequence[Estimand]  # those that the headline is about
    targets: dict[str, float]  # by parameter, as the next five; the mean where the truth varies
    failed: dict[str, int]
    left_out: dict[str, float]  # the share of replicates that don't count, by the rule for failures
    kinds: dict[str, list[str]]  # of inference, that are rivals
    null: dict[str, bool]  # whether the hypothesis that is tested is true
    measures: dict[str, dict[str, Measured]]  # then by measure
    whole_vector: dict[str, Measured]
    checks: list[Check]
    explanations: list[Explanation]  # of the checks that differ
    failures: Explanation | None
    missed_maxima: Explanation | None
    rejected_peaks: int  # the fits that set a higher peak aside as spurious
    reference: str = ""  # the estimator that `comparisons` are against
    comparisons: dict[str, dict[str, Measured]] = field(default_factory=dict)

    @property
    def n(self) -> int | None:
        n: int | None = self.record.keys.get("n")
        return n

    @property
    def stored(self) -> int:
        return sum(self.statuses.values())

    @property
    def has_theory(self) -> bool:
        return any(has_theory(self.record, estimand) for estimand in self.record.estimands)

    @property
    def every_measure(self) -> list[tuple[str, dict[str, Measured]]]:
        return [*self.measures.items(), (WHOLE_VECTOR, self.whole_vector)]

    @cached_property
    def main_checks(self) -> list[Check]:
        names = {estimand.name for estimand in self.main}
        return [c for c in self.checks if c.parameter in names and self.decides(c)]

    def has_estimates(self, parameter: str) -> bool:
        return self.measures.get(parameter, {}).get("bias", Measured()).used > 0

    def is_pseudo_true(self, parameter: str) -> bool:
        """What concerns the whole vector is so if any part is."""
        named = [e for e in self.record.estimands if e.name == parameter] or self.record.estimands
        return any(estimand.pseudo_true for estimand in named)

    def decides(self, check: Check) -> bool:
        """Further kinds of inference are rivals of the plain one, and no part of its verdict."""
        if check.name == "size" and self.has_theory:  # a test then only mirrors its interval
            return self.check(check.parameter, "coverage") is None
        is_sandwich = check.name == "sandwich_coverage" and self.record.misspecified
        return is_sandwich or "_" not in check.name

    @property
    def verdict(self) -> Verdict:
        return overall(self.main_checks)

    def check(self, parameter: str, name: str) -> Check | None:
        return next((c for c in self.checks if (c.parameter, c.name) == (parameter, name)), None)


def analyse_cell(
    samples: Sequence[Sample], bands: Bands, is_null: bool, more_measures: MoreMeasures
) -> CellAnalysis:
    """`is_null` says that the cell's tests are of true hypotheses, whatever their targets."""
    record, fits = samples[0].cell, samples[0].fits
    by_name = {sample.estimand.name: sample for sample in samples}
    parameters = [sample for sample in samples if not sample.estimand.derived] or list(samples)
    unanswered = ~np.logical_and.reduce([sample.answered for sample in parameters])
    left_out = {name: _share(~sample.kept) for name, sample in by_name.items()}
    incomplete = _share(~np.logical_and.reduce([sample.kept for sample in parameters]))
    null = _nulls(samples, is_null)
    measures = {name: measure_sample(sample) for name, sample in by_name.items()}
    checks = []
    for name, sample in by_name.items():
        share = max(incomplete, left_out[name])
        checks += check_sample(sample, measures[name], bands, share, null[name])
        measures[name] |= more_measures(sample)
    # Derived quantities come to the fore only where nothing else can be estimated.
    main = parameters
    if not any(len(sample.error) for sample in parameters):
        main = [sample for sample in samples if len(sample.error)] or parameters
    counts = np.bincount(samples[0].own.status, minlength=len(Status))
    cell = CellAnalysis(
        record=record,
        statuses={status: int(counts[status]) for status in Status},
        messages=Counter(_texts(fits.message)),
        warnings=Counter(line for text in _texts(fits.warning) for line in _lines(text)),
        failure_share=_share(np.logical_or.reduce([sample.failed for sample in parameters])),
        main=[sample.estimand for sample in main],
        targets={name: sample.mean_target for name, sample in by_name.items()},
        failed={name: int(sample.failed.sum()) for name, sample in by_name.items()},
        left_out=left_out,
        kinds={name: sample.kinds for name, sample in by_name.items()},
        null=null,
        measures=measures,
        whole_vector=measure_whole_vector(samples),
        checks=checks,
        explanations=[],
        failures=explain_failures(fits, unanswered, record),
        missed_maxima=explain_missed_maxima(fits),
        rejected_peaks=0 if fits.peak_rejected is None else int(fits.peak_rejected.sum()),
    )
    explicable = [c for c in cell.main_checks if c.quantity not in ("tails", "size")]
    estimated = [sample for sample in main if sample.estimand.estimated]
    cell.explanations = explain(estimated, measures, explicable)
    return cell


def _nulls(samples: Sequence[Sample], is_declared: bool) -> dict[str, bool]:
    """Where a model's parameter is at its null value, `null_when` means that, and no other one."""
    is_explained = any(sample.is_at_null for sample in samples)

    def is_other_parameter(sample: Sample) -> bool:
        estimand = sample.estimand
        is_parameter = estimand.estimated and has_theory(sample.cell, estimand)
        return is_explained and is_parameter and not estimand.pseudo_true

    return {
        sample.estimand.name: sample.is_at_null or (is_declared and not is_other_parameter(sample))
        for sample in samples
    }


def _share(events: Array) -> float:
    return float(events.mean()) if len(events) else 0.0


def _texts(column: Array | None) -> list[str]:
    return [] if column is None else list(filter(None, column))


def _lines(text: str) -> list[str]:
    return list(dict.fromkeys(text.splitlines()))
