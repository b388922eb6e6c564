"""Draws that serve the theory rather than the study, the same under every seed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from simstudy.arrays import Named
from simstudy.errors import InputError
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key, stream
from simstudy.models.base import Size
from simstudy.settings import Configurable

T = TypeVar("T")

REMEMBERED = 512


def pilot(scenario: Scenario, size: Size, purpose: str | int = "pilot") -> Named:
    """Data for one `purpose`; a sampler that raises here is bad input."""
    with first_call(scenario, "sample", "rng, theta, size"):
        return scenario.sample(stream(purpose, law_key(scenario)), size)


@contextmanager
def first_call(scenario: Scenario, method: str, arguments: str) -> Iterator[None]:
    """What a model's method raises at the true values is a fault of the input."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        name = f"{type(scenario.model).__name__}.{method}"
        problem = f"{name} raised {type(error).__name__}: {error}"
        if isinstance(error, AttributeError | TypeError):
            problem = f"{problem.rstrip('.')}. It is called as {method}({arguments})."
        raise InputError(problem) from error


def remembered(function: Callable[..., T], most: int = REMEMBERED) -> Callable[..., T]:
    """Cache a function of scenarios by their content, as cells hold equal copies of them."""
    results: dict[Any, T] = {}

    @wraps(function)
    def cached(*arguments: Any) -> T:
        key = tuple(map(_content, arguments))
        if key not in results:
            if len(results) >= most:
                del results[next(iter(results))]
            results[key] = function(*arguments)
        return results[key]

    return cached


def _content(thing: Any) -> Any:
    if isinstance(thing, Scenario):
        return thing.model.classes(), law_key(thing), tuple(thing.known), thing.n
    if isinstance(thing, Configurable):
        return type(thing), repr(thing.settings())
    return getattr(thing, "key", thing)


@remembered
def observation_width(scenario: Scenario) -> int:
    """How many numbers one observation holds."""
    return max(1, sum(array.size for array in vars(pilot(scenario, (2, 8))).values()) // 16)


def long_pilot(scenario: Scenario, values: int, purpose: str | int = "pilot") -> Named:
    """One data set of about so many numbers. A design, or the scenario's own n, recurs whole."""
    n = max(64, values // observation_width(scenario))
    if scenario.n:
        arrays = vars(pilot(scenario, (max(1, n // scenario.n), scenario.n), purpose))
        return Named(
            **{k: a.reshape(1, len(a) * a.shape[1], *a.shape[2:]) for k, a in arrays.items()}
        )
    if scenario.design is not None:
        rows = len(next(iter(vars(scenario.design).values())))
        n = max(1, n // rows) * rows
    return pilot(scenario, (1, n), purpose)
