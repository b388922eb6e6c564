"""Where observations are not alike, as under a fixed design, the theory depends on n itself."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import InputError
from simstudy.generators.pilot import pilot, remembered
from simstudy.generators.scenario import Scenario

DRAWS, FEW_DRAWS = 1 << 13, 1 << 9
DISTANCE = 0.05  # between distribution functions; chance reaches it once in 10⁸


def at_size(scenario: Scenario, n: int) -> Scenario:
    """The scenario, with its expectations taken over data sets of size n if that matters."""
    if scenario.groups:
        matters = True
    elif scenario.design is not None:
        matters = n % len(next(iter(vars(scenario.design).values()))) != 0
    else:
        matters = not scenario.model.no_law and _depends_on_place(scenario)
    return replace(scenario, n=n if matters else None) if matters or scenario.n else scenario


@remembered
def _depends_on_place(scenario: Scenario) -> bool:
    """Whether the two observations of a pair differ in law from those of a long data set."""
    try:
        if _ignores_shape(scenario):
            return False
        pairs, long = (vars(pilot(scenario, size, "places")) for size in ((DRAWS, 2), (1, DRAWS)))
        return any(
            _distance(own, usual) > DISTANCE
            for name in long
            for place in (0, 1)
            for own, usual in zip(
                pairs[name][:, place].reshape(DRAWS, -1).T,
                long[name].reshape(DRAWS, -1).T,
                strict=True,
            )
        )
    except (InputError, IndexError, ValueError):  # it can't draw pairs; `check` tells of worse
        return True


def _ignores_shape(scenario: Scenario) -> bool:
    """A cheap proof for most samplers: one stream gives the same numbers in pairs as in a row."""
    pairs, long = (
        vars(pilot(scenario, size, "places")) for size in ((FEW_DRAWS, 2), (1, 2 * FEW_DRAWS))
    )
    return all(np.array_equal(pairs[name].ravel(), long[name].ravel()) for name in long)


def _distance(one: Array, other: Array) -> float:
    points = np.r_[one, other]
    below = [np.searchsorted(np.sort(values), points, "right") for values in (one, other)]
    return float(np.abs(below[0] - below[1]).max()) / DRAWS
