"""The data that a formula's estimator gets: (R, n) arrays without missing values.

They are `y`; those of the roles `event`, `trials`, `weights` and so on; `offset`, if there is
one; and a column for each coefficient, which may hold integers or flags. With a (… | group) term
they also have a column for each random effect, and the group's own labels as `cluster`.
"""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.native.loops import compiled

_TERM = "term "  # so that no coefficient takes the name of a role
CLUSTER = "cluster"  # the role of the labels; `clusters.by_cluster_count` reads them
MOST_LOOPED = 26  # columns whose products a loop sums more quickly than BLAS
RUN = 512  # rows that are multiplied together, in the nearest cache


def array_name(coefficient: str) -> str:
    return _TERM + coefficient


def effect_name(effect: str) -> str:
    return f"effect {effect}"


def offset_name(parameter: str = "") -> str:
    """Without a parameter, that of the main formula."""
    return f"offset {parameter}".strip()


def coefficients_in(data: Named) -> list[str]:
    return [name.removeprefix(_TERM) for name in vars(data) if name.startswith(_TERM)]


def design_matrix(data: Named, coefficients: Sequence[str] | None = None) -> Array:
    """(R, p, n)"""
    names = coefficients_in(data) if coefficients is None else coefficients
    count, n = shape_of(data)
    matrix = np.empty((count, len(names), n))
    for j, name in enumerate(names):
        matrix[:, j] = vars(data)[array_name(name)]
    return matrix


def columns_of(data: Named, coefficients: Sequence[str]) -> tuple[Array, ...]:
    """(R, n) each, as compiled loops read them."""
    return tuple(as_reals(vars(data)[array_name(name)]) for name in coefficients)


def as_reals(column: Array) -> Array:
    """With each data set in one piece. A column that all share, as the intercept's, stays small."""
    if column.dtype == float and column.strides[1] == column.itemsize:
        return column
    if column.strides[0] == 0:
        return np.broadcast_to(np.array(column[:1], float), column.shape)
    return np.array(column, float, order="C")


def gram_matrix(data: Named, coefficients: Sequence[str], *others: Array) -> Array:
    """(R, k, k): the sums of products of these coefficients' columns, and then of `others`."""
    return sums_of_products((*columns_of(data, coefficients), *map(as_reals, others)))


def sums_of_products(columns: tuple[Array, ...]) -> Array:
    (count, n), size = columns[0].shape, len(columns)
    sums = np.zeros((count, size, size))
    if size <= MOST_LOOPED:
        _add_products(columns, sums)
        return sums
    step = max(1, (1 << 15) // (n * size))  # what stays in the cache
    for start in range(0, count, step):
        part = np.stack([column[start : start + step] for column in columns], axis=1)
        np.matmul(part, part.mT, out=sums[start : start + step])
    return sums


@compiled
def _add_products(columns: tuple[Array, ...], sums: Array) -> None:
    """A copy begins a line of the cache, which halves the loads."""
    n, runs = columns[0].shape[1], np.empty((len(columns), RUN + 8))  # 4 kB apart, they'd collide
    for r in range(len(sums)):
        for start in range(0, n, RUN):
            length = min(RUN, n - start)
            for j in range(len(columns)):
                runs[j, :length] = columns[j][r, start : start + length]
                for k in range(j + 1):
                    sums[r, j, k] += runs[j, :length] @ runs[k, :length]
                    sums[r, k, j] = sums[r, j, k]
