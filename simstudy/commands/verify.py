"""`simstudy verify DIR`: recompute fits, and compare them with the stored ones."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from simstudy.commands.arguments import Parser
from simstudy.commands.conduct import probed
from simstudy.commands.rebuild import changed_inputs, changed_versions, paired, rebuild
from simstudy.design.apart import machines_of
from simstudy.design.describe import described
from simstudy.engine import runner
from simstudy.engine.compare import Match, compare_fits, compare_probes, compare_theory
from simstudy.engine.pools import apart
from simstudy.engine.worker import Outcome, Piece, name_of, one_thread
from simstudy.errors import InputError, StudyError, unknown_name
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides
from simstudy.spec.problems import first_few
from simstudy.store.folder import StudyFolder
from simstudy.store.probes import read_probes

_KEYS = ("jobs", "backend", "scheduler", "isolate")
_SAMPLE_CELLS = 100
_SAMPLE_RUNS = 3  # in each cell: at its start, middle and end
_RUN_LENGTH = 100
_RUN_VALUES = 10**6

T = TypeVar("T")


def main(arguments: list[str], trust_code: bool) -> int:
    parser = Parser(folder=True)
    parser.add_argument("--all", action="store_true")
    given = parser.parse_intermixed_args(arguments)
    overrides = parse_overrides(given.overrides)
    if unknown := [key for key in overrides if key not in _KEYS]:
        raise InputError(*(unknown_name("key", key, (*_KEYS, "--all")) for key in unknown))
    folder = StudyFolder(given.folder)
    folder.refuse_damage()
    plan = rebuild(folder, Request(overrides, trust_code=trust_code))
    cells = paired(plan, folder)
    chosen = cells if given.all else _spread(cells, _SAMPLE_CELLS)
    pieces = [
        Piece(cell, record, run)
        for cell, record in chosen
        for run in (folder.held(record) if given.all else _sample(folder.held(record), cell.n))
    ]
    probes = read_probes(folder.path, folder.manifest) or []
    if not (pieces or probes):
        raise StudyError("The study holds no fits to verify.")
    matches: Counter[Match] = Counter()
    differences: dict[str, str] = {}

    def note(name: str, count: int, match: Match, detail: str) -> None:
        matches[match] += count
        if match is Match.DIFFERENT:
            differences.setdefault(name, f"{name}: {detail}.")

    def compare(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
        for piece, outcome in finished:
            stored = folder.read_range(piece.record, piece.replicates)
            note(name_of(piece.cell), len(piece.replicates), *compare_fits(stored, outcome.fits))

    with one_thread(), apart(described, plan.cells, machines_of(plan.config)) as call:
        for cell, record in chosen:
            note(name_of(cell), 0, *compare_theory(record, call(cell)[0]))
    for job, stored, again in zip(
        plan.probes, probes, probed(plan) if probes else (), strict=False
    ):
        note(job.name, 0, *compare_probes(stored, again))
    runner.run(pieces, machines_of(plan.config), compare)

    held = sum(len(run) for _, record in cells for run in folder.held(record))
    planned = sum(record.replicates for _, record in cells)
    recomputed = [
        f"{matches.total():,} of {held:,} fits" if cells else "",
        "every probe" if probes else "",
    ]
    lines = [
        *first_few(list(differences.values())),
        changed_versions(folder),
        changed_inputs(folder, plan),
        f"The study is partial: it holds {held:,} of {planned:,} fits." if held < planned else "",
        f"Recomputed {' and '.join(filter(None, recomputed))}: {max(matches)!s}.",
        "Add --all to recompute every one." if matches.total() < held else "",
    ]
    print(*filter(None, lines), sep="\n")
    return int(max(matches) is Match.DIFFERENT)


def _sample(held: list[range], n: int) -> list[range]:
    length = max(1, min(_RUN_LENGTH, _RUN_VALUES // n))
    starts = [(run, run[::length]) for run in _spread(held, _SAMPLE_RUNS)]
    return [
        range(start, min(start + length, run.stop))
        for run, candidates in starts
        for start in _spread(candidates, _SAMPLE_RUNS)
    ]


def _spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items, evenly spaced from the first to the last."""
    places = {step * (len(items) - 1) // (count - 1) for step in range(count)} if items else set()
    return [items[place] for place in sorted(places)]
