"""Draws from a law on 0, 1, 2, …, by looking uniform numbers up in its distribution function."""

import numpy as np

from simstudy.arrays import Array

SLOTS = 4096


def draw_by_inversion(rng: np.random.Generator, cumulative: Array, size: tuple[int, int]) -> Array:
    """How many of the rising `cumulative` probabilities each uniform draw reaches.

    Most slots of [0, 1) hold none of them, so a table gives the answer and no search is needed.
    """
    edges = np.searchsorted(cumulative, np.arange(SLOTS + 1) / SLOTS, "right")
    table = np.where(edges[:-1] == edges[1:], edges[:-1], -1)
    scaled = rng.random(size[0] * size[1])
    scaled *= SLOTS
    drawn: Array = table.take(scaled.astype(np.intp))
    unsettled = np.flatnonzero(drawn < 0)
    drawn[unsettled] = np.searchsorted(cumulative, scaled[unsettled] / SLOTS, "right")
    return drawn.reshape(size)
