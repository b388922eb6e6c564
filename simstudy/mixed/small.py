"""Products of small matrices: one for each data set, or one for each cluster along a last axis."""

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.linalg import product, transposed


def times(left: Array, right: Array) -> Array:
    return np.asarray(left * right) if left.shape[-1] == 1 else product(left, right)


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
    return np.asarray((flat(directions) * flat(matrices)[:, None]).sum(axis=-1))


def cross_sums(left: Array, right: Array) -> Array:
    """(R, a, b, G) and (R, c, d, G) to (R, a, b, c, d), summed over clusters."""
    count, clusters = len(left), left.shape[-1]
    rows, columns = (np.ascontiguousarray(a).reshape(count, -1, clusters) for a in (left, right))
    return np.asarray(rows @ transposed(columns)).reshape(*left.shape[:3], *right.shape[1:3])


def paired_traces(directions: Array, first: Array, second: Array) -> Array:
    """(R, m, m): the sum over clusters of tr(Eⱼ·first·Eₖ·second)."""
    sums, size = cross_sums(first, second).transpose(0, 4, 1, 2, 3), first.shape[1] ** 2
    return times(times(flat(directions), sums.reshape(-1, size, size)), flat(directions).mT)


def symmetric_eigen(matrices: Array) -> tuple[Array, Array]:
    """As `eigh`, which takes long over a single number."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0].copy(), np.ones(matrices.shape)
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices, posinf=0, neginf=0))
    return values, vectors
