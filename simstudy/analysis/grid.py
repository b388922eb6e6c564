"""One pass over a study's cells, with at most two cells' replicates in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from simstudy.analysis.cells import CellAnalysis, analyse_cell
from simstudy.analysis.checks import DEFAULT_BANDS, Bands
from simstudy.analysis.comparisons import compare
from simstudy.analysis.sample import Sample, has_model, samples_of
from simstudy.analysis.series import Series, analyse_series
from simstudy.analysis.wording import key_text
from simstudy.records import CellRecord, Results

Item = TypeVar("Item")
NAMING_KEYS = ("scenario", "model", "estimator")  # their values need no "key =" before them


@dataclass(eq=False)
class Analysis:
    results: Results
    bands: Bands
    cells: Sequence[CellAnalysis]  # in the order of `results.cells`
    series: Sequence[Series]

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
    def has_model(self) -> bool:
        return any(has_model(cell.record) for cell in self.cells)

    @cached_property
    def messages(self) -> Counter[str]:
        messages: Counter[str] = Counter()
        for cell in self.cells:
            messages.update(cell.messages)
        return messages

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
        """Read a cell's replicates again, for a figure."""
        samples = samples_of(cell.record, self.results.read(cell.record))
        return {sample.estimand.name: sample for sample in samples}


def analyse_results(
    results: Results, bands: Bands | None = None, reference: str | None = None
) -> Analysis:
    """Measure and judge every cell. Estimators are compared with `reference`, or the first."""
    bands = {**DEFAULT_BANDS, **(bands or {})}
    records = list(results.cells)
    analysed: dict[int, CellAnalysis] = {}
    # Wild estimates may overflow a moment, which then reads as missing.
    with np.errstate(all="ignore"):
        for rivals in grouped(records, _same_data):
            rivals.sort(key=lambda record: record.keys["estimator"] != reference)
            baseline: dict[str, Sample] = {}
            for record in rivals:
                samples = samples_of(record, results.read(record))
                cell = analysed[id(record)] = analyse_cell(samples, bands)
                by_name = {sample.estimand.name: sample for sample in samples}
                if baseline:
                    cell.reference = rivals[0].keys["estimator"]
                    cell.comparisons = {
                        name: differences
                        for name, sample in by_name.items()
                        if name in baseline and (differences := compare(sample, baseline[name]))
                    }
                baseline = baseline or by_name
        cells = [analysed[id(record)] for record in records]
        series = [analyse_series(group, bands) for group in grouped(cells, _same_series)]
    return Analysis(results, bands, cells, series)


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
