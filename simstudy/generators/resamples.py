"""Data sets made from one data set: its resamples, and those that leave a part out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import merge
from itertools import chain
from math import ceil
from operator import itemgetter
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import WrongForm
from simstudy.generators.datasets import Batch, DataSet, Listed, joined

CHUNK_VALUES = 1 << 18
MOST_LEFT_OUT = 2000  # with more units than this, the jackknife leaves out several at a time
MOST_COUNTED = 10**6  # rows that weights may stand for

Choice = Mapping[int, Array]  # by the size of an independent sample: (B, m) of its units


class Units:
    """A data set's rows or clusters. Arrays of different lengths are independent samples."""

    def __init__(self, data: DataSet, cluster: str | None = None) -> None:
        self._data, self._cluster = data, cluster
        columns = data.columns
        lengths = [len(columns[name]) for name in data.names if np.ndim(columns[name])]
        self.sizes = list(dict.fromkeys(lengths))
        self._members: list[Array] = []
        if cluster is not None:
            if cluster not in data.names or len(self.sizes) > 1:
                raise WrongForm(
                    f"resample=clusters needs arrays of one length, with the clusters' labels "
                    f"in '{cluster}'. The data have {', '.join(data.names)}."
                )
            codes = np.unique(np.asarray(columns[cluster]), return_inverse=True)[1]
            order = np.argsort(codes, kind="stable")
            self._members = np.split(order, np.cumsum(np.bincount(codes))[:-1])
            self.sizes = [len(self._members)]

    def resamples(self, rng: np.random.Generator, numbers: Array) -> Iterator[Batch]:
        for own in chunks(numbers, self._data.size):
            yield self._taken(own, {size: indices(rng, len(own), size) for size in self.sizes})

    def left_out_counts(self) -> list[int]:
        return [size // ceil(size / MOST_LEFT_OUT) if size > 1 else 0 for size in self.sizes]

    def left_out(self, first: int) -> Iterator[Batch]:
        """The jackknife's data sets, sample after sample, numbered from `first`."""
        for size, count in zip(self.sizes, self.left_out_counts(), strict=True):
            for own in chunks(np.arange(count), self._data.size):
                others = (m for m in self.sizes if m != size)
                choice = {m: np.broadcast_to(np.arange(m), (len(own), m)) for m in others}
                choice[size] = _all_but(size, count, int(own[0]), len(own))
                yield self._taken(first + own, choice)
            first += count

    def _taken(self, numbers: Array, choice: Choice) -> Batch:
        if self._cluster is None:
            return _Rows(numbers, self._data, choice)
        data_sets = []
        for number, clusters in zip(numbers.tolist(), choice[self.sizes[0]], strict=True):
            members = [self._members[cluster] for cluster in clusters]
            data = _subset(self._data, defaultdict(lambda: np.concatenate(members)))  # noqa: B023
            # A cluster that is drawn twice counts as two.
            data.columns[self._cluster] = np.arange(len(members)).repeat(list(map(len, members)))
            data_sets.append((number, data))
        return Listed(data_sets)


def row_by_row(data: DataSet) -> DataSet:
    """Whole `weights` are counts, so each row that they stand for is resampled by itself."""
    if "weights" not in data.names or ((weights := data.columns["weights"]) % 1).any():
        return data
    if weights.sum() > MOST_COUNTED:
        raise WrongForm(
            f"The weights stand for {weights.sum():,.0f} rows, and a bootstrap takes at most "
            f"{MOST_COUNTED:,}."
        )
    rows = np.arange(len(weights)).repeat(weights.astype(int))
    return DataSet(_subset(data, {len(weights): rows}).columns | {"weights": np.ones(len(rows))})


@lru_cache(maxsize=8)
def _all_but(size: int, groups: int, first: int, count: int) -> Array:
    """(count, m): the units that are left without each of some interleaved groups."""
    units = np.arange(size)
    group = np.where(units < size - size % groups, units % groups, -1)
    kept = group != np.arange(first, first + count)[:, None]
    return np.asarray(np.broadcast_to(units, kept.shape)[kept].reshape(count, -1))


def indices(rng: np.random.Generator, count: int, size: int) -> Array:
    """(count, size) of 0 … size − 1. Lemire's method on arrays is thrice as quick as `integers`."""
    if size > 1 << 11:
        return rng.integers(size, size=(count, size))
    words = rng.bit_generator.random_raw((count * size + 3) // 4).astype("<u8", copy=False)
    short = words.view("<u2")[: count * size]
    uneven = np.flatnonzero(short * np.uint16(size) < (1 << 16) % size)  # the product's low half
    scaled = short.astype(np.uint32)
    scaled *= np.uint32(size)
    scaled >>= np.uint32(16)
    scaled[uneven] = rng.random(len(uneven)) * size
    return np.asarray(scaled.reshape(count, size))


def chunks(numbers: Array, values_each: int) -> Iterator[Array]:
    step = max(1, CHUNK_VALUES // max(values_each, 1))
    return (numbers[start : start + step] for start in range(0, len(numbers), step))


def _subset(data: DataSet, rows: Mapping[int, Array]) -> DataSet:
    if not isinstance(data.columns, dict):
        return DataSet(data.columns.take(rows[len(data.columns)]).reset_index(drop=True))
    return DataSet({k: v[rows[len(v)]] if np.ndim(v) else v for k, v in data.columns.items()})


@dataclass(frozen=True)
class _Rows:
    numbers: Array
    data: DataSet
    choice: Choice

    def each(self) -> Iterator[tuple[int, DataSet]]:
        for row, number in enumerate(self.numbers.tolist()):
            yield number, _subset(self.data, {m: rows[row] for m, rows in self.choice.items()})

    def stacks(self) -> Iterator[tuple[Array, Named]]:
        arrays = {name: np.asarray(self.data.columns[name]) for name in self.data.names}
        taken = {k: a.take(self.choice[len(a)], axis=0) for k, a in arrays.items() if a.ndim}
        constant = {k: np.full(len(self.numbers), a) for k, a in arrays.items() if not a.ndim}
        yield self.numbers, Named(**taken, **constant)


@dataclass(frozen=True)
class Merged:
    """Several batches, so that they share the cost of one call."""

    parts: Sequence[Batch]

    def each(self) -> Iterator[tuple[int, DataSet]]:
        return merge(*(part.each() for part in self.parts), key=itemgetter(0))

    def stacks(self) -> Iterator[tuple[Array, Named]]:
        alike: dict[tuple[Any, ...], list[tuple[Array, Named]]] = defaultdict(list)
        for numbers, data in chain.from_iterable(part.stacks() for part in self.parts):
            form = tuple((k, a.shape[1:], a.dtype.kind) for k, a in vars(data).items())
            alike[form].append((numbers, data))
        return (joined(stacks) for stacks in alike.values())
