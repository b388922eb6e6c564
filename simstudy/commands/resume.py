"""`simstudy resume DIR`: finish or extend a study. Only missing work runs."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.commands.arguments import Parser, StrPath, python_command, shell_command
from simstudy.commands.conduct import (
    complete,
    describe_cells,
    list_skipped,
    machines_of,
    store_plan,
)
from simstudy.commands.rebuild import changed_versions, has_changed, paired, rebuild
from simstudy.design.plan import Plan
from simstudy.engine import runner
from simstudy.engine.compare import Match, compare_fits
from simstudy.engine.schedule import Kind, kind_of
from simstudy.engine.worker import Outcome, Piece, name_of
from simstudy.errors import InputError
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides, plain
from simstudy.store.folder import StudyFolder
from simstudy.store.lock import locked
from simstudy.store.manifest import this_run
from simstudy.store.ranges import cell_id

if TYPE_CHECKING:
    from simstudy.study import Study

_SPOT_CHECK = 4  # replicates


def resume(
    path: StrPath,
    *overrides: str,
    objects: Iterable[Any] = (),
    trust_code: bool = False,
    **keys: Any,
) -> "Study":
    """Finish a stored study, or extend it with more `replicates`, `n` or `estimator`s.

    A folder can't hold classes and functions that were passed to `run` as objects, so give
    them again in `objects`.
    """
    request = Request(parse_overrides(overrides) | plain(keys), trust_code=trust_code)
    return _resume(path, request, objects, python_command("resume", [path, *overrides], keys))


def main(arguments: list[str], trust_code: bool) -> int:
    given = Parser(folder=True).parse_intermixed_args(arguments)
    request = Request(parse_overrides(given.overrides), given.config_dir, trust_code)
    study = _resume(given.folder, request, (), shell_command(["resume", *arguments], trust_code))
    from simstudy.commands.conclude import conclude

    return conclude(study)


def _resume(path: StrPath, request: Request, objects: Iterable[Any], command: str) -> "Study":
    if "out" in request.overrides:
        raise InputError(
            "resume works in the study's own folder. Copy it first to keep the old one."
        )
    with locked(StudyFolder(path).path):
        folder = StudyFolder(path)  # as it is now that nobody else can change it
        _refuse_changed_originals(folder)
        plan = rebuild(folder, request, objects)
        _refuse_other_numbers(folder, plan)
        list_skipped(plan)
        replicates = plan.config.keys["replicates"]
        stored = {cell_id(cell.keys): replace(cell, replicates=replicates) for cell in folder.cells}
        records = describe_cells(plan, stored)
        history = [*folder.manifest["resumed"], this_run(command)]
        store_plan(folder.path, plan, records, folder.manifest | {"resumed": history})
        for part in folder.damaged:
            print(f"replicates/{part.name} is damaged. Recomputing its fits.", file=sys.stderr)
            part.unlink()
        return complete(folder.path, plan, records)


def _refuse_changed_originals(folder: StudyFolder) -> None:
    """The folder's copy would run, but someone who has edited the original expects otherwise."""
    for name, origin in folder.manifest["code_origins"].items():
        if has_changed(Path(origin), folder.manifest["code"][name]):
            raise InputError(
                f"{origin} has changed since the study was run, so resuming would mix unlike "
                f"results. Start a new study, or put back the old file: {folder.path / name}"
            )


def _refuse_other_numbers(folder: StudyFolder, plan: Plan) -> None:
    """Recompute a few stored fits: a version number doesn't say whether the draws changed."""
    samples: dict[Kind, list[Piece]] = {}
    for cell, record in sorted(paired(plan, folder), key=lambda pair: pair[0].n):
        if held := folder.held(record):
            ends = samples.setdefault(kind_of(cell), [])
            ends[1:] = [Piece(cell, record, held[0][:_SPOT_CHECK])]

    def compare(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
        for piece, outcome in finished:
            stored = folder.read_range(piece.record, piece.replicates)
            match, detail = compare_fits(stored, outcome.fits)
            if match is Match.DIFFERENT:
                raise InputError(
                    f"Resuming would mix unlike results: for {name_of(piece.cell)}, {detail}. "
                    + (changed_versions(folder) or "Does the code use random numbers of its own?")
                )

    runner.run([piece for ends in samples.values() for piece in ends], machines_of(plan), compare)
