"""Methods on the same data sets: which keep their level, and which is best at what.

A method is an estimator or, where it gives several, one of its kinds of inference.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import isclose, isfinite
from typing import Any

import numpy as np

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import FEWEST_ESTIMATES, Check, Verdict
from simstudy.analysis.inference import of_kind
from simstudy.analysis.montecarlo import SAME_ESTIMATE, Measured, mean_of
from simstudy.analysis.sample import Sample
from simstudy.arrays import Array
from simstudy.records import Estimand

BETTER = {"rmse": -1, "width": -1, "rejection_rate": 1}  # the measures that rank, and which way


@dataclass(frozen=True, eq=False)
class Entry:
    """One method's results for one estimand in one setting."""

    cell: CellAnalysis
    estimand: Estimand
    kind: str

    @property
    def estimator(self) -> str:
        return str(self.cell.record.keys["estimator"])

    @property
    def is_first_kind(self) -> bool:
        """An estimator's kinds share its estimates, which the first stands for."""
        return self.kind == self.cell.kinds[self.estimand.name][0]

    @property
    def is_null(self) -> bool:
        return self.cell.null[self.estimand.name]

    def of_kind(self, name: str) -> Measured | None:
        """A measure of its intervals or tests."""
        return self.cell.measures[self.estimand.name].get(of_kind(self.kind, name))

    def of_estimates(self, name: str) -> Measured | None:
        return self.cell.measures[self.estimand.name].get(name) if self.is_first_kind else None

    def ranked_by(self, name: str) -> Measured | None:
        return self.of_estimates(name) if name == "rmse" else self.of_kind(name)

    def check(self, name: str) -> Check | None:
        """Of coverage or size, if it applies."""
        check = self.cell.check(self.estimand.name, of_kind(self.kind, name))
        return check if check and check.verdict is not Verdict.NOT_APPLICABLE else None


@dataclass(frozen=True)
class Scores:
    """An entry with the values behind each measure that ranks, for as long as its rivals run."""

    topic: str
    entry: Entry
    replicate: Array
    values: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Contest:
    topic: str  # the estimand
    entries: Sequence[Entry]
    beats: frozenset[tuple[str, Entry, Entry]]  # a measure, and who is surely better than whom

    @property
    def keys(self) -> dict[str, Any]:
        """Those of the setting."""
        keys = self.entries[0].cell.record.keys.items()
        return {name: value for name, value in keys if name.partition(".")[0] != "estimator"}

    def ranked(self, name: str) -> list[Entry]:
        """Those with enough values of a measure to rank, the best first."""
        values = {
            entry: -BETTER[name] * measured.value
            for entry in self.entries
            if (measured := entry.ranked_by(name))
            and measured.used >= FEWEST_ESTIMATES
            and isfinite(measured.value)
        }
        return sorted(values, key=values.__getitem__)

    def best(self, name: str, among: Sequence[Entry]) -> list[Entry]:
        """Those that no other beats by more than paired Monte Carlo error, the best first."""
        ranked = [entry for entry in self.ranked(name) if entry in among]
        return [e for e in ranked if not any((name, other, e) in self.beats for other in ranked)]

    @property
    def has_one_target(self) -> bool:
        """Wrong models have pseudo-true values of their own, and errors about each don't rank."""
        estimands = [entry.estimand for entry in self.entries if entry.estimand.estimated]
        return not any(e.pseudo_true for e in estimands) or all(
            isclose(e.target, estimands[0].target, rel_tol=1e-6, abs_tol=1e-9) for e in estimands
        )


def scores_of(cell: CellAnalysis, samples: Mapping[str, Sample], alone: bool) -> Iterator[Scores]:
    """For each main estimand, by its topic. A method that is `alone` needs no values."""
    for topic, sample in samples.items():
        for kind in sample.kinds if sample.estimand in cell.main else ():
            entry, inference = Entry(cell, sample.estimand, kind), sample.inferences[kind]
            values: dict[str, Array | None] = {}
            if not alone or sample.kinds[1:]:
                values = {"width": inference.width, "rejection_rate": inference.rejected}
            if not alone and entry.of_estimates("rmse"):
                values["rmse"] = np.square(sample.error)
            given = {name: array for name, array in values.items() if array is not None}
            yield Scores(topic, entry, sample.replicate, given)


def contests_of(scores: Sequence[Scores]) -> Iterator[Contest]:
    for topic in dict.fromkeys(each.topic for each in scores):
        own = [each for each in scores if each.topic == topic]
        beats = (found for pair in combinations(own, 2) for found in _beats(*pair))
        yield Contest(topic, [each.entry for each in own], frozenset(beats))


def _beats(one: Scores, other: Scores) -> Iterator[tuple[str, Entry, Entry]]:
    _, ours, theirs = np.intersect1d(
        one.replicate, other.replicate, assume_unique=True, return_indices=True
    )
    for name in one.values.keys() & other.values.keys():
        first, second = (each.entry.ranked_by(name) or Measured() for each in (one, other))
        # Results that are not paired by replicate have independent errors.
        difference = first.scaled(1, -second.value).widened(second.mcse)
        if len(ours):
            paired = one.values[name][ours].astype(float) - other.values[name][theirs]
            difference = mean_of(paired[np.isfinite(paired)])
        lead = difference.scaled(BETTER[name])
        own_lead = BETTER[name] * (first.value - second.value)
        # One method by two routes differs by its tolerances. Where fits failed, the pairs may
        # point another way than the values shown.
        if abs(own_lead) > SAME_ESTIMATE * abs(first.value):
            if lead.low > 0 and own_lead > 0:
                yield name, one.entry, other.entry
            elif lead.high < 0 and own_lead < 0:
                yield name, other.entry, one.entry
