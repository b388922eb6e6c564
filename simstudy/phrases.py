"""Counts, lists and values as they stand in a sentence."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 6) -> str:
    """As in "a, b and c"."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def key_text(value: Any, text: Callable[[str], str] = str) -> str:
    """A key's value as a user would type it, with `text` applied to each text in it."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, Mapping):
        return (
            "{" + ",".join(f"{name}:{key_text(item, text)}" for name, item in value.items()) + "}"
        )
    if isinstance(value, Sequence):
        return "[" + ",".join(key_text(item, text) for item in value) + "]"
    return "null" if value is None else str(value).lower().removesuffix(".0")
