"""Builds estimators from names, classes and plain functions."""

from collections.abc import Callable, Mapping
from typing import Any

from simstudy.errors import InputError
from simstudy.estimators.base import Estimator
from simstudy.estimators.function import FunctionEstimator
from simstudy.settings import class_in


def builtin_estimator(name: str) -> type[Estimator]:
    """The estimator that `simstudy/estimators/NAME.py` defines."""
    return class_in(f"simstudy.estimators.{name}", Estimator)


def build_estimator(
    method: type[Estimator] | Callable[..., Any], settings: Mapping[str, Any]
) -> Estimator:
    """An estimator with checked settings, from its class or from a function of one data set."""
    if isinstance(method, type) and issubclass(method, Estimator):
        if method.fit is Estimator.fit:
            raise InputError(f"The estimator {method.__name__} has no `fit` method.")
        return method.from_settings(settings, "estimator")
    if isinstance(method, type) or not callable(method):
        name = getattr(method, "__name__", repr(method))
        raise InputError(f"{name} is neither a function nor a subclass of simstudy.Estimator.")
    return FunctionEstimator.around(method, settings)
