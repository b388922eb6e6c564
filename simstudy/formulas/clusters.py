"""Which rows of a data set belong together, and sums over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from simstudy.arrays import Array
from simstudy.native.loops import compiled


@dataclass(frozen=True, eq=False)
class Clusters:
    """Of R data sets with N rows and G clusters each, in any order and of any sizes."""

    codes: Array  # (R, N): each of 0 … G − 1 occurs in every data set
    room: int = 0  # if given, this is G, and a data set's last clusters may be empty

    @cached_property
    def count(self) -> int:
        return self.room or int(self.codes[0].max()) + 1

    @cached_property
    def _places(self) -> Array:
        """(R·N,): each row's cluster among those of all the data sets."""
        return np.asarray(self.codes + self.count * np.arange(len(self.codes))[:, None]).ravel()

    @cached_property
    def sizes(self) -> Array:
        """(R, G)"""
        if _is_shared(self.codes):
            return np.tile(np.bincount(self.codes[0], minlength=self.count), (len(self.codes), 1))
        return self.sums(np.ones(self.codes.shape)).astype(int)

    def sums(self, values: Array) -> Array:
        """(R, …, N) to (R, …, G)."""
        count, *middle, n = values.shape
        columns = np.ascontiguousarray(values, float).reshape(count, prod(middle), n)
        sums = np.zeros((count, prod(middle), self.count))
        _add_up(columns, self.codes, np.empty(n + 1, np.intp), sums)
        return sums.reshape(count, *middle, self.count)

    def positions(self) -> Array:
        """(R, N): 0, 1, … within each cluster, in the order of the rows."""
        positions = np.empty(self.codes.shape, int)
        _count_off(self.codes, np.zeros((len(self.codes), self.count), int), positions)
        return positions

    def spread(self, values: Array) -> Array:
        """(R, G) to (R, N): each row gets its cluster's value."""
        if _is_shared(self.codes):
            return np.asarray(values.take(self.codes[0], axis=1))
        return np.asarray(values.take(self._places).reshape(self.codes.shape))


def find_runs(codes: Array, edges: Array) -> int:
    """In compiled code: how many runs of equal codes there are. Run j begins at `edges[j]`."""
    edges[0], runs = 0, 1
    for i in range(1, len(codes)):
        edges[runs] = i
        runs += codes[i] != codes[i - 1]
    edges[runs] = len(codes)
    return runs


@compiled
def _add_up(values: Array, codes: Array, edges: Array, sums: Array) -> None:
    for r in range(len(values)):
        runs = find_runs(codes[r], edges)
        for j in range(values.shape[1]):
            for run in range(runs):
                total = 0.0
                for i in range(edges[run], edges[run + 1]):
                    total += values[r, j, i]
                sums[r, j, codes[r, edges[run]]] += total


@compiled
def _count_off(codes: Array, seen: Array, positions: Array) -> None:
    for r in range(len(codes)):
        for i in range(codes.shape[1]):
            positions[r, i] = seen[r, codes[r, i]]
            seen[r, codes[r, i]] += 1


def _is_shared(labels: Array) -> bool:
    return not labels.strides[0]


def by_cluster_count(labels: Array) -> Iterator[tuple[Array | slice, Clusters]]:
    """The places of the data sets that have equally many clusters, with those clusters."""
    codes = cluster_codes(labels)
    for rows, _ in by_value(cluster_counts(codes)):
        yield rows, Clusters(codes[rows])


def by_value(values: Array) -> Iterator[tuple[Array | slice, int]]:
    for own in (distinct := np.unique(values).tolist()):
        yield np.flatnonzero(values == own) if len(distinct) > 1 else slice(None), own


def cluster_counts(codes: Array) -> Array:
    """(R,)"""
    last = (codes[:1] if _is_shared(codes) else codes).max(axis=1)
    return np.broadcast_to(last + 1, len(codes))


def cluster_codes(labels: Array) -> Array:
    """(R, N): each data set's labels, of any type, as 0, 1, … in their sorted order."""
    if len(labels) > 1 and (
        _is_shared(labels) or ((labels[-1] == labels[0]).all() and (labels == labels[0]).all())
    ):
        return np.broadcast_to(cluster_codes(labels[:1]), labels.shape)
    codes, is_new = np.zeros(labels.shape, np.intp), labels[:, 1:] > labels[:, :-1]
    if (is_new | (labels[:, 1:] == labels[:, :-1])).all():
        np.cumsum(is_new, axis=1, out=codes[:, 1:])
    else:
        order = np.argsort(labels, axis=1)
        np.put_along_axis(codes, order, cluster_codes(np.take_along_axis(labels, order, 1)), 1)
    return codes
