"""One pass over a study's cells, with at most two cells' replicates in memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from simstudy import hints
from simstudy.analysis.cells import CellAnalysis, MoreMeasures, analyse_cell
from simstudy.analysis.checks import Bands
from simstudy.analysis.comparisons import compare
from simstudy.analysis.contests import Contest, Scores, contests_of, scores_of
from simstudy.analysis.labels import swept_keys
from simstudy.analysis.rivals import Rivals
from simstudy.analysis.sample import Sample, is_simulated
from simstudy.analysis.series import Series, analyse_series
from simstudy.phrases import key_text
from simstudy.records import CellRecord, Results
from simstudy.validation import validated

Item = TypeVar("Item")
RECENT_ESTIMATES = 2**21  # that figures keep in memory, at about 100 bytes each
NAMING_KEYS = ("scenario", "model", "estimator")  # their values need no "key =" before them
_RULES: Mapping[str, Any] = {
    **{"bands": hints.Bands, "reference": hints.Text, "failures": hints.Failures},
    **{"null_when": hints.NullWhen, "solve": Any},
}


@dataclass(frozen=True)
class Rules:
    """The keys of a study that bear only on its analysis, and so can change afterwards."""

    bands: Bands = field(default_factory=lambda: hints.DEFAULT_BANDS)
    reference: str | None = None  # the estimator that others are compared with, or the first
    failures: str = "each"
    null_when: Mapping[str, Any] = field(default_factory=dict)
    solve: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Rules":
        """A stored study's config.yaml may have been edited since it was last checked."""
        given = {name: config[name] for name in _RULES if config.get(name)}
        return cls(**{name: validated(value, _RULES[name], name) for name, value in given.items()})

    def is_null(self, record: CellRecord) -> bool:
        known = all_keys(record.keys, record.model_values)
        return bool(self.null_when) and all(
            (name := key_among(key, known)) and key_text(known[name]) in _spellings(wanted)
            for key, wanted in self.null_when.items()
        )


@dataclass(eq=False)
class Analysis:
    results: Results
    rules: Rules
    cells: Sequence[CellAnalysis]  # in the order of `results.cells`
    series: Sequence[Series]
    contests: Sequence[Contest] = ()  # one for each setting and main estimand
    recent: dict[int, dict[str, Sample]] = field(default_factory=dict)  # the oldest first

    @property
    def bands(self) -> Bands:
        return self.rules.bands

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(name for cell in self.cells for name in cell.record.keys))

    @cached_property
    def varying_keys(self) -> list[str]:
        return [
            name
            for name in self.keys
            if len({key_text(cell.record.keys.get(name)) for cell in self.cells}) > 1
        ]

    @cached_property
    def cells_by_series(self) -> list[CellAnalysis]:
        return [cell for series in self.series for cell in series.cells]

    @cached_property
    def has_theory(self) -> bool:
        return any(cell.has_theory for cell in self.cells)

    @cached_property
    def is_simulated(self) -> bool:
        return any(is_simulated(cell.record) for cell in self.cells)

    @cached_property
    def compares(self) -> bool:
        """Whether some methods meet on the same data: estimators, or kinds of inference."""
        return any(contest.entries[1:] for contest in self.contests)

    @cached_property
    def messages(self) -> Counter[str]:
        return _total(cell.messages for cell in self.cells)

    @cached_property
    def warnings(self) -> Counter[str]:
        return _total(cell.warnings for cell in self.cells)

    def telling_keys(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `keys` that tell cells apart. An estimator's label holds its settings."""
        return {
            name: keys[name]
            for name in self.varying_keys
            if keys.get(name) is not None and not name.startswith("estimator.")
        }

    def label(self, keys: Mapping[str, Any]) -> str:
        """A short name for a cell or a series; empty if the study has no other."""
        return ", ".join(
            key_text(value)
            if name in NAMING_KEYS
            else f"{name.removeprefix('model.')} = {key_text(value)}"
            for name, value in self.telling_keys(keys).items()
        )

    def samples(self, cell: CellAnalysis) -> dict[str, Sample]:
        """A cell's replicates again, for a figure. The next one often wants the same."""
        record, recent = cell.record, self.recent
        if not (found := recent.pop(id(record), None)):
            room = RECENT_ESTIMATES - cell.stored * len(record.estimands)
            while recent and room < sum(
                len(s.kept) for own in recent.values() for s in own.values()
            ):
                del recent[next(iter(recent))]
            rivals = next(r for r in rivals_in(self.results, self.rules) if record in r.records)
            found = {sample.estimand.name: sample for sample in rivals.samples(record)}
        recent[id(record)] = found
        return found


def analyse_results(
    results: Results, more_measures: MoreMeasures = lambda sample: {}, /, **config: Any
) -> Analysis:
    """Measure and judge every cell. Of the study's `config`, only the `Rules` matter."""
    rules = Rules.of(config)
    analysed: dict[int, CellAnalysis] = {}
    contests: list[Contest] = []
    # Wild estimates may overflow a moment, which then reads as missing.
    with np.errstate(all="ignore"):
        for rivals in rivals_in(results, rules):
            baseline: dict[str, Sample] = {}
            scores: list[Scores] = []
            for record in rivals.records:
                samples = rivals.samples(record)
                cell = analyse_cell(samples, rules.bands, rules.is_null(record), more_measures)
                analysed[id(record)] = cell
                by_topic = {rivals.topic(record, sample.estimand): sample for sample in samples}
                if baseline:
                    cell.reference = rivals.records[0].keys["estimator"]
                    cell.comparisons = {
                        sample.estimand.name: differences
                        for topic, sample in by_topic.items()
                        if topic in baseline and (differences := compare(sample, baseline[topic]))
                    }
                baseline = baseline or by_topic
                scores += scores_of(cell, by_topic, alone=not rivals.records[1:])
                del samples, by_topic  # before the next cell is read
            contests += contests_of(scores)
        cells = [analysed[id(record)] for record in results.cells]
        series = [analyse_series(group, rules.bands) for group in grouped(cells, _same_series)]
    return Analysis(results, rules, cells, series, contests)


def rivals_in(results: Results, rules: Rules) -> Iterator[Rivals]:
    for records in grouped(results.cells, _same_data):
        records.sort(key=lambda record: record.keys["estimator"] != rules.reference)
        yield Rivals(results, records, rules.failures)


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    """The items with equal keys, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _same_data(record: CellRecord) -> frozenset[tuple[str, str]]:
    return _keys_without(record, lambda name: name.partition(".")[0] == "estimator")


def _same_series(cell: CellAnalysis) -> frozenset[tuple[str, str]]:
    return _keys_without(cell.record, lambda name: name == "n")


def _keys_without(record: CellRecord, ignored: Callable[[str], bool]) -> frozenset[tuple[str, str]]:
    keys = record.keys.items()
    return frozenset((name, key_text(value)) for name, value in keys if not ignored(name))


def all_keys(keys: Mapping[str, Any], model_values: Mapping[str, Any]) -> dict[str, Any]:
    """What a cell can be selected by: its own keys, its model's values, and its label's."""
    given = {key: value for key, value in keys.items() if value is not None}
    return _dotted("model", model_values) | swept_keys(keys.get("estimator")) | given


def key_among(key: str, known: Container[str]) -> str | None:
    """A true value that is set as model.beta.x, and isn't swept, is known as model.x."""
    names = key, re.sub(r"^model\.(beta|params)\.", "model.", key)
    return next((name for name in names if name in known), None)


def _dotted(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Each value under its dotted key and, if it is a mapping, its entries too."""
    found = {}
    for name, value in values.items():
        found[key := f"{prefix}.{name}"] = value
        found |= _dotted(key, value) if isinstance(value, Mapping) else {}
    return found


def _spellings(wanted: Any) -> list[str]:
    """A list is one value of a setting that takes lists, or else a choice of values."""
    return [key_text(one) for one in [wanted, *(wanted if isinstance(wanted, list) else ())]]


def _total(counts: Iterable[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total
