"""Numbers as people and programs spell them. What could be read in two ways is refused."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from simstudy.arrays import Array

NUMBER = r"[+-]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
MISSING = r"|na|n/a|#n/a|<na>|-?nan|null|none|missing|-|–|—|\.[a-z]?"  # Stata has . and .a to .z
GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 or 1.234: a fraction, or thousands?


class UnreadableNumber(ValueError):
    """Holds the position of a cell, and what is wrong with it."""


def as_text(column: pd.Series) -> pd.Series:
    """Every cell as stripped text; an empty cell is ''."""
    return column.astype(str).where(column.notna(), "").str.strip()


def shows_decimal_comma(column: pd.Series) -> bool:
    """Whether some cell can only be a number with a decimal comma."""
    text = _normalised(column)
    commas = text[text.str.contains(",", regex=False)]
    return bool((commas.str.fullmatch(NUMBER) & ~commas.str.fullmatch(GROUPED)).any())


def parse_numbers(column: pd.Series, file_has_decimal_comma: Callable[[], bool]) -> Array:
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    text = _normalised(column).replace({"true": "1", "false": "0"})
    missing = text.str.fullmatch(f"(?:{MISSING})")

    def refuse(bad: pd.Series, problem: str) -> None:
        if bad.any():
            position = int(bad.to_numpy().argmax())
            raise UnreadableNumber(position, f"'{str(column.iloc[position])[:60]}' {problem}")

    refuse(~missing & ~text.str.fullmatch(NUMBER), "is not a plain number.")
    commas, points = (~missing & text.str.contains(mark, regex=False) for mark in ",.")
    if commas.any() and points.any():
        rarer = commas if commas.sum() <= points.sum() else points
        refuse(rarer, "has another decimal mark than the rest of its column.")
    marked = commas | points
    if marked.any() and text[marked].str.fullmatch(GROUPED).all():
        # The column doesn't tell, so the rest of the file must speak for a decimal mark.
        advice = "Save numbers with a decimal point and no thousands separator."
        refuse(points if file_has_decimal_comma() else commas, f"could mean thousands. {advice}")
    return np.array(text.where(~missing, "nan").str.replace(",", ".").tolist(), float)


def _normalised(column: pd.Series) -> pd.Series:
    return as_text(column).str.lower().str.replace("−", "-")
