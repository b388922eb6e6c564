"""An analysis as the tidy tables of a study's CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.checks import Check
from simstudy.analysis.claims import Decision
from simstudy.analysis.grid import Analysis
from simstudy.analysis.measures import WHOLE_VECTOR
from simstudy.analysis.wording import key_text
from simstudy.records import (
    FIT_FIELDS,
    PROBE_NUMBERS,
    CellRecord,
    ProbeRecord,
    Replicates,
    Results,
    Status,
)

Rows = Iterable[tuple[Mapping[str, Any], Sequence[Sequence[Any]]]]  # keys, and their rows

SUMMARY = ("parameter", "measure", "value", "mcse", "theory", "used", "low", "high")
COMPARISONS = ("reference", "parameter", "measure", "value", "mcse", "used", "low", "high")
CHECKS = (
    *("parameter", "check", "value", "low", "high", "verdict"),
    *("band_low", "band_high", "replicates_needed", "reason"),
)
STATUSES = tuple(status.name.lower() for status in Status)
REPLICATES = ("replicate", "parameter", "estimate", "se", "loglik", "iterations", "status")
COLUMN_NAMES = frozenset((*SUMMARY, *COMPARISONS, *CHECKS, *STATUSES, *FIT_FIELDS))


def summary_frame(analysis: Analysis) -> pd.DataFrame:
    rows = (
        (
            cell.record.keys,
            [
                (parameter, name, m.value, m.mcse, m.theory, m.used, m.low, m.high)
                for parameter, measures in [
                    *cell.measures.items(),
                    (WHOLE_VECTOR, cell.whole_vector),
                ]
                for name, m in measures.items()
            ],
        )
        for cell in analysis.cells
    )
    return _keyed_frame(analysis.keys, SUMMARY, rows)


def comparisons_frame(analysis: Analysis) -> pd.DataFrame:
    rows = (
        (
            cell.record.keys,
            [
                (cell.reference, parameter, name, m.value, m.mcse, m.used, m.low, m.high)
                for parameter, differences in cell.comparisons.items()
                for name, m in differences.items()
            ],
        )
        for cell in analysis.cells
    )
    return _keyed_frame(analysis.keys, COMPARISONS, rows)


def checks_frame(analysis: Analysis) -> pd.DataFrame:
    """A `rate` check spans several sizes, so its n is empty."""
    checks = [(cell.record.keys, cell.checks) for cell in analysis.cells]
    rates = [(series.keys, series.rates) for series in analysis.series]
    rows = ((keys, [_check_row(check) for check in group]) for keys, group in [*checks, *rates])
    return _keyed_frame(analysis.keys, CHECKS, rows).astype({"replicates_needed": float})


def statuses_frame(analysis: Analysis) -> pd.DataFrame:
    rows = ((cell.record.keys, [list(cell.statuses.values())]) for cell in analysis.cells)
    return _keyed_frame(analysis.keys, STATUSES, rows)


def claims_frame(decisions: Sequence[Decision]) -> pd.DataFrame:
    rows = [(one.claim, one.expected, one.found, one.met) for one in decisions]
    return pd.DataFrame(rows, columns=["claim", "expected", "found", "met"])


def probes_frame(records: Sequence[ProbeRecord]) -> pd.DataFrame:
    rows = [{"probe": one.probe, **one.keys, **row} for one in records for row in one.rows]
    last = ["quantity", *PROBE_NUMBERS]
    keys = dict.fromkeys(key for row in rows for key in row if key not in last)
    return pd.DataFrame(rows, columns=[*keys, *last])


def replicates_frame(results: Results) -> pd.DataFrame:
    """Every fit, with a row for each estimand."""
    cells = results.cells
    if not cells:
        return pd.DataFrame(columns=list(REPLICATES))
    parts = [_long_fits(cell, results.read(cell)) for cell in cells]
    names = list(dict.fromkeys(name for cell in cells for name in cell.keys))
    keys = _key_columns(names, [cell.keys for cell in cells], [len(part) for part in parts])
    fits = pd.concat(parts, ignore_index=True)
    return pd.concat([keys, fits[list(dict.fromkeys([*REPLICATES, *fits]))]], axis=1)


def _long_fits(cell: CellRecord, fits: Replicates) -> pd.DataFrame:
    count, width = fits.estimate.shape
    columns: dict[str, Any] = dict.fromkeys(REPLICATES, np.nan)
    for name, values in fits.columns.items():
        columns[name] = values.ravel() if values.ndim == 2 else values.repeat(width)
    names = np.array([estimand.name for estimand in cell.estimands], object)
    columns["parameter"] = np.tile(names, count)
    columns["status"] = np.array(STATUSES, object)[columns["status"]]
    return pd.DataFrame(columns)


def _check_row(check: Check) -> tuple[Any, ...]:
    measured = check.measured
    return (
        *(check.parameter, check.name, measured.value, measured.low, measured.high),
        *(check.verdict.value, *check.band, check.replicates_needed, check.reason or None),
    )


def _keyed_frame(names: Sequence[str], columns: Sequence[str], rows: Rows) -> pd.DataFrame:
    pairs = list(rows)
    keys, groups = [keys for keys, _ in pairs], [group for _, group in pairs]
    values = pd.DataFrame([row for group in groups for row in group], columns=list(columns))
    return pd.concat([_key_columns(names, keys, [len(group) for group in groups]), values], axis=1)


def _key_columns(
    names: Sequence[str], keys: Sequence[Mapping[str, Any]], counts: Sequence[int]
) -> pd.DataFrame:
    def scalar(value: Any) -> Any:
        return key_text(value) if isinstance(value, list | tuple | Mapping) else value

    frame = pd.DataFrame({name: [scalar(one.get(name)) for one in keys] for name in names})
    return frame.take(np.arange(len(frame)).repeat(counts)).reset_index(drop=True)
