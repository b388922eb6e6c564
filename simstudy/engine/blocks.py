"""A cell's data sets, for whoever wants them without their fits."""

import numpy as np

from simstudy.arrays import Named
from simstudy.engine.cell import Cell


def block_size(cell: Cell) -> int:
    """How many replicates are always drawn together."""
    return cell.generator.block_size(cell.n)


def draw(cell: Cell, start: int, stop: int) -> Named:
    """The data of replicates `start` to `stop`, which must all have one shape."""
    with cell.guard().on_duty() as guard:
        batches = cell.generator.batches(cell.seed, cell.n, range(start, stop), stop - start, guard)
        stacks = [vars(data) for batch in batches for _, data in batch.stacks()]
    if len(stacks) == 1:
        return Named(**stacks[0])
    return Named(**{name: np.concatenate([own[name] for own in stacks]) for name in stacks[0]})
