"""Making the parts agree with theory.json: the same columns in each, and only the fits that count.

Fits that leave are first written to superseded/, so a kill loses none, and a second go ends alike.
"""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.records import CellRecord
from simstudy.store.folder import StudyFolder
from simstudy.store.manifest import SUPERSEDED
from simstudy.store.parts import Segment, claimed_segments, read_segments, write_part
from simstudy.store.ranges import cell_id
from simstudy.store.schema import TEXT, filled, key_columns, schema_of, with_columns

_Run = tuple[Segment, pa.Table]


def tidy(folder: StudyFolder, withdrawn: Mapping[str, Collection[int]] | None = None) -> None:
    """`withdrawn` has replicates that are to leave although their cell stays, by its id."""
    withdrawn = withdrawn or {}
    cells = {folder.id_of(cell): cell for cell in folder.cells}
    keys = {id_: cell_id(cell.keys) for id_, cell in cells.items()}
    parts = {path: claimed_segments(path) for path in folder.parts()}
    staying = (each for segments in parts.values() for each in segments if each.cell in cells)
    schema = with_columns(schema_of(folder.cells), sorted({n for s in staying for n in s.fields}))
    aside = folder.path / SUPERSEDED / str(int(folder.manifest.get(SUPERSEDED, 0))) / "replicates"
    for path, segments in parts.items():
        is_current = all(
            keys.get(each.cell) == (each.keys or each.cell)
            and not any(replicate in each.replicates for replicate in withdrawn.get(each.cell, ()))
            for each in segments
        )
        if segments and not (is_current and _has_columns(path, schema)) and read_segments(path):
            kept, leaving = [], []
            for segment, rows in _runs(path, segments, withdrawn):
                if segment.cell in cells and segment.start not in withdrawn.get(segment.cell, ()):
                    kept.append(_rekeyed(segment, rows, cells[segment.cell], schema))
                else:
                    leaving.append((segment, rows))
            if leaving:
                name = zlib.crc32(repr([segment for segment, _ in leaving]).encode())
                _write(aside / f"part-{name:010}.parquet", leaving)
            if kept:
                _write(path, kept)
            else:
                path.unlink()


def _has_columns(path: Path, schema: pa.Schema) -> bool:
    wanted = {field.name: pa.string() if field.type == TEXT else field.type for field in schema}
    stored = pq.read_schema(path)
    return list(wanted.items()) == list(zip(stored.names, stored.types, strict=True))


def _runs(
    path: Path, segments: Sequence[Segment], withdrawn: Mapping[str, Collection[int]]
) -> Iterator[_Run]:
    """The segments with their rows, cut wherever withdrawn replicates begin or end."""
    with pq.ParquetFile(path) as file:
        table = file.read(use_threads=False)
    ends = [*(segment.first_row for segment in segments[1:]), len(table)]
    for segment, end in zip(segments, ends, strict=True):
        width = (end - segment.first_row) // len(segment.replicates)
        for _, run in groupby(segment.replicates, withdrawn.get(segment.cell, ()).__contains__):
            start, *rest = run
            first_row = segment.first_row + (start - segment.start) * width
            count = 1 + len(rest)
            yield (
                replace(segment, start=start, stop=start + count),
                table.slice(first_row, count * width),
            )


def _rekeyed(segment: Segment, rows: pa.Table, cell: CellRecord, schema: pa.Schema) -> _Run:
    columns = {
        name: rows[name].cast(schema.field(name).type) for name in ("parameter", *segment.fields)
    }
    columns |= key_columns(cell, len(rows), schema)
    return segment.of_keys(cell_id(cell.keys)), filled(columns, schema)


def _write(path: Path, runs: Sequence[_Run]) -> None:
    segments, first_row = [], 0
    for segment, rows in runs:
        segments.append(replace(segment, first_row=first_row))
        first_row += len(rows)
    write_part(path, pa.concat_tables(rows for _, rows in runs).unify_dictionaries(), segments)
