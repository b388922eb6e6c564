"""Holding `tables` and `solve` against what a study will give, before any work."""

from simstudy.analysis.grid import flat
from simstudy.analysis.layouts import read_layouts
from simstudy.analysis.vocabulary import FIT_NAMES, could_be_given
from simstudy.design.planned import Plan
from simstudy.errors import InputError, unknown_name


def check_tables(plan: Plan) -> None:
    models = (key for setting in plan.settings for key in flat("model", setting.generator.values))
    keys = [*dict.fromkeys(key for cell in plan.cells for key in cell.keys), *models]
    for layout in read_layouts(plan.config.keys["tables"]):
        layout.among(keys)
        for name in layout.measures:
            check_measure(plan, f"tables.{layout.name}", name)


def check_measure(plan: Plan, place: str, name: str) -> None:
    """Users' own may have any name."""
    if not (plan.config.keys["measures"] or could_be_given("measure", name)):
        raise InputError(f"{place}: {unknown_name('measure', name, FIT_NAMES['measure'])}")
