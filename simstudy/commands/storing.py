"""Writing a plan into its folder, with what its fits are made from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simstudy.design.planned import Plan
from simstudy.invocation import callers_names
from simstudy.provenance.places import digest
from simstudy.provenance.projects import stored_name
from simstudy.records import CellRecord
from simstudy.spec.code import is_code
from simstudy.store.create import plan_files, write_plan
from simstudy.store.files import write_atomically, write_json
from simstudy.store.manifest import SOURCES_FILE
from simstudy.store.ranges import cell_id


def store_plan(
    path: Path,
    plan: Plan,
    records: Sequence[CellRecord],
    manifest: Mapping[str, Any],
    ids: Mapping[str, str] | None = None,
    others: Mapping[str, bytes] | None = None,
) -> None:
    """`ids` are those of the cells whose keys are not their id; `others` are files to go along."""
    code = plan.config.code
    config = plan.config.stored_document()
    about_plan = {
        "seed": plan.config.keys["seed"],
        **_about_files(plan, path),
        "objects": code.fingerprints(),
        "object_names": callers_names(code.objects),
        "defaulted": [key for key, (own, first) in users_settings(plan).items() if own == [first]],
        "skipped": plan.skipped,
        "left_out": list(dict.fromkeys([*manifest.get("left_out", ()), *plan.left_out])),
        "probes": _probes_mark(plan),
    }
    recipes = {cell_id(cell.keys): plan.recipes[cell].key for cell in plan.cells}
    files = plan_files(
        *(config, records, {**manifest, **about_plan}, copies_of(plan), _sources(plan, path)),
        ids=ids or {},
        recipes=recipes,
    )
    write_plan(path, {**(others or {}), **files})
    code.ledger.is_saved = True


def store_sources(path: Path, plan: Plan, manifest: dict[str, Any]) -> None:
    """Files that fits have used are on record before those fits are."""
    ledger = plan.config.code.ledger
    if not ledger.is_saved:
        for name in ledger.copies.keys() - manifest["code"].keys():
            write_atomically(path / name, ledger.copies[name])
        manifest |= _about_files(plan, path)
        write_json(path / "manifest.json", manifest)
        write_json(path / SOURCES_FILE, {"sources": _sources(plan, path)})
        ledger.is_saved = True


def users_settings(plan: Plan) -> dict[str, tuple[list[Any], Any]]:
    """The values and the default of each stored setting of the user's code."""
    options = (option for arm in plan.config.arms for option in (arm.model, *arm.estimators))
    return {
        f"{option.label}.{key}": (values, option.defaults.get(key))
        for option in options
        if is_code(option.name)
        for key, values in option.values.items()
    }


def copies_of(plan: Plan) -> dict[str, bytes]:
    return {**plan.copies, **plan.config.code.ledger.copies}


def _about_files(plan: Plan, path: Path) -> dict[str, Any]:
    ledger, folder = plan.config.code.ledger, path.resolve()
    origins = {name: ledger.projects.origin_of(name, folder) for name in ledger.copies}
    return {
        "code": {name: digest(content) for name, content in copies_of(plan).items()},
        "code_origins": {name: origin for name, origin in origins.items() if origin},
        "inputs": {stored_name(name, folder): hash_ for name, hash_ in ledger.uncopied.items()},
        **ledger.projects.document(folder),
    }


def _sources(plan: Plan, path: Path) -> dict[str, Any]:
    ledger, folder = plan.config.code.ledger, path.resolve()
    recipes = [*plan.recipes.values(), *filter(None, [plan.probes_recipe])]
    return {recipe.key: ledger.sources_of(recipe).document(folder) for recipe in recipes}


def _probes_mark(plan: Plan) -> str | None:
    """Changes whenever the probes would give other rows, as with more replicates."""
    identities = "".join(job.identity() for job in plan.probes)
    code = plan.probes_recipe.key if plan.probes_recipe else ""
    return digest((identities + code).encode()) if identities else None
