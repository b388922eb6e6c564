"""Which rows of a data set belong together, and sums over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from simstudy.arrays import Array

LONGEST_RUN = 32


@dataclass(frozen=True, eq=False)
class Clusters:
    """Of R data sets with N rows and G clusters each, in any order and of any sizes."""

    codes: Array  # (R, N): each of 0 … G − 1 occurs in every data set

    @cached_property
    def count(self) -> int:
        return int(self.codes[0].max()) + 1

    @cached_property
    def _places(self) -> Array:
        """(R·N,): each row's cluster among those of all the data sets."""
        return np.asarray(self.codes + self.count * np.arange(len(self.codes))[:, None]).ravel()

    @cached_property
    def _run(self) -> int:
        """The size of the clusters if they are short, equal and in order; otherwise 0."""
        n = self.codes.shape[1]
        size = n // self.count
        is_even = size * self.count == n and size <= LONGEST_RUN
        return size if is_even and (self.codes == np.arange(n) // size).all() else 0

    @cached_property
    def sizes(self) -> Array:
        """(R, G)"""
        if self._run:
            return np.full((len(self.codes), self.count), self._run)
        return np.bincount(self._places).reshape(len(self.codes), self.count)

    def sums(self, values: Array) -> Array:
        """(R, …, N) to (R, …, G)."""
        if size := self._run:  # in the same order as bincount, and so with the same bits
            flat = values.reshape(-1)
            total = np.array(flat[::size], float)
            for j in range(1, size):
                total += flat[j::size]
            return total.reshape(*values.shape[:-1], self.count)
        count, *middle, n = values.shape
        columns = values.reshape(count, prod(middle), n)
        sums = np.empty((count, prod(middle), self.count))
        for j in range(prod(middle)):
            sums[:, j] = np.bincount(self._places, columns[:, j].ravel()).reshape(count, -1)
        return sums.reshape(count, *middle, self.count)

    def positions(self) -> Array:
        """(R, N): 0, 1, … within each cluster, in the order of the rows."""
        starts, order = self.sizes.cumsum().reshape(self.sizes.shape) - self.sizes, self._places
        ranks = np.empty(len(order), int)
        ranks[np.argsort(order, kind="stable")] = np.arange(len(order))
        return np.asarray(ranks.reshape(self.codes.shape) - self.spread(starts))

    def spread(self, values: Array) -> Array:
        """(R, G) to (R, N): each row gets its cluster's value."""
        if self._run:
            return np.repeat(values, self._run, axis=1)
        return np.asarray(values.take(self._places).reshape(self.codes.shape))


def by_cluster_count(labels: Array) -> Iterator[tuple[Array | slice, Clusters]]:
    """The places of the data sets that have equally many clusters, with those clusters."""
    codes = cluster_codes(labels)
    last = codes.max(axis=1)
    for own in (distinct := np.unique(last)):
        rows = np.flatnonzero(last == own) if len(distinct) > 1 else slice(None)
        yield rows, Clusters(codes[rows])


def cluster_codes(labels: Array) -> Array:
    """(R, N): each data set's labels, of any type, as 0, 1, … in their sorted order."""
    if not labels.strides[0] and len(labels) > 1:  # every data set has the same
        return np.broadcast_to(cluster_codes(labels[:1]), labels.shape)
    codes, is_new = np.zeros(labels.shape, np.intp), labels[:, 1:] > labels[:, :-1]
    if (is_new | (labels[:, 1:] == labels[:, :-1])).all():
        np.cumsum(is_new, axis=1, out=codes[:, 1:])
    else:
        order = np.argsort(labels, axis=1)
        np.put_along_axis(codes, order, cluster_codes(np.take_along_axis(labels, order, 1)), 1)
    return codes
