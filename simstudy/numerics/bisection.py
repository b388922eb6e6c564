"""How far a condition holds along a ray."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Array


def last_holding(holds: Callable[[Array], Array], low: Array, high: Array, halvings: int) -> Array:
    """For each row, the last t at which `holds(t)`, given that it does at `low` and not `high`."""
    width = high - low
    for _ in range(halvings):
        width = width / 2
        middle = low + width
        low = np.where(holds(middle), middle, low)
    return low
