"""The study's design, in the terms that journals ask for (Morris, White and Crowther, 2019)."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.series import Series
from simstudy.analysis.wording import NO_VALUE, key_text, listed, rounded, short
from simstudy.records import CellRecord, Estimand
from simstudy.report.tables import Table

_LONG = re.compile(r"\d+\.\d{10,}")


@dataclass(frozen=True)
class Described:
    """A model or an estimator, with every value that each of its settings takes."""

    name: str
    summary: str
    settings: Mapping[str, str]
    formula: str = ""
    known: str = ""
    assumed: str = ""


def subject(analysis: Analysis) -> str:
    """What was studied, in a sentence."""
    records = [cell.record for cell in analysis.cells]
    estimators = _values(record.keys["estimator"] for record in records)
    text = f"Estimates by {estimators}"
    if analysis.has_model:
        text += f" in the model {_values(record.keys['model'] for record in records)}"
    if sizes := sorted({cell.n for cell in analysis.cells if cell.n}):
        text += f", at n = {_values(sizes)}"
    fewest, most = (extreme(record.replicates for record in records) for extreme in (min, max))
    counts = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    return f"{text}, with {counts} replicate{'s' * (most != 1)} in each cell."


def models(analysis: Analysis) -> list[Described]:
    return [
        Described(
            name=key_text(records[0].keys.get("model", "")),
            summary=records[0].model_summary,
            settings=_settings([record.model_values for record in records]),
            formula=records[0].model_formula,
            known=listed(dict.fromkeys(listed(r.known, most=20) for r in records if r.known)),
            assumed=" ".join(dict.fromkeys(r.assumed_summary for r in records if r.misspecified)),
        )
        for records in _records_by(analysis, "model")
    ]


def estimators(analysis: Analysis) -> list[Described]:
    return [
        Described(
            name=key_text(records[0].keys["estimator"]),
            summary=records[0].estimator_summary,
            settings=_settings([record.estimator_settings for record in records]),
        )
        for records in _records_by(analysis, "estimator")
    ]


def estimands_table(analysis: Analysis, most: int) -> Table:
    """Each series' targets and, where there is a law, n times its variance at the largest n."""

    def setting(series: Series) -> str:
        return analysis.label({**series.keys, "estimator": None})

    def rows_of(series: Series) -> list[list[str]]:
        return [
            [
                estimand.name + " (derived)" * estimand.derived,
                _with_error(estimand.target, estimand.target_mcse),
                _unit_variance(estimand, series.cells[-1].n or 1),
            ]
            for estimand in series.cells[-1].record.estimands
        ]

    rows = []
    for rivals in grouped(analysis.series[:most], setting):
        # Estimators mostly share their targets and information, and then need no rows of their own.
        fullest = max(map(rows_of, rivals), key=len)
        if all(row in fullest for series in rivals for row in rows_of(series)):
            rows += [[setting(rivals[0]), *row] for row in fullest]
        else:
            rows += [[analysis.label(each.keys), *row] for each in rivals for row in rows_of(each)]
    header = ["Setting", "Estimand", "Target", "Asymptotic variance × n"]
    columns = slice(not any(row[0] for row in rows), 4 if analysis.has_model else 3)
    return Table(header[columns], [row[columns] for row in rows], 2 - columns.start)


def coverage_mcse(analysis: Analysis) -> str:
    """The MCSE that a nominal coverage has in the cell with the fewest estimates."""
    level = analysis.cells[0].record.level
    counts = (own["bias"].used for cell in analysis.cells for own in cell.measures.values())
    fewest = min(filter(None, counts), default=0)
    return short(sqrt(level * (1 - level) / fewest), 2) if fewest else ""


def _records_by(analysis: Analysis, key: str) -> list[list[CellRecord]]:
    records = (cell.record for cell in analysis.cells)
    return grouped(records, lambda record: key_text(record.keys.get(key)))


def _settings(variants: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Those that have a value somewhere."""
    given = (name for variant in variants for name, value in variant.items() if value is not None)
    names = dict.fromkeys(name for name in given if name != "known")
    return {
        name: textual[:200] + "…" * (len(textual) > 200)
        for name in names
        if (textual := _values(variant[name] for variant in variants if name in variant))
    }


def _values(values: Iterable[Any]) -> str:
    """Fitted values come with all their digits, which config.yaml keeps."""
    texts = dict.fromkeys(map(key_text, values))
    return listed((_LONG.sub(lambda number: f"{float(number[0]):.8g}", t) for t in texts), most=10)


def _unit_variance(estimand: Estimand, n: int) -> str:
    if estimand.variance is None:
        return NO_VALUE
    return _with_error(n * estimand.variance, n * estimand.variance_mcse)


def _with_error(value: float, mcse: float) -> str:
    return f"{rounded(value, mcse)} ({rounded(mcse, mcse)})" if mcse else short(value, 6)
