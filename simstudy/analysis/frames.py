"""An analysis as the tidy tables of a study's CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, fields, replace
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Check
from simstudy.analysis.claims import Decision
from simstudy.analysis.grid import Analysis
from simstudy.analysis.labels import swept_keys
from simstudy.analysis.remedies import Attempt, Remedied
from simstudy.analysis.sample import Sample
from simstudy.phrases import key_text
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

SUMMARY = (
    *("parameter", "measure", "value", "mcse", "theory", "used", "low", "high", "target"),
    "second_order",
)
COMPARISONS = ("reference", "parameter", "measure", "value", "mcse", "used", "low", "high")
CHECKS = (
    *("parameter", "check", "value", "low", "high", "verdict"),
    *("band_low", "band_high", "replicates_needed", "reason"),
)
STATUSES = tuple(status.name.lower() for status in Status)
REPLICATES = ("replicate", "parameter", "estimate", "se", "loglik", "iterations", "status")
COLUMN_NAMES = frozenset((*SUMMARY, *COMPARISONS, *CHECKS, *STATUSES, *FIT_FIELDS, "pseudo_true"))


def summary_frame(analysis: Analysis) -> pd.DataFrame:
    def rows(cell: CellAnalysis) -> list[tuple[Any, ...]]:
        predicted = {
            (estimand.name, "bias"): estimand.second_order
            for estimand in cell.record.estimands
            if estimand.second_order is not None
        }
        return [
            (
                *(of, name, m.value, m.mcse, m.theory, m.used, m.low, m.high),
                *(cell.targets.get(of, nan), predicted.get((of, name), nan)),
            )
            for of, measures in cell.every_measure
            for name, m in measures.items()
        ]

    return _frame_of_estimands(
        analysis, SUMMARY, [(c, c.record.keys, rows(c)) for c in analysis.cells]
    )


def comparisons_frame(analysis: Analysis) -> pd.DataFrame:
    def rows(cell: CellAnalysis) -> list[tuple[Any, ...]]:
        return [
            (cell.reference, parameter, name, m.value, m.mcse, m.used, m.low, m.high)
            for parameter, differences in cell.comparisons.items()
            for name, m in differences.items()
        ]

    return _frame_of_estimands(
        analysis, COMPARISONS, [(c, c.record.keys, rows(c)) for c in analysis.cells]
    )


def checks_frame(analysis: Analysis) -> pd.DataFrame:
    """A `rate` check spans several sizes, so its n is empty."""
    checks = [(cell, cell.record.keys, cell.checks) for cell in analysis.cells]
    rates = [(series.cells[-1], series.keys, series.rates) for series in analysis.series]
    rows = [(cell, keys, list(map(_check_row, group))) for cell, keys, group in [*checks, *rates]]
    return _frame_of_estimands(analysis, CHECKS, rows).astype({"replicates_needed": float})


def statuses_frame(analysis: Analysis) -> pd.DataFrame:
    rows = ((cell.record.keys, [list(cell.statuses.values())]) for cell in analysis.cells)
    return keyed_frame(analysis.keys, STATUSES, rows)


def claims_frame(decisions: Sequence[Decision]) -> pd.DataFrame:
    rows = [(one.claim, one.expected, one.found, one.met) for one in decisions]
    return pd.DataFrame(rows, columns=["claim", "expected", "found", "met"])


def remedies_frame(analysis: Analysis, remedies: Sequence[Remedied]) -> pd.DataFrame:
    rows = ((found.cell.record.keys, list(map(astuple, found.attempts))) for found in remedies)
    return keyed_frame(analysis.keys, [field.name for field in fields(Attempt)], rows)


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


def counted_fits(sample: Sample) -> pd.DataFrame:
    """The rows of `replicates_frame` that count for one cell and estimand."""
    fits = _long_fits(sample.cell, sample.fits.take(sample.kept))
    fits = fits[fits["parameter"] == sample.estimand.name].reset_index(drop=True)
    keys = _key_columns(list(sample.cell.keys), [sample.cell.keys], [len(fits)])
    return pd.concat([keys, fits], axis=1)


def _long_fits(cell: CellRecord, fits: Replicates) -> pd.DataFrame:
    count, width = fits.estimate.shape
    if cell.runs_user_code and fits.warning is None:
        fits = replace(fits, warning=np.full(count, None, object))
    columns: dict[str, Any] = dict.fromkeys(REPLICATES, np.nan)
    for name, values in fits.columns.items():
        columns[name] = values.ravel() if values.ndim == 2 else values.repeat(width)
    names = np.array([estimand.name for estimand in cell.estimands], object)
    columns["parameter"] = np.tile(names, count)
    targets = np.tile([estimand.target for estimand in cell.estimands], count)
    truth = columns.get("truth", targets)
    columns["target"] = np.where(np.isnan(truth), targets, truth)
    columns["status"] = np.array(STATUSES, object)[columns["status"]]
    return pd.DataFrame(columns)


def _check_row(check: Check) -> tuple[Any, ...]:
    measured = check.measured
    return (
        *(check.parameter, check.name, measured.value, measured.low, measured.high),
        *(check.verdict.value, *check.band, check.replicates_needed, check.reason or None),
    )


def _frame_of_estimands(
    analysis: Analysis,
    columns: Sequence[str],
    groups: Sequence[tuple[CellAnalysis, Mapping[str, Any], Sequence[Sequence[Any]]]],
) -> pd.DataFrame:
    """With the column `pseudo_true`, if that holds of any target."""
    frame = keyed_frame(analysis.keys, columns, ((keys, rows) for _, keys, rows in groups))
    at = columns.index("parameter")
    flags = [cell.is_pseudo_true(row[at]) for cell, _, rows in groups for row in rows]
    return frame.assign(pseudo_true=flags) if any(flags) else frame


def keyed_frame(names: Sequence[str], columns: Sequence[str], rows: Rows) -> pd.DataFrame:
    pairs = list(rows)
    keys, groups = [keys for keys, _ in pairs], [group for _, group in pairs]
    values = pd.DataFrame([row for group in groups for row in group], columns=list(columns))
    return pd.concat([_key_columns(names, keys, [len(group) for group in groups]), values], axis=1)


def _key_columns(
    names: Sequence[str], keys: Sequence[Mapping[str, Any]], counts: Sequence[int]
) -> pd.DataFrame:
    def scalar(value: Any) -> Any:
        return key_text(value) if isinstance(value, list | tuple | Mapping) else value

    keys = [{**swept_keys(one.get("estimator")), **one} for one in keys]
    swept = (name for one in keys for name in one if name.startswith("estimator."))
    names = list(dict.fromkeys([*names, *swept]))
    frame = pd.DataFrame({name: [scalar(one.get(name)) for one in keys] for name in names})
    return frame.take(np.arange(len(frame)).repeat(counts)).reset_index(drop=True)
