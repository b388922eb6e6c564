"""The statistics that an experiment can name. Each takes y (R, n) and gives (R,)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import unknown_name
from simstudy.tools.fisher import Statistic

STATISTICS: dict[str, Callable[[Array], Array]] = {
    "sum": lambda y: y.sum(axis=1),
    "mean": lambda y: y.mean(axis=1),
    "mean_square": lambda y: (y * y).mean(axis=1),
    "mean_log": lambda y: np.log(y).mean(axis=1),
    "median": lambda y: np.median(y, axis=1),
    "max": lambda y: y.max(axis=1),
    "first": lambda y: y[:, 0],
    "last": lambda y: y[:, -1],
    "first_cubed": lambda y: y[:, 0] ** 3,
    "first_positive": lambda y: y[:, 0] > 0,
    "last_positive": lambda y: y[:, -1] > 0,
    "first_over_max": lambda y: y[:, 0] / y.max(axis=1),
    "first_residual": lambda y: (y[:, 0] - y.mean(axis=1)) / y.std(axis=1),
    "first_rank": lambda y: (y <= y[:, :1]).sum(axis=1),
}


def names_of(statistic: Any) -> list[str]:
    return [str(name) for name in (statistic if isinstance(statistic, list) else [statistic])]


def label_of(statistic: Any) -> str:
    return " and ".join(names_of(statistic))


def statistic_of(statistic: Any) -> Statistic:
    """One name or several, as a function from data sets of single numbers to (R, d)."""

    def values(data: Named) -> Array:
        (y,) = vars(data).values()
        return np.column_stack([STATISTICS[name](1.0 * y) for name in names_of(statistic)])

    return values


def known_statistics(statistic: Any, given: Any = None) -> str | None:
    if not 1 <= len(names_of(statistic)) <= 3 or len(names_of(given or [])) > 3:
        return "A statistic has from one to three parts."
    unknown = [n for n in (*names_of(statistic), *names_of(given or [])) if n not in STATISTICS]
    return unknown_name("statistic", unknown[0], STATISTICS) if unknown else None
