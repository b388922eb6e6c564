"""Reading a study's folder. This imports no models and runs no stored code."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simstudy.errors import InputError, StudyError
from simstudy.invocation import Reopening
from simstudy.records import CellRecord, Estimand, Limit, Replicates
from simstudy.store.format1 import upgraded_cell
from simstudy.store.manifest import FORMAT, SOURCES_FILE, SUPERSEDED
from simstudy.store.parts import ROW_GROUP, Segment, claimed_segments, read_row_group, read_segments
from simstudy.store.ranges import cell_id, gaps
from simstudy.store.schema import from_table, with_lone_kind
from simstudy.yamlfile import read_yaml

_Index = dict[str, list[tuple[Path, Segment]]]


class StudyFolder:
    """A stored study, as it was when first read. It implements `records.Results`."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        if not (self.path / "manifest.json").is_file():
            raise InputError(f"{path} is not a study's folder: it has no manifest.json.")
        self.manifest: dict[str, Any] = self._read_json("manifest.json", "format")
        if self.manifest["format"] not in range(1, FORMAT + 1):
            raise InputError(
                f"{path} is stored in format {self.manifest['format']}, and this simstudy reads "
                f"formats up to {FORMAT}. Install a newer simstudy."
            )
        self.config = read_yaml(self.path / "config.yaml")
        # Neighbouring cells share a row group.
        self._row_group = lru_cache(maxsize=4)(read_row_group)

    def __reduce__(self) -> tuple[Any, ...]:
        return StudyFolder, (self.path,)

    @cached_property
    def cells(self) -> Sequence[CellRecord]:
        try:
            return [_record(upgraded_cell(cell)) for cell in self._theory["cells"]]
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.path / 'theory.json'} is damaged: {error}.") from None

    @property
    def planned(self) -> dict[str, Any]:
        """config.yaml as it was when the cells were planned, whatever has been done to it since."""
        return dict(self._theory.get("config") or self.config)

    @property
    def ids(self) -> Mapping[str, str]:
        """What the parts call those cells that they don't call by their present keys."""
        return self._theory.get("ids") or {}

    def id_of(self, cell: CellRecord) -> str:
        keys = cell_id(cell.keys)
        return self.ids.get(keys, keys)

    @property
    def recipes(self) -> Mapping[str, str]:
        """The key of each cell's entry in `sources`. Format 1 has neither."""
        return self._theory.get("recipes") or {}

    @cached_property
    def sources(self) -> dict[str, Any]:
        return (
            self._read_json(SOURCES_FILE, "sources")["sources"] if "recipes" in self._theory else {}
        )

    def superseded(self) -> Iterator["StudyFolder"]:
        for manifest in sorted(self.path.glob(f"{SUPERSEDED}/*/manifest.json")):
            with suppress(InputError):  # they are the user's to prune
                earlier = StudyFolder(manifest.parent)
                if earlier.cells and earlier.sources:
                    yield earlier

    @property
    def damaged(self) -> list[Path]:
        """The parts that fail their checksum."""
        return self._contents[1]

    def missing(self, cell: CellRecord) -> list[range]:
        """The planned replicates of a cell that no sound part holds."""
        return gaps((segment.replicates for _, segment in self._segments(cell)), cell.replicates)

    def held(self, cell: CellRecord) -> list[range]:
        return gaps(self.missing(cell), cell.replicates)

    def read(self, cell: CellRecord) -> Replicates:
        """All the stored fits of a cell."""
        self.refuse_damage()
        return self.read_range(cell, range(cell.replicates))

    def refuse_damage(self) -> None:
        if self.damaged:
            names = ", ".join(f"replicates/{path.name}" for path in self.damaged)
            resume = Reopening.of(self.path, self.manifest).line("resume")
            raise StudyError(f"Damaged: {names}. To recompute what was lost, run: {resume}")

    def read_range(self, cell: CellRecord, within: range) -> Replicates:
        """The fits that sound parts hold of some replicates."""
        width = len(cell.estimands)
        runs, position = [], within.start
        for path, segment in self._segments(cell):
            wanted = range(max(position, segment.start), min(within.stop, segment.stop))
            if wanted:
                runs.append((path, segment, wanted))
                position = wanted.stop
        if not runs:
            return Replicates(np.empty(0, np.int64), np.empty(0, np.int8), np.empty((0, width)))
        pieces = (self._fits(*run, cell) for run in runs)
        # Each estimand's values lie in one piece, as every measure runs along them.
        fits = Replicates.gather(pieces, sum(len(wanted) for _, _, wanted in runs), "F")
        return with_lone_kind(cell, fits)

    def read_one(self, cell: CellRecord, replicate: int) -> Replicates | None:
        """One stored fit. Only its own part is checked, so the size of the study doesn't matter."""
        name, wanted = self.id_of(cell), range(replicate, replicate + 1)

        def holding(segments: list[Segment] | None) -> Segment | None:
            own = (each for each in segments or () if each.cell == name)
            return next((each for each in own if replicate in each.replicates), None)

        for path in self.parts():
            if holding(claimed_segments(path)) and (segment := holding(read_segments(path))):
                return with_lone_kind(cell, self._fits(path, segment, wanted, cell))
        return None

    def parts(self) -> list[Path]:
        return sorted(self.path.glob("replicates/part-*.parquet"))

    def _fits(self, path: Path, segment: Segment, wanted: range, cell: CellRecord) -> Replicates:
        width = len(cell.estimands)
        first, count = (
            segment.first_row + (wanted.start - segment.start) * width,
            len(wanted) * width,
        )
        groups = range(first // ROW_GROUP, (first + count - 1) // ROW_GROUP + 1)
        fields = tuple(name for name in segment.fields if name != "replicate")
        table = pa.concat_tables(self._row_group(path, group, fields) for group in groups)
        return from_table(cell, wanted, table.slice(first % ROW_GROUP, count))

    def _segments(self, cell: CellRecord) -> list[tuple[Path, Segment]]:
        return sorted(self._contents[0].get(self.id_of(cell), []), key=lambda at: at[1].start)

    @cached_property
    def _theory(self) -> dict[str, Any]:
        return self._read_json("theory.json", "cells")

    @cached_property
    def _contents(self) -> tuple[_Index, list[Path]]:
        index: _Index = defaultdict(list)
        damaged = []
        for path in self.parts():
            segments = read_segments(path)
            if segments is None:
                damaged.append(path)
            for segment in segments or ():
                index[segment.cell].append((path, segment))
        return index, damaged

    def _read_json(self, name: str, key: str) -> dict[str, Any]:
        try:
            document = json.loads((self.path / name).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"Can't read {self.path / name}: {error}.") from None
        if not isinstance(document, dict) or key not in document:
            raise InputError(f"{self.path / name} is not simstudy's: it has no '{key}'.")
        return document


def _record(stored: dict[str, Any]) -> CellRecord:
    estimands = [
        Estimand(**estimand | {"limit": estimand["limit"] and Limit(**estimand["limit"])})
        for estimand in stored["estimands"]
    ]
    return replace(CellRecord(**stored), estimands=estimands)
