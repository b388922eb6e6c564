"""Calling a user's function on a data set, with its arguments filled by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import WrongForm
from simstudy.generators.datasets import DataSet

_WHOLE_DATA = ("data", "df")

Source = Callable[[DataSet], Array]


def arguments_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a function written in C
        return [inspect.Parameter("y", inspect.Parameter.POSITIONAL_ONLY)]


def as_declared(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keys hold lists only, so a setting gets back the type of its argument's default."""
    settings = dict(settings)
    for argument in arguments_of(function):
        value, default = settings.get(argument.name), argument.default
        if isinstance(value, list) and isinstance(default, tuple | np.ndarray):
            settings[argument.name] = (
                tuple(value) if isinstance(default, tuple) else np.array(value)
            )
    return settings


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)  # inside a partial
    return getattr(function, "__name__", type(function).__name__)


def summary_of(function: Callable[..., Any]) -> str:
    lines = (inspect.getdoc(getattr(function, "func", function)) or "").splitlines()
    return lines[0] if lines else f"The function {name_of(function)}."


class DataCall:
    """An argument gets what is `given` under its name, or else the data's array of that name.

    The first of the others gets `y`; or all the data as a DataFrame if there is no `y`, or if it is
    called `data` or `df` and there is more than `y`.
    """

    def __init__(self, function: Callable[..., Any], given: Mapping[str, Any]) -> None:
        self._function, self._given = function, as_declared(function, given)
        arguments = arguments_of(function)
        self.takes_rng = any(argument.name == "rng" for argument in arguments)
        self._takes_data_sets = getattr(function, "takes_data_sets", False)  # and converts them
        self._first = arguments[0] if arguments else None
        self._open = [
            argument
            for argument in arguments
            if argument.name not in (*given, "rng") and argument.kind is not argument.VAR_KEYWORD
        ]
        self._sources: dict[tuple[str, ...], list[tuple[str | None, Source]]] = {}

    @property
    def needs_data(self) -> bool:
        return any(a.name in _WHOLE_DATA or _is_required(a) for a in self._open)

    def __call__(self, data: DataSet, **more: Any) -> Any:
        leading, named = self.arguments(data)
        return self._function(*leading, **named, **more)

    def arguments(self, data: DataSet) -> tuple[list[Any], dict[str, Any]]:
        if data.names not in self._sources:
            self._sources[data.names] = self._sources_in(data.names)
        leading, named = [], dict(self._given)
        for name, source in self._sources[data.names]:
            if name is None:
                leading.append(source(data))
            else:
                named[name] = source(data)
        return leading, named

    def _sources_in(self, names: tuple[str, ...]) -> list[tuple[str | None, Source]]:
        """Each with the name of its argument, or None for one that is passed by position."""
        sources: list[tuple[str | None, Source]] = []
        for argument in self._open:
            name, is_first = argument.name, argument is self._open[0]
            if name in names:
                source = _column(name) if self._takes_data_sets else _array(name)
            elif self._takes_data_sets and (is_first or name == "data"):
                source = _whole
            elif is_first or name == "data":
                is_whole = "y" not in names or (name in _WHOLE_DATA and len(names) > 1)
                source = DataSet.frame if is_whole else _array("y")
            elif _is_required(argument):
                raise WrongForm(
                    f"{name_of(self._function)} needs the argument '{name}', which is not given "
                    f"as a setting and is not among the data: {', '.join(names)}."
                )
            else:
                continue
            by_position = argument is self._first and argument.kind is not argument.KEYWORD_ONLY
            sources.append((None if by_position else name, source))
        return sources


def _array(name: str) -> Source:
    return lambda data: data.array(name)


def _column(name: str) -> Source:
    return lambda data: data.columns[name]


def _whole(data: DataSet) -> Any:
    return data


def _is_required(argument: inspect.Parameter) -> bool:
    return argument.default is argument.empty and argument.kind is not argument.VAR_POSITIONAL
