"""Covariates that are held fixed: those of a data file, or those of one draw for each n."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.generators.base import Generator
from simstudy.generators.model import ModelGenerator
from simstudy.generators.streams import key_of, stream
from simstudy.models.composed.building import Given
from simstudy.models.composed.normals import Pinned
from simstudy.models.regression import Regression


@dataclass(frozen=True)
class DesignFile:
    given: Given
    content: bytes  # of the Parquet file that a study's folder keeps

    def arrays(self) -> Named:
        """For a model that is no regression: the columns x0, x1, … make the array x."""
        columns, source = self.given.columns, f"design={self.given.source}"
        for problem in self.given.unreadable.values():
            raise InputError(problem)
        arrays: dict[str, Array] = {}
        numbered: dict[str, dict[int, Array]] = {}
        for name, values in columns.items():
            if values.dtype.kind not in "biuf" or np.isnan(values).any():
                raise InputError(f"{source}: the column '{name}' must hold a number in every row.")
            match = re.fullmatch(r"(.*\D)(\d+)", name)
            if match and f"{match[1]}0" in columns:  # x1 and x2 alone are arrays themselves
                numbered.setdefault(match[1], {})[int(match[2])] = values
            else:
                arrays[name] = values
        for name, own in numbered.items():
            if sorted(own) != list(range(len(own))):
                raise InputError(f"{source}: number the columns {name}0, {name}1, … without gaps.")
            arrays[name] = np.column_stack([own[number] for number in sorted(own)])
        return Named(**arrays)


def read_design(path: Path) -> DesignFile:
    from simstudy.datafiles.reading import PARQUET, read_table  # most studies need no pandas

    table = read_table(path)
    columns, levels, unreadable = {}, dict[str, list[str]](), {}
    for name in filter(None, table.columns):
        try:
            columns[name], order = _column(table, name)
            levels |= {name: order} if order else {}
        except InputError as error:
            unreadable[name] = str(error)
    given = Given(path.name, columns, levels, unreadable, table.notes)
    is_parquet = path.suffix.lower() in PARQUET
    return DesignFile(given, path.read_bytes() if is_parquet else design_file(columns, levels))


def design_file(columns: Mapping[str, Array], levels: Mapping[str, Sequence[str]]) -> bytes:
    """The Parquet file that a study's folder keeps. Columns of text are factors."""
    import pandas as pd

    factors = {
        name: pd.Categorical(column, levels.get(name))
        for name, column in columns.items()
        if column.dtype.kind == "U"
    }
    return bytes(pd.DataFrame({**columns, **factors}).to_parquet(index=False))


def _column(table: Any, name: str) -> tuple[Array, list[str]]:
    """As `fit` reads it, so that a study and a fit have the same terms."""
    from simstudy.datafiles.variables import variable_in

    values, order, _ = variable_in(table, name)
    if values.dtype.kind == "U":
        return values, order or [level for level in np.unique(values).tolist() if level]
    is_whole = ((values % 1 == 0) & (abs(values) < 2**53)).all()
    is_stored_so = table.cells[table.position(name)].dtype.kind != "f"
    return values.astype(int) if is_whole and is_stored_so else values, []


def at_fixed_design(generator: Generator, n: int, seed: int) -> Generator:
    """With `fixed`, a regression's covariates are drawn once. All its true values share them."""
    scenario = generator.scenario if isinstance(generator, ModelGenerator) else None
    if not (scenario and isinstance(scenario.model, Regression)):
        return generator
    keys: Mapping[str, Any] = scenario.model.keys
    if not (keys.get("fixed") and (scenario.model.covariates or scenario.groups)):
        return generator
    rng = Pinned(stream("design", seed, key_of([keys.get("covariates")]), n).bit_generator)
    if groups := scenario.groups:
        given = scenario.design and {k: a[None] for k, a in scenario.design_at(n).items()}
        given = given or {groups.column: groups.labels(rng, (1, n))}
        columns = scenario.model.drawn_covariates(rng, (1, n), given)
        design = Named(**{name: array[0] for name, array in columns.items()})
        return ModelGenerator(replace(scenario, design=design))
    drawn = {k: a for own in scenario.model.covariates for k, a in own.draw(rng, (n,)).items()}
    given = {name: np.resize(array, n) for name, array in vars(scenario.design or Named()).items()}
    return ModelGenerator(replace(scenario, design=Named(**drawn | given)))
