"""superseded/: a numbered study folder for each update that took fits out of the tables."""

import sys
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from simstudy.commands.review import Review, Stored
from simstudy.design.planned import Plan
from simstudy.engine.cell import Cell
from simstudy.records import CellRecord
from simstudy.store.create import plan_files
from simstudy.store.folder import StudyFolder
from simstudy.store.manifest import FORMAT, SUPERSEDED
from simstudy.store.ranges import cell_id, gaps
from simstudy.store.writer import FitWriter

_BATCH = 2**15  # replicates in memory at once


def snapshot(
    folder: StudyFolder, leaving: Sequence[Stored], retried: Sequence[Stored]
) -> tuple[int, dict[str, bytes]]:
    """The number of the folder that the fits go to, and its files: the plan that made them."""
    number = int(folder.manifest.get(SUPERSEDED, 0))
    leaving = [stored for stored in leaving if stored.count]
    if not (cells := [*leaving, *retried]):
        return number, {}
    number = next(n for n in count(number + 1) if not (folder.path / SUPERSEDED / str(n)).exists())
    # A failure that was tried again has no recipe, and so never comes back.
    recipes = {cell_id(own.record.keys): own.recipe for own in leaving if own.recipe}
    manifest: dict[str, Any] = folder.manifest | {"format": FORMAT, "probes": None}
    # It is a record, which follows no original; and format 1 has their full paths.
    manifest["code_origins"] = {name: name for name in folder.manifest["code_origins"]}
    files = plan_files(
        folder.planned,
        [stored.record for stored in cells],
        manifest,
        {name: (folder.path / name).read_bytes() for name in folder.manifest["code"]},
        {key: folder.sources[key] for key in recipes.values()},
        ids={cell_id(stored.record.keys): stored.id for stored in cells},
        recipes=recipes,
    )
    return number, {f"{SUPERSEDED}/{number}/{name}": content for name, content in files.items()}


def ids_of(folder: StudyFolder, plan: Plan, found: Review) -> dict[str, str]:
    """A kept cell keeps its id whatever its keys become, and a new one gets an id with no fits."""
    taken, ids = {folder.id_of(record) for record in folder.cells}, {}
    for cell in plan.cells:
        keys = cell_id(cell.keys)
        free = (own for n in count(1) if (own := f"{keys}#{n}".removesuffix("#1")) not in taken)
        ids[keys] = found.kept[cell].id if cell in found.kept else next(free)
    return {keys: own for keys, own in ids.items() if own != keys}


def set_aside_damage(folder: StudyFolder) -> None:
    for part in folder.damaged:
        print(f"replicates/{part.name} is damaged. Recomputing its fits.", file=sys.stderr)
        (aside := folder.path / SUPERSEDED).mkdir(exist_ok=True)
        names = (aside / f"{part.stem}-{number}.damaged" for number in count(1))
        part.rename(next(name for name in names if not name.exists()))


def fetch_back(
    folder: StudyFolder,
    records: Mapping[Cell, CellRecord],
    earlier: Mapping[Cell, Sequence[Stored]],
) -> None:
    with FitWriter(folder.path, list(records.values()), folder.ids) as writer:
        for cell, sources in earlier.items():
            held = folder.held(records[cell])
            for stored in sources:
                absent = gaps(stored.held, cell.replicates)
                for run in gaps([*held, *absent], cell.replicates):
                    for start in run[::_BATCH]:
                        batch = range(start, min(start + _BATCH, run.stop))
                        writer.add(records[cell], stored.folder.read_range(stored.record, batch))
                held += stored.held
