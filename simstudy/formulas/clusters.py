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
    def sizes(self) -> Array:
        """(R, G)"""
        sizes = np.zeros((len(self.codes), self.count), int)
        _count(self.codes, sizes)
        return sizes

    def sums(self, values: Array) -> Array:
        """(R, …, N) to (R, …, G)."""
        count, *middle, n = values.shape
        columns = np.ascontiguousarray(values, float).reshape(count, prod(middle), n)
        sums = np.zeros((count, prod(middle), self.count))
        _add_up(columns, self.codes, sums)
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
        firsts = np.arange(0, values.size, values.shape[1])
        return np.asarray(values.take(self.codes + firsts[:, None]))


def find_runs(codes: Array, edges: Array) -> int:
    """In compiled code: how many runs of equal codes there are. Run j begins at `edges[j]`."""
    edges[0], runs = 0, min(1, len(codes))
    for i in range(1, len(codes)):
        edges[runs] = i
        runs += codes[i] != codes[i - 1]
    edges[runs] = len(codes)
    return runs


@compiled
def _count(codes: Array, sizes: Array) -> None:
    edges = np.empty(codes.shape[1] + 1, int)
    for r in range(len(codes)):
        for run in range(find_runs(codes[r], edges)):
            sizes[r, codes[r, edges[run]]] += edges[run + 1] - edges[run]


@compiled
def _add_up(values: Array, codes: Array, sums: Array) -> None:
    edges = np.empty(codes.shape[1] + 1, int)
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


def _are_alike(labels: Array) -> bool:
    return np.array_equal(labels[-1], labels[0]) and bool((labels == labels[0]).all())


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
    if len(labels) > 1 and (_is_shared(labels) or _are_alike(labels)):
        return np.broadcast_to(cluster_codes(labels[:1]), labels.shape)
    if not labels.size:
        return np.zeros(labels.shape, np.intp)
    if labels.dtype.kind not in "biuf":  # text is slow to sort, so only each run's first is
        flat = labels.ravel()
        firsts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        ranks = np.unique(flat[firsts], return_inverse=True)[1]
        labels = ranks.repeat(np.diff(firsts, append=len(flat))).reshape(labels.shape)
    labels = np.ascontiguousarray(labels, float if labels.dtype.kind == "f" else int)
    _number_runs(labels, codes := np.empty(labels.shape, np.intp))
    if len(rows := (codes[:, -1] < 0).nonzero()[0]):
        order = np.argsort(labels[rows], axis=1)
        codes[rows[:, None], order] = cluster_codes(labels[rows[:, None], order])
    return codes


@compiled
def _number_runs(labels: Array, codes: Array) -> None:
    """A data set whose labels aren't sorted gets −1 as its last code."""
    for r in range(len(labels)):
        codes[r, 0], code, falls = 0, 0, 0
        for i in range(1, labels.shape[1]):
            code += labels[r, i] > labels[r, i - 1]
            falls += labels[r, i] < labels[r, i - 1]
            codes[r, i] = code
        if falls:
            codes[r, labels.shape[1] - 1] = -1
