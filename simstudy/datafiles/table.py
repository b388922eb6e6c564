"""A user's table, whose columns are picked by name and whose rows are named as in the file."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from simstudy.arrays import Array
from simstudy.datafiles.numbers import (
    LONG,
    AmbiguousNumber,
    Context,
    UnreadableNumber,
    as_text,
    decimal_marks,
    is_numeric,
    parse_numbers,
    truth_values,
)
from simstudy.errors import InputError, unknown_name
from simstudy.validation import validated_each

HARD_SPACES = "[\u00a0\u2009\u202f]"  # which come with pasted text, and look like any other


def name_key(name: object) -> str:
    """What a column's name is matched by: letter case and spacing don't count."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


@dataclass(frozen=True)
class DataTable:
    source: str  # as messages name it
    columns: Sequence[str]
    cells: pd.DataFrame  # columns by position; the index holds the names of the rows
    labelled: pd.DataFrame | None = None  # the same with Stata's value labels for its codes
    separator: str = ""  # between the values of a text file
    encoding: str = ""  # of a text file that has more than ASCII
    notes: Sequence[str] = ()  # sentences on the rows that were taken for no data
    is_typed_in: bool = False  # text or a workbook, which spell a missing value in letters

    def __len__(self) -> int:
        return len(self.cells)

    def row(self, position: int) -> str:
        """As in "row 7 of data.csv", counted as a spreadsheet counts, header included."""
        return f"row {self.cells.index[position]} of {self.source}"

    def require(self, names: Sequence[str]) -> None:
        """Report every column that isn't there, at once."""
        validated_each(zip(names, names, strict=True), lambda name, _: self.position(name))

    def position(self, name: str) -> int:
        exact = [i for i, column in enumerate(self.columns) if column == name]
        found = exact or [i for i, c in enumerate(self.columns) if name_key(c) == name_key(name)]
        if not found:
            problem = unknown_name("column", name, filter(None, self.columns[:50]))
            if self.encoding and not f"{name}{self.columns}".isascii():
                problem += (
                    f" The file was read as {self.encoding}. If its names are garbled, give "
                    "another encoding=, such as encoding=cp1250."
                )
            raise InputError(f"{self.source}: {problem}")
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns called '{name}'.")
        return found[0]

    def numbers(self, name: str) -> Array:
        """A column as floats, with NaN where a value is missing. Infinities are kept."""
        try:
            return self.numbers_at(self.position(name))
        except UnreadableNumber as error:
            raise self._unreadable(name, *error.args) from None

    def fitted_numbers(self, name: str, endless: bool = False) -> Array:
        """As `numbers`, for a fit: what may be no missing value, or is infinite, is refused."""
        numbers = self.numbers(name)
        self.refuse(np.isinf(numbers) & (not endless), f"'{name}' is infinite")
        self._refuse_dashes_for_zeros(name, numbers)
        return numbers

    def numbers_at(self, position: int, lenient: Array | None = None) -> Array:
        """As `numbers`, but raises `UnreadableNumber`. In `lenient` rows, text is missing."""
        column = self.cells[position]
        if lenient is not None and lenient.any():
            is_text = lenient.copy()
            is_text[lenient] = [not is_numeric(cell) for cell in column[lenient]]
            return self._parsed(column.astype(object).where(~is_text, ""))
        if position not in self._numbers:
            self._numbers[position] = self._parsed(column)
        return self._numbers[position]

    def has_numbers(self, name: str) -> bool:
        """Whether any of a column's first cells is one, so that it is more than labels."""
        column = self.cells[self.position(name)].head(1000)
        return any(map(is_numeric, column)) or truth_values(column) is not None

    def percentages(self, names: Sequence[str]) -> list[str]:
        """A sentence on each of these columns whose numbers were divided by 100."""
        cells = {name: as_text(self.cells[self.position(name)].head(1000)) for name in names}
        return [
            f"In '{name}', 5% is read as 0.05."
            for name, text in cells.items()
            if any(cell.endswith("%") and is_numeric(cell) for cell in text)
        ]

    def labels(self, name: str) -> tuple[Array, list[Any]]:
        """A column as codes into its sorted distinct values; the code of an empty cell is −1.

        The values are numbers if all of them are, and otherwise text. NA is empty among numbers,
        and among text a label like another.
        """
        if name not in self._labels:
            self._labels[name] = self._labels_of(name)
        codes, values = self._labels[name]
        return codes.copy(), values.copy()

    def _labels_of(self, name: str) -> tuple[Array, list[Any]]:
        column = (self.cells if self.labelled is None else self.labelled)[self.position(name)]
        codes, distinct = pd.factorize(column)
        if len(distinct) > LONG and as_text(pd.Series(distinct)).str.fullmatch("[0-9]{1,15}").all():
            whole, ranks = np.unique(distinct.astype(np.int64), return_inverse=True)  # as for ids
            return np.append(ranks, -1)[codes], whole.tolist()
        cells = pd.Series(np.asarray(distinct, object), dtype=object)
        texts = as_text(cells).str.normalize("NFC").str.replace(HARD_SPACES, " ", regex=True)
        values: list[Any] = [text or None for text in texts]
        try:
            numbers = self._parsed(cells)
        except AmbiguousNumber as error:
            code, problem = error.args
            raise self._unreadable(name, int((codes == code).argmax()), problem) from None
        except UnreadableNumber:
            numbers = np.full(len(texts), np.nan)
        given = ~texts.str.fullmatch(r"(?i)|na|#?n/a|nan|\.").to_numpy(bool)
        is_exact = np.abs(numbers[given]) < 2**53  # long identifiers would merge as floats
        if given.any() and is_exact.all() and truth_values(texts) is None:
            values = [None if x != x else int(x) if x.is_integer() else x for x in numbers.tolist()]
        ordered = sorted(set(values) - {None})
        rank = {value: index for index, value in enumerate(ordered)}
        ranks = np.array([*(rank.get(value, -1) for value in values), -1])[codes]
        self._refuse_stray_spellings(name, ranks, ordered)
        return ranks, ordered

    def complete(self, names: Sequence[str], endless: Sequence[str] = ()) -> tuple[Self, int]:
        """The rows that have a number in each of these columns, and how many were left out.

        Only the `endless` columns may hold infinities.
        """
        self.require(names)
        kept = np.ones(len(self), bool)
        for name in names:
            kept &= ~np.isnan(self.fitted_numbers(name, name in endless))
        if not kept.any():
            raise InputError(f"No row of {self.source} has a value in each of: {', '.join(names)}.")
        return self.select(kept), int((~kept).sum())

    def select(self, kept: Array) -> Self:
        if kept.all():
            return self
        labelled = None if self.labelled is None else self.labelled[kept]
        return replace(self, cells=self.cells[kept], labelled=labelled)

    def refuse(self, bad: Array, problem: str) -> None:
        """If any row is marked as bad, raise an error that names the first."""
        if count := int(bad.sum()):
            others = f" (and in {count - 1:,} more)" if count > 1 else ""
            raise InputError(f"In {self.row(int(bad.argmax()))}{others}, {problem}.")

    def _unreadable(self, name: str, position: int, problem: str) -> InputError:
        return InputError(f"In {self.row(position)}, column '{name}': {problem}")

    def _refuse_dashes_for_zeros(self, name: str, numbers: Array) -> None:
        """Accountants write 0 as a dash. A column near 0 that has no other zero may be theirs."""
        missing = np.isnan(numbers)
        sizes = np.abs(numbers[~missing])
        if missing.any() and len(sizes) and 0 < sizes.min() <= np.ptp(numbers[~missing]):
            dashes = as_text(self.cells[self.position(name)]).isin(["-", "–", "—"]).to_numpy()
            self.refuse(dashes, f"'{name}' has a dash, which may mean 0 or missing. Write 0 or NA")

    def _refuse_stray_spellings(self, name: str, codes: Array, labels: Sequence[Any]) -> None:
        """A rare COX among many Cox is a slip, while a and A may well be two labels."""
        counts = np.bincount(codes[codes >= 0], minlength=len(labels))
        commonest: dict[str, int] = {}
        for code in np.argsort(-counts, kind="stable").tolist():
            if isinstance(label := labels[code], str):
                usual = commonest.setdefault(name_key(label).rstrip("."), code)
                if 2 * counts[code] < counts[usual]:
                    problem = f"'{name}' is '{label[:60]}', but '{labels[usual][:60]}' elsewhere"
                    self.refuse(codes == code, f"{problem}. Spell them alike, or more unlike")

    def _parsed(self, column: pd.Series) -> Array:
        return parse_numbers(column, Context(self.separator, lambda: self._decimal_marks))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        columns = (column for _, column in self.cells.head(1000).items())
        return {mark for column in columns for mark in decimal_marks(column, self.separator)}

    @cached_property
    def _numbers(self) -> dict[int, Array]:
        """The columns that have been parsed."""
        return {}

    @cached_property
    def _labels(self) -> dict[str, tuple[Array, list[Any]]]:
        return {}
