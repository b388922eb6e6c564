"""Random streams, keyed by what they are for and never by the order of the work."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.generators.scenario import Scenario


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
        parts.append({k: hashlib.sha256(a.astype("<f8").tobytes()).hexdigest() for k, a in arrays})
    return json.dumps(_canonical(parts), sort_keys=True, default=lambda value: type(value).__name__)


def stream(*key: str | int) -> np.random.Generator:
    """The generator for this key. How it is derived is part of the stored format."""
    digest = hashlib.sha256(json.dumps(key).encode()).digest()
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest, "little")))
