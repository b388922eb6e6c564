"""From a stored folder back to cells that can be run. Unlike reading, this loads users' code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from simstudy.design.plan import Plan, make_plan
from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.records import CellRecord
from simstudy.spec.code import UserCode, digest, short_name
from simstudy.spec.compose import Request, compose
from simstudy.spec.extend import extend
from simstudy.spec.problems import Problems
from simstudy.store.folder import StudyFolder
from simstudy.store.manifest import versions
from simstudy.store.ranges import cell_id


def stored_cells(
    folder: StudyFolder, trust_code: bool, objects: Iterable[Any] = ()
) -> list[tuple[Cell, CellRecord]]:
    """Each cell of a stored study with its record, ready for `simulate`."""
    return paired(rebuild(folder, Request({}, trust_code=trust_code), objects), folder)


def rebuild(folder: StudyFolder, request: Request, objects: Iterable[Any] = ()) -> Plan:
    """The folder's plan, extended by the request and by any edits to its config.yaml."""
    _refuse_changed_copies(folder)
    code = UserCode(request.trust_code, folder.manifest["code"])
    for thing in objects:
        code.admit_object(type(thing) if hasattr(type(thing), "settings") else thing)
    problems, path = Problems(), folder.path / "config.yaml"
    asked = compose(request, problems, code, (path, folder.config))
    problems.raise_any()
    stored = compose(Request({}), problems, code, (path, folder.planned))
    problems.raise_any()
    _refuse_changed_objects(folder, code)
    return make_plan(extend(stored, asked), problems)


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


def has_changed(path: Path, stored_hash: str) -> bool:
    return path.is_file() and digest(path.read_bytes()) != stored_hash


def _refuse_changed_copies(folder: StudyFolder) -> None:
    for name, stored_hash in folder.manifest["code"].items():
        if not (folder.path / name).is_file():
            raise InputError(f"{folder.path / name} is missing, and the study needs it.")
        if has_changed(folder.path / name, stored_hash):
            raise InputError(f"{folder.path / name} has changed since the study was run.")


def _refuse_changed_objects(folder: StudyFolder, code: UserCode) -> None:
    if folder.manifest["versions"]["python"] == versions()["python"]:
        for name, fingerprint in code.fingerprints().items():
            if folder.manifest["objects"].get(name, fingerprint) != fingerprint:
                raise InputError(
                    f"The code of {short_name(name)} has changed since the study was run."
                )
