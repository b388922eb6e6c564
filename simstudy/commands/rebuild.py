"""From a stored folder back to cells that can be run. Unlike reading, this loads users' code."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simstudy.design.plan import make_plan
from simstudy.design.planned import Plan
from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.invocation import Reopening
from simstudy.provenance.ledger import Sources
from simstudy.provenance.places import file_digest
from simstudy.provenance.projects import Projects, read_name
from simstudy.records import CellRecord
from simstudy.spec.code import UserCode
from simstudy.spec.compose import Request, composed
from simstudy.spec.locations import EXPERIMENTS
from simstudy.store.folder import StudyFolder
from simstudy.store.manifest import versions
from simstudy.store.ranges import cell_id
from simstudy.store.update import is_half_updated


def rebuild(
    folder: StudyFolder,
    request: Request,
    objects: Iterable[Any] = (),
    document: Mapping[str, Any] | None = None,
) -> Plan:
    """The plan that made the folder's fits, with the folder's own copies of the code."""
    code = stored_code(folder, request, objects, originals=False)
    stored = folder.path / "config.yaml", document or folder.planned
    return make_plan(composed(request, code, stored))


def stored_code(
    folder: StudyFolder, request: Request, objects: Iterable[Any], originals: bool
) -> UserCode:
    _refuse_changed_copies(folder)
    projects = Projects(EXPERIMENTS, folder.path, folder.manifest, originals, request.trust_code)
    code = UserCode(request.trust_code, projects)
    for thing in objects:
        code.admit_object(type(thing) if hasattr(type(thing), "settings") else thing)
    return code


def paired(plan: Plan, folder: StudyFolder) -> list[tuple[Cell, CellRecord]]:
    cells = {cell_id(cell.keys): cell for cell in plan.cells}
    if lost := [key for record in folder.cells if (key := cell_id(record.keys)) not in cells]:
        raise InputError(f"The folder holds the cell {lost[0]}, which its study no longer gives.")
    return [(cells[cell_id(record.keys)], record) for record in folder.cells]


def changed_versions(folder: StudyFolder) -> str:
    """A sentence on the versions that are not those that the study began with, if any."""
    before = folder.manifest["versions"]
    changes = [
        f"{name} was {before[name]} and is now {version}"
        for name, version in versions().items()
        if before.get(name, version) != version
    ]
    return f"{'; '.join(changes)}." if changes else ""


def changed_inputs(folder: StudyFolder, plan: Plan) -> str:
    """A sentence on the files and variables that the folder has only hashes of, if any changed."""
    ledger = plan.config.code.ledger
    names = [
        ledger.projects.shown(name)
        for name, hash_ in folder.manifest.get("inputs", {}).items()
        if ledger.digest_of(read_name(name, folder.path.resolve())) != hash_
    ]
    for document in folder.sources.values():
        names += Sources.read(document, folder.path.resolve()).changed_variables
    names = list(dict.fromkeys(names))
    return f"Changed or gone, with no copy in the folder: {', '.join(names[:5])}." if names else ""


def _refuse_changed_copies(folder: StudyFolder) -> None:
    if is_half_updated(folder.path):
        resume = Reopening.of(folder.path, folder.manifest).line("resume")
        raise InputError(f"An update was cut short. To finish it, run: {resume}")
    for name, stored_hash in folder.manifest["code"].items():
        is_inside = (folder.path / name).parent.resolve().is_relative_to(folder.path.resolve())
        if not is_inside or Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{folder.path / 'manifest.json'} is damaged: it lists '{name}'.")
        if not (hash_ := file_digest(folder.path / name)):
            raise InputError(f"{folder.path / name} is missing, and the study needs it.")
        if hash_ != stored_hash:
            raise InputError(
                f"{folder.path / name} has changed since the study was run. It records what made "
                "the fits, so put it back. Edit a file outside the folder, and name that to resume."
            )
