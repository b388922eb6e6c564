"""The data that a formula's estimator gets: (R, n) arrays without missing values.

They are `y`; those of the roles `event`, `trials`, `weights` and so on; `offset`, if there is
one; and a column for each coefficient, which may hold integers or flags. With a (… | group) term
they also have a column for each random effect, and the group's own labels as `cluster`.
"""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named, shape_of

_TERM = "term "  # so that no coefficient takes the name of a role
CLUSTER = "cluster"  # the role of the labels; `clusters.by_cluster_count` reads them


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


def gram_matrix(data: Named, coefficients: Sequence[str], *others: Array) -> Array:
    """(R, k, k): the sums of products of these coefficients' columns, and then of `others`."""
    columns = [*(vars(data)[array_name(name)] for name in coefficients), *others]
    count, n = shape_of(data)
    step = max(1, (1 << 15) // (n * len(columns)))  # what stays in the cache
    block, sums = np.empty((step, len(columns), n)), np.empty((count, len(columns), len(columns)))
    for start in range(0, count, step):
        part = block[: count - start]
        for j, column in enumerate(columns):
            part[:, j] = column[start : start + step]
        np.matmul(part, part.mT, out=sums[start : start + step])
    return sums
