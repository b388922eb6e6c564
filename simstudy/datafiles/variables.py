"""The columns that a formula reads from a user's table: numbers, or the labels of a factor."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from simstudy.arrays import Array
from simstudy.datafiles.numbers import AmbiguousNumber, UnreadableNumber, is_numeric, truth_values
from simstudy.datafiles.table import DataTable
from simstudy.errors import InputError
from simstudy.phrases import counted

# Among labels these are missing, letter for letter: Na is sodium, and none is a treatment.
NO_LABEL = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", ".")
SAMPLE = 20_000  # cells that show what a column holds
ANSWERS = {"yes", "no", "y", "n"}  # are labels in a term, as in R, where other flags are 0 and 1


@dataclass(frozen=True)
class Variables:
    """The rows that have every value."""

    table: DataTable
    columns: Mapping[str, Array]  # (n,) floats or text
    declared: Mapping[str, Sequence[str]]  # levels whose order the data give
    notes: Sequence[str]

    @property
    def n(self) -> int:
        return len(self.table)

    def select(self, kept: Array, note: str) -> Self:
        """Some of the rows. A level that none of them has gets no coefficient."""
        columns, notes = self.columns, self.notes
        if not kept.all():
            columns, notes = {name: own[kept] for name, own in columns.items()}, [*notes, note]
        seen = {name: set(pd.unique(columns[name])) for name in self.declared}
        declared = {k: [level for level in v if level in seen[k]] for k, v in self.declared.items()}
        return type(self)(self.table.select(kept), columns, declared, notes)


def variables_in(
    table: DataTable,
    names: Sequence[str],
    quantities: Collection[str],
    groupings: Collection[str],
    wanted_levels: Collection[object] = (),
) -> Variables:
    """`quantities` are numbers if they can be, yes and no too. `groupings` may mix in text."""
    table.require(names)
    columns, notes, gaps = {}, [], {}
    declared: dict[str, list[str]] = {}
    for name in names:
        roles = name in quantities, name in groupings
        columns[name], order, note = variable_in(table, name, *roles, wanted_levels)
        if is_text := columns[name].dtype.kind == "U":
            declared |= {name: order} if order else {}
        else:
            table.fitted_numbers(name)
        gaps[name] = columns[name] == "" if is_text else np.isnan(columns[name])
        notes += [note] if note else []
    kept = ~np.logical_or.reduce(list(gaps.values()))
    if not kept.any():
        raise InputError(f"No row of {table.source} has a value in each of: {', '.join(names)}.")
    numeric = [name for name in names if columns[name].dtype.kind == "f"]
    whole = Variables(table, columns, declared, [*table.notes, *table.percentages(numeric), *notes])
    counts = ", ".join(f"{gap.sum():,} in {name}" for name, gap in gaps.items() if gap.any())
    rows = counted(int((~kept).sum()), "row")
    return whole.select(kept, f"Left out {rows} with a missing value ({counts}).")


def variable_in(
    table: DataTable,
    name: str,
    is_quantity: bool = False,
    is_grouping: bool = False,
    wanted_levels: Collection[object] = (),
) -> tuple[Array, list[str], str]:
    """Numbers with NaN or labels with "" where one is missing; the levels' own order; a note."""
    if _is_numbers(table, name, is_quantity, is_grouping):
        sizes = np.abs(numbers := table.numbers(name))
        would_merge = is_grouping and 2**53 <= np.fmax.reduce(sizes, initial=0) < np.inf
        if is_quantity or not would_merge:  # as long identifiers do, when they become floats
            return numbers, [], ""
    codes, levels, order = _labels(table, name)
    # A DataFrame or a Stata file has a missing value of its own, so its NA is a label.
    absent = [k for k in levels if k in NO_LABEL and table.is_typed_in and k not in wanted_levels]
    note = (
        f"In '{name}', {' or '.join(absent)} is read as missing. If it is a level, list it in "
        f"C({name}, levels=[…])."
    )
    labels = np.array([*("" if level in absent else level for level in levels), ""])[codes]
    return labels, [level for level in order if level not in absent], note if absent else ""


def _is_numbers(table: DataTable, name: str, is_quantity: bool, is_grouping: bool) -> bool:
    position = table.position(name)
    cells = table.cells[position]
    if cells.dtype.kind in "mM":
        raise InputError(
            f"'{name}' holds dates or durations. Turn them into numbers, such as days."
        )
    shown = cells if table.labelled is None else table.labelled[position]
    if isinstance(cells.dtype, pd.CategoricalDtype) and not is_quantity:
        return False
    if pd.api.types.is_numeric_dtype(shown):
        return True
    counts = shown.iloc[:: len(shown) // SAMPLE + 1].value_counts()
    counts = counts[counts > 0].head(1000)
    counts = counts[[str(cell).strip() not in ("", *NO_LABEL) for cell in counts.index]]
    share = counts[[is_numeric(cell) for cell in counts.index]].sum() / max(counts.sum(), 1)
    if pd.api.types.is_numeric_dtype(cells):  # Stata's codes, of which some or all have labels
        return is_quantity or bool(share)
    if not share and counts.any():
        words = {str(cell).strip().lower() for cell in counts.index}
        return truth_values(cells) is not None and (is_quantity or not words <= ANSWERS)
    try:
        table.numbers_at(position)
    except AmbiguousNumber:
        pass  # reading it gives the error
    except UnreadableNumber as error:
        if is_grouping or share < 0.5:
            return False
        row, problem = error.args
        raise InputError(
            f"In {table.row(row)}, column '{name}': {problem} If the column is a factor, write "
            f"C({name})."
        ) from None
    if is_grouping:
        _refuse_padded_codes(table, name)
    return True


def _refuse_padded_codes(table: DataTable, name: str) -> None:
    """The tenth class of school 1 is not its first, but a dose of 1.10 is one of 1.1."""
    cells = table.cells[table.position(name)]
    distinct = {cell for cell in pd.unique(cells) if isinstance(cell, str)}
    for cell in sorted(distinct):
        if re.fullmatch(r"\d+[.,]\d*[1-9]0+", cell) and (bare := cell.rstrip("0")) in distinct:
            advice = "Spell them alike if they are one level, and else put a letter before each"
            problem = f"'{name}' is {cell}, but {bare} elsewhere. {advice}"
            table.refuse((cells == cell).to_numpy(), problem)


def _labels(table: DataTable, name: str) -> tuple[Array, list[str], list[str]]:
    """Codes into the levels, with −1 for none. Then the levels in the data's order, if any."""
    position = table.position(name)
    cells = table.cells[position]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = [str(level).removesuffix(".0") for level in cells.cat.categories]
        return cells.cat.codes.to_numpy(), levels, levels
    codes, labels = table.labels(name)
    levels = list(map(str, labels))
    if table.labelled is None or not pd.api.types.is_numeric_dtype(cells):
        return codes, levels, []
    by_code = pd.unique(codes[np.argsort(cells.to_numpy(), kind="stable")])
    return codes, levels, [levels[code] for code in by_code if code >= 0]
