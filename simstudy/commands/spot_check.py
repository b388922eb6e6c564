"""Recomputing some stored fits, where their sources can't say that this installation gives them."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from simstudy.commands.rebuild import changed_versions
from simstudy.commands.review import Review, Stored
from simstudy.design.apart import machines_of
from simstudy.design.planned import Plan
from simstudy.engine import runner
from simstudy.engine.cell import Cell
from simstudy.engine.compare import Match, compare_fits
from simstudy.engine.schedule import Kind, kind_of
from simstudy.engine.worker import Outcome, Piece, name_of
from simstudy.errors import InputError
from simstudy.invocation import shell_command
from simstudy.provenance.environment import environment
from simstudy.store.folder import StudyFolder

FEW = 4  # replicates
MANY = 10_000
IN_ALL = 100_000  # shared by the cells that are not to grow


def spot_check(folder: StudyFolder, plan: Plan, found: Review) -> None:
    """Raises rather than let unlike fits be mixed. Cells whose files were replaced are not kept."""
    ledger = plan.config.code.ledger
    kept = {cell: stored for cell, stored in found.kept.items() if stored.count}
    growing = {
        cell for cell in plan.cells if cell not in kept or kept[cell].count < cell.replicates
    }
    upgraded = changed_versions(folder)
    doubted = [
        c for c, own in kept.items() if upgraded or not own.sources.is_from_here(plan.recipes[c])
    ]
    sizes = dict.fromkeys(_ends(doubted), FEW)
    # A new simstudy may have changed a rule that only one fit in a thousand meets.
    ours = environment()["simstudy"]
    unchecked = [
        cell
        for cell in doubted
        if growing
        and cell.estimator.maximises_likelihood
        and not ledger.code_of(cell.estimator.code)
        and ours not in (kept[cell].sources.environment.get("simstudy"), kept[cell].sources.checked)
    ]
    share = min(max(FEW, IN_ALL // max(1, len(unchecked))), MANY)
    sizes |= {cell: MANY if cell in growing else share for cell in unchecked}
    lost = {cell: gone for cell in kept if (gone := ledger.gone(kept[cell].sources))}
    sizes = dict.fromkeys(lost, FEW) | sizes
    pieces = [
        Piece(cell, kept[cell].record, run)
        for cell, size in sizes.items()
        for run in _first(kept[cell].held, size)
    ]
    matches: dict[Cell, tuple[Match, str]] = {}
    used: dict[Cell, dict[str, str | None]] = defaultdict(dict)

    def compare(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
        for piece, outcome in finished:
            stored = folder.read_range(piece.record, piece.replicates)
            match = compare_fits(stored, outcome.fits)
            matches[piece.cell] = max(match, matches.get(piece.cell, match), key=lambda m: m[0])
            used[piece.cell] |= outcome.trace.reads | outcome.trace.imports

    if pieces:
        total = sum(len(piece.replicates) for piece in pieces)
        print(f"Checking that {total:,} stored fits come out the same here.", file=sys.stderr)
        runner.run(pieces, machines_of(plan.config), compare)
    for cell, names in lost.items():
        if not _finds_its_files(plan, found, cell, names, used[cell], cell in growing):
            del matches[cell]
    for cell, (match, detail) in matches.items():
        if match is Match.DIFFERENT:
            raise InputError(_refusal(folder, plan, kept[cell], f"for {name_of(cell)}, {detail}"))
    if growing and any(match is Match.EQUAL_UP_TO_ROUNDING for match, _ in matches.values()):
        print("They are equal up to rounding, and so not bit for bit.", file=sys.stderr)
    for cell in found.kept.keys() & unchecked:
        if sizes[cell] >= min(MANY, kept[cell].count):
            ledger.sources_of(plan.recipes[cell]).checked = ours


def _ends(cells: list[Cell]) -> list[Cell]:
    """Of each kind, those with the least and the largest n."""
    ends: dict[Kind, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.n):
        ends[kind_of(cell)][1:] = [cell]
    return [cell for own in ends.values() for cell in own]


def _first(runs: list[range], count: int) -> Iterator[range]:
    for run in runs:
        if count > 0:
            yield run[:count]
        count -= len(run)


def _finds_its_files(
    plan: Plan,
    found: Review,
    cell: Cell,
    names: list[str],
    used: Mapping[str, str | None],
    is_growing: bool,
) -> bool:
    """Files that aren't where the folder expects them may be found elsewhere, as after a move."""
    ledger, stored = plan.config.code.ledger, found.kept[cell]
    sources = ledger.sources_of(plan.recipes[cell])
    for name in names:
        namesakes = {p: h for p, h in used.items() if h and Path(p).name == Path(name).name}
        if stored.sources.files[name] in namesakes.values():
            for files in (sources.reads, sources.imports):
                if hash_ := files.pop(name, None):
                    path = next(path for path, own in namesakes.items() if own == hash_)
                    files[ledger.projects.name_of(Path(path))] = hash_
            ledger.uncopied.pop(name, None)
            ledger.adopt(sources, plan.recipes[cell])
            sources = ledger.sources_of(plan.recipes[cell])
        elif namesakes:
            found.outdated[cell] = found.kept.pop(cell), f"{Path(name).name} changed"
            ledger.forget(plan.recipes[cell], name)
            return False
        elif is_growing:
            raise InputError(
                f"The fits of {name_of(cell)} were made from {ledger.projects.shown(name)}, which "
                "is gone, and the folder has only its hash. Put it back to go on."
            )
        else:
            return False
    return True


def _refusal(folder: StudyFolder, plan: Plan, stored: Stored, detail: str) -> str:
    cause = changed_versions(folder)
    if not cause and stored.sources.environment.get("simstudy") != environment()["simstudy"]:
        cause = "The fits were made by another version of simstudy."
    again = shell_command([f"experiment={folder.path}"], plan.config.code.needs_trust)
    label = stored.record.keys["estimator"].partition("(")[0]
    return (
        f"Resuming would mix unlike results: {detail}. "
        f"{cause or 'The libraries or the machine have changed.'} The study stays as it is. Drop "
        f"that estimator with '~estimators.{label}' and then add it again, or compute all of the "
        f"study anew in another folder: {again}"
    )
