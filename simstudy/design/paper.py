"""Holding `tables`, `solve` and `null_when` against what a study will give, before any work."""

from collections.abc import Sequence
from typing import Any

from simstudy.analysis.goal import Goal, read_goal
from simstudy.analysis.grid import all_keys, key_among
from simstudy.analysis.layouts import read_layouts
from simstudy.analysis.vocabulary import FIT_NAMES, could_be_given
from simstudy.design.planned import Plan
from simstudy.engine.cell import Cell
from simstudy.errors import InputError, unknown_name
from simstudy.records import CellRecord
from simstudy.spec.problems import unknown_key


def check_tables(plan: Plan) -> None:
    keys = {key: None for cell in plan.cells for key in (*cell.keys, *_keys_of(cell))}
    for layout in read_layouts(plan.config.keys["tables"]):
        layout.among(keys)
        for name in layout.measures:
            check_measure(plan, f"tables.{layout.name}", name)


def check_null_when(plan: Plan) -> None:
    """A misspelt key would match no cell, and so pass every type I error off as power."""
    if not ((wanted := plan.config.keys["null_when"]) and plan.cells):
        return
    known = {key: None for cell in plan.cells for key in _keys_of(cell)}
    if stray := [key for key in wanted if not key_among(key, known)]:
        raise InputError(*(f"null_when: {unknown_key(key, known)}" for key in stray))


def _keys_of(cell: Cell) -> dict[str, Any]:
    return all_keys(cell.keys, cell.generator.values)


def check_goal(plan: Plan, goal: Goal) -> None:
    check_measure(plan, "solve.measure", goal.measure)
    if lacking := [cell for cell in plan.cells if cell.keys.get(goal.key) is None]:
        raise InputError(f"solve.for: the model {lacking[0].keys['model']} has no {goal.key}.")


def check_parameters(plan: Plan, records: Sequence[CellRecord]) -> None:
    """Only trial fits tell what a function estimates."""
    goal = read_goal(plan.config.keys["solve"])
    names = dict.fromkeys(estimand.name for record in records for estimand in record.estimands)
    if unknown := [name for name in (goal.parameter if goal else ()) if name not in names]:
        raise InputError(f"solve: {unknown_name('parameter', unknown[0], names)}")


def check_measure(plan: Plan, place: str, name: str) -> None:
    """Users' own may have any name."""
    if not (plan.config.keys["measures"] or could_be_given("measure", name)):
        raise InputError(f"{place}: {unknown_name('measure', name, FIT_NAMES['measure'])}")
