"""The rows around a table's data: its header, a row of units below that, and notes at the end."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from simstudy.datafiles.numbers import MISSING, is_numeric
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
        numbers = sum(map(is_numeric, cells))
        names = sum(not re.fullmatch(MISSING, cell) for cell in cells) - numbers
        in_data = in_data or bool(numbers)
        matches = len(keys.intersection(cells))
        if matches or (names and not in_data and not NOTE.match(cells[0])):
            candidates.append(Header(matches, names, position))
    # Of equals the first is the header, unless it is a lone text above numbers, such as a title.
    return max(
        candidates,
        key=lambda h: (h.matches, h.names, h.position * (1 if _is_lone(h) and in_data else -1)),
        default=None,
    )


def _is_lone(header: Header) -> bool:
    return header.names == 1 and not header.matches


def count_notes(rows: Rows) -> int:
    """How many of these last rows of a table are notes, and empty rows among them."""
    count = 0
    for position in range(len(rows) - 1, 0, -1):
        filled = [cell for cell in rows[position] if cell]
        if not filled:
            continue
        if _opens_a_note(rows, position):
            count = len(rows) - position
        elif any(map(is_numeric, filled)):
            break
    return count


def _opens_a_note(rows: Rows, position: int) -> bool:
    column, text = next((j, cell) for j, cell in enumerate(rows[position]) if cell)
    others, before = rows[position][column + 1 :], rows[:position]
    above = [row[column] for row in before if any(row[column : column + 1])]
    if text in above or any(map(NOTE.match, above[:1])):  # a label, then
        return False
    if NOTE.match(text):
        return True
    words = re.findall(r"[^\W\d]{2,}", text)
    is_prose = len(words) > 2 or bool(words and re.search(r"^[#*†]|:\s", text))
    filled = [any(row) for row in before]
    stands_apart = not filled[-1] and filled == sorted(filled, reverse=True)
    if not any(others):
        return (is_prose or (stands_apart and len(words) > 1)) and _has_numbers(before)
    # Separators cut a sentence into cells, so only its place tells it from a row with a long label.
    return is_prose and (stands_apart or (bool(above) and all(map(is_numeric, above))))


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
    return any(is_numeric(cell) for row in rows for cell in row)
