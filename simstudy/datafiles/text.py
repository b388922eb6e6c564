"""Delimited text as a grid of cells: its encoding, its separator and R's row names."""

import csv
import re
import warnings
from collections.abc import Sequence
from io import BytesIO, StringIO
from itertools import islice
from typing import NamedTuple

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simstudy.datafiles.margins import HEAD, Rows, count_notes, find_header
from simstudy.datafiles.numbers import as_text
from simstudy.datafiles.table import name_key

LONG_TEXT = 2**18  # characters
SEPARATORS = ",;\t| "
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
CODE_PAGES = ("cp1252", "cp1250", "cp1251")  # a few words can't tell more of them apart


class Dialect(NamedTuple):
    separator: str
    header: int  # the position of its row
    names: list[str]
    width: int


def likely_encoding(content: bytes, wanted: Sequence[str]) -> str:
    """Numbers say nothing of a language, while the names that the user typed rule out some."""
    if content.isascii() and b"\0" not in content:
        return "ascii"
    words = re.sub(rb"[-0-9.,;\t\r\n]{3,}", b" ", content)
    heads = {page: name_key(content[: 2**16].decode(page, "replace")) for page in CODE_PAGES}
    pages = [page for page, head in heads.items() if all(name_key(n) in head for n in wanted)]
    candidates = [*UNICODE, *(pages or CODE_PAGES)]
    found = chardet.detect(words, include_encodings=candidates, max_bytes=len(words) + 1)
    return found["encoding"] or "utf-8"


def find_dialect(text: str, wanted: Sequence[str]) -> Dialect | None:
    """The separator under which the header has the wanted names, and the rows fit it best."""
    readings = []
    for separator in SEPARATORS:
        lines = StringIO(text[: 2**22], newline="")
        try:
            rows = list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD))
        except csv.Error:
            continue
        if not (header := find_header(rows, wanted)):
            continue
        names, *below = rows[header.position :]
        below = below[: len(below) - count_notes(below)]
        has_row_names = _has_row_names(text, separator, len(names), [row for row in below if row])
        names = ["", *names] if has_row_names else names
        fits = not any(any(row[len(names) :]) for row in below)
        even = sum(len(row) >= len(names) for row in below) >= sum(map(any, below)) / 2
        is_usual = header.names > 1 and separator != " "
        merit = header.matches, even, is_usual, fits, header.names, has_row_names
        last_lines = text[-(2**16) :].splitlines()[-HEAD:]  # a note may hold many separators
        width = max(*map(len, rows), *(line.count(separator) + 1 for line in last_lines))
        readings.append((merit, Dialect(separator, header.position, names, width)))
    return max(readings, key=lambda reading: reading[0])[1] if readings else None


def read_grid(text: str, dialect: Dialect) -> pd.DataFrame:
    """Every row of the file as stripped text."""
    if len(text) > LONG_TEXT and (even := _read_evenly(text, dialect)) is not None:
        return even
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        grid = pd.read_csv(
            BytesIO(text.encode()),
            sep=dialect.separator,
            names=range(dialect.width + 1),
            index_col=False,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    return grid.apply(as_text)


def _read_evenly(text: str, dialect: Dialect) -> pd.DataFrame | None:
    """Arrow is ten times as quick as pandas, but wants rows of one length and no stray spaces."""
    if dialect.separator == " " or ' "' in text:
        return None
    names = [str(j) for j in range(len(dialect.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n") + (text[-1] != "\n"):  # as when a quote is never closed
        return None
    stripped = pa.table([*map(pc.utf8_trim_whitespace, table.columns)], names)
    return stripped.to_pandas(use_threads=False).set_axis(range(len(names)), axis=1)


def _has_row_names(text: str, separator: str, names: int, rows: Rows) -> bool:
    """R's write.table starts each row with a name of its own, and has none for that column."""
    firsts = [row[0] for row in rows]
    if {len(row) for row in rows} != {names + 1} or not any(row[-1] for row in rows):
        return False
    if len(set(firsts) - {""}) < len(rows):
        return False
    if re.search(rf'[\r\n]"{re.escape(firsts[0])}"{re.escape(separator)}', text[: 2**22]):
        return True
    # Without quotes, the extra value may be the other half of 1,5 or of 1,200.50.
    lines = [separator.join(row) for row in rows]
    has_points = any(re.search(r"\d\.\d", line) for line in lines)
    halves = {",": r"(?<![.\d])\d{1,3},\d{3}\b" if has_points else r"\d,\d", " ": r"\b\d \d{3}\b"}
    if separator in halves and all(re.search(halves[separator], line) for line in lines):
        return False
    is_counted = firsts == [str(number + 1) for number in range(len(rows))]
    return is_counted or (names > 1 and separator != ",")
