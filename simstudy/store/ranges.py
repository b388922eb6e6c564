"""Which replicates of a cell are there, and which are missing."""

import json
from collections.abc import Iterable, Mapping
from typing import Any


def cell_id(keys: Mapping[str, Any]) -> str:
    """A cell's keys as text, and its id in the parts unless theory.json gives it another."""
    return json.dumps(list(keys.values()), ensure_ascii=False)


def gaps(held: Iterable[range], replicates: int) -> list[range]:
    """The runs of 0 … replicates − 1 that `held` doesn't cover."""
    missing, position = [], 0
    for run in sorted(held, key=lambda run: run.start):
        missing.append(range(position, min(run.start, replicates)))
        position = max(position, run.stop)
    return [run for run in (*missing, range(position, replicates)) if run]
