"""Each cluster as a data set of its own, so that a family's derivatives are summed over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import finalize

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.plan import WIDTH
from simstudy.formulas.clusters import cluster_codes
from simstudy.formulas.prepared import CLUSTER
from simstudy.models.composed.mixed import PRESENT
from simstudy.native.loops import compiled

# By the identities of the arrays, as a climb asks for the same blocks at each of its steps.
_made: dict[tuple[int, ...], "Blocks"] = {}


@dataclass(frozen=True)
class Chunk:
    """Clusters of one block, each at one of the points."""

    data: Named  # of the whole block
    clusters: Array  # (C,) their places in it
    codes: Array  # (C,) their numbers within their data sets
    points: Array  # (C,)

    def add(self, values: Array, totals: Array) -> None:
        """From (C, …) to (points, …), in the same order however the chunks are cut."""
        flat = np.ascontiguousarray(values).reshape(len(values), -1)
        _add(flat, self.points, totals.reshape(len(totals), -1))


@compiled
def _add(values: Array, points: Array, totals: Array) -> None:
    for c in range(len(points)):
        for j in range(values.shape[1]):
            totals[points[c], j] += values[c, j]


@dataclass(frozen=True)
class Block:
    """The clusters of about one size, padded with repeats of a row that are not PRESENT."""

    data: Named  # (clusters, width), data set by data set
    codes: Array
    counts: Array  # (R,)

    def chunks(self, rows: Array, step: int) -> Iterator[Chunk]:
        counts = self.counts[rows]
        points = np.repeat(np.arange(len(rows)), counts)
        within = np.arange(len(points)) - (counts.cumsum() - counts)[points]
        clusters = (self.counts.cumsum() - self.counts)[rows][points] + within
        for start in range(0, len(points), step):
            places = clusters[start : start + step]
            yield Chunk(self.data, places, self.codes[places], points[start : start + step])


@dataclass(frozen=True)
class Blocks:
    blocks: Sequence[Block]
    most: int  # clusters in one data set

    def chunks(self, rows: Array, step: int) -> Iterator[Chunk]:
        """Of at most `step` clusters. `rows` gives each point's data set."""
        for block in self.blocks:
            yield from block.chunks(rows, step)


def blocks_of(data: Named) -> Blocks:
    """Of a formula's prepared data."""
    arrays = vars(data).values()
    if (key := tuple(map(id, arrays))) not in _made:
        _made[key] = _blocks_of(data)
        for array in arrays:
            finalize(array, _made.pop, key, None)
    return _made[key]


def _blocks_of(data: Named) -> Blocks:
    (count, n), codes = shape_of(data), cluster_codes(data.cluster)
    most = int(codes.max(initial=0)) + 1
    places = (codes + most * np.arange(count)[:, None]).ravel()
    order, sizes = np.argsort(places, kind="stable"), np.bincount(places)
    firsts, widths = sizes.cumsum() - sizes, _widths(sizes)
    columns = {
        name: array.reshape(count * n)
        for name, array in vars(data).items()
        if name != CLUSTER and array.shape == (count, n)
    }
    blocks = []
    for width in np.unique(widths[sizes > 0]).tolist():
        own, within = np.flatnonzero((widths == width) & (sizes > 0)), np.arange(width)
        rows = order[firsts[own, None] + np.minimum(within, sizes[own, None] - 1)]
        arrays = {name: column.take(rows) for name, column in columns.items()}
        arrays[PRESENT] = within < sizes[own, None]
        blocks.append(Block(Named(**arrays), own % most, np.bincount(own // most, minlength=count)))
    return Blocks(blocks, most)


def _widths(sizes: Array) -> Array:
    """1, 2, 3, 4, 6, 8, 12, … times what a kernel takes at once: few blocks, and little padding."""
    unit = np.maximum(2 ** np.frexp(sizes)[1].astype(int) // 4, WIDTH)
    return np.asarray(-(-sizes // unit) * unit)
