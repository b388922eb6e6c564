"""NumPy formulas over a few data sets at a time."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take

CACHED_VALUES = 1 << 16  # observations evaluated at once, so that temporaries stay in cache


def in_chunks(
    function: Callable[[Named, Named], Sequence[Array]],
    data: Named,
    points: Named,
    rows: Array | None = None,
    room: int = CACHED_VALUES,
) -> list[Array]:
    """Apply `function` to a few data sets and their points at a time, and join its results."""
    if rows is not None and len(rows) and (np.diff(rows) == 1).all():  # no copy is needed
        data, rows = take(data, slice(rows[0], rows[-1] + 1)), None
    width = sum(array[:1].size for array in vars(data).values())
    chunk = max(1, room // max(width, 1))
    count = shape_of(data)[0] if rows is None else len(rows)
    parts = []
    for start in range(0, max(count, 1), chunk):
        part = slice(start, start + chunk)
        parts.append(function(take(data, part if rows is None else rows[part]), take(points, part)))
    return [np.concatenate(columns) for columns in zip(*parts, strict=True)]


def summed(terms: Array) -> Array:
    # The order of additions, and so the last bit, follows the memory layout.
    total: Array = np.ascontiguousarray(terms).sum(axis=1)
    return total


def outer_sums(columns: Sequence[Array]) -> Array:
    """(R, p, p) from p arrays of (R, n): the sums over n of their products."""
    sums = np.empty((len(columns[0]), len(columns), len(columns)))
    for i, j in combinations_with_replacement(range(len(columns)), 2):
        sums[:, i, j] = sums[:, j, i] = np.vecdot(columns[i], columns[j])
    return sums
