"""The rows around a table's data: its header, a row of units below that, and notes at the end."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import pandas as pd

from simstudy.datafiles.numbers import MISSING, NUMBER, looks_numeric
from simstudy.datafiles.table import name_key

Rows: TypeAlias = Sequence[Sequence[str]]

HEAD = 100  # the header must be among this many rows, and notes among as many at the end
NOTE = re.compile(
    r"(?i)\W*(data )?(sources?|notes?|n\.?b\.?|quellen?|anmerkung(en)?|hinweis|fuente|fonte|bron"
    r"|notas?|remarques?|zdroj|źródło|источник|примечание)(\(s\))?\s*:|```|©|\(\d+ rows?\b"
)


class Header(NamedTuple):
    matches: int  # how many of the wanted names it holds
    names: int
    position: int


def find_header(rows: Rows, wanted: Sequence[str]) -> Header | None:
    """The row with most of the wanted names, or else the fullest before the numbers begin."""
    keys, candidates, in_data = set(map(name_key, wanted)), [], False
    for position, row in enumerate(rows):
        cells = [name_key(cell) for cell in row]
        numbers = sum(bool(re.fullmatch(NUMBER, cell.strip("$€£% "))) for cell in cells)
        names = sum(not re.fullmatch(MISSING, cell) for cell in cells) - numbers
        in_data = in_data or bool(numbers)
        matches = len(keys.intersection(cells))
        if matches or (names and not in_data):
            candidates.append(Header(matches, names, position))
    # Of equals the first is the header, unless it is a lone text such as a title.
    return max(
        candidates,
        key=lambda h: (h.matches, h.names, h.position * (1 if h.names == 1 > h.matches else -1)),
        default=None,
    )


def count_notes(rows: Rows) -> int:
    """How many of these last rows of a table are notes, and empty rows among them."""
    count = 0
    for position in range(len(rows) - 1, 0, -1):
        filled = [cell for cell in rows[position] if cell]
        if not filled:
            continue
        if _opens_a_note(rows, position):
            count = len(rows) - position
        elif looks_numeric(pd.Series(filled)).any():
            break
    return count


def _opens_a_note(rows: Rows, position: int) -> bool:
    first, *others = rows[position]
    if any(row and row[0] == first for row in rows[:position]):  # a label, then
        return False
    if NOTE.match(first):
        return not NOTE.match(next(iter(rows[0]), ""))
    words = re.findall(r"[^\W\d]{2,}", first)
    stands_apart = not any(rows[position - 1]) and all(map(any, rows[:2])) and len(words) > 1
    is_prose = len(words) > 2 or bool(words and re.search(r"^[#*†]|:\s", first))
    # Separators in a sentence cut it into cells, but it remains the only row without a number.
    is_alone = not any(others) or (stands_apart and not looks_numeric(pd.Series(others)).any())
    return is_alone and (is_prose or stands_apart) and _has_numbers(rows[:position])


def holds_units(rows: Rows) -> bool:
    """Whether the first of a table's rows has only the likes of kg, (cm) or ---, over numbers."""
    first, *below = rows
    marks = []
    for column, cell in enumerate(first):
        if cell and not re.fullmatch(r"[-–—:=]+|[(\[][^\W\d%$€£°].*[)\]]|[(\[][%$€£°].*", cell):
            is_word = re.fullmatch(r"[^\d<>]+[23]?", cell) and not re.fullmatch(
                MISSING, cell.lower()
            )
            if not (is_word and _has_numbers([row[column : column + 1] for row in below])):
                return False
        marks += [cell] if cell else []
    return len(marks) > 1 or any(mark[0] in "([" for mark in marks)


def _has_numbers(rows: Rows) -> bool:
    return bool(
        looks_numeric(pd.Series([cell for row in rows for cell in row], dtype=object)).any()
    )
