"""Rows that sum up other rows, which must not count as observations."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from simstudy.arrays import Array
from simstudy.datafiles.numbers import UnreadableNumber
from simstudy.datafiles.table import DataTable

SUMS = (
    r"(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|insgesamt|totaal|totale|totalt"
    r"|summa|suma|soma|somme|celkem|razem|итого|всего|合計|合计|总计"
)
OTHER_SUMMARIES = (
    r"all|overall|mean|average|avg|mittelwert|durchschnitt|moyenne|media|median|sd|std\.? ?(?:dev)?"
    r"|stdev|standard deviation|variance|se|sem|min|minimum|max|maximum|n|count"
)
MOST_COLUMNS = 30  # whose arithmetic is tried, besides the wanted ones


@np.errstate(all="ignore")
def without_totals(table: DataTable, wanted: Sequence[str]) -> DataTable:
    """A row goes, with a note, if both its label and its numbers say that it sums up others.

    If only one of them says so, of a row where totals usually stand, the table is refused.
    """
    used = {table.position(name) for name in wanted}
    columns = sorted(used | set(table.cells.columns[:MOST_COLUMNS]))
    sums = _labelled(table, rf"(?:.*[\s(])?(?:{SUMS})(?:[\s:.)].*)?", may_repeat_outside=used)
    named = sums | _labelled(table, rf"(?:{OTHER_SUMMARIES})[:.]?")
    is_summary = _summaries(table, columns, sums, named) if named.any() else named
    if is_summary.any():
        names = [str(name) for name in table.cells.index[is_summary]]
        rows = ", ".join(names if len(names) < 9 else [*names[:6], "…", names[-1]])
        what = f"rows {rows}, which sum" if is_summary.sum() > 1 else f"row {rows}, which sums"
        note = f"Left out {what} up other rows of {table.source}."
        return replace(table.select(~is_summary), notes=(*table.notes, note))

    advice = "Delete it or, if it is an observation,"
    at_an_end = np.isin(np.arange(len(table)), [0, len(table) - 1])
    if (sums & at_an_end).any():
        bare = _labelled(table, rf"(?:{SUMS})[:.]?") & at_an_end
        table.refuse(bare, f"the label says that this is a row of totals. {advice} rename it")
    numbers = list(_numeric(table, sorted(used) or columns, np.ones(len(table), bool)))
    for end in {0, len(table) - 1}:
        evidence = sum(_evidence_of_a_sum(column, end) for column in numbers)
        problem = f"the values are the sums of the other rows. {advice} move it among them"
        table.refuse((np.arange(len(table)) == end) & (evidence >= 2), problem)
    return table


def _labelled(
    table: DataTable, pattern: str, may_repeat_outside: Collection[int] | None = None
) -> Array:
    """The rows with such a label. One that repeats is a category, as in a column of methods."""
    found = np.zeros(len(table), bool)
    columns = {**dict(table.cells.items()), -1: table.cells.index.to_series()}
    for position, column in columns.items():
        if pd.api.types.is_numeric_dtype(column):
            continue
        text = column.astype("string[pyarrow]")
        matches = text.str.fullmatch(pattern, case=False).to_numpy(bool, na_value=False).copy()
        if may_repeat_outside is None or position in may_repeat_outside:
            matches[matches] = ~text[matches].duplicated(keep=False).to_numpy()
        found |= matches
    return found


def _summaries(table: DataTable, columns: Sequence[int], sums: Array, named: Array) -> Array:
    """Those of the `named` rows that arithmetic bears out. `sums` are named as totals."""
    rows = np.arange(len(table))
    found = np.zeros(len(table), bool)
    if named.all():
        return found
    last_plain = rows[~named][-1]
    for values in _numeric(table, columns, ~named):
        for start in rows[last_plain + 1 :]:  # a closing block: Total, Mean, SD, Max
            data = values[:start][~sums[:start]]
            if any(_sums_up(value, data, or_averages=True) for value in values[start:]):
                found[start:] = True
                break
        groups = np.split(values, rows[sums])  # each but the first begins with a row of totals
        for number, row in enumerate(rows[sums]):
            above, below = groups[number][min(number, 1) :], groups[number + 1][1:]
            spans = [above, below, *([values[~sums]] if row in (0, len(table) - 1) else [])]
            found[row] |= any(_sums_up(values[row], span) for span in spans)
    # A group of one row has a subtotal too, which only the other groups can show to be one.
    return found | sums if 2 * found[sums].sum() > sums.sum() else found & (rows > last_plain)


def _sums_up(value: float, others: Array, or_averages: bool = False) -> bool:
    """Up to the rounding of what a sheet shows."""
    others = others[np.isfinite(others)]
    if not np.isfinite(value) or np.count_nonzero(others) < 2:
        return False
    if abs(value - others.sum()) <= 2e-3 * abs(value):
        return True
    if not (or_averages and np.ptp(others)):
        return False
    decimals = len(np.format_float_positional(value).partition(".")[2])
    reach = min(0.51 * 10.0**-decimals, others.std() / 20) + 1e-9 * abs(value)
    summaries = others.mean(), np.median(others), others.std(ddof=1)
    return any(abs(value - summary) <= reach for summary in summaries)


def _evidence_of_a_sum(values: Array, row: int) -> int:
    """2 if chance can hardly make this value the sum of the others; 1 for small counts."""
    value, others = values[row], np.delete(values, row)
    others = others[np.isfinite(others)]
    if not np.isfinite(value) or np.count_nonzero(others) < 3:
        return 0
    gap = abs(value - others.sum())
    if gap < 1e-10 * abs(value) and float(f"{value:.5g}") != value:
        return 2
    if gap < 2e-4 * abs(value) and abs(value) > 2 * np.abs(others).max():
        return 1 if value.is_integer() and abs(value) < 20 else 2
    return 0


def _numeric(table: DataTable, columns: Sequence[int], plain: Array) -> Iterator[Array]:
    """The columns that hold numbers. Outside the `plain` rows they may hold a label instead."""
    for position in columns:
        with suppress(UnreadableNumber):
            yield table.numbers_at(position, lenient=~plain)
