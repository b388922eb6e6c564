"""One round of `solve`: from the fits so far to the plan with the cells that are wanted next."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from simstudy.analysis.goal import Goal
from simstudy.analysis.solutions import Solution
from simstudy.analysis.wording import short
from simstudy.design.plan import Plan, make_plan
from simstudy.errors import InputError
from simstudy.spec.problems import Problems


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
    further = _changed(
        plan, tried={trail: [*map(list, sorted(own.items()))] for trail, own in tried.items()}
    )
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


def _changed(plan: Plan, **changes: Any) -> Plan:
    keys = {**plan.config.keys, "solve": {**plan.config.keys["solve"], **changes}}
    further = make_plan(replace(plan.config, keys=keys), Problems())
    return replace(further, left_out=plan.left_out)


def _size(plan: Plan) -> int:
    return sum(cell.replicates for cell in plan.cells)
