"""The cheapest one-to-one matching, for a batch of small cost matrices."""

import numpy as np

from simstudy.arrays import Array


def cheapest_assignment(cost: Array) -> Array:
    """For (R, k, k) costs of putting item i in place j: the (R, k) item for each place."""
    rows, size = cost.shape[:2]
    # The best way to fill the first places with each subset of the items, as a bit mask.
    total = np.full((1 << size, rows), np.inf)
    last = np.zeros((1 << size, rows), np.int8)
    total[0] = 0
    for subset in range(1, 1 << size):
        items = np.array([item for item in range(size) if subset >> item & 1])
        options = total[subset ^ (1 << items)] + cost[:, items, len(items) - 1].T
        total[subset], last[subset] = options.min(axis=0), items[options.argmin(axis=0)]
    order = np.empty((rows, size), int)
    left = np.full(rows, (1 << size) - 1)
    for place in reversed(range(size)):
        order[:, place] = last[left, np.arange(rows)]
        left ^= 1 << order[:, place]
    return order
