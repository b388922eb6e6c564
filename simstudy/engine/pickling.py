"""Sending work to other processes, users' classes and functions included."""

import io
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from simstudy.errors import StudyError
from simstudy.provenance.places import is_users_namespace
from simstudy.provenance.surroundings import Surroundings

_CACHED = type(cache(int))
_inherited: dict[int, Any] = {}  # by id, which is the same in a forked copy


def pickled(thing: Any) -> bytes:
    with io.BytesIO() as file:
        try:
            _Pickler(file).dump(thing)
        except (pickle.PicklingError, TypeError) as error:
            message = f"Can't send the study to workers: {error}. Use isolate=false."
            raise StudyError(message) from None
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        """A cached function would go by its name, which only this process may know."""
        if isinstance(thing, _CACHED) and is_users_namespace(
            getattr(thing.__wrapped__, "__globals__", {})
        ):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


@contextmanager
def inheriting(things: Iterable[Any]) -> Iterator[None]:
    """A copy that is forked in the block has these, so they needn't be sent to it."""
    own = {id(thing): thing for thing in things if id(thing) not in _inherited}
    _inherited.update(own)
    try:
        yield
    finally:
        for key in own:
            del _inherited[key]


def pickled_for_copy(thing: Any) -> bytes:
    """It raises rather than send a likeness of users' code that the copy may not have."""
    with io.BytesIO() as file:
        _CopyPickler(file).dump(thing)
        return file.getvalue()


class _CopyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if id(thing) in _inherited:
            return _heirloom, (id(thing),)
        if isinstance(thing, Surroundings):  # with its modules
            return Surroundings, tuple(vars(thing).values())
        if isinstance(thing, type | FunctionType | ModuleType):
            home = thing if isinstance(thing, ModuleType) else sys.modules[thing.__module__]
            if is_users_namespace(vars(home)):
                raise pickle.PicklingError(thing)
        return super().reducer_override(thing)


def _heirloom(key: int) -> Any:
    return _inherited[key]
