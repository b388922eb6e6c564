"""One Parquet file of fits. Its footer lists its own contents and holds its own checksum."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.store.files import write_atomically
from simstudy.store.schema import TEXT

ROW_GROUP = 2**16
_MARK = b"crc32\t"
_BLANK = b"00000000"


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
    doubles = [field.name for field in table.schema if field.type == pa.float64()]
    keys = table.column_names[: table.column_names.index("replicate")]
    text = [field.name for field in table.schema if field.type == TEXT]
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=[*text, "message", "warning"],
        compression={
            name: "none" if name in text or (name in doubles and name not in keys) else "snappy"
            for name in table.column_names
        },
        write_statistics=False,
        write_batch_size=ROW_GROUP,
        store_schema=False,
    ) as writer:
        writer.write_table(table, row_group_size=ROW_GROUP)
        index = json.dumps([{k: v for k, v in vars(s).items() if v is not None} for s in segments])
        # The mark holds a tab, which JSON escapes, so no label in the index can imitate it.
        writer.add_key_value_metadata({"segments": index, "checksum": _MARK + _BLANK})
    content = bytearray(sink.getvalue())
    content[_checksum_place(content)] = b"%08x" % zlib.crc32(content)
    write_atomically(path, content)


def read_segments(path: Path) -> list[Segment] | None:
    """What the part holds, or None if any byte of it is not as written."""
    content = bytearray(path.read_bytes())
    place = _checksum_place(content)
    stored, content[place] = content[place], _BLANK
    if stored != b"%08x" % zlib.crc32(content):
        return None
    return _listed(pa.BufferReader(content))


def claimed_segments(path: Path) -> list[Segment]:
    """What the footer says, unchecked: quick, but good only for finding a part."""
    try:
        return _listed(path)
    except (OSError, ValueError, TypeError, KeyError):
        return []


def _listed(source: Path | pa.BufferReader) -> list[Segment]:
    footer = pq.read_metadata(source).metadata
    return [Segment(**segment) for segment in json.loads(footer[b"segments"])]


def read_row_group(path: Path, group: int) -> pa.Table:
    with pq.ParquetFile(path, read_dictionary=["status"]) as file:
        names = file.schema_arrow.names
        fields = [name for name in names[names.index("replicate") :] if name != "parameter"]
        return file.read_row_group(group, fields, use_threads=False)


def _checksum_place(content: bytearray) -> slice:
    start = content.rfind(_MARK) + len(_MARK)
    return slice(start, start + len(_BLANK))
