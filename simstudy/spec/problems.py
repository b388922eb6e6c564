"""Gathering everything that is wrong with the input, to report it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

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


def unknown_key(key: str, known: Iterable[str]) -> str:
    """Suggests only keys that exist: by the last part of each, or else by the whole."""
    known = list(known)
    group, _, last = key.rpartition(".")
    siblings = [choice for choice in known if choice.startswith(f"{group}.")]
    by_last = {choice.rpartition(".")[2].lower(): choice for choice in (siblings or known)[::-1]}
    meant = "inference" if last.lower() in ("interval", "intervals", "ci") else last.lower()
    nearest = [by_last[name] for name in get_close_matches(meant, by_last, n=1)]
    if not siblings:
        nearest += get_close_matches(key.lower(), known, n=1)
    if nearest:
        return f"Unknown key '{key[:80]}'. Did you mean '{nearest[0]}'?"
    advice = f"Choose from: {', '.join(siblings)}." if siblings else "See: simstudy --help"
    return f"Unknown key '{key[:80]}'. {advice}"


def spelled(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` spells, in any letter case."""
    matches = [choice for choice in choices if choice.lower() == name.strip().lower()]
    return name if name in matches else next(iter(matches), None)
