"""A look at a generator's first data sets, for the levels that a formula's factors have there."""

from typing import Any

import numpy as np

from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.formulas.design import Levels
from simstudy.formulas.reading import flat_columns
from simstudy.generators.datasets import DataSet

FEWEST_DATA_SETS, MOST_DATA_SETS, ENOUGH_ROWS = 3, 20, 5000


def survey(cell: Cell) -> tuple[Levels | None, bool, list[str]]:
    """Also whether they differ in their complete rows. Refuses data that can never be fitted."""
    if cell.fitting is None or cell.fitting.is_surveyed:
        return None, bool(cell.fitting and cell.regression and cell.scenario.is_uneven), []
    samples, declared, rows = [], dict[str, list[Any]](), 0
    with cell.guard(strict=True).on_duty() as guard:
        for batch in cell.generator.batches(cell.seed, cell.n, range(MOST_DATA_SETS), 1, guard):
            for (_, data_set), (_, data) in zip(batch.each(), batch.stacks(), strict=True):
                samples.append(flat_columns(vars(data)))
                declared |= _categories(data_set)
                rows += next(iter(samples[-1].values())).size
            if rows > ENOUGH_ROWS and len(samples) >= FEWEST_DATA_SETS:
                break
    if not samples:  # the trial says why
        return {}, False, []
    try:
        fitting = cell.fitting.surveyed(samples, declared, {})
        if cell.fitting.is_linear_mixed and not fitting.is_linear_mixed:
            raise InputError(
                "The data have a column `event`. If it censors the response, use mle with "
                "estimator.event=event; if not, set estimator.event=1."
            )
    except InputError as error:
        raise InputError(f"estimator={cell.keys.get('estimator')}: {error}") from None
    reader = fitting.reader
    counts = [part[reader.columns[0]].size for each in samples for _, part in reader.complete(each)]
    kept = sum(counts)
    lack = "a missing value or a weight of 0" if "weights" in reader.roles else "a missing value"
    notice = (
        f"The formula's fits leave out the rows with {lack}: {rows - kept:,} of "
        f"{rows:,} in the first {len(samples)} data sets."
    )
    return reader.levels, len(set(counts)) > 1, [notice] if kept < rows else []


def _categories(data_set: DataSet) -> dict[str, list[Any]]:
    """The levels of pandas' categorical columns, in their own order."""
    kinds = {name: getattr(data_set.columns[name], "dtype", None) for name in data_set.names}
    return {
        name: np.asarray(kind.categories).tolist()  # type: ignore[union-attr]
        for name, kind in kinds.items()
        if hasattr(kind, "categories")
    }
