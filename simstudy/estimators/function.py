"""A user's plain function of one data set, as an estimator."""

import inspect
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from simstudy.arrays import Named, response, shape_of
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Estimator, Fits
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import derived_names
from simstudy.settings import plain, unknown_key


@dataclass(frozen=True)
class FunctionEstimator(Estimator):
    """Calls a function on each data set.

    Its arguments are filled by name: a data array (`y`, `x`, `event`), `rng` for a random generator
    of the replicate's own, or a setting. A first argument of any other name gets `y`. It returns
    the estimate or a pair `(estimate, se)`; each is a number, a list or a dict by parameter.
    """

    function: Callable[..., Any]
    options: Mapping[str, Any]
    generator: Callable[[int], np.random.Generator] | None = None  # for a row of the batch

    @classmethod
    def around(cls, function: Callable[..., Any], settings: Mapping[str, Any]) -> Self:
        arguments = _arguments(function)
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            names = [argument.name for argument in arguments[1:]]
            if unknown := [key for key in settings if key not in names]:
                raise InputError(*(unknown_key("estimator", key, names) for key in unknown))
        return cls(function, dict(settings))

    def settings(self) -> dict[str, Any]:
        return dict(plain(self.options))

    def description(self) -> str:
        lines = (inspect.getdoc(self.function) or "").splitlines()
        return lines[0] if lines else f"The function {self._name}."

    def seeded(self, generator: Callable[[int], np.random.Generator]) -> Self:
        return replace(self, generator=generator)

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        count, arrays = shape_of(data)[0], vars(data)
        names = [*likelihood.space.names, *derived_names(likelihood)]
        first, *others = _arguments(self.function)
        leading = arrays.get(first.name, response(data))
        wanted = [argument.name for argument in others]
        estimate, se = np.full((2, count, len(names)), np.nan)
        message = np.full(count, None, object)
        given: set[str] = set()
        has_se = False
        for row in range(count):
            # Copies, so that a function that sorts in place changes nothing else.
            keywords: dict[str, Any] = {k: arrays[k][row].copy() for k in wanted if k in arrays}
            if "rng" in wanted:
                keywords["rng"] = (self.generator or np.random.default_rng)(row)
            try:
                result = self.function(leading[row].copy(), **keywords | dict(self.options))
            except (Exception, SystemExit) as error:
                message[row] = f"{type(error).__name__}: {error}"
                continue
            if result is None:
                continue
            parts = self._estimate_and_se(result, likelihood, names)
            given.update(parts[0])
            has_se |= len(parts) > 1
            for table, values in zip((estimate, se), parts, strict=False):
                table[row, [names.index(name) for name in values]] = list(values.values())
        columns = [index for index, name in enumerate(names) if name in given]
        return Fits(
            estimate[:, columns],
            se=se[:, columns] if has_se else None,
            names=[names[index] for index in columns],
            message=message,
        )

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _estimate_and_se(
        self, result: Any, likelihood: Likelihood, names: list[str]
    ) -> list[dict[str, float]]:
        parts = result if isinstance(result, tuple) and len(result) == 2 else [result]
        free = likelihood.space.names
        try:
            return [_by_name(part, likelihood, names) for part in parts]
        except (TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            example = ", ".join(f"'{name}': …" for name in free)
            raise InputError(
                f"{self._name} returned {_form_of(result)}, but the parameters are "
                f"{', '.join(free)}. Return {{{example}}} or any part of it, or a list; a pair is "
                "read as (estimate, se)."
            ) from None


def _arguments(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:  # a function written in C
        return [inspect.Parameter("y", inspect.Parameter.POSITIONAL_ONLY)]
    if not arguments:
        raise InputError("An estimator function needs an argument for the data.")
    return arguments


def _form_of(result: Any) -> str:
    """Without the values, which would make another message of each cell's."""
    if isinstance(result, float | int | np.number):
        return "one number"
    return f"a {type(result).__name__}" + (
        f" of {len(result)}" if isinstance(result, Sized) else ""
    )


def _by_name(values: Any, likelihood: Likelihood, names: list[str]) -> dict[str, float]:
    space = likelihood.space
    labelled = hasattr(values, "items")
    # A pandas Series counts as labelled only if it has our labels; statsmodels has its own.
    if not isinstance(values, Mapping) and not (labelled and set(values.keys()) <= set(names)):
        return dict(zip(space.names, np.asarray(values, float).ravel().tolist(), strict=True))
    found: dict[str, float] = {}
    for key, value in values.items():
        numbers = np.asarray(value, float).ravel().tolist()
        elements = space.elements.get(key, [key])
        if key not in [*names, *space.elements, *space.known]:
            raise InputError(unknown_name("parameter in the estimator's result", str(key), names))
        if len(numbers) not in (len(elements), space.lengths.get(key)):
            wanted = ", ".join(elements)
            raise InputError(f"The estimator gave {len(numbers)} values of {key}, for {wanted}.")
        found.update(zip(elements, numbers, strict=False))
    return {name: value for name, value in found.items() if name in names}
