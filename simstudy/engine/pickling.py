"""Sending work to other processes, users' classes and functions included."""

import io
import pickle
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import cloudpickle

from simstudy.errors import StudyError
from simstudy.provenance.places import is_users_namespace

_CACHED = type(cache(int))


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
