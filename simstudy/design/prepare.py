"""The whole way from a request to a plan."""

from typing import TYPE_CHECKING

from simstudy.spec.compose import Request, compose
from simstudy.spec.problems import Problems

if TYPE_CHECKING:
    from simstudy.design.planned import Plan


def prepare(request: Request) -> "Plan":
    """Raises one InputError with every problem that can be found."""
    problems = Problems()
    config = compose(request, problems)
    if not config.arms:
        problems.raise_any()  # without waiting for NumPy and SciPy to load
    from simstudy.design.paper import check_null_when
    from simstudy.design.plan import make_plan

    check_null_when(plan := make_plan(config, problems))
    return plan
