"""Estimators that see the same data sets, and which of their replicates count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.analysis.sample import Sample
from simstudy.arrays import Array
from simstudy.records import WHOLE_VECTOR, CellRecord, Estimand, Replicates, Results, kind_in

FAILURE_RULES = {
    "each": "Each method is measured on the replicates in which it did not fail.",
    "common": "All methods are measured on the replicates in which none of them failed.",
    "fallback": "Where a method failed, the fit of the reference stands in for it.",
}
_OWN = ("replicate", "status", "truth", "linear_error", "message", "warning")  # never replaced


@dataclass(frozen=True)
class Rivals:
    results: Results
    records: Sequence[CellRecord]  # the reference first
    failures: str  # one of FAILURE_RULES

    def topic(self, record: CellRecord, estimand: Estimand) -> str:
        """What an estimand is paired by: its name or, for an unnamed test, the only name."""
        if estimand.name == WHOLE_VECTOR and not record.estimands[1:] and len(self._names) == 1:
            return self._names[0]
        return estimand.name

    def samples(self, record: CellRecord) -> list[Sample]:
        fits = self.results.read(record)
        columns = list(enumerate(record.estimands))
        if self.failures == "common" and self.records[1:]:
            return [
                Sample(record, fits, j, self._common[self.topic(record, e)]) for j, e in columns
            ]
        if self.failures == "fallback" and record is not self.records[0]:
            failed = [~fits.counting(estimand, j) for j, estimand in columns]
            if np.any(failed):
                mended, left = self._mended(record, fits, failed)
                return [
                    Sample(record, mended, j, fits.replicate[~left[j]], fits) for j, _ in columns
                ]
        return [Sample(record, fits, j) for j, _ in columns]

    @cached_property
    def _names(self) -> list[str]:
        every = (e for record in self.records for e in record.estimands if not e.derived)
        return list({estimand.name for estimand in every} - {WHOLE_VECTOR})

    @cached_property
    def _common(self) -> dict[str, Array]:
        """By topic, the replicates in which no estimator that reports it failed."""
        common: dict[str, Array] = {}
        for record in self.records:
            fits = self.results.read(record)
            for column, estimand in enumerate(record.estimands):
                own, topic = (
                    fits.replicate[fits.counting(estimand, column)],
                    self.topic(record, estimand),
                )
                common[topic] = np.intersect1d(common.get(topic, own), own, assume_unique=True)
        return common

    def _mended(
        self, record: CellRecord, fits: Replicates, failed: Sequence[Array]
    ) -> tuple[Replicates, Array]:
        """The fits with the reference's answers for failed ones, and (q, R) those still failed."""
        left = np.array(failed)
        reference = self.records[0]
        spares = self.results.read(reference)
        topics = {self.topic(reference, e): (e, j) for j, e in enumerate(reference.estimands)}
        columns = {name: values.copy() for name, values in fits.columns.items()}
        replaced = {k: v for k, v in columns.items() if k not in _OWN and v.dtype.kind == "f"}
        for column, estimand in enumerate(record.estimands):
            spare = topics.get(self.topic(record, estimand))
            needed = ["estimate"] if estimand.estimated else ["low", "p_value"]
            needed = [name for name in needed if fits.given(name, estimand, column) is not None]
            if spare is None or any(spares.given(name, *spare) is None for name in needed):
                continue
            rows, usable = np.flatnonzero(failed[column]), np.flatnonzero(spares.counting(*spare))
            _, ours, theirs = np.intersect1d(
                fits.replicate[rows], spares.replicate[usable], return_indices=True
            )
            rows, usable = rows[ours], usable[theirs]
            left[column, rows] = False
            columns["status"][rows] = spares.status[usable]
            for name, values in replaced.items():
                given = spares.given(name, *spare)
                if given is None and (kind := kind_in(name)):  # a kind that the reference lacks
                    given = spares.given(name.removeprefix(f"{kind}_"), *spare)
                if name not in estimand.lacks:
                    own = values[:, column] if values.ndim == 2 else values
                    own[rows] = np.nan if given is None else given[usable]
        return Replicates.of(columns), left
