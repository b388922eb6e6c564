"""One round of `solve`: from the fits so far to the plan with the cells that are wanted next."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from simstudy.analysis.goal import Goal, read_goal
from simstudy.analysis.grid import Rules, analyse_results, rivals_in
from simstudy.analysis.own_measures import StoredMeasures
from simstudy.analysis.solutions import Solution, Tried, solutions_from, tried_in
from simstudy.analysis.wording import short
from simstudy.design.plan import make_plan
from simstudy.design.planned import Plan
from simstudy.errors import InputError
from simstudy.records import CellRecord, Replicates
from simstudy.store.folder import StudyFolder
from simstudy.store.measures import read_measures
from simstudy.store.ranges import cell_id


@dataclass(frozen=True)
class _Some:
    """Some of a folder's cells, as `Results`."""

    cells: Sequence[CellRecord]
    read: Callable[[CellRecord], Replicates]


class Searches:
    """The solutions so far. Each round measures only the cells that it has added to."""

    def __init__(self) -> None:
        self._tried: dict[tuple[str, int], Tried] = {}

    def solutions(self, folder: StudyFolder) -> list[Solution]:
        config, goal = folder.config, read_goal(folder.config["solve"])
        assert goal
        groups = (rivals.records for rivals in rivals_in(folder, Rules.of(config)))
        stale = (own for own in groups if any(_mark(record) not in self._tried for record in own))
        some = _Some([record for own in stale for record in own], folder.read)
        own_measures = StoredMeasures(read_measures(folder.path, config, folder.manifest))
        analysis = analyse_results(some, own_measures, **config)
        self._tried |= {_mark(own.cell.record): own for own in tried_in(analysis, goal)}
        return solutions_from((self._tried[_mark(record)] for record in folder.cells), goal)


def _mark(record: CellRecord) -> tuple[str, int]:
    return cell_id(record.keys), record.replicates


def next_plan(
    plan: Plan, solutions: Sequence[Solution], describe: Callable[[Plan], object]
) -> Plan | None:
    """None once all searches are over. It follows from stored fits, so a kill changes nothing."""
    if not solutions:
        return None
    goal = solutions[0].crossing.goal
    if goal.may_be_whole:
        return _changed(plan, whole=_refuses_halves(plan, goal, describe))
    tried = {trail: dict(points) for trail, points in goal.tried.items()}
    going = [(solution, step) for solution in solutions if (step := solution.crossing.next_step())]
    for solution, step in going:
        own = tried.setdefault(plan.trails[tuple(solution.cells[0].record.keys.values())], {})
        held = {point.x: point.replicates for point in solution.crossing.tried}
        own |= {x: max(own.get(x, 0), held.get(x, 0) + count) for x, count in step.items()}
    if not going:
        return None
    values = {trail: [*map(list, sorted(own.items()))] for trail, own in tried.items()}
    # What makes sense all over the range does so in between, and asking again takes a sandbox.
    further = _changed(plan, is_vetted=not plan.skipped, tried=values)
    if not (more := _size(further) - _size(plan)):  # the values wanted give no cells
        return None
    _, low, high = going[0][0].interval
    so_far = f"; so far from {short(low)} to {short(high)}" if low < high and not going[1:] else ""
    print(f"Solving for {goal.key}: {more:,} more fits{so_far}.", file=sys.stderr)
    return further


def _refuses_halves(plan: Plan, goal: Goal, describe: Callable[[Plan], object]) -> bool:
    """Only the model knows whether a key counts something, and a function tells only by failing."""
    half = sum(goal.between) // 2 + 0.5
    try:
        describe(_changed(plan, between=[goal.between[0], half], tried={}, whole=False))
    except InputError:
        return True
    return False


def _changed(plan: Plan, is_vetted: bool = False, **changes: Any) -> Plan:
    keys = {**plan.config.keys, "solve": {**plan.config.keys["solve"], **changes}}
    further = make_plan(replace(plan.config, keys=keys), is_vetted=is_vetted)
    return replace(further, left_out=plan.left_out)


def _size(plan: Plan) -> int:
    return sum(cell.replicates for cell in plan.cells)
