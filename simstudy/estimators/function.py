"""A user's plain function of one data set, as an estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from simstudy.errors import InputError
from simstudy.estimators.base import Estimator
from simstudy.generators.calls import arguments_of, summary_of
from simstudy.settings import unknown_key
from simstudy.validation import plain


@dataclass(frozen=True)
class FunctionEstimator(Estimator):
    """The function with its settings. `methods/function.py` calls it, in place of `fit`."""

    function: Callable[..., Any]
    options: Mapping[str, Any]

    @classmethod
    def around(cls, function: Callable[..., Any], settings: Mapping[str, Any]) -> Self:
        arguments = arguments_of(function)
        if not arguments:
            raise InputError("An estimator function needs an argument for the data.")
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            names = [argument.name for argument in arguments[1:]]
            if unknown := [key for key in settings if key not in names]:
                raise InputError(*(unknown_key("estimator", key, names) for key in unknown))
        return cls(function, dict(settings))

    @property
    def code(self) -> Any:
        return self.function

    def settings(self) -> dict[str, Any]:
        return dict(plain(self.options))

    def settings_in_force(self) -> dict[str, Any]:
        defaults = {argument.name: argument.default for argument in arguments_of(self.function)}
        simple = (int, float, str, list, tuple, type(None))
        return (
            dict(plain({k: v for k, v in defaults.items() if isinstance(v, simple)}))
            | self.settings()
        )

    def description(self) -> str:
        return summary_of(self.function)
