"""From a range of replicate numbers to their stored fits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from simstudy.engine.cell import Cell
from simstudy.engine.routes import method_of
from simstudy.generators.guard import Guard
from simstudy.methods.base import Answers, Question
from simstudy.records import CellRecord, Replicates

# A batch shares the interpreter's cost of an iteration among its rows, within bounded memory.
BATCH_ENTRIES = 1 << 18  # replicates × parameters²
BATCH_REPLICATES = 18_000  # over half of a usual task, which then leaves no scrap

Truths = dict[str, dict[int, float]]  # by estimand and replicate


def simulate(cell: Cell, record: CellRecord, start: int, stop: int) -> Replicates:
    """Draw and fit replicates `start` to `stop`. How a study is cut into ranges changes no bit."""
    # Once it has freed a block this large, glibc reuses the memory of temporary arrays instead of
    # handing it back to the system after each.
    np.empty(30 << 20, np.uint8)
    names, truths = [estimand.name for estimand in record.estimands], Truths()
    with cell.guard().on_duty() as guard:
        found = answer(cell, cell.question(record), range(start, stop), guard, truths)
        parts = [answers.of(names) for answers in found]
    return assembled(parts, names, guard, truths)


def answer(
    cell: Cell, question: Question, replicates: range, guard: Guard, truths: Truths
) -> Iterator[Answers]:
    """The whole way of a data set. The truths that replicates have of their own go to `truths`."""
    method, varying = method_of(cell), [truth for truth in cell.truths if truth.varies]
    size = cell.fitted.space.size if cell.has_likelihood else 1
    most = min(BATCH_REPLICATES, BATCH_ENTRIES // size**2)
    for batch in cell.generator.batches(cell.seed, cell.n, replicates, most, guard):
        for truth in varying:
            truths.setdefault(truth.name, {}).update(truth.each(batch, guard))
        yield from method.answer(batch, question, guard)


def assembled(
    parts: Sequence[Replicates], names: Sequence[str], guard: Guard, truths: Truths
) -> Replicates:
    """One row for each replicate, in order, with what the guard has kept."""
    if guard.failures:
        failed = np.array(list(guard.failures))
        statuses, messages = zip(*guard.failures.values(), strict=True)
        failures = Replicates(
            failed,
            np.array(statuses, np.int8),
            np.full((len(failed), len(names)), np.nan),
            message=np.array(messages, object),
        )
        parts = [*(part.take(~np.isin(part.replicate, failed)) for part in parts), failures]
    fits = Replicates.join(parts)
    if (np.diff(fits.replicate) < 0).any():
        fits = fits.take(np.argsort(fits.replicate))
    if guard.warnings:
        lines = {replicate: "\n".join(own) for replicate, own in guard.warnings.items()}
        fits = replace(fits, warning=_by_replicate(lines, fits, None, object))
    if own := [truths.get(name, {}) for name in names if truths]:
        columns = [_by_replicate(values, fits, np.nan, float) for values in own]
        fits = replace(fits, truth=np.column_stack(columns))
    return fits


def _by_replicate(
    values: Mapping[int, object], fits: Replicates, missing: object, dtype: type
) -> np.ndarray:
    if not values:
        return np.full(len(fits.replicate), missing, dtype)
    return np.array([values.get(r, missing) for r in fits.replicate.tolist()], dtype)
