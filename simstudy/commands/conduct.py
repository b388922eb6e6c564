"""Carrying out a plan: what a new study and a resumed one share."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from simstudy.commands.arguments import full_path, shell_command
from simstudy.commands.check import check_users_models
from simstudy.design.describe import describe
from simstudy.design.plan import Plan
from simstudy.engine import runner
from simstudy.engine.machines import Machines
from simstudy.engine.pools import apart
from simstudy.engine.worker import Outcome, Piece
from simstudy.errors import InputError, StudyError
from simstudy.records import CellRecord
from simstudy.spec.code import digest, short_name
from simstudy.spec.problems import Problems, first_few
from simstudy.store.create import discard_if_empty, new_folder, refuse_occupied, write_plan
from simstudy.store.manifest import FORMAT, this_run
from simstudy.store.probes import read_probes, write_probes
from simstudy.store.ranges import cell_id

if TYPE_CHECKING:
    from simstudy.study import Study


def start(plan: Plan, command: str) -> "Study":
    """Everything that can refuse the study comes before its folder is made."""
    if not (plan.cells or plan.probes):
        raise InputError("The study has no estimator and no probe, so there is nothing to run.")
    keys = plan.config.keys
    out = full_path(keys["out"]) if keys["out"] else None
    if out:
        refuse_occupied(out)
    machines_of(plan)
    list_skipped(plan)
    check_users_models(plan)
    records = describe_cells(plan, {})
    with new_folder(out, plan.config.name) as path:
        store_plan(path, plan, records, {"format": FORMAT, **this_run(command), "resumed": []})
        try:
            return complete(path, plan, records)
        except InputError:  # as when a user's function returns the wrong thing
            discard_if_empty(path, plan.copies)
            raise


def describe_cells(plan: Plan, stored: Mapping[str, CellRecord]) -> list[CellRecord]:
    problems, records = Problems(), []
    with threadpool_limits(1), apart(describe, plan.cells, machines_of(plan)) as described:
        for cell in plan.cells:
            with problems.gathering():
                records.append(stored.get(cell_id(cell.keys)) or described(cell))
    problems.raise_any()
    for notice in dict.fromkeys(notice for record in records for notice in record.notices):
        print(notice, file=sys.stderr)
    return records


def store_plan(
    path: Path, plan: Plan, records: Sequence[CellRecord], manifest: Mapping[str, Any]
) -> None:
    code = plan.config.code
    about_plan = {
        "seed": plan.config.keys["seed"],
        "code": {name: digest(content) for name, content in plan.copies.items()},
        "code_origins": code.origins | manifest.get("code_origins", {}),
        "objects": code.fingerprints() | manifest.get("objects", {}),
        "skipped": plan.skipped,
        "left_out": [*manifest.get("left_out", ()), *plan.left_out],
        "probes": _probes_mark(plan),
    }
    write_plan(
        path, plan.config.stored_document(), records, {**manifest, **about_plan}, plan.copies
    )


def complete(path: Path, plan: Plan, records: Sequence[CellRecord]) -> "Study":
    """Run what a locked folder lacks, then write its tables and report."""
    from simstudy.store.folder import StudyFolder
    from simstudy.store.writer import FitWriter

    folder = StudyFolder(path)
    pieces = [
        Piece(cell, record, missing)
        for cell, record in zip(plan.cells, records, strict=True)
        for missing in folder.missing(record)
    ]
    try:
        if read_probes(path, folder.manifest) is None:
            with threadpool_limits(1):
                write_probes(path, folder.manifest["probes"], [job.run() for job in plan.probes])
        with FitWriter(path, records) as writer:

            def store(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
                for piece, outcome in finished:
                    writer.add(piece.record, outcome.fits)
                writer.save_if_due(seconds)

            runner.run(pieces, machines_of(plan), store, path / "output.log")

        from simstudy.study import publish

        keys, code = plan.config.keys, plan.config.code
        measures = [(short_name(name), code.load(name)) for name in keys["measures"] or ()]
        return publish(StudyFolder(path), keys["report"], measures)
    except (KeyboardInterrupt, StudyError) as error:
        error.add_note(f"Finished work is saved. To go on: {_resume_command(path, plan)}")
        raise


def _probes_mark(plan: Plan) -> str | None:
    """Changes whenever the probes would give other rows, as with more replicates."""
    identities = "".join(job.identity() for job in plan.probes)
    return digest(identities.encode()) if identities else None


def machines_of(plan: Plan) -> Machines:
    keys = plan.config.keys
    return Machines(
        keys["jobs"], keys["backend"], keys["scheduler"], keys["timeout"], keys["isolate"]
    )


def list_skipped(plan: Plan) -> None:
    for line in first_few(list(plan.skipped)):
        print(f"Skipped {line}", file=sys.stderr)


def _resume_command(path: Path, plan: Plan) -> str:
    code = plan.config.code
    if code.objects:
        return f"simstudy.resume({str(path)!r}, objects=[...])"
    keys = plan.config.keys
    machine = [f"{key}={keys[key]}" for key in ("jobs", "scheduler") if keys[key]]
    return shell_command(["resume", str(path), *machine], trust_code=bool(code.origins))
