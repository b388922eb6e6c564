"""A user's data, from a file, a DataFrame, arrays or counts, as the arrays that a model takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.wording import short
from simstudy.arrays import Array
from simstudy.datafiles.reading import read_table
from simstudy.datafiles.table import DataTable, name_key
from simstudy.errors import InputError
from simstudy.phrases import counted, listed
from simstudy.spec.keys import MAX_N

SHORT_KEYS = ("y", "x", "event")  # other arrays are named as columns.NAME


@dataclass(frozen=True)
class Observations:
    """Each array is (n, columns), whatever shape the model will want it in."""

    source: str  # as messages name it
    arrays: Mapping[str, Array]
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # their names, by array
    table: DataTable | None = None  # its rows are those of the arrays
    left_out: int = 0
    cells: int | None = None  # how many counts were given

    @property
    def n(self) -> int:
        return len(next(iter(self.arrays.values())))

    @property
    def notes(self) -> list[str]:
        """What reading the data left out or took for granted."""
        notes = []
        if self.table is not None:
            names = [name for names in self.columns.values() for name in names]
            notes = [*self.table.notes, *self.table.percentages(names)]
        if self.left_out:
            notes.append(f"Left out {counted(self.left_out, 'row')} with a missing value.")
        return notes

    def refuse(self, name: str, bad: Array, problem: str) -> None:
        """If `bad` marks any value of an array, raise an error that names the first and its row."""
        bad = bad.reshape(self.n, -1)
        if not bad.any():
            return
        row, column = np.argwhere(bad)[0]
        number = self.arrays[name][row, column]
        value = "infinite" if np.isinf(number) else short(number, 12)
        if self.table is None:
            raise InputError(f"counts= has observations of the value {value}, {problem}.")
        self.table.refuse(
            np.asarray(bad.any(axis=1)), f"'{self.columns[name][column]}' is {value}, {problem}"
        )


def observe(
    data: Any, roles: Mapping[str, Any], counts: Any = None, **reading: str | None
) -> Observations:
    """`roles` gives each of the model's arrays: by names of columns in `data`, or as values.

    `reading` holds the `sheet` and the `encoding` of a file.
    """
    if counts is not None:
        if data is not None or roles:
            raise InputError("Give either data or counts=, not both.")
        return _from_counts(counts)
    if isinstance(data, Mapping):
        data = frame_of(data)
    if isinstance(data, str | PathLike | pd.DataFrame):
        columns = {role: _names(role, given) for role, given in roles.items()}
        wanted = [name for names in columns.values() for name in names]
        return _from_table(read_table(data, wanted, **reading), columns)
    if data is not None and "y" in roles:
        raise InputError("The data are an array, so they are y. Give y only once.")
    roles = roles if data is None else {"y": data, **roles}
    if not roles or any(isinstance(values, str) for values in roles.values()):
        raise InputError("Give the data: a file, as in fit FILE model=normal y=COLUMN, or counts=.")
    blocks = {role: _columns(role, values) for role, values in roles.items()}
    frame = frame_of({name: values for block in blocks.values() for name, values in block.items()})
    table = DataTable("the arrays", list(frame), frame.set_axis(range(frame.shape[1]), axis=1))
    return _complete_rows(table, {role: list(block) for role, block in blocks.items()})


def _from_counts(counts: Any) -> Observations:
    """Counts stand for the observations 0, 1, 2, …, each repeated so often."""
    values = np.asarray(counts, object)
    is_count = [
        isinstance(count, int | float | np.number) and count >= 0 and float(count).is_integer()
        for count in values.flat
    ]
    if values.ndim != 1 or not all(is_count):
        raise InputError("counts must list whole numbers of at least 0, as in counts=[50,10].")
    if not 0 < values.sum() <= MAX_N:
        raise InputError(f"counts must add up to a number from 1 to {MAX_N:,}.")
    y = np.repeat(np.arange(len(values), dtype=float), values.astype(int))
    return Observations("the counts", {"y": y[:, None]}, cells=len(values))


def _from_table(table: DataTable, columns: dict[str, list[str]]) -> Observations:
    named = {table.position(name) for names in columns.values() for name in names}
    if "y" not in columns:
        unnamed = [name for i, name in enumerate(table.columns) if name and i not in named]
        obvious = [name for name in unnamed if name_key(name) == "y"]
        if not (obvious or named):
            numeric = [name for name in unnamed if table.has_numbers(name)] or unnamed
            obvious = numeric if len(numeric) == 1 else []
        if obvious:
            columns = {"y": obvious[:1], **columns}
        elif not named:
            raise InputError(f"Name a column of {table.source} with y=: {listed(unnamed, 20)}.")
    return _complete_rows(table, columns)


def _complete_rows(table: DataTable, columns: Mapping[str, Sequence[str]]) -> Observations:
    names = [name for names in columns.values() for name in names]
    roles: dict[int, str] = {}
    for role, own in columns.items():
        for name in own:
            if (first := roles.setdefault(table.position(name), role)) != role:
                raise InputError(f"The column '{name}' can't be both {first} and {role}.")
    # A model's other arrays may be ends of intervals. `admit` asks whether it draws such values.
    endless = [name for role, own in columns.items() if role not in SHORT_KEYS for name in own]
    table, left_out = table.complete(names, endless)
    if len(table) > MAX_N:
        raise InputError(f"There are {len(table):,} observations, and the limit is {MAX_N:,}.")
    arrays = {
        role: np.column_stack([table.numbers(name) for name in own])
        for role, own in columns.items()
        if own
    }
    return Observations(table.source, arrays, columns, table, left_out)


def _names(role: str, given: Any) -> list[str]:
    names = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    is_data = isinstance(given, pd.Series | pd.DataFrame)
    if is_data or not all(isinstance(name, str | int | np.integer) for name in names):
        raise InputError(f"With a file or a DataFrame, {role}= takes the names of columns.")
    if not names and role == "y":
        raise InputError("y= needs the name of a column.")
    return [str(name) for name in names]


def _columns(role: str, values: Any) -> dict[str, Any]:
    """Arrays are paired by position, never by a pandas index."""
    if isinstance(values, pd.DataFrame) and values.columns.is_unique:
        return {str(name): column.to_numpy() for name, column in values.items()}
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError(f"The rows of {role} differ in length.") from None
    if array.ndim not in (1, 2) or not len(array):
        raise InputError(f"{role} must have a value, or a row of values, for each observation.")
    return {role: array} if array.ndim == 1 else {f"{role}{j}": c for j, c in enumerate(array.T)}


def frame_of(columns: Mapping[Any, Any]) -> pd.DataFrame:
    arrays = {name: np.asanyarray(values) for name, values in columns.items()}
    if len({array.shape for array in arrays.values()}) > 1 or not all(
        array.ndim == 1 for array in arrays.values()
    ):
        shapes = listed(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"The data must be columns of one length. Their shapes are {shapes}.")
    return pd.DataFrame(arrays)
