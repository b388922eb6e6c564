"""Carrying out a plan: what a new study and a resumed one share."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.commands.arguments import full_path
from simstudy.commands.storing import copies_of, store_plan, store_sources
from simstudy.design.apart import machines_of, run_side_by_side
from simstudy.design.describe import described
from simstudy.design.paper import check_parameters
from simstudy.design.planned import Plan
from simstudy.design.vetting import check_users_models
from simstudy.engine import runner
from simstudy.engine.cell import Cell
from simstudy.engine.pools import apart
from simstudy.engine.progress import saying_if_slow
from simstudy.engine.spares import keeping_sandboxes
from simstudy.engine.worker import Outcome, Piece, one_thread
from simstudy.errors import InputError, StudyError
from simstudy.invocation import Reopening, callers_names
from simstudy.provenance.ledger import Recipe
from simstudy.records import CellRecord, ProbeRecord
from simstudy.spec.compose import Request
from simstudy.spec.problems import Problems, first_few
from simstudy.store.create import discard_if_empty, new_folder, refuse_occupied
from simstudy.store.manifest import SUPERSEDED, first_manifest
from simstudy.store.probes import PROBES_FILE, read_probes, write_probes
from simstudy.store.ranges import cell_id

if TYPE_CHECKING:
    from simstudy.commands.review import Review
    from simstudy.store.folder import StudyFolder
    from simstudy.study import Study


def start(plan: Plan, command: str) -> "Study":
    """Everything that can refuse the study comes before its folder is made."""
    if not (plan.cells or plan.probes):
        raise InputError("The study has no estimator and no probe, so there is nothing to run.")
    keys = plan.config.keys
    out = full_path(keys["out"]) if keys["out"] else None
    if out:
        refuse_occupied(out)
    machines_of(plan.config)
    list_skipped(plan)
    with one_thread():  # throughout, so that no fork is followed by a change
        with saying_if_slow("Checking the model."):
            check_users_models(plan)
        return _started(plan, command, out)


def _started(plan: Plan, command: str, out: Path | None) -> "Study":
    with _in_rounds(plan):
        records = describe_cells(plan, {})
        check_parameters(plan, records)
        with new_folder(out, plan.config.name) as path:
            store_plan(path, plan, records, first_manifest(command))
            try:
                return complete(path, plan, records)
            except InputError:  # as when a user's function returns the wrong thing
                discard_if_empty(path, copies_of(plan))
                raise


def _in_rounds(plan: Plan) -> AbstractContextManager[None]:
    """The rounds of `solve` are short, so they share their sandboxes, and R."""
    if not plan.config.keys["solve"]:
        return nullcontext()
    places = (cell.surroundings for cell in plan.cells if cell.surroundings)
    modules = [module for place in places for module in place.modules.values()]
    return keeping_sandboxes([*modules, *(code for cell in plan.cells for code in cell.code)])


def probed(plan: Plan, recipe: Recipe | None = None) -> list[ProbeRecord]:
    jobs = plan.probes
    code = [own for job in jobs for own in job.code]
    return run_side_by_side(plan.config, "The probes", [job.run for job in jobs], code, recipe)


def describe_cells(plan: Plan, stored: Mapping[str, CellRecord]) -> list[CellRecord]:
    problems, records = Problems(), []
    with (
        one_thread(),
        saying_if_slow("Working out what theory predicts. The fits come next."),
        apart(described, plan.cells, machines_of(plan.config)) as call,
    ):
        for cell in plan.cells:
            with problems.gathering():
                if not (record := stored.get(cell_id(cell.keys))):
                    record, trace = call(cell)
                    plan.config.code.ledger.note(trace, plan.recipes[cell])
                records.append(record)
    problems.raise_any()
    for notice in dict.fromkeys(notice for record in records for notice in record.notices):
        print(notice, file=sys.stderr)
    return records


def update(
    folder: "StudyFolder",
    plan: Plan,
    found: "Review",
    failed: Mapping[Cell, set[int]],
    manifest: dict[str, Any],
) -> list[CellRecord]:
    """Make a locked folder that of a new plan, with the fits that `found` keeps, less `failed`."""
    from simstudy.commands.review import probes_are_outdated
    from simstudy.commands.superseding import fetch_back, ids_of, set_aside_damage, snapshot
    from simstudy.store.folder import StudyFolder
    from simstudy.store.tidy import tidy

    path = folder.path
    known = {cell: own[0] for cell, own in found.earlier.items()} | found.kept
    records = describe_cells(
        plan,
        {
            cell_id(cell.keys): replace(own.record, keys=cell.keys, replicates=cell.replicates)
            for cell, own in known.items()
        },
    )
    if probes_are_outdated(folder, plan):
        (path / PROBES_FILE).unlink(missing_ok=True)
    number, before = snapshot(folder, found.leaving, [found.kept[cell] for cell in failed])
    ids = ids_of(folder, plan, found)
    store_plan(path, plan, records, manifest | {SUPERSEDED: number}, ids, before)
    for name in folder.manifest["code"].keys() - copies_of(plan).keys() if before else ():
        (path / name).unlink()  # the snapshot has it
    set_aside_damage(folder)
    fetch_back(StudyFolder(path), dict(zip(plan.cells, records, strict=True)), found.earlier)
    tidy(StudyFolder(path), {found.kept[cell].id: own for cell, own in failed.items()})
    return records


def complete(path: Path, plan: Plan, records: Sequence[CellRecord]) -> "Study":
    """Run what a locked folder lacks, then write its tables and report."""

    try:
        with one_thread(), _in_rounds(plan):
            _compute(path, plan, records)
            plan = _searched(path, plan) if plan.config.keys["solve"] else plan

        from simstudy.commands.publishing import publish

        keys = plan.config.keys
        if keys["remedies"]:
            from simstudy.commands.remedies import try_remedies

            try_remedies(path, plan, machines_of(plan.config))
        return publish(_measured(path, plan), keys["report"], machines_of(plan.config))
    except (KeyboardInterrupt, StudyError) as error:
        error.add_note(f"Finished work is saved. To go on: {_resume_command(path, plan)}")
        raise


def _searched(path: Path, plan: Plan) -> Plan:
    """Each round of `solve` adds cells as `resume` would."""
    from simstudy.commands.review import review
    from simstudy.commands.solving import Searches, next_plan

    searches = Searches()
    while True:
        folder = _measured(path, plan)
        solutions = searches.solutions(folder)
        if not (further := next_plan(plan, solutions, lambda own: describe_cells(own, {}))):
            return plan
        plan, found = further, review(folder, further, Request({}))
        _compute(path, plan, update(folder, plan, found, {}, folder.manifest))


def _measured(path: Path, plan: Plan) -> "StudyFolder":
    """The folder, with the values of the user's own `measures` for the fits that it holds now."""
    from simstudy.commands.measuring import store_measures
    from simstudy.store.folder import StudyFolder

    folder = StudyFolder(path)
    if plan.config.keys["measures"]:
        store_measures(folder, plan.config)
    return folder


def _compute(path: Path, plan: Plan, records: Sequence[CellRecord]) -> None:
    from simstudy.store.folder import StudyFolder
    from simstudy.store.tidy import tidy
    from simstudy.store.writer import FitWriter

    folder, code = StudyFolder(path), plan.config.code
    pieces = [
        Piece(cell, record, missing)
        for cell, record in zip(plan.cells, records, strict=True)
        for missing in folder.missing(record)
    ]
    if read_probes(path, folder.manifest) is None:
        rows = probed(plan, plan.probes_recipe)
        store_sources(path, plan, folder.manifest)
        write_probes(path, folder.manifest["probes"], rows)
    with FitWriter(path, records, folder.ids) as writer:

        def store(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
            for piece, outcome in finished:
                code.ledger.note(outcome.trace, plan.recipes[piece.cell])
            store_sources(path, plan, folder.manifest)
            for piece, outcome in finished:
                fits = outcome.fits
                if code.ledger.sources_of(plan.recipes[piece.cell]).is_of_format_1:
                    fits = replace(fits, warning=None)  # a rate would leave out the old fits'
                writer.add(piece.record, fits)
            writer.save_if_due(seconds)

        runner.run(pieces, machines_of(plan.config), store, path / "output.log")
    tidy(StudyFolder(path))  # a late fit may have brought a column that earlier parts lack


def list_skipped(plan: Plan) -> None:
    for line in first_few(list(plan.skipped)):
        print(f"Skipped {line}", file=sys.stderr)


def _resume_command(path: Path, plan: Plan) -> str:
    code = plan.config.code
    keys = plan.config.keys
    machine = [f"{key}={keys[key]}" for key in ("jobs", "scheduler") if keys[key]]
    objects = list(callers_names(code.objects).values())
    return Reopening(str(path), code.needs_trust, objects).line("resume", machine)
