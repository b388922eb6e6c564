"""CSV, TSV, Parquet, Excel and Stata files, as people save them."""

import bz2
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path, PurePath
from typing import Any
from zipfile import ZipFile

import pandas as pd

from simstudy.datafiles.margins import HEAD, count_notes, find_header, holds_units
from simstudy.datafiles.numbers import as_text
from simstudy.datafiles.table import DataTable, name_key
from simstudy.datafiles.text import find_dialect, likely_encoding, read_grid
from simstudy.datafiles.totals import without_totals
from simstudy.errors import InputError, unknown_name

MOST_BYTES = 2**30
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET, STATA = (".parquet", ".pq"), (".dta",)
PADDING = re.compile(r'(?<!\0)\0+(?=[,;\t|"\r\n]|$)')  # of exports with fields of a fixed width
UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_table(
    source: str | PathLike[str] | pd.DataFrame,
    wanted: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> DataTable:
    """Read a table that must have the `wanted` columns; their names also locate its header.

    Rows that are no data are left out, and the table's `notes` say so: show them to the user.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame("the data frame", source)
    else:
        table = _from_file(Path(source).expanduser(), wanted, sheet, encoding)
    table.require(wanted)
    if not len(table):
        raise InputError(f"There are no rows of data in {table.source}.")
    return without_totals(table, wanted)


def _from_file(
    path: Path, wanted: Sequence[str], sheet: str | None, encoding: str | None
) -> DataTable:
    try:
        suffix, content = _unpacked(path)
        if sheet is not None and suffix not in WORKBOOKS:
            raise InputError(f"sheet= applies to a workbook, and {path.name} is none.")
        if encoding is not None and suffix in (*WORKBOOKS, *PARQUET, *STATA):
            raise InputError(f"encoding= applies to a text file, and {path.name} is none.")
        if suffix in WORKBOOKS:
            return _from_workbook(path.name, content, wanted, sheet)
        if suffix in PARQUET:
            return _from_frame(path.name, _numbered(pd.read_parquet(BytesIO(content))))
        if suffix in STATA:
            return _from_stata(path.name, content)
        return _from_text(path.name, content, wanted, encoding)
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"Can't read {path}: {cause}.") from None


def _unpacked(path: Path) -> tuple[str, bytes]:
    """The suffix that tells the format, and the bytes."""
    name, suffix = PurePath(path), path.suffix.lower()
    if path.stat().st_size > MOST_BYTES:
        raise _too_large(path)
    if suffix == ".zip":
        with ZipFile(path) as archive:
            member = _only_member(path.name, archive)
            name, file = PurePath(member), archive.open(member)
    elif suffix in UNPACKERS:
        name, file = PurePath(path.stem), UNPACKERS[suffix](path)
    else:
        file = path.open("rb")
    with file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise _too_large(path)
    return name.suffix.lower(), content


def _only_member(source: str, archive: ZipFile) -> str:
    files = [member.filename for member in archive.infolist() if not member.is_dir()]
    shown = [name for name in files if not PurePath(name).name.startswith(".")]  # macOS adds some
    if len(shown) != 1:
        raise InputError(f"{source} holds {len(shown)} files. Unpack it, and name one of them.")
    return shown[0]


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
    codes = pd.read_stata(BytesIO(content), convert_categoricals=False)
    with pd.read_stata(BytesIO(content), iterator=True) as reader:
        # To Stata, two codes with one label are two values. pandas needs them named apart.
        for labels in reader.value_labels().values():
            uses = Counter(labels.values())
            labels |= {code: f"{text} ({code})" for code, text in labels.items() if uses[text] > 1}
        labelled = reader.read()
    table = _from_frame(source, _numbered(codes))
    return replace(table, labelled=_from_frame(source, _numbered(labelled)).cells)


def _from_workbook(
    source: str, content: bytes, wanted: Sequence[str], sheet: str | None
) -> DataTable:
    options = {"header": None, "dtype": object, "keep_default_na": False}
    sheets = pd.read_excel(BytesIO(content), sheet_name=None, engine="calamine", **options)
    if sheet is not None:
        chosen = [name for name in sheets if name_key(name) == name_key(sheet)]
        if not chosen:
            raise InputError(f"{source}: {unknown_name('sheet', str(sheet), sheets)}")
        sheets = {chosen[0]: sheets[chosen[0]]}
    headers = {
        name: header
        for name, grid in sheets.items()
        if len(grid) and (header := find_header(_rows(grid.head(HEAD)), wanted))
    }
    if not headers:
        raise _no_header(source)
    most = max(header.matches for header in headers.values())
    best = [name for name, header in headers.items() if header.matches == most]
    if len(best) > 1 and most == len(set(map(name_key, wanted))):
        raise InputError(
            f"Several sheets of {source} fit: {', '.join(best)}. Name one with sheet=."
        )
    grid, position = sheets[best[0]], headers[best[0]].position
    text = grid.apply(as_text)
    cells = grid.where(grid.map(lambda cell: type(cell) in (int, float)) & (text != ""), text)
    return _below_header(source, text.iloc[position], cells.iloc[position + 1 :])


def _from_text(
    source: str, content: bytes, wanted: Sequence[str], encoding: str | None
) -> DataTable:
    encoding = encoding or likely_encoding(content, wanted)
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"encoding={encoding} is unknown. Try one like cp1250 or utf-8.") from None
    except UnicodeError:
        raise _not_text(source, encoding) from None
    if "\0" in text and "\0" in (text := PADDING.sub("", text)):
        raise _not_text(source, encoding)
    if not (dialect := find_dialect(text, wanted)):
        raise _no_header(source)
    table = _below_header(
        source, dialect.names, read_grid(text, dialect).iloc[dialect.header + 1 :]
    )
    separator = dialect.separator if len(dialect.names) > 1 else ""
    return replace(table, separator=separator, encoding="" if text.isascii() else encoding)


def _below_header(source: str, header: Sequence[str], body: pd.DataFrame) -> DataTable:
    """The data under a header. `body` is indexed from 0 in the file, and '' is an empty cell."""
    names, notes = [name.strip() for name in header], []
    body = body.set_axis(body.index + 1)
    filled = (body != "").any(axis=1)
    body = body[filled[::-1].cummax()[::-1]]
    if count := count_notes(_rows(body.tail(HEAD))):
        start = " ".join(_rows(body.tail(count))[0]).strip()
        notes.append(f"Left out the note from row {body.index[-count]} on: '{start[:40]}'.")
        body = body.iloc[:-count]
    body = body[filled[body.index]]
    if len(body) > 1 and holds_units(_rows(body.head(HEAD))):
        notes.insert(0, f"Left out row {body.index[0]}, which holds units and no number.")
        body = body.iloc[1:]
    table = DataTable(
        source, names, body.iloc[:, : len(names)], notes=tuple(notes), is_typed_in=True
    )
    table.refuse(
        (body.iloc[:, len(names) :] != "").to_numpy(bool).any(axis=1),
        "there are more values than column names; look for row names, or a stray separator",
    )
    return table


def _rows(grid: pd.DataFrame) -> list[list[str]]:
    cells = as_text(pd.Series(grid.to_numpy(object).ravel(), dtype=object))
    return list(cells.to_numpy(object).reshape(grid.shape).tolist())


def _no_header(source: str) -> InputError:
    return InputError(f"{source} has no row of column names above its data.")


def _not_text(source: str, encoding: str) -> InputError:
    return InputError(
        f"{source} is not text in {encoding}. Name its encoding with encoding=, or save it as CSV, "
        "TSV, Parquet, Excel or Stata."
    )


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of 1 GiB.")
