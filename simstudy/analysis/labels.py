"""The swept keys of an estimator, which its label holds, as in `trimmed(share=0.1, how=a)`.

They are read from the label, and are no keys of the cell: so every stored study has them, and
estimators that differ in them are still paired.
"""

import json
import re
from collections.abc import Collection
from typing import Any

_DETAILS = re.compile(r"\(([\w.]+=.*)\)$")
_BEFORE_A_KEY = re.compile(r", (?=[\w.]+=)|\)\((?=[\w.]+=)")


def swept_keys(label: Any) -> dict[str, Any]:
    """Each by its full name, such as `estimator.share`."""
    return {key: _value(detail.partition("=")[2]) for key, detail in _split(label)[1].items()}


def without_keys(label: str, keys: Collection[str]) -> str:
    name, details = _split(label)
    kept = [detail for key, detail in details.items() if key not in keys]
    if len(kept) == len(details):
        return label
    return f"{name}({', '.join(kept)})" if kept else name


def _split(label: Any) -> tuple[str, dict[str, str]]:
    if not (found := _DETAILS.search(str(label))):
        return str(label), {}
    details = _BEFORE_A_KEY.split(found[1])
    return label[: found.start()], {f"estimator.{own.partition('=')[0]}": own for own in details}


def _value(text: str) -> Any:
    """A number, a flag or None; a list stays text, as it does for a model's key."""
    try:
        value = json.loads(text)
    except ValueError:
        return float(text) if text in ("inf", "-inf") else text
    return text if isinstance(value, list | dict | str) else value
