"""Numbers as people and programs spell them. What could be read in two ways is refused."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.arrays import Array

LONG = 5000  # rows
NUMBER = r"[+-]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
MISSING = r"|na|n/a|#n/a|<na>|-?nan|null|none|missing|-|–|—|\.[a-z]?"  # Stata has . and .a to .z
GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 or 1.234: a fraction, or thousands?
# Separators of thousands, with the decimal marks that go with each.
GROUPINGS = {",": ".", ".": ",", " '’": ".,"}
CURRENCY = r"[a-z]{0,2}\$|[€£¥￥₹₩₽₺₪]|usd|eur|gbp|chf|jpy|sek|nok|dkk|pln|kr\.?|zł|kč"
# A number as a spreadsheet formats it: ($1,200.50), -5%, 1.200,50 € or 290.36-.
FORMATTED = (
    rf"(?P<sign>[-+(]?) *(?P<before>{CURRENCY}|) *(?P<inner_sign>[-+(]?) *"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?|-)(?P<inner_end>[-)]?) *"
    rf"(?P<after>{CURRENCY}|%|)(?P<end>[-)]?)"
)
# As R, forms and the spreadsheets of several languages write 1 and 0.
TRUTH_WORDS = [
    tuple(pair.split("/"))
    for pair in (
        *("true/false", "t/f", "yes/no", "y/n", "wahr/falsch", "ja/nein", "vrai/faux", "oui/non"),
        *("verdadero/falso", "sí/no", "si/no", "vero/falso", "sì/no", "verdadeiro/falso"),
        *("sim/não", "waar/onwaar", "ja/nee", "sant/falskt", "ja/nej", "prawda/fałsz", "tak/nie"),
        *("pravda/nepravda", "ano/ne", "истина/ложь", "да/нет"),
    )
]
_PLAIN_SIGNS = {
    **dict.fromkeys(map(ord, "\u00a0\u2009\u202f"), " "),
    ord("−"): "-",
    **{code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)},  # full-width forms
}


class UnreadableNumber(ValueError):
    """Holds the position of a cell, and what is wrong with it."""


class AmbiguousNumber(UnreadableNumber):
    """It is a number, but could be either of two."""


@dataclass(frozen=True)
class Context:
    """What the rest of a file says about how its numbers are spelled."""

    separator: str
    marks: Callable[[], set[str]]  # the `decimal_marks` of all its columns


def as_text(column: pd.Series) -> pd.Series:
    """Every cell as stripped text; an empty cell is ''."""
    return column.astype(str).where(column.notna(), "").str.strip()


def is_numeric(cell: object) -> bool:
    """Whether one cell has the form of a number, whichever number that is."""
    text = str(cell).translate(_PLAIN_SIGNS).strip().lower()
    return bool(re.fullmatch(f"{NUMBER}|(?=.*[0-9]){FORMATTED}", text))


def decimal_marks(column: pd.Series, separator: str) -> set[str]:
    """The marks that some cell can only have as a decimal mark."""
    text = _normalised(column[~_is_stored_as_number(column)])
    text = text.str.replace(f"{CURRENCY}|[%() ]", "", regex=True)
    numbers = text[text.str.fullmatch(NUMBER)]
    is_sure = ~numbers.str.fullmatch(GROUPED)
    if separator == ",":
        is_sure |= numbers.str.contains(".", regex=False)
    grouped = {".": r".*,[0-9]{3}\.[0-9]+", ",": r".*\.[0-9]{3},[0-9]+"}
    return {
        mark
        for mark, pattern in grouped.items()
        if numbers[is_sure].str.contains(mark, regex=False).any()
        or text.str.fullmatch(pattern).any()
    }


def parse_numbers(column: pd.Series, context: Context) -> Array:
    """NaN stands for a missing value. 5% is 0.05, as in the spreadsheet that wrote it."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(float, na_value=np.nan))
    stored = _is_stored_as_number(column)
    if len(column) > LONG and not stored.any():
        return _from_long_text(column, context)
    beside = column[stored].to_numpy(float)
    numbers = _from_text(
        column.astype(object).where(~stored, ""), beside[beside == beside], context
    )
    numbers[stored] = beside
    return numbers


def truth_values(column: pd.Series) -> Array | None:
    """1 and 0, if the column holds one pair of words such as yes and no, and nothing else."""
    codes, distinct = pd.factorize(column)
    if len(distinct) > 30:
        return None
    text = _normalised(pd.Series(distinct, dtype=object))
    words = set(text[~text.str.fullmatch(f"(?:{MISSING}|0|1)")])
    for yes, no in TRUTH_WORDS if words else ():
        if words <= {yes, no}:
            values = {yes: 1.0, no: 0.0, "1": 1.0, "0": 0.0}
            by_code = np.array([*(values.get(word, np.nan) for word in text), np.nan])
            return np.asarray(by_code[codes])
    return None


def _is_stored_as_number(column: pd.Series) -> Array:
    """A workbook or a DataFrame can hold numbers and text in one column."""
    if pd.api.types.infer_dtype(column) == "string":
        return np.zeros(len(column), bool)
    return np.array([isinstance(cell, Real) for cell in column], bool)


def _from_long_text(column: pd.Series, context: Context) -> Array:
    """Most long columns hold plain numbers, or few distinct cells."""
    with suppress(pa.ArrowException):
        cells = pa.array(column, pa.large_string())
        cells = pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells)
        cells[:LONG].cast(pa.float64())  # it is slow to fail, so it may do so on a part
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        marked = cells.filter(pc.match_substring(cells, "."))
        for some in (marked[:LONG], marked):  # the first few mostly tell
            if not pc.all(pc.match_substring_regex(some, f"^{GROUPED}$")).as_py():
                return np.asarray(numbers)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    try:
        return np.asarray(
            _from_text(pd.Series(distinct, dtype=object), np.empty(0), context)[codes]
        )
    except UnreadableNumber as error:
        raise type(error)(int((codes == error.args[0]).argmax()), error.args[1]) from None


def _from_text(column: pd.Series, beside: Array, context: Context) -> Array:
    """`beside` holds the values of the column's cells that are stored as numbers."""

    def refuse(bad: pd.Series, problem: str, error: type[Exception] = UnreadableNumber) -> None:
        if bad.any():
            position = int(bad.to_numpy().argmax())
            raise error(position, f"'{str(column.iloc[position])[:60]}' {problem}")

    text, unit, is_mark_known = _normalised(column), "", False
    missing = text.str.fullmatch(f"(?:{MISSING})")
    if not text[~missing].str.fullmatch(NUMBER).all():
        if (truths := truth_values(column)) is not None:
            return truths
        text, unit = _unformatted(text.where(~missing, ""), beside, refuse)
        text, is_mark_known = _ungrouped(text)
        refuse(~missing & ~text.str.fullmatch(NUMBER), "is not a plain number.")
    text = text.where(~missing, "nan")
    commas, points = (text.str.contains(mark, regex=False) for mark in ",.")
    if commas.any() and points.any():
        # Beside 950.25, 2,000 has thousands. Beside 1.5, it may be a slip for 2.000.
        is_large = np.abs(_floats(text[points])).max() >= 100
        if not (is_large and decimal_marks(text, context.separator) == {"."}):
            rarer = commas if commas.sum() <= points.sum() else points
            refuse(rarer, "has another decimal mark than the rest of its column.")
        text, is_mark_known = text.str.replace(",", ""), True
    marked = commas | points
    if marked.any() and not is_mark_known and text[marked].str.fullmatch(GROUPED).all():
        mark = "," if commas.any() else "."
        others = np.abs(np.concatenate([_floats(text[~marked & ~missing]), beside]))
        thousands = _marks_thousands(mark, text[marked], others.max(initial=0), unit, context)
        if thousands is None:
            advice = "Save numbers without separators of thousands, or with a fourth decimal."
            refuse(marked, f"could mean thousands. {advice}", AmbiguousNumber)
        if thousands:
            text = text.str.replace(mark, "")
    return _floats(text.where(missing, text + "e-2") if unit == "%" else text)


def _floats(text: pd.Series) -> Array:
    return np.array(text.str.replace(",", ".").tolist(), float)


def _marks_thousands(
    mark: str, marked: pd.Series, whole: float, unit: str, context: Context
) -> bool | None:
    """For a column with nothing but the likes of 1,234 and numbers up to `whole`.

    None if nothing tells.
    """
    shown = context.marks() or ({"."} if unit in ("$", "£", "usd", "gbp") else set())
    if mark in shown:
        return False
    # No format writes 500 without decimals, and 1,500 with needless ones.
    is_round = 10 <= whole < 1000 and marked.str.endswith("00").any()
    if mark == ",":
        return True if shown or is_round else None
    if shown:  # semicolons go with decimal commas, and so with points between thousands
        return True if is_round or (context.separator == ";" and whole < 1000) else None
    largest = np.abs(_floats(marked)).max()
    looks_grouped = largest < whole < 1000 and whole >= min(100, 10 * largest)  # 379 beside 1.023
    if context.separator == ";" or looks_grouped:
        return True if is_round else None
    return False


def _unformatted(
    text: pd.Series, beside: Array, refuse: Callable[[pd.Series, str], None]
) -> tuple[pd.Series, str]:
    """Without the column's one currency or percent sign, which is also given, and with a minus
    for an accountant's brackets. A cell of no known format stays as it is."""
    parts = text.str.extract(f"^{FORMATTED}$").fillna("")
    units = parts["before"] + parts["after"]
    signs = parts["sign"] + parts["inner_sign"] + parts["inner_end"] + parts["end"]
    is_dash = parts["digits"] == "-"  # $ - is how a currency format shows 0
    known = (parts["digits"] != "") & signs.isin(["", "+", "-", "()"]) & ~(is_dash & (units == ""))
    known &= (parts["before"] == "") | (parts["after"] == "")
    bracketed = known & (signs == "()")
    are_all = bracketed.equals(text != "") and not len(beside)
    if are_all or text.str.startswith("-").any():
        refuse(bracketed & (units == ""), "may be negative, or only stand in brackets.")
    unit = next(iter(units[known & (units != "")].mode()), "")
    refuse(known & ~units.isin(["", unit]), f"has another unit than the {unit} of its column.")
    if unit == "%":
        bare = (units == "") & (known | text.str.fullmatch(NUMBER)) & (text != "0")
        refuse(bare, "lacks the % that others in its column have.")
    digits = parts["digits"].where(~is_dash, "0")
    return text.where(~known, digits.where(~signs.isin(["-", "()"]), "-" + digits)), unit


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
    cells = as_text(column).tolist()
    plain = [(cell if cell.isascii() else cell.translate(_PLAIN_SIGNS)).lower() for cell in cells]
    return pd.Series(plain, column.index, object)
