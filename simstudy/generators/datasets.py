"""Data sets, one at a time for a function and stacked for a batched estimator."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.errors import WrongForm


class DataSet:
    """One replicate's columns. Whoever asks gets a copy, and may sort it in place."""

    __slots__ = ("columns", "names")

    def __init__(self, columns: Any) -> None:
        self.columns = columns  # a dict of arrays, or a DataFrame
        self.names: tuple[str, ...] = tuple(columns)

    @property
    def size(self) -> int:
        if isinstance(self.columns, dict):
            size = 0
            for values in self.columns.values():
                size += getattr(values, "size", 1)
            return size
        return int(self.columns.size)

    def array(self, name: str) -> Any:
        values = self.columns[name]
        if type(values) is np.ndarray:
            return values.copy()
        return np.array(values) if np.ndim(values) else values

    def frame(self) -> Any:
        """A DataFrame, in which an array with columns becomes x0, x1, …"""
        import pandas as pd  # slow to import, and only this needs it

        if not isinstance(self.columns, dict):
            return self.columns.copy()
        lengths = {name: len(values) for name, values in self.columns.items() if np.ndim(values)}
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise WrongForm(
                f"The data make no DataFrame, as their lengths differ: {sizes}. Return arrays of "
                "one length from the model, or take them by name."
            )
        columns: dict[str, Any] = {}
        for name, values in self.columns.items():
            if np.ndim(values) > 1:
                block = values.reshape(len(values), -1).T
                columns |= {f"{name}{j}": column for j, column in enumerate(block)}
            else:
                columns[name] = values
        return pd.DataFrame(columns)


class Batch(Protocol):
    """Some replicates' data sets, in the form that a method asks for."""

    def each(self) -> Iterator[tuple[int, DataSet]]: ...

    def stacks(self) -> Iterator[tuple[Array, Named]]:
        """Replicate numbers, and their data with a leading axis of replicates."""


@dataclass(frozen=True)
class Stacked:
    replicates: Array
    data: Named

    def each(self) -> Iterator[tuple[int, DataSet]]:
        for row, replicate in enumerate(self.replicates.tolist()):
            yield replicate, DataSet(vars(take(self.data, row)))

    def stacks(self) -> Iterator[tuple[Array, Named]]:
        yield self.replicates, self.data


@dataclass(frozen=True)
class Listed:
    data_sets: Sequence[tuple[int, DataSet]]

    def each(self) -> Iterator[tuple[int, DataSet]]:
        return iter(self.data_sets)

    def stacks(self) -> Iterator[tuple[Array, Named]]:
        """A stack for each shape and type, so that no data set changes another's."""
        alike: dict[tuple[Any, ...], list[tuple[int, list[Array]]]] = defaultdict(list)
        for replicate, data_set in self.data_sets:
            # The arrays with rows come first, as the first one tells a batch's n.
            arrays = {name: np.asarray(data_set.columns[name]) for name in data_set.names}
            arrays = dict(sorted(arrays.items(), key=lambda item: item[1].ndim == 0))
            form = tuple((name, array.shape, array.dtype.kind) for name, array in arrays.items())
            alike[form].append((replicate, list(arrays.values())))
        for form, members in alike.items():
            replicates, rows = zip(*members, strict=True)
            columns = map(np.stack, zip(*rows, strict=True))
            names = (name for name, *_ in form)
            yield np.array(replicates), Named(**dict(zip(names, columns, strict=True)))


def joined(stacks: Sequence[tuple[Array, Named]]) -> tuple[Array, Named]:
    """Stacks of one form, with their numbers, as one."""
    if len(stacks) == 1:
        return stacks[0]
    numbers, arrays = [own for own, _ in stacks], [vars(data) for _, data in stacks]
    data = {name: np.concatenate([own[name] for own in arrays]) for name in arrays[0]}
    return np.concatenate(numbers), Named(**data)


def as_data_set(drawn: Any, source: str) -> DataSet:
    """What a generator function returned, if that is a data set."""
    if type(drawn) is np.ndarray and drawn.ndim:
        return DataSet({"y": drawn})
    if type(drawn) is dict and drawn:  # as quick a way for the other usual form
        for name, values in drawn.items():
            if not (type(name) is str and type(values) is np.ndarray and values.ndim):
                break
        else:
            return DataSet(drawn.copy())
    try:
        if hasattr(drawn, "iloc") and drawn.ndim == 2:
            columns = drawn
        elif isinstance(drawn, Mapping):
            columns = {name: _column(values) for name, values in drawn.items()}
        elif isinstance(drawn, tuple) or not np.ndim(drawn):
            columns = {}
        else:
            columns = {"y": _column(drawn)}
        data_set = DataSet(columns)
        has_rows = any(getattr(columns[name], "ndim", 0) for name in data_set.names)
        if has_rows and all(isinstance(name, str) for name in data_set.names):
            return data_set
    except ValueError:  # rows of several lengths
        pass
    raise WrongForm(
        f"{source} returned {form_of(drawn)}. A model returns one data set: an array, a dict of "
        'arrays such as {"y": y, "x": x}, or a DataFrame, with text as the names of its columns.'
    )


def _column(values: Any) -> Any:
    if isinstance(values, list | tuple | range):
        return np.asarray(values)
    if hasattr(values, "iloc"):  # without an index, which would shuffle rows when they are joined
        is_plain = values.ndim > 1 or isinstance(values.dtype, np.dtype)
        return values.to_numpy() if is_plain else values.array
    return values


def form_of(thing: Any) -> str:
    """Without the values, which would make another message of each replicate's."""
    if thing is None:
        return "None"
    if isinstance(thing, float | int | np.number):
        return "one number"
    if hasattr(thing, "shape"):
        kind = "an array" if isinstance(thing, np.ndarray) else f"a {type(thing).__name__}"
        return f"{kind} of shape {thing.shape}"
    if isinstance(thing, Sized) and not isinstance(thing, str):
        return f"a {type(thing).__name__} of {len(thing)}"
    return "text" if isinstance(thing, str) else f"a {type(thing).__name__}"
