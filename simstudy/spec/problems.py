"""Gathering everything that is wrong with the input, to report it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from simstudy.errors import InputError

SHOWN = 30


class Problems:
    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, *problems: str) -> None:
        self._found |= dict.fromkeys(problems)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note an InputError in the block, and go on after it."""
        try:
            yield
        except InputError as error:
            self.add(*error.args)

    def raise_any(self) -> None:
        if self._found:
            raise InputError(*first_few(list(self._found)))


def first_few(lines: list[str]) -> list[str]:
    rest = len(lines) - SHOWN
    return [*lines[:SHOWN], f"… and {rest:,} more."] if rest > 0 else lines


def spelled(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` spells, in any letter case."""
    matches = [choice for choice in choices if choice.lower() == name.strip().lower()]
    return name if name in matches else next(iter(matches), None)
