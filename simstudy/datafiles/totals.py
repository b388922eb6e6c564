"""Rows that sum up other rows, which must not count as observations."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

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
BY_CHANCE = 0.002  # below it, a row is not believed to hold the sums by coincidence
LONE_BLANK = 0.05  # the chance that only an observation at an end has an empty cell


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
    for end in sorted({0, len(table) - 1}):
        is_total = _is_unlabelled_total(table, sorted(used) or columns, columns, end)
        problem = f"the values are the sums of the other rows. {advice} move it among them"
        table.refuse((np.arange(len(table)) == end) & is_total, problem)
    return table


def _labelled(
    table: DataTable, pattern: str, may_repeat_outside: Collection[int] | None = None
) -> Array:
    """The rows with such a label. One that repeats is a category, as in a column of methods."""
    found, label = np.zeros(len(table), bool), re.compile(pattern, re.IGNORECASE)
    columns = {**dict(table.cells.items()), -1: table.cells.index.to_series()}
    for position, column in columns.items():
        if pd.api.types.is_numeric_dtype(column):
            continue
        cells = pa.array(column.astype("string[pyarrow]"), pa.large_string())
        # Python's patterns are slow, so they see only the distinct cells that are no numbers.
        is_word = pc.not_equal(pc.ascii_trim(cells, "0123456789+-.,eE"), "").fill_null(False)
        [rows] = np.nonzero(is_word.to_numpy(zero_copy_only=False))
        codes, words = pd.factorize(column.iloc[rows].astype("string[pyarrow]"))
        matches = np.array([bool(label.fullmatch(word)) for word in words.tolist()], bool)
        if may_repeat_outside is None or position in may_repeat_outside:
            matches &= np.bincount(codes, minlength=len(words)) == 1
        found[rows] |= matches[codes]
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


def _is_unlabelled_total(
    table: DataTable, used: Sequence[int], columns: Sequence[int], row: int
) -> bool:
    """A used column must raise the suspicion. The others, and a lacking label, can bear it out."""

    def chance_in(own: Sequence[int]) -> float:
        numbers = _numeric(table, own, np.ones(len(table), bool))
        return prod(_chance_of_a_sum(values, row) for values in numbers)

    if (chance := chance_in(used)) == 1:
        return False
    blank = table.cells[columns].isna() | table.cells[columns].isin([""])
    lacks_label = (blank.iloc[row] & (blank.sum() == 1)).any()
    chance *= chance_in([j for j in columns if j not in used]) * (LONE_BLANK if lacks_label else 1)
    return chance < BY_CHANCE


def _chance_of_a_sum(values: Array, row: int) -> float:
    """Roughly that of an observation coming as near to the sum of the others; 1 if it is far."""
    value, others = values[row], np.delete(values, row)
    others = others[np.isfinite(others)]
    if not (np.isfinite(value) and value) or np.count_nonzero(others) < 2:
        return 1
    step, gap = _step(np.append(others[:1000], value)), abs(value - others.sum())
    rounding = 0 if step >= 1 else step * len(others) ** 0.5  # a sheet adds digits that it hides
    # Beside one value that dwarfs the rest, it may only repeat that one.
    if not gap <= max(2e-4 * abs(value), rounding) or np.abs(others - value).min() <= 2 * gap:
        return 1
    window, largest = step + 2 * gap, np.abs(others).max()
    if abs(value) <= largest:  # values of both signs, among which the sum is nothing special
        return min(1, 20 * window / largest)
    # It is the largest once in so many, and then its tail is taken to be as heavy as Pareto's.
    return min(1, window * largest / value**2 / len(values))


def _step(values: Array) -> float:
    """Of which all are multiples: 10, 20 and 30 are no more of a coincidence than 1, 2 and 3."""
    for digits in range(12):
        scaled = values * 10.0**digits
        if np.abs(scaled).max() < 1e15 and np.allclose(scaled, scaled.round(), 1e-13, 0):
            return float(np.gcd.reduce(scaled.round().astype(np.int64)) / 10**digits)
    return float(1e-12 * np.abs(values).max())


def _numeric(table: DataTable, columns: Sequence[int], plain: Array) -> Iterator[Array]:
    """The columns that hold numbers. Outside the `plain` rows they may hold a label instead."""
    for position in columns:
        with suppress(UnreadableNumber):
            yield table.numbers_at(position, lenient=~plain)
