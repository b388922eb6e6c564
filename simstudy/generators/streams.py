"""Random streams, keyed by what they are for and never by the order of the work."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from simstudy.arrays import Array
from simstudy.generators.scenario import Scenario
from simstudy.numerics.draws import Generator


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) + 0.0 if is_number else value  # 3 is 3.0, and −0 is 0


def law_key(scenario: Scenario) -> str:
    """Names the law of the data. What is known, and where the code lives, are no part of it."""
    parts = [type(scenario.model).__name__, scenario.model.settings(), scenario.truth]
    if scenario.design is not None:
        arrays = sorted(vars(scenario.design).items())
        parts.append({name: _hash(array) for name, array in arrays})
    return key_of(parts)


def _hash(array: Array) -> str:
    is_text = array.dtype.kind == "U"
    content = "\0".join(array.tolist()).encode() if is_text else array.astype("<f8").tobytes()
    return hashlib.sha256(content).hexdigest()


def key_of(parts: list[Any]) -> str:
    return json.dumps(_canonical(parts), sort_keys=True, default=lambda value: type(value).__name__)


def digest(*key: str | int) -> bytes:
    return hashlib.sha256(json.dumps(key).encode()).digest()


def stream(*key: str | int) -> np.random.Generator:
    """The generator for this key. How it is derived is part of the stored format."""
    words = np.frombuffer(digest(*key), "<u4")  # as NumPy would cut it, were it one long number
    return Generator(np.random.SFC64(words if words[-1] else np.trim_zeros(words, "b")))


def numbered_streams(*key: str | int) -> Callable[[int], np.random.Generator]:
    """A generator for each replicate, ten times as cheap as `stream`. Also part of the format."""
    prefix = digest(*key)

    def numbered(replicate: int) -> np.random.Generator:
        state = hashlib.sha256(prefix + replicate.to_bytes(8, "little")).digest()
        return np.random.Generator(np.random.SFC64(_Hashed(state)))  # type: ignore[arg-type]

    return numbered


class _Hashed(ISpawnableSeedSequence):
    """A hash is mixed already, so NumPy needn't mix it again."""

    def __init__(self, state: bytes) -> None:
        self._state = state
        self._parent: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if (n_words, dtype) == (3, np.uint64):  # what SFC64 asks for
            return np.frombuffer(self._state, "<u8", 3).astype(np.uint64)
        return self._sequence().generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._sequence().spawn(n_children)

    def _sequence(self) -> np.random.SeedSequence:
        self._parent = self._parent or np.random.SeedSequence(int.from_bytes(self._state, "little"))
        return self._parent
