"""How long a study would take, from timing a little of it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simstudy.design.describe import describe
from simstudy.engine.cell import Cell
from simstudy.engine.machines import Machines
from simstudy.engine.pools import apart
from simstudy.engine.schedule import Kind, kind_of
from simstudy.engine.worker import Piece, run_pieces
from simstudy.likelihood.core import Likelihood
from simstudy.provenance.recording import recording

_ENOUGH_SECONDS = 0.05


def core_seconds(cells: Sequence[Cell], machines: Machines) -> float:
    """Times each kind of cell at its smallest and largest n, and interpolates."""
    kinds: dict[Kind, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.n):
        kinds[kind_of(cell)].append(cell)
    total = 0.0
    with apart(_time, cells, machines) as timed:
        for alike in kinds.values():
            ends = {cell.n: cell for cell in (alike[0], alike[-1])}
            each = np.interp([c.n for c in alike], list(ends), list(map(timed, ends.values())))
            total += float(each @ [cell.replicates for cell in alike])
    return total


def derivative_routes(cells: Sequence[Cell], machines: Machines) -> list[str]:
    """A line for each model whose likelihood is maximised."""
    fitted = [cell for cell in cells if cell.has_likelihood and cell.estimator.maximises_likelihood]
    distinct = list({kind_of(cell): cell for cell in fitted}.values())
    with apart(_route, distinct, machines) as route:
        return list(dict.fromkeys(filter(None, map(route, distinct))))


def _route(cell: Cell) -> str:
    with recording(cell.surroundings), cell.guard().on_duty() as guard:
        likelihood = cell.estimator.likelihood(Likelihood(cell.fitted.model, cell.fitted.space))
        for batch in cell.generator.batches(cell.seed, cell.n, range(1), 1, guard):
            for _, data in batch.stacks():
                return f"Derivatives of {type(likelihood.model).__name__}: {likelihood.route(data)}"
    return ""


def _time(cell: Cell) -> float:
    """Seconds for one replicate."""
    with recording(cell.surroundings):
        record, size = describe(cell), 1
    run_pieces([Piece(cell, record, range(size))])  # pays for imports
    while True:
        seconds = run_pieces([Piece(cell, record, range(size))])[0][0].seconds
        if size == cell.replicates or seconds > (_ENOUGH_SECONDS if size > 100 else 0.5):
            return seconds / size
        size = min(4 * size, cell.replicates)
