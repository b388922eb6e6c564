"""One Parquet file of fits. Its footer lists its own contents and holds its own checksum."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.store.files import replacing
from simstudy.store.schema import PER_FIT, TEXT

ROW_GROUP = 2**16
_MARK = b"crc32\t"
_BLANK = b"00000000"
_TRAILER = 8  # bytes after the footer: its length, and "PAR1"
_CACHED_BYTES = 2**17


@dataclass(frozen=True)
class Segment:
    """Consecutive replicates of one cell, in consecutive rows of a part."""

    cell: str  # its id, which stays when its keys change
    start: int
    stop: int
    first_row: int
    fields: Sequence[str]  # the columns that are not null
    keys: str | None = None  # those in its rows, if they are not what the id says

    @property
    def replicates(self) -> range:
        return range(self.start, self.stop)

    def of_keys(self, keys: str) -> "Segment":
        return replace(self, keys=None if keys == self.cell else keys)


def write_part(path: Path, table: pa.Table, segments: Sequence[Segment]) -> None:
    # Doubles that are all different don't compress; everything else shrinks to almost nothing.
    is_wide = len(table) > 2 * sum(len(segment.replicates) for segment in segments)
    repeated = [
        *table.column_names[: table.column_names.index("replicate")],
        *(PER_FIT if is_wide else ()),
    ]
    doubles = [f.name for f in table.schema if f.type == pa.float64() and f.name not in repeated]
    text = [field.name for field in table.schema if field.type == TEXT]
    compression = {
        name: "none" if name in text or name in doubles else "snappy" for name in table.column_names
    }
    index = json.dumps([{k: v for k, v in vars(s).items() if v is not None} for s in segments])
    with replacing(path) as file:
        with pq.ParquetWriter(
            file,
            table.schema,
            use_dictionary=[*text, "message", "warning"],
            compression=compression,
            write_statistics=False,
            write_batch_size=ROW_GROUP,
            store_schema=False,
        ) as writer:
            writer.write_table(table, row_group_size=ROW_GROUP)
            # The mark holds a tab, which JSON escapes, so no label in the index can imitate it.
            writer.add_key_value_metadata({"segments": index, "checksum": _MARK + _BLANK})
        file.write(_checksum(file))


def read_segments(path: Path) -> list[Segment] | None:
    """What the part holds, or None if any byte of it is not as written."""
    with path.open("rb") as file:
        return _listed(file) if _checksum(file) == file.read(len(_BLANK)) else None


def claimed_segments(path: Path) -> list[Segment]:
    """What the footer says, unchecked: quick, but good only for finding a part."""
    try:
        return _listed(path)
    except (OSError, ValueError, TypeError, KeyError):
        return []


def _listed(source: Path | BinaryIO) -> list[Segment]:
    footer = pq.read_metadata(source).metadata
    return [Segment(**segment) for segment in json.loads(footer[b"segments"])]


def read_row_group(path: Path, group: int, columns: Sequence[str]) -> pa.Table:
    with pq.ParquetFile(path, read_dictionary=["status"]) as file:
        return file.read_row_group(group, list(columns), use_threads=False)


def _checksum(file: BinaryIO) -> bytes:
    """The digits that the footer should hold. The file is left at their place."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _TRAILER, 0))
    start = max(size - _TRAILER - int.from_bytes(file.read(4), "little"), 0)
    checksum = 0
    file.seek(0)
    for offset in range(0, start, _CACHED_BYTES):
        checksum = zlib.crc32(file.read(min(_CACHED_BYTES, start - offset)), checksum)
    before, mark, after = file.read().rpartition(_MARK)
    file.seek(start + len(before + mark))
    return b"%08x" % zlib.crc32(before + mark + _BLANK + after[len(_BLANK) :], checksum)
