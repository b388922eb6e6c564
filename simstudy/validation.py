"""Checking a value against a type, for every key and setting. Pydantic does the walking.

It is imported only when a value is checked, so workers never load it.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from pathlib import PurePath
from reprlib import repr as brief
from typing import Any, TypeVar

from simstudy.errors import InputError, unknown_name

T = TypeVar("T")
MAX_RANGE = 500_000
INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9])*)$")
DECIMAL = re.compile(
    r"[-+]?(([0-9](_?[0-9])*\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|(0|[1-9][0-9]*)[eE][-+]?[0-9]+)$"
)


class Refusal(ValueError):
    """Raised where a value is checked, which is before its key is known."""

    def __init__(self, message: Callable[[str], str]) -> None:
        self.message = message


@dataclass(frozen=True)
class Rule:
    """Says in words what a type allows, and may narrow it: `Annotated[int, Rule("odd", odd)]`."""

    wanted: str
    holds: Callable[[Any], Any] = lambda value: True
    meant: Callable[[Any], Any] = lambda value: None  # what a refused value was probably meant as

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import ValidationError, core_schema

        def check(given: Any, convert: Callable[[Any], Any]) -> Any:
            is_numeric = source in (int, float)
            given = as_number(given) if is_numeric else given
            try:
                value = convert(given)
                if (is_number(given) or not is_numeric) and self.holds(value):
                    return value
            except ValidationError as error:
                if all(found["loc"] and found["type"] == "value_error" for found in error.errors()):
                    raise  # the rules of its parts have said more
            raise Refusal(lambda key: self._complaint(key, given))

        return core_schema.no_info_wrap_validator_function(check, handler(source))

    def _complaint(self, key: str, value: Any) -> str:
        found = "has no value" if value is None else f"is {brief(value)}"
        hint = f" Did you mean {key}={meant}?" if (meant := self.meant(value)) else ""
        return f"{key} {found}; it must be {self.wanted}.{hint}"


@dataclass(frozen=True)
class OneOf:
    """One of a few values, in any letter case, with the nearest suggested for any other."""

    choices: tuple[Any, ...]
    kind: str = ""  # what a message calls them

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(self.chosen)

    def chosen(self, value: Any) -> Any:
        if value in self.choices:
            return value
        by_text = {str(choice).lower(): choice for choice in self.choices}
        if str(value).lower() in by_text:
            return by_text[str(value).lower()]
        names = list(map(str, self.choices))
        raise Refusal(lambda key: unknown_name(self.kind or f"value of {key}", str(value), names))


FLAG = Rule("true or false")


def validated(value: Any, hint: Any, key: str) -> Any:
    """`value` as the type `hint`, or an InputError with each part of it that is wrong."""
    from pydantic_core import ValidationError

    try:
        return _adapter(hint).validate_python(value)
    except ValidationError as error:
        raise InputError(*(_problem(key, found) for found in error.errors())) from None


def validated_each(entries: Iterable[tuple[str, Any]], read: Callable[[str, Any], T]) -> list[T]:
    """What `read` makes of each key and its value, or one InputError with all their problems."""
    found = []
    problems: list[str] = []
    for key, entry in entries:
        try:
            found.append(read(key, entry))
        except InputError as error:
            problems += error.args
    if problems:
        raise InputError(*problems)
    return found


def validated_fields(entry: Any, hints: Mapping[str, Any], key: str) -> dict[str, Any]:
    """A mapping in which each name has a type of its own, and no other name occurs."""

    def read(name: str, value: Any) -> tuple[str, Any]:
        if name not in hints:
            raise InputError(f"{key}: {unknown_name('key', str(name), hints)}")
        return name, validated(value, hints[name], f"{key}.{name}")

    if not isinstance(entry, dict):
        raise InputError(f"{key} must hold lines of `key: value`, not {brief(entry)}.")
    return dict(validated_each(entry.items(), read))


def is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) < 1e308


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: Any) -> Any:
    """The number that a text spells. Anything else, such as 010 or 2,5, stays as it is."""
    if not isinstance(value, str) or len(value) > 1000:
        return value
    text = value.strip()
    return int(text) if INTEGER.match(text) else float(text) if DECIMAL.match(text) else value


def plain(value: Any) -> Any:
    """The value in the types that YAML has, from those of NumPy, pandas, OmegaConf and the like."""
    if value is None or type(value) in (bool, int, float, str) or callable(value):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        listed = value.tolist()
        return float(value) if type(listed) is type(value) else plain(listed)  # a long double
    if isinstance(value, str | PurePath):
        return str.__str__(value) if isinstance(value, str) else str(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, range) and value[MAX_RANGE:]:
        raise InputError(f"{value} is too long.")
    if isinstance(value, Sequence | Set | ValuesView):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return (type(value) if isinstance(value, list) else list)(map(plain, items))
    return value


def is_plain(value: Any) -> bool:
    """Whether a study file can hold it."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(item) for key, item in value.items())
    value = plain(value)
    if isinstance(value, list):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


@lru_cache(maxsize=1024)
def _adapter(hint: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(hint)


def _problem(key: str, found: Any) -> str:
    steps = [step for step in found["loc"] if isinstance(step, str) and step[:1] != "["]
    place, cause = ".".join([key, *steps]), found.get("ctx", {}).get("error")
    if isinstance(cause, Refusal):
        return cause.message(place)
    return f"{place} is {brief(found['input'])}. {found['msg']}."
