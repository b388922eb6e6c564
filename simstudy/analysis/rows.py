"""Measures, comparisons, checks and probes as one kind of row, for claims and figures to select."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import hypot, isnan, nan
from typing import Any

import numpy as np

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import (
    FEWEST_ESTIMATES,
    MOST_FAILURES,
    TOO_MANY_FAILURES,
    Check,
    Verdict,
)
from simstudy.analysis.grid import Analysis, all_keys, grouped
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.vocabulary import (
    CENTRES,
    EXTREMES,
    FIT_NAMES,
    OF_ALL_FITS,
    Filter,
    Selection,
)
from simstudy.errors import unknown_name
from simstudy.phrases import key_text
from simstudy.records import PROBE_NUMBERS, WHOLE_VECTOR, Estimand, ProbeRecord

THIN = f"It rests on fewer than {FEWEST_ESTIMATES} replicates."


@dataclass(frozen=True, slots=True)
class Row:
    keys: Mapping[str, Any]  # those that tell it from other rows, with `quantity` for its name
    about: Mapping[str, Any]  # more to select it by: `derived`, and every `model.*`
    measured: Measured
    verdict: Verdict | None = None
    doubt: str = ""  # why it can decide nothing

    def get(self, key: str) -> Any:
        return self.measured.value if key == "value" else self.keys.get(key, self.about.get(key))


def matches(thing: Any, wanted: Filter) -> bool:
    """Whether a row, or a mapping of keys, has one of the wanted values of every key."""
    return all(
        (value := thing.get(key)) is not None
        and any(is_extreme(one) or key_text(one) == key_text(value) for one in values)
        for key, values in wanted.items()
    )


def is_extreme(value: Any) -> bool:
    return isinstance(value, str) and value in EXTREMES


def chosen(things: Sequence[Any], where: Filter, unless: Filter) -> list[Any]:
    """`largest` and `smallest` are taken within each scenario and model."""

    def passing(things: Sequence[Any], wanted: Filter) -> list[Any]:
        kept = [thing for thing in things if matches(thing, wanted)]
        for key, values in wanted.items():
            if any(map(is_extreme, values)):
                groups = grouped(kept, lambda thing: (thing.get("scenario"), thing.get("model")))
                kept = [thing for group in groups for thing in _at_extremes(group, key, values)]
        return kept

    excluded = {id(thing) for thing in passing(things, unless)} if unless else set()
    return passing([thing for thing in things if id(thing) not in excluded], where)


def _at_extremes(things: Sequence[Any], key: str, values: Sequence[Any]) -> list[Any]:
    numbers = [x for thing in things if isinstance(x := thing.get(key), int | float) and x == x]
    if not numbers:
        return []
    wanted = [EXTREMES[value](numbers) if is_extreme(value) else value for value in values]
    return [thing for thing in things if matches(thing, {key: wanted})]


class Rows:
    """All the rows of a study. `probes` is None while they are planned but not yet stored."""

    def __init__(self, analysis: Analysis, probes: Sequence[ProbeRecord] | None) -> None:
        self.analysis = analysis
        self.lacks_probes = probes is None
        every = (row for record in probes or () for row in _probe_rows(record))
        groups = grouped(every, lambda row: row.keys["quantity"])
        self._probed = {group[0].keys["quantity"]: group for group in groups}

    def select(self, selection: Selection) -> list[Row]:
        rows = [
            row
            for source, name in selection.names
            for row in chosen(self._named(source, name), selection.where, selection.unless)
        ]
        for operand, divide in ((selection.minus, False), (selection.per, True)):
            if operand:
                rows = [_combined(row, self._operand(row, operand), divide) for row in rows]
        return rows

    def gap(self, selection: Selection) -> str:
        """A sentence on a name or a value in the selection that no row has, if there is one."""
        found = []
        for source, name in selection.names:
            if source == "quantity" and self.lacks_probes:
                return "The probes have not run yet."
            if source == "quantity" and name not in self._probed:
                return unknown_name(source, name, self._probed)
            if not (rows := self._named(source, name)):
                return f"The study has no {source} {name}."
            if source != "quantity" and name not in (
                *FIT_NAMES[source],
                *(given := self._names(source)),
            ):
                return unknown_name(source, name, given)
            found.append(rows)
        every = [row for rows in found for row in rows]
        for key, values in [*selection.where.items(), *selection.unless.items()]:
            present = {key_text(value): 0 for row in every if (value := row.get(key)) is not None}
            if not present:
                return unknown_name("key", key, {key: 0 for row in every for key in row.keys})
            asked = [key_text(value) for value in selection.where.get(key, ()) if value in values]
            if lost := [value for value in asked if value not in (*present, *EXTREMES)]:
                return unknown_name(key, lost[0], list(present)[:50])
        if not all(chosen(rows, selection.where, selection.unless) for rows in found):
            return "No row has all those keys."
        return ""

    def _names(self, source: str) -> list[str]:
        """The measures, comparisons or checks that some cell has."""
        cells = self.analysis.cells
        if source == "check":
            return list(dict.fromkeys(check.name for cell in cells for check in cell.checks))
        tables = (cell.measures if source == "measure" else cell.comparisons for cell in cells)
        return list(dict.fromkeys(name for own in tables for of in own.values() for name in of))

    def _named(self, source: str, name: str) -> list[Row]:
        if source == "quantity":
            return self._probed.get(name, [])
        if (source, name) == ("check", "rate"):
            return [
                _check_row(series.cells[-1], check, series.keys)
                for series in self.analysis.series
                for check in series.rates
            ]
        return [row for cell in self.analysis.cells for row in _cell_rows(cell, source, name)]

    def _operand(self, row: Row, name: str) -> Row:
        """What `minus` or `per` names, for this row."""
        number = row.measured.theory if name == "theory" else row.get(name)
        if isinstance(number, int | float):
            return Row({}, {}, Measured(number, 0, 0, number, number))
        alike = [
            other
            for other in self._probed.get(name, ())
            if all(
                row.keys.get(key, value) == value
                for key, value in other.keys.items()
                if key not in ("quantity", "probe")
            )
        ]
        own = [other for other in alike if other.keys["probe"] == row.keys.get("probe")] or alike
        doubt = f"{'Several rows' if own else 'No rows'} of {name} belong with it."
        return own[0] if len(own) == 1 else Row({}, {}, Measured(), doubt=doubt)


def _combined(row: Row, other: Row, divide: bool) -> Row:
    """The interval spans every pair of ends, so it holds however the two errors are correlated."""
    ours, theirs = row.measured, other.measured
    combine = np.divide if divide else np.subtract
    with np.errstate(all="ignore"):
        ends = combine.outer([ours.low, ours.high], [theirs.low, theirs.high])
        value, theory = combine([ours.value, ours.theory], theirs.value).tolist()
        mcse = hypot(ours.mcse, theirs.mcse * (value if divide else 1))
        if divide:
            mcse = float(np.divide(mcse, abs(theirs.value)))
            ends = ends * (nan if theirs.low <= 0 <= theirs.high else 1)
    measured = Measured(value, mcse, ours.used, float(ends.min()), float(ends.max()), theory)
    return replace(row, measured=measured, doubt=row.doubt or other.doubt)


def _probe_rows(record: ProbeRecord) -> Iterator[Row]:
    about, shared = all_keys({}, record.model_values), _given(record.keys) | {"probe": record.probe}
    for row in record.rows:
        keys = shared | {key: value for key, value in row.items() if key not in PROBE_NUMBERS}
        used = row["used"]
        numbers = {name: row[name] for name in PROBE_NUMBERS} | {
            "used": 0 if isnan(used) else int(used)
        }
        yield Row(keys, about, Measured(**numbers), doubt=_thin(used))


def _cell_rows(cell: CellAnalysis, source: str, name: str) -> Iterable[Row]:
    """What a cell lacks gets an empty row, so that a claim can't pass it over."""
    keys = cell.record.keys
    if name in ("joint_coverage", "lr_coverage"):
        return [_fit_row(cell, keys, WHOLE_VECTOR, name, cell.whole_vector.get(name, Measured()))]
    if source == "comparison" and not cell.reference:
        return []
    rows = []
    for estimand in cell.record.estimands:
        if source == "check":
            absent = Check(estimand.name, name, Measured(), (), Verdict.NOT_APPLICABLE)
            rows.append(_check_row(cell, cell.check(estimand.name, name) or absent, keys))
            continue
        measured = cell.comparisons.get(estimand.name, {}).get(name, Measured())
        if source == "measure":
            measured = measure_of(cell, estimand, name)
        rows.append(_fit_row(cell, keys, estimand.name, name, measured))
    return rows


def measure_of(cell: CellAnalysis, estimand: Estimand, name: str) -> Measured:
    """Any measure that a study file may name; empty if the cell lacks it."""
    own = {**cell.whole_vector, **cell.measures.get(estimand.name, {})}
    measured = own.get(CENTRES.get(name, name), Measured())
    if name not in CENTRES:
        return measured
    target = cell.targets[estimand.name]
    centre = target if estimand.tends_to is None else estimand.tends_to
    return measured.scaled(1, target).expecting(centre)


def _check_row(cell: CellAnalysis, check: Check, keys: Mapping[str, Any]) -> Row:
    row = _fit_row(cell, keys, check.parameter, check.name, check.measured)
    empty = check.verdict is Verdict.NOT_APPLICABLE or check.reason == TOO_MANY_FAILURES
    return replace(row, verdict=check.verdict, doubt=check.reason if empty else row.doubt)


def _fit_row(
    cell: CellAnalysis, keys: Mapping[str, Any], parameter: str, name: str, measured: Measured
) -> Row:
    derived = any(e.derived for e in cell.record.estimands if e.name == parameter)
    doubt = _thin(measured.used or nan)
    if cell.left_out.get(parameter, cell.failure_share) > MOST_FAILURES and name not in OF_ALL_FITS:
        doubt = TOO_MANY_FAILURES
    return Row(
        _given(keys) | {"parameter": parameter, "quantity": name},
        all_keys(keys, cell.record.model_values) | {"derived": derived},
        measured,
        doubt=doubt,
    )


def _thin(used: float) -> str:
    return THIN if used < FEWEST_ESTIMATES else ""


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def telling_keys(rows: Sequence[Row], keys: Iterable[str], beside: Sequence[str] = ()) -> list[str]:
    """Those of `keys` that each tell some rows apart which `beside` and the earlier ones don't."""
    telling: list[str] = []
    count = len(split(rows, beside))
    for key in keys:
        if count < len(rows) and (more := len(split(rows, [*beside, *telling, key]))) > count:
            telling, count = [*telling, key], more
    return telling


def split(rows: Iterable[Row], keys: Sequence[str]) -> list[list[Row]]:
    return grouped(rows, lambda row: tuple(key_text(row.get(key)) for key in keys))


def keys_of(rows: Iterable[Row]) -> list[str]:
    """With `scenario` first, since its label stands for its model."""
    keys = dict.fromkeys(key for row in rows for key in row.keys)
    return sorted(keys, key=lambda key: key != "scenario")
