"""A batch of data sets that differ in their number of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.generators.datasets import DataSet


@dataclass(frozen=True)
class Uneven:
    replicates: Array  # in any order
    counts: Array  # of each one's rows
    columns: Mapping[str, Array]  # with one data set after another

    def each(self) -> Iterator[tuple[int, DataSet]]:
        ends = self.counts.cumsum()
        for place in np.argsort(self.replicates).tolist():
            rows = slice(ends[place] - self.counts[place], ends[place])
            yield (
                int(self.replicates[place]),
                DataSet({k: a[rows] for k, a in self.columns.items()}),
            )

    def stacks(self) -> Iterator[tuple[Array, Named]]:
        firsts = self.counts.cumsum() - self.counts
        for count in np.unique(self.counts).tolist():
            own = np.flatnonzero(self.counts == count)
            rows = firsts[own, None] + np.arange(count)
            yield self.replicates[own], Named(**{k: a.take(rows) for k, a in self.columns.items()})

    def among(self, first: int, wanted: range) -> Self:
        """Numbered from `first`, and without those that are then not wanted."""
        numbers = first + self.replicates
        if (kept := (numbers >= wanted.start) & (numbers < wanted.stop)).all():
            return type(self)(numbers, self.counts, self.columns)
        rows = kept.repeat(self.counts)
        columns = {name: array[rows] for name, array in self.columns.items()}
        return type(self)(numbers[kept], self.counts[kept], columns)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.replicates for part in parts]),
            np.concatenate([part.counts for part in parts]),
            {k: np.concatenate([part.columns[k] for part in parts]) for k in parts[0].columns},
        )
