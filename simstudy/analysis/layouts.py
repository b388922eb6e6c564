"""The `tables` of a study file: which measures to show, and by which rows and columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Bands, Check, judge, miss_ratio
from simstudy.analysis.grid import Analysis, all_keys
from simstudy.analysis.inference import of_kind
from simstudy.analysis.labels import without_keys
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.rows import chosen, measure_of
from simstudy.analysis.vocabulary import BY_KIND, FILTERS, Filter, named_entries
from simstudy.errors import InputError, unknown_name
from simstudy.hints import Names, TableName, Words
from simstudy.phrases import key_text
from simstudy.validation import validated, validated_each, validated_fields

OWN_KEYS = (
    "parameter",
    "kind",
    "measure",
)  # what a table can be laid out by, besides a cell's keys
_HINTS = {
    **dict.fromkeys(("rows", "columns", "measures"), Names),
    **FILTERS,
    "title": Words,
    "labels": dict[Words, Words],
}
# The check that holds a measure against a band, by the end of the measure's name.
_CHECKS = {
    **{"coverage": "coverage", "rejection_rate": "size", "variance_ratio": "variance"},
    **{"bias": "bias", "ks_distance": "normality", "limit_distance": "limit"},
}


@dataclass(frozen=True)
class Layout:
    name: str
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    measures: Sequence[str] = ()  # none: those of the main table
    where: Filter = field(default_factory=dict)
    unless: Filter = field(default_factory=dict)
    title: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)  # words for a name or a key's value

    def among(self, keys: Iterable[str]) -> "Layout":
        """With each key under its name among `keys`, so that `shape` may stand for model.shape."""
        known = dict.fromkeys([*keys, *OWN_KEYS])

        def full(key: str) -> str:
            if not (names := [name for name in (key, f"model.{key}") if name in known]):
                raise InputError(f"tables.{self.name}: {unknown_name('key', key, known)}")
            return names[0]

        rows, columns = ([*dict.fromkeys(map(full, own))] for own in (self.rows, self.columns))
        if both := [key for key in rows if key in columns]:
            raise InputError(f"tables.{self.name}: {both[0]} is in both rows and columns.")
        where, unless = ({full(k): v for k, v in own.items()} for own in (self.where, self.unless))
        return replace(self, rows=rows, columns=columns, where=where, unless=unless)


@dataclass(frozen=True)
class Value:
    keys: dict[str, Any]
    cell: CellAnalysis
    measured: Measured
    check: Check | None

    def get(self, key: str) -> Any:
        return self.keys.get(key)

    def place(self, keys: Sequence[str]) -> tuple[str, ...]:
        return tuple(key_text(self.get(key)) for key in keys)


def read_layouts(value: Any) -> list[Layout]:
    def read(name: str, entry: Any) -> Layout:
        validated(name, TableName, "A table's name")
        given = validated_fields({} if entry is None else entry, _HINTS, f"tables.{name}")
        return Layout(name, **given)

    layouts = validated_each(named_entries(value, "tables"), read)
    if len({layout.name.lower() for layout in layouts}) < len(layouts):
        raise InputError("Two tables' names differ only in case, and would share their files.")
    return layouts


def laid_out(layout: Layout, analysis: Analysis) -> tuple[Layout, list[Value]]:
    """The values, and the layout with every key that it takes to give each a place of its own."""
    known = (all_keys(cell.record.keys, cell.record.model_values) for cell in analysis.cells)
    layout = layout.among([*analysis.keys, *(key for own in known for key in own)])
    by_kind = "kind" in (*layout.rows, *layout.columns, *layout.where, *layout.unless)
    values = chosen(list(_values(layout, analysis, by_kind)), layout.where, layout.unless)
    if not values:
        raise InputError(
            f"tables.{layout.name}: the study has no {' or '.join(layout.measures) or 'measure'}"
            f"{' with those keys' if layout.where or layout.unless else ''}."
        )

    def count(keys: Sequence[str]) -> int:
        return len({value.place(keys) for value in values})

    placed, added = [*layout.rows, *layout.columns], list[str]()
    for key in ("scenario", *analysis.keys, "kind", "parameter"):
        # A scenario's label stands for its model and the model's values.
        implying = ["scenario"] if key.startswith("model") and "scenario" in analysis.keys else []
        if key not in (*placed, *added) and count([*implying, key]) > count(implying):
            added.append(key)
    across = (
        [] if "measure" in placed or (layout.columns and count(["measure"]) == 1) else ["measure"]
    )
    return replace(layout, rows=[*added, *layout.rows], columns=[*layout.columns, *across]), values


def _values(layout: Layout, analysis: Analysis, by_kind: bool) -> Iterator[Value]:
    topics = {(e.cell, e.estimand.name): c.topic for c in analysis.contests for e in c.entries}
    for cell in analysis.cells:
        record = cell.record
        about = all_keys(record.keys, record.model_values)
        about["estimator"] = without_keys(about["estimator"], [*layout.rows, *layout.columns])
        for estimand in record.estimands if "parameter" in layout.where else cell.main:
            kinds = cell.kinds[estimand.name] if by_kind else [""]
            parameter = topics.get((cell, estimand.name), estimand.name)
            for kind, name in ((kind, name) for name in layout.measures for kind in kinds):
                own = of_kind(kind, name) if name in BY_KIND["measure"] else name
                if own in cell.measures[estimand.name] or measure_of(cell, estimand, own).used:
                    keys = about | {"parameter": parameter, "kind": kind or None, "measure": name}
                    measured = measure_of(cell, estimand, own)
                    check = _check(cell, estimand.name, own, measured, analysis.bands)
                    yield Value(keys, cell, measured, check)


def _check(
    cell: CellAnalysis, parameter: str, measure: str, measured: Measured, bands: Bands
) -> Check | None:
    names = (
        measure.removesuffix(end) + name for end, name in _CHECKS.items() if measure.endswith(end)
    )
    check = cell.check(parameter, next(names, ""))
    if check is None and measure.endswith("coverage") and measured.used:
        return judge(parameter, "coverage", miss_ratio(measured, cell.record.level), bands, 0)
    return None if check is None or check.of_tails else check
