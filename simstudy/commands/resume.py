"""`simstudy resume DIR`: bring a study up to date. Only what is missing or outdated is computed."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.commands.arguments import Parser, StrPath
from simstudy.commands.conduct import complete, list_skipped, update
from simstudy.commands.rebuild import stored_code
from simstudy.commands.review import Review, review
from simstudy.commands.spot_check import spot_check
from simstudy.commands.storing import users_settings
from simstudy.design.paper import check_null_when
from simstudy.design.plan import make_plan
from simstudy.design.planned import Plan
from simstudy.design.vetting import check_users_models
from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.invocation import python_command, shell_command
from simstudy.records import Status
from simstudy.spec.compose import Request
from simstudy.spec.extend import extend, refuse_unlike
from simstudy.spec.options import shown
from simstudy.spec.overrides import parse_overrides
from simstudy.spec.problems import first_few
from simstudy.store.folder import StudyFolder
from simstudy.store.lock import locked
from simstudy.store.manifest import FORMAT, SUPERSEDED, this_run
from simstudy.store.ranges import gaps
from simstudy.store.tidy import tidy
from simstudy.store.update import finish_update
from simstudy.validation import plain

if TYPE_CHECKING:
    from simstudy.study import Study

_RETRIED = (Status.ERROR, Status.TIMEOUT)


def resume(
    path: StrPath,
    *overrides: str,
    objects: Iterable[Any] = (),
    retry: bool = False,
    trust_code: bool = False,
    **keys: Any,
) -> "Study":
    """Bring a stored study up to date with its config.yaml, its code and the keys given.

    Values of `n` and of a model's or estimator's keys are added to those already there. With
    `retry`, fits that raised, crashed or ran out of time are tried again. A folder can't hold
    classes and functions that were passed to `run` as objects, so give them again in `objects`.
    """
    request = Request(parse_overrides(overrides) | plain(keys), trust_code=trust_code)
    command = python_command(
        "resume", [path, *overrides], keys | ({"retry": True} if retry else {})
    )
    return _resume(path, request, objects, retry, command)


def main(arguments: list[str], trust_code: bool) -> int:
    parser = Parser(folder=True)
    parser.add_argument("--retry", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    given = parser.parse_intermixed_args(arguments)
    request = Request(parse_overrides(given.overrides), given.config_dir, trust_code)
    if given.dry_run:
        _survey(StudyFolder(given.folder), request, (), given.retry)
        return 0
    command = shell_command(["resume", *arguments], trust_code)
    study = _resume(given.folder, request, (), given.retry, command)
    from simstudy.commands.conclude import conclude

    return conclude(study)


def _resume(
    path: StrPath, request: Request, objects: Iterable[Any], retry: bool, command: str
) -> "Study":
    path = StudyFolder(path).path
    with locked(path):
        finish_update(path)
        folder = StudyFolder(path)  # as it is now that nobody else can change it
        if folder.recipes:
            tidy(folder)
            folder = StudyFolder(path)
        plan, found, failed = _survey(folder, request, objects, retry)
        if len(found.kept) < len(plan.cells):
            check_users_models(plan)
        history = [*folder.manifest["resumed"], this_run(command)]
        manifest = folder.manifest | {"format": FORMAT, "resumed": history}
        records = update(folder, plan, found, failed, manifest)
        return complete(path, plan, records)


def _survey(
    folder: StudyFolder, request: Request, objects: Iterable[Any], retry: bool
) -> tuple[Plan, Review, dict[Cell, set[int]]]:
    """The plan, what it keeps, and the replicates to try again. It tells, and changes nothing."""
    if "out" in request.overrides:
        raise InputError(
            "resume works in the study's own folder. Copy it first to keep the old one."
        )
    code = stored_code(folder, request, objects, originals=True)
    config = extend(folder.path / "config.yaml", folder.config, request, code)
    refuse_unlike(folder.planned, config, folder.path)
    plan = make_plan(config)
    if not (plan.cells or plan.probes):
        raise InputError(
            "That would leave the study with no estimator. Add one in the same command."
        )
    if config.keys["null_when"] != folder.planned.get("null_when"):
        check_null_when(plan)
    list_skipped(plan)
    found = review(folder, plan, request)
    spot_check(folder, plan, found)
    failed = _failed(found) if retry else {}
    for line in (
        *code.ledger.projects.notices(),
        *_new_defaults(folder, plan),
        *_summary(plan, found, failed),
    ):
        print(line, file=sys.stderr)
    return plan, found, failed


def _failed(found: Review) -> dict[Cell, set[int]]:
    failed = {}
    for cell, stored in found.kept.items():
        fits = stored.folder.read_range(stored.record, range(cell.replicates))
        if replicates := set(fits.replicate[np.isin(fits.status, _RETRIED)].tolist()):
            failed[cell] = replicates
    return failed


def _new_defaults(folder: StudyFolder, plan: Plan) -> list[str]:
    """Someone who edits a default may expect the study to follow."""
    before = folder.manifest.get("defaulted", ()) if folder.config == folder.planned else ()
    return [
        f"{key} stays {shown(values[0])}, as config.yaml has it, although its default in the code "
        f"is now {shown(default)}. To change it, edit that file."
        for key, (values, default) in users_settings(plan).items()
        if key in before and len(values) == 1 and values != [default]
    ]


def _summary(plan: Plan, found: Review, failed: Mapping[Cell, set[int]]) -> list[str]:
    work: Counter[tuple[str, str]] = Counter()
    moves: Counter[tuple[str, str]] = Counter()
    for cell in plan.cells:
        label = cell.keys["estimator"]
        held = found.kept[cell].held if cell in found.kept else []
        earlier = [run for stored in found.earlier.get(cell, ()) for run in stored.held]
        missing, lacking = (
            sum(map(len, gaps(own, cell.replicates))) for own in (held, held + earlier)
        )
        stored, reason = found.outdated.get(cell, (None, ""))
        outdated = min(stored.count, lacking) if stored else 0
        work[label, f"out of date: {reason}"] += outdated
        work[label, "missing"] += lacking - outdated
        work[label, "failed, and tried again"] += len(failed.get(cell, ()))
        moves[label, f"valid again, and taken back from {SUPERSEDED}/"] += missing - lacking
    for stored in found.dropped:
        moves[stored.record.keys["estimator"], "no longer in the study"] += stored.count
    planned = sum(cell.replicates for cell in plan.cells)
    head = (
        f"To compute: {work.total():,} of {planned:,} fits."
        if +work
        else "Every fit is up to date."
    )
    lines = [f"  {label}: {count:,} {what}" for (label, what), count in (work + moves).items()]
    leaving = sum(stored.count for stored in found.leaving) + sum(map(len, failed.values()))
    tail = [f"{leaving:,} stored fits move to {SUPERSEDED}/."] if leaving else []
    return [head, *first_few(lines), *tail] if plan.cells else tail
