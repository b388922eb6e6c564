"""A cell's data sets, for whoever wants them without their fits."""

from simstudy.arrays import Named
from simstudy.engine.cell import Cell
from simstudy.generators.datasets import joined


def block_size(cell: Cell) -> int:
    """How many replicates are always drawn together."""
    return cell.generator.block_size(cell.n)


def draw(cell: Cell, start: int, stop: int) -> Named:
    """The data of replicates `start` to `stop`, which must all have one shape."""
    with cell.guard().on_duty() as guard:
        batches = cell.generator.batches(cell.seed, cell.n, range(start, stop), stop - start, guard)
        return joined([stack for batch in batches for stack in batch.stacks()])[1]
