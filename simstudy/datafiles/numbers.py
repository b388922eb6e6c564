"""Numbers as people and programs spell them. What could be read in two ways is refused."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from simstudy.arrays import Array

NUMBER = r"[+-]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
MISSING = r"|na|n/a|#n/a|<na>|-?nan|null|none|missing|-|–|—|\.[a-z]?"  # Stata has . and .a to .z
GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 or 1.234: a fraction, or thousands?
# Separators of thousands, with the decimal marks that go with each.
GROUPINGS = {",": ".", ".": ",", " '’": ".,"}


class UnreadableNumber(ValueError):
    """Holds the position of a cell, and what is wrong with it."""


class AmbiguousNumber(UnreadableNumber):
    """It is a number, but could be either of two."""


def as_text(column: pd.Series) -> pd.Series:
    """Every cell as stripped text; an empty cell is ''."""
    return column.astype(str).where(column.notna(), "").str.strip()


def decimal_marks(column: pd.Series) -> set[str]:
    """The marks that some cell can only have as a decimal mark."""
    text = _normalised(column)
    sure = text[text.str.fullmatch(NUMBER) & ~text.str.fullmatch(GROUPED)]
    grouped = {".": r".*,[0-9]{3}\.[0-9]+", ",": r".*\.[0-9]{3},[0-9]+"}
    return {
        mark
        for mark, pattern in grouped.items()
        if sure.str.contains(mark, regex=False).any() or text.str.fullmatch(pattern).any()
    }


def parse_numbers(column: pd.Series, file_marks: Callable[[], set[str]], semicolons: bool) -> Array:
    """`file_marks` gives the file's `decimal_marks`, and `semicolons` tells of its separator."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    text = _normalised(column).replace({"true": "1", "false": "0"})
    missing = text.str.fullmatch(f"(?:{MISSING})")
    text, is_mark_known = _ungrouped(text)

    def refuse(bad: pd.Series, problem: str, error: type[Exception] = UnreadableNumber) -> None:
        if bad.any():
            position = int(bad.to_numpy().argmax())
            raise error(position, f"'{str(column.iloc[position])[:60]}' {problem}")

    refuse(~missing & ~text.str.fullmatch(NUMBER), "is not a plain number.")
    commas, points = (~missing & text.str.contains(mark, regex=False) for mark in ",.")
    if commas.any() and points.any():
        rarer = commas if commas.sum() <= points.sum() else points
        refuse(rarer, "has another decimal mark than the rest of its column.")
    marked = commas | points
    numbers = np.array(text.where(~missing, "nan").str.replace(",", ".").tolist(), float)
    if not marked.any() or is_mark_known or not text[marked].str.fullmatch(GROUPED).all():
        return numbers
    # The column doesn't tell, so the rest of the file must. Semicolons go with decimal commas.
    mark, shown = "," if commas.any() else ".", file_marks()
    whole = np.abs(numbers[~marked & ~missing]).max(initial=0)
    if shown == {","} and mark == "." and semicolons and whole < 1000:
        return np.where(marked, np.round(1000 * numbers), numbers)
    looks_grouped = np.abs(numbers[marked]).max() < whole < 1000  # as 379 beside 1.023
    usual = mark == "." and not (shown or semicolons or looks_grouped)
    if not (usual or mark in shown):
        advice = "Save numbers without separators of thousands, or with a fourth decimal."
        refuse(marked, f"could mean thousands. {advice}", AmbiguousNumber)
    return numbers


def _ungrouped(text: pd.Series) -> tuple[pd.Series, bool]:
    """Without separators of thousands, if a cell such as 1,234.5 proves them and all others fit.

    Also gives whether that settles the decimal mark.
    """
    odd = text[~text.str.fullmatch(f"(?:{NUMBER}|{MISSING})")]
    for separators, marks in GROUPINGS.items() if len(odd) else ():
        grouped = rf"[+-]?[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+(?:[{marks}][0-9]+)?"
        separated = text.str.contains(f"[0-9][{separators}]|[{separators}][0-9]")
        if odd.str.fullmatch(grouped).all() and text[separated].str.fullmatch(grouped).all():
            return text.str.replace(f"[{separators}]", "", regex=True), len(marks) == 1
    return text, False


def _normalised(column: pd.Series) -> pd.Series:
    text = as_text(column).str.replace("[\u00a0\u2009\u202f]", " ", regex=True)
    return text.str.lower().str.replace("−", "-")
