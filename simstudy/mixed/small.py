"""Products of small matrices: one for each data set, or one for each cluster along a last axis."""

from functools import reduce

import numpy as np

from simstudy.arrays import Array
from simstudy.compiler.traced import Traced
from simstudy.mixed.fusing import over_clusters
from simstudy.numerics.linalg import eigen, product


def times(*matrices: Array) -> Array:
    return reduce(_times, matrices)


def _times(left: Array, right: Array) -> Array:
    if isinstance(left, Traced) or isinstance(right, Traced):
        return left @ right
    return np.multiply(left, right) if left.shape[-1] == 1 else product(left, right)


def each_times(left: Array, right: Array) -> Array:
    """(R, a, b, G) by (R, b, c, G), cluster by cluster."""
    total: Array = left[:, :, 0, None] * right[:, None, 0]
    for j in range(1, left.shape[2]):
        total += left[:, :, j, None] * right[:, None, j]
    return total


def flat(matrices: Array) -> Array:
    """(…, a, b) to (…, a·b)."""
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-2] * matrices.shape[-1])


def traces(directions: Array, matrices: Array) -> Array:
    """(R, m): tr(Eⱼ·M), for symmetric (R, m, q, q) and (R, q, q)."""
    found: Array = np.vecdot(flat(directions), flat(matrices)[:, None])
    return found


def cross_sums(left: Array, right: Array) -> Array:
    """(R, …, G) twice, to the sum over clusters of each entry's product with each."""
    rows, columns = (own.reshape(len(own), -1, own.shape[-1]) for own in (left, right))
    if isinstance(rows, Traced):
        sums: Array = over_clusters(rows[:, :, None] * columns[:, None])
    else:
        sums = np.ascontiguousarray(rows) @ np.ascontiguousarray(columns).mT
    shaped: Array = sums.reshape(*left.shape[:-1], *right.shape[1:-1])
    return shaped


def paired_traces(directions: Array, first: Array, second: Array) -> Array:
    """(R, m, m): the sum over clusters of tr(Eⱼ·first·Eₖ·second)."""
    sums, size = cross_sums(first, second).transpose(0, 4, 1, 2, 3), first.shape[1] ** 2
    return times(flat(directions), sums.reshape(-1, size, size), flat(directions).mT)


def symmetric_eigen(matrices: Array) -> tuple[Array, Array]:
    """As `eigh`, which takes long over a single number."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0].copy(), np.ones(matrices.shape)
    return eigen(np.nan_to_num(matrices, posinf=0, neginf=0))


def symmetric_root(factor: Array) -> Array:
    """Of factor·factorᵀ, with the digits of its small eigenvalues."""
    axes, values, _ = np.linalg.svd(np.nan_to_num(factor, posinf=0, neginf=0))
    return times(axes * values[:, None], axes.mT)
