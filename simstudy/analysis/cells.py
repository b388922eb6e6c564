"""All that is kept of a cell once its replicates have been read."""

from collections import Counter
from collections.abc import Sequence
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
from simstudy.analysis.sample import Sample
from simstudy.records import CellRecord, Estimand, Status


@dataclass(eq=False)
class CellAnalysis:
    record: CellRecord
    statuses: dict[Status, int]
    messages: Counter[str]  # what user code raised
    failure_share: float
    main: Sequence[Estimand]  # those that the headline is about
    measures: dict[str, dict[str, Measured]]  # by parameter, then by measure
    whole_vector: dict[str, Measured]
    checks: list[Check]
    explanations: list[Explanation]  # of the checks that differ
    failures: Explanation | None
    missed_maxima: Explanation | None
    reference: str = ""  # the estimator that `comparisons` are against
    comparisons: dict[str, dict[str, Measured]] = field(default_factory=dict)

    @property
    def n(self) -> int | None:
        n: int | None = self.record.keys.get("n")
        return n

    @property
    def stored(self) -> int:
        return sum(self.statuses.values())

    @cached_property
    def main_checks(self) -> list[Check]:
        names = {estimand.name for estimand in self.main}
        return [check for check in self.checks if check.parameter in names]

    @property
    def verdict(self) -> Verdict:
        return overall(self.main_checks)

    def check(self, parameter: str, name: str) -> Check | None:
        return next((c for c in self.checks if (c.parameter, c.name) == (parameter, name)), None)


def analyse_cell(samples: Sequence[Sample], bands: Bands) -> CellAnalysis:
    record, fits = samples[0].cell, samples[0].fits
    parameters = [sample for sample in samples if not sample.estimand.derived] or list(samples)
    failed = ~np.logical_and.reduce([sample.kept for sample in parameters])
    failure_share = float(failed.mean()) if len(failed) else 0.0
    measures = {sample.estimand.name: measure_sample(sample) for sample in samples}
    checks = []
    for sample in samples:
        own = measures[sample.estimand.name]
        checks += check_sample(sample, own, bands, max(failure_share, own["failure_rate"].value))
    # Derived quantities come to the fore only where nothing else can be estimated.
    main = parameters
    if not any(len(sample.error) for sample in parameters):
        main = [sample for sample in samples if len(sample.error)] or parameters
    counts = np.bincount(fits.status, minlength=len(Status))
    return CellAnalysis(
        record=record,
        statuses={status: int(counts[status]) for status in Status},
        messages=Counter(() if fits.message is None else filter(None, fits.message)),
        failure_share=failure_share,
        main=[sample.estimand for sample in main],
        measures=measures,
        whole_vector=measure_whole_vector(record, fits),
        checks=checks,
        explanations=explain(main, measures, [check for check in checks if not check.of_tails]),
        failures=explain_failures(fits, failed),
        missed_maxima=explain_missed_maxima(fits),
    )
