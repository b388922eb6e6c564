"""Holding `tables` and `solve` against what a study will give, before any work."""

from collections.abc import Sequence

from simstudy.analysis.goal import Goal, read_goal
from simstudy.analysis.grid import flat
from simstudy.analysis.labels import swept_keys
from simstudy.analysis.layouts import read_layouts
from simstudy.analysis.vocabulary import FIT_NAMES, could_be_given
from simstudy.design.planned import Plan
from simstudy.errors import InputError, unknown_name
from simstudy.records import CellRecord


def check_tables(plan: Plan) -> None:
    models = (key for setting in plan.settings for key in flat("model", setting.generator.values))
    keys = [*dict.fromkeys(key for cell in plan.cells for key in cell.keys), *models]
    keys += [key for cell in plan.cells for key in swept_keys(cell.keys["estimator"])]
    for layout in read_layouts(plan.config.keys["tables"]):
        layout.among(keys)
        for name in layout.measures:
            check_measure(plan, f"tables.{layout.name}", name)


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
