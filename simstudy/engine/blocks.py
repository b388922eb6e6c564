"""A cell's data, drawn in blocks that each have their own random stream."""

import numpy as np

from simstudy.arrays import Named, take
from simstudy.engine.cell import Cell
from simstudy.generators.pilot import observation_width
from simstudy.generators.streams import law_key, stream

BLOCK_VALUES = 1 << 16


def block_size(cell: Cell) -> int:
    """Replicates in a block. This formula is part of the stored format."""
    return max(1, BLOCK_VALUES // (cell.n * observation_width(cell.scenario)))


def draw(cell: Cell, start: int, stop: int) -> Named:
    """The data of replicates `start` to `stop`. Blocks are always drawn whole, then cut."""
    size, law = block_size(cell), law_key(cell.scenario)
    first = start // size
    blocks = [
        vars(cell.scenario.sample(stream("data", cell.seed, law, cell.n, block), (size, cell.n)))
        for block in range(first, (stop - 1) // size + 1)
    ]
    joined = blocks[0]
    if len(blocks) > 1:
        joined = {name: np.concatenate([block[name] for block in blocks]) for name in joined}
    return take(Named(**joined), slice(start - first * size, stop - first * size))


def estimator_stream(cell: Cell, replicate: int) -> np.random.Generator:
    """Random numbers for an estimator that wants them, apart from those of the data."""
    return stream("estimator", cell.seed, law_key(cell.scenario), cell.n, replicate)
