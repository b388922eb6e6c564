"""What is estimated, apart from what is drawn and what is fitted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, nan
from typing import Any

import numpy as np

from simstudy.errors import InputError, WrongForm, unknown_name
from simstudy.generators.calls import DataCall, arguments_of, as_declared, name_of
from simstudy.generators.datasets import Batch, DataSet, form_of
from simstudy.generators.guard import ESTIMAND, FAILED, Guard
from simstudy.records import WHOLE_VECTOR

Source = float | str | Callable[..., Any]  # a number, a setting's name, or a function


@dataclass(frozen=True, eq=False)
class Truth:
    """An estimand's true value, for a cell or for each of its replicates."""

    name: str
    source: Source
    values: Mapping[str, Any]  # the generator's, and n
    model: Callable[..., Any] | None = None  # its class or function

    @property
    def definition(self) -> str:
        if isinstance(self.source, str):
            return f"the model's {self.source}"
        if not callable(self.source):
            return "a given number"
        return f"{name_of(self.source)} of {'each data set' if self.varies else 'the settings'}"

    @property
    def varies(self) -> bool:
        return callable(self.source) and self._call().needs_data

    def target(self, guard: Guard) -> float:
        """NaN if each replicate has its own."""
        if isinstance(self.source, str):
            return numbers_in(self.values)[self.source]
        if not callable(self.source) or self.varies:
            return nan if self.varies else float(self.source)  # type: ignore[arg-type]
        value = guard.call(ESTIMAND, -1, self._evaluator(guard), -1, None)
        if value is FAILED or not isfinite(value):
            cause = guard.failures.pop(-1)[1] if value is FAILED else f"it is {value}"
            raise InputError(f"estimands.{self.name} has no value. {cause}")
        return value

    def each(self, batch: Batch, guard: Guard) -> dict[int, float]:
        """By replicate. One whose truth can't be had has failed."""
        evaluate = self._evaluator(guard)
        with guard.loudly():
            found = {r: guard.call(ESTIMAND, r, evaluate, r, data) for r, data in batch.each()}
        for replicate, value in found.items():
            if value is not FAILED and not isfinite(value):
                guard.fail(ESTIMAND, replicate, ValueError(f"{self.name} is {value}"))
        return {replicate: value for replicate, value in found.items() if value is not FAILED}

    def _call(self) -> DataCall:
        assert callable(self.source)
        return DataCall(self.source, self._given())

    def _given(self) -> dict[str, Any]:
        assert callable(self.source)
        arguments = arguments_of(self.source)
        takes_all = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
        names = self.values if takes_all else [argument.name for argument in arguments]
        given = {name: self.values[name] for name in names if name in self.values}
        return as_declared(self.model, given) if self.model else given

    def _evaluator(self, guard: Guard) -> Callable[[int, DataSet | None], float]:
        function, call, given = self.source, self._call(), self._given()
        assert callable(function)

        def evaluate(replicate: int, data: DataSet | None) -> float:
            more = {"rng": guard.stream(ESTIMAND, replicate)} if call.takes_rng else {}
            value = function(**given, **more) if data is None else call(data, **more)
            if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
                raise WrongForm(
                    f"{name_of(function)} returned {form_of(value)}, and the estimand "
                    f"'{self.name}' needs one number."
                )
            return float(np.asarray(value).item())

        return evaluate


def numbers_in(values: Mapping[str, Any]) -> dict[str, float]:
    """The settings that could be estimated: a list gives beta0, beta1, …, a mapping its keys."""
    numbers: dict[str, float] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            inner = numbers_in(value)
            numbers = inner | numbers | {f"{name}.{key}": number for key, number in inner.items()}
        elif isinstance(value, list | tuple):
            numbers = numbers_in({f"{name}{j}": item for j, item in enumerate(value)}) | numbers
        elif isinstance(value, int | float) and not isinstance(value, bool):
            numbers[str(name)] = float(value)
    return numbers


def declared_truths(
    sources: Mapping[str, Source], values: Mapping[str, Any], model: Callable[..., Any]
) -> Sequence[Truth]:
    """An estimand that names a list of numbers stands for each of them."""
    truths, numbers = [], numbers_in(values)
    for name, source in sources.items():
        if name == WHOLE_VECTOR:
            raise InputError(f"An estimand can't be called '{name}': that name has another use.")
        if not isinstance(source, str) or source in numbers:
            truths.append(Truth(name, source, values, model))
        elif isinstance(values.get(source), list) and f"{source}0" in numbers:
            count = len(values[source])
            truths += [Truth(f"{name}{j}", f"{source}{j}", values) for j in range(count)]
        else:
            kind = f"setting of the model in estimands.{name}"
            raise InputError(unknown_name(kind, source, numbers))
    return truths
