"""CSV, TSV, Parquet, Excel and Stata files, as people save them."""

import csv
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO, StringIO
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from bs4 import UnicodeDammit

from simstudy.datafiles.numbers import MISSING, NUMBER, as_text
from simstudy.datafiles.table import DataTable, name_key
from simstudy.errors import InputError, unknown_name

MOST_BYTES = 2**30
HEAD = 100  # the header must be among this many rows
SEPARATORS = ",;\t| "
ENCODINGS = ["utf-8", "windows-1252"]  # tried in order, where no byte-order mark tells
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Header(NamedTuple):
    matches: int  # how many of the wanted names it holds
    names: int
    position: int


def read_table(
    source: str | PathLike[str] | pd.DataFrame, wanted: Sequence[str] = (), sheet: str | None = None
) -> DataTable:
    """Read a table that must have the `wanted` columns; their names also locate its header."""
    if isinstance(source, pd.DataFrame):
        table = _from_frame("the data frame", source)
    else:
        table = _from_file(Path(source).expanduser(), wanted, sheet)
    table.require(wanted)
    if not len(table):
        raise InputError(f"There are no rows of data in {table.source}.")
    return table


def _from_file(path: Path, wanted: Sequence[str], sheet: str | None) -> DataTable:
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"sheet= applies to a workbook, and {path.name} is none.")
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MOST_BYTES
            content = b"" if too_large else file.read(MOST_BYTES)
        if too_large or len(content) == MOST_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB.")
        if suffix in WORKBOOKS:
            return _from_workbook(path.name, content, wanted, sheet)
        if suffix in (".parquet", ".pq"):
            return _from_frame(path.name, _numbered(pd.read_parquet(BytesIO(content))))
        if suffix == ".dta":
            return _from_stata(path.name, content)
        return _from_text(path.name, content, wanted)
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"Can't read {path}: {cause}.") from None


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    frame = _index_as_columns(frame)
    return frame.set_axis(range(1, len(frame) + 1))


def _index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _from_frame(source: str, frame: pd.DataFrame) -> DataTable:
    frame = _index_as_columns(frame)
    columns = [str(name).strip() for name in frame.columns]
    return DataTable(source, columns, frame.set_axis(range(len(columns)), axis=1))


def _from_stata(source: str, content: bytes) -> DataTable:
    codes, labelled = (
        _from_frame(source, _numbered(pd.read_stata(BytesIO(content), convert_categoricals=named)))
        for named in (False, True)
    )
    return DataTable(source, codes.columns, codes.cells, labelled.cells)


def _from_workbook(
    source: str, content: bytes, wanted: Sequence[str], sheet: str | None
) -> DataTable:
    options = {"header": None, "dtype": object, "keep_default_na": False}
    sheets = pd.read_excel(BytesIO(content), sheet_name=None, engine="calamine", **options)
    if sheet is not None:
        chosen = [name for name in sheets if name_key(name) == name_key(sheet)]
        if not chosen:
            raise InputError(f"{source}: {unknown_name('sheet', sheet, sheets)}")
        sheets = {chosen[0]: sheets[chosen[0]]}
    grids = {name: grid.apply(as_text) for name, grid in sheets.items() if len(grid)}
    headers = {
        name: header
        for name, grid in grids.items()
        if (header := _find_header(grid.head(HEAD).to_numpy().tolist(), wanted))
    }
    if not headers:
        raise _no_header(source)
    most = max(header.matches for header in headers.values())
    best = [name for name, header in headers.items() if header.matches == most]
    if len(best) > 1 and most == len(set(map(name_key, wanted))):
        raise InputError(
            f"Several sheets of {source} fit: {', '.join(best)}. Name one with sheet=."
        )
    grid, position = grids[best[0]], headers[best[0]].position
    return _below_header(source, grid.iloc[position], grid.iloc[position + 1 :])


def _from_text(source: str, content: bytes, wanted: Sequence[str]) -> DataTable:
    if not content:
        raise _no_header(source)
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{source} is not text. Save it as CSV, TSV, Parquet, Excel or Stata.")
    readings = []
    for separator in SEPARATORS:
        lines = StringIO(text[: 2**22], newline="")
        try:
            rows = list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD))
        except csv.Error:
            continue
        if header := _find_header(rows, wanted):
            names, *below = rows[header.position :]
            fits = not any(any(row[len(names) :]) for row in below)
            even = sum(len(row) >= len(names) for row in below) >= sum(map(any, below)) / 2
            merit = (
                header.matches,
                even,
                header.names > 1 and separator != " ",
                fits,
                header.names,
            )
            readings.append((merit, separator, header.position, names, max(map(len, rows))))
    if not readings:
        raise _no_header(source)
    _, separator, position, names, width = max(readings, key=lambda reading: reading[0])
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        grid = pd.read_csv(
            BytesIO(text.encode()),
            sep=separator,
            names=range(width + 1),
            index_col=False,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    table = _below_header(source, names, grid.iloc[position + 1 :].apply(as_text))
    return replace(table, semicolons=separator == ";")


def _find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Header | None:
    """The row with most of the wanted names, or else the fullest before the numbers begin."""
    keys, candidates, in_data = set(map(name_key, wanted)), [], False
    for position, row in enumerate(rows):
        cells = [name_key(cell) for cell in row]
        numbers = sum(bool(re.fullmatch(NUMBER, cell)) for cell in cells)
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


def _below_header(source: str, header: Sequence[str], body: pd.DataFrame) -> DataTable:
    """The table under a header, without empty rows. `body` is text, indexed from 0 in the file."""
    names = [name.strip() for name in header]
    filled = (body != "").to_numpy(bool)
    table = DataTable(source, names, body.iloc[:, : len(names)].set_axis(body.index + 1))
    table.refuse(
        filled[:, len(names) :].any(axis=1),
        "there are more values than column names; look for row names, or a stray separator",
    )
    return table.select(filled.any(axis=1))


def _no_header(source: str) -> InputError:
    return InputError(f"{source} has no row of column names above its data.")
