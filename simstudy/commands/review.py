"""Which of a folder's fits a plan can keep, and why not the others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from simstudy.commands.rebuild import changed_inputs, rebuild
from simstudy.design.planned import Plan
from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.phrases import listed
from simstudy.provenance.environment import environment
from simstudy.provenance.format1 import bytecode_digest
from simstudy.provenance.ledger import Recipe, Sources
from simstudy.records import CellRecord
from simstudy.spec.compose import Request
from simstudy.spec.extend import without_dropped
from simstudy.store.folder import StudyFolder
from simstudy.store.ranges import cell_id


@dataclass(frozen=True, eq=False)
class Stored:
    """A cell of a folder, or of one under its superseded/."""

    folder: StudyFolder
    record: CellRecord
    recipe: str | None  # its key; unknown for format 1
    sources: Sources

    @property
    def id(self) -> str:
        return self.folder.id_of(self.record)

    @cached_property
    def held(self) -> list[range]:
        return self.folder.held(self.record)

    @property
    def count(self) -> int:
        return sum(map(len, self.held))


@dataclass
class Review:
    kept: dict[Cell, Stored] = field(default_factory=dict)
    outdated: dict[Cell, tuple[Stored, str]] = field(default_factory=dict)  # with the reason
    dropped: list[Stored] = field(default_factory=list)
    earlier: dict[Cell, list[Stored]] = field(default_factory=dict)  # superseded, and valid again

    @property
    def leaving(self) -> list[Stored]:
        return [*(stored for stored, _ in self.outdated.values()), *self.dropped]


def review(folder: StudyFolder, plan: Plan, request: Request) -> Review:
    """The plan's ledger goes on from the sources of the fits that are kept."""
    ledger, found = plan.config.code.ledger, Review()
    waiting = dict.fromkeys(_stored_in(folder, folder))

    def keep(keys: Mapping[Stored, str | None]) -> None:
        by_recipe = defaultdict(list)
        for stored in waiting:
            by_recipe[keys.get(stored)].append(stored)
        # Two labels may stand for one method, and each is to keep its own fits.
        for own_label in (True, False):
            for cell in (cell for cell in plan.cells if cell not in found.kept):
                recipe = plan.recipes[cell]
                for stored in by_recipe[recipe.key]:
                    is_named = stored.record.keys["estimator"] == cell.keys["estimator"]
                    is_free = stored in waiting and is_named >= own_label
                    if is_free and not ledger.changed(stored.sources, recipe):
                        found.kept[cell] = stored
                        ledger.adopt(stored.sources, recipe)
                        del waiting[stored]
                        break

    keep({stored: stored.recipe for stored in waiting})
    elsewhere = [stored for stored in waiting if stored.sources.environment != environment()]
    if elsewhere and len(found.kept) < len(plan.cells):
        keep(_keys_here(folder, elsewhere, plan, request))
    for cell, stored in _predecessors(plan, found.kept, list(waiting)):
        found.outdated[cell] = stored, _reason(plan, cell, stored)
        del waiting[stored]
    found.dropped = list(waiting)
    found.earlier = _valid_again(folder, plan, found.kept)
    return found


def _stored_in(folder: StudyFolder, study: StudyFolder) -> Iterator[Stored]:
    place = study.path.resolve()  # where relative paths start, also under superseded/
    for record in folder.cells:
        key = folder.recipes.get(cell_id(record.keys))
        yield Stored(folder, record, key, Sources.read(folder.sources.get(key or "", {}), place))


def probes_are_outdated(folder: StudyFolder, plan: Plan) -> bool:
    """By a file that they read. Other changes show in their mark."""
    ledger, recipe = plan.config.code.ledger, plan.probes_recipe
    if not (recipe and recipe.key in folder.sources):
        return False
    sources = Sources.read(folder.sources[recipe.key], folder.path.resolve())
    if ledger.changed(sources, recipe):
        return True
    ledger.adopt(sources, recipe)
    return False


def _keys_here(
    folder: StudyFolder, cells: Sequence[Stored], plan: Plan, request: Request
) -> dict[Stored, str | None]:
    """The keys that fits from another installation would have in this one, by the folder's copies.

    Another Python has other bytecode, and another simstudy may have more settings.
    """
    code = plan.config.code
    document = without_dropped(folder.planned, request.overrides)
    try:
        before = rebuild(folder, replace(request, overrides={}), code.objects.values(), document)
    except InputError:
        if folder.manifest["format"] == 1:
            raise
        return {}
    if changed_inputs(folder, before):
        return {}
    same = _by_keys(before.cells, [stored.record for stored in cells])
    keys: dict[Stored, str | None] = {}
    for stored in cells:
        if cell := same.get(cell_id(stored.record.keys)):
            recipe = before.recipes[cell]
            if not _had_other_code(stored, recipe, code.objects):
                keys[stored] = recipe.key
    return keys


def _had_other_code(stored: Stored, recipe: Recipe, objects: Mapping[str, Any]) -> bool:
    """Than the copies give now, or than the objects. Under another Python it can't be told."""
    is_comparable = stored.sources.environment.get("simstudy") == environment()["simstudy"]
    own = [code for code in recipe.code if code.is_object or is_comparable]
    manifest = stored.folder.manifest
    python = stored.sources.environment.get("python") or manifest["versions"]["python"]
    if python.split(".")[:2] != environment()["python"].split(".")[:2]:
        return False
    if stored.recipe is None:
        return any(manifest["objects"].get(c.name) != bytecode_digest(objects[c.name]) for c in own)
    return any(stored.sources.code.get(code.name) != code.fingerprint.digest for code in own)


def _by_keys(cells: Sequence[Cell], records: Sequence[CellRecord]) -> dict[str, Cell]:
    """The first cell with each record's keys, of those that both have, by the record's own."""
    if not (cells and records):
        return {}
    shared = [key for key in records[0].keys if key in cells[0].keys]
    first = {cell_id({key: cell.keys[key] for key in shared}): cell for cell in cells[::-1]}
    pairs = ((r, first.get(cell_id({key: r.keys[key] for key in shared}))) for r in records)
    return {cell_id(record.keys): cell for record, cell in pairs if cell}


def _predecessors(
    plan: Plan, kept: Mapping[Cell, Stored], waiting: Sequence[Stored]
) -> Iterator[tuple[Cell, Stored]]:
    cells = [cell for cell in plan.cells if cell not in kept]
    same = _by_keys(cells, [stored.record for stored in waiting])
    pairs = ((same.get(cell_id(stored.record.keys)), stored) for stored in waiting[::-1])
    return iter({cell: stored for cell, stored in pairs if cell}.items())


def _reason(plan: Plan, cell: Cell, stored: Stored) -> str:
    ledger, recipe = plan.config.code.ledger, plan.recipes[cell]
    edited = [
        f"the code or data of {code.name.rpartition(':')[2]}"
        for code in recipe.code
        if stored.sources.code.get(code.name) not in (None, code.fingerprint.digest)
    ]
    files = map(ledger.projects.shown, ledger.changed(stored.sources, recipe))
    unknown = "its settings" if stored.recipe else "its code or settings"
    return f"{listed([*edited, *files], 3) or unknown} changed"


def _valid_again(
    folder: StudyFolder, plan: Plan, kept: Mapping[Cell, Stored]
) -> dict[Cell, list[Stored]]:
    """After an edit is undone, or an estimator comes back, its fits needn't be made anew."""
    ledger = plan.config.code.ledger
    lacking = [c for c in plan.cells if c not in kept or kept[c].count < c.replicates]
    by_recipe = defaultdict(list)
    for earlier in folder.superseded() if lacking else ():
        for stored in _stored_in(earlier, folder):
            if stored.count:
                by_recipe[stored.recipe].append(stored)
    valid: dict[Cell, list[Stored]] = defaultdict(list)
    for cell in lacking:
        recipe = plan.recipes[cell]
        for stored in by_recipe[recipe.key]:
            both = [stored, kept.get(cell, stored)]
            is_alike = all(own.sources.is_from_here(recipe) for own in both)
            if is_alike and not (
                ledger.changed(stored.sources, recipe) or ledger.gone(stored.sources)
            ):
                ledger.adopt(stored.sources, recipe)
                valid[cell].append(stored)
    return dict(valid)
