"""Adding fits to a folder, safely and in few files."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import pyarrow as pa

from simstudy.records import CellRecord, Replicates
from simstudy.store.parts import Segment, write_part
from simstudy.store.ranges import cell_id
from simstudy.store.schema import schema_of, stored_columns, to_table, with_columns

SAVE_SECONDS = 2.0
PART_BYTES = 2**23
PART_SEGMENTS = 2000


class FitWriter:
    """Replaces the newest part with a longer one at every save, until it is full.

    So slow studies make no more files than fast ones, and no replicate is ever in two of them.
    """

    def __init__(
        self, folder: Path, cells: Sequence[CellRecord], ids: Mapping[str, str] | None = None
    ) -> None:
        self._ids = ids or {}
        self._directory = folder / "replicates"
        self._schema = schema_of(cells)
        self._held: list[tuple[Segment, pa.Table]] = []  # all of the newest part
        self._number = self._bytes = self._saved = 0
        self._saved_at = time.monotonic()
        self._begin_part()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.save()

    def add(self, cell: CellRecord, fits: Replicates) -> None:
        columns = stored_columns(cell, fits)
        self._schema = with_columns(self._schema, columns)  # the trial fits may not have shown all
        table = to_table(cell, columns, self._schema)
        start, stop = int(fits.replicate[0]), int(fits.replicate[-1]) + 1
        first_row = 0
        if self._held:
            last, last_table = self._held[-1]
            first_row = last.first_row + len(last_table)
        keys = cell_id(cell.keys)
        segment = Segment(self._ids.get(keys, keys), start, stop, first_row, list(columns))
        # One statement, so that an interrupt can't part a segment from its rows.
        self._held.append((segment.of_keys(keys), table))
        self._bytes += table.get_total_buffer_size()
        if self._bytes >= PART_BYTES or len(self._held) >= PART_SEGMENTS:
            self.save()
            self._begin_part()

    def save_if_due(self, seconds_to_next: float) -> None:
        """Save, unless more work is expected soon enough to be saved along with this."""
        if time.monotonic() - self._saved_at + seconds_to_next >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if len(self._held) > self._saved:
            segments, tables = zip(*self._held, strict=True)
            table = pa.concat_tables(tables, promote_options="default").unify_dictionaries()
            write_part(self._path(), table, segments)
            self._saved = len(self._held)
        self._saved_at = time.monotonic()

    def _begin_part(self) -> None:
        self._held, self._bytes, self._saved = [], 0, 0
        while self._path().exists():
            self._number += 1

    def _path(self) -> Path:
        return self._directory / f"part-{self._number:05}.parquet"
