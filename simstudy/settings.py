"""What models and estimators share: typed settings, held as dataclass fields."""

import dataclasses
import inspect
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache
from importlib import import_module
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    Self,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from simstudy.errors import InputError, unknown_name
from simstudy.numerics.domains import Interval, Real
from simstudy.validation import FLAG, OneOf, Rule, plain, validated, validated_each

T = TypeVar("T")
_TEXT = Rule("text")


class Configurable:
    """A class whose dataclass fields, if it has any, are config keys.

    A field's annotation is checked: `Annotated[float, Interval(0, 1)]` also limits its range.
    """

    @classmethod
    def summary(cls) -> str:
        """The first line of the class's own docstring."""
        text = inspect.cleandoc(cls.__doc__ or "")
        generated = text.startswith(f"{cls.__name__}(") or not text
        return cls.__name__ if generated else text.splitlines()[0]

    @classmethod
    def setting_fields(cls) -> dict[str, dataclasses.Field[Any]]:
        owner: Any = cls
        found = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
        return {field.name: field for field in found if field.init}

    @classmethod
    def default_values(cls) -> dict[str, Any]:
        """Every config key with the class's default, or None where it has none."""
        defaults = {}
        for name, field in cls.setting_fields().items():
            factory = field.default_factory
            value = field.default if factory is dataclasses.MISSING else factory()
            defaults[name] = None if value is dataclasses.MISSING else plain(value)
        return defaults

    def settings(self) -> dict[str, Any]:
        """This object's settings, which are all that a stored study remembers of it."""
        fields = self.setting_fields()
        if hidden := [name for name in vars(self) if name not in fields and name[0] != "_"]:
            raise InputError(
                f"{type(self).__name__} keeps '{hidden[0]}' outside its dataclass fields, where a "
                "study can't record it. Put @dataclass(frozen=True) on the class and make it a "
                "field."
            )
        return {name: plain(getattr(self, name)) for name in fields}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], prefix: str) -> Self:
        """Build from config values, reporting every bad one under its key `prefix.name`."""
        hints, fields = _hints(cast(Hashable, cls)), cls.setting_fields()
        defaults = {key: value for key, value in cls.default_values().items() if key in fields}

        def read(name: str, value: Any) -> tuple[str, Any]:
            if name not in fields:
                raise InputError(unknown_key(prefix, name, list(defaults)))
            return name, converted(value, hints.get(name, Any), f"{prefix}.{name}")

        return cls(**dict(validated_each((defaults | dict(settings)).items(), read)))


@lru_cache(maxsize=64)
def _hints(owner: Any) -> Mapping[str, Any]:
    try:
        return get_type_hints(owner, include_extras=True)
    except NameError:  # postponed annotations of a user's class, which only its file can read
        return {}


def class_in(module: str, base: type[T]) -> type[T]:
    """The first subclass of `base` that the module itself defines."""
    return next(
        value
        for value in vars(import_module(module)).values()
        if isinstance(value, type) and issubclass(value, base) and value.__module__ == module
    )


def unknown_key(prefix: str, name: str, choices: Sequence[str]) -> str:
    return unknown_name("key", f"{prefix}.{name}", (f"{prefix}.{key}" for key in choices))


def number(value: Any, domain: Interval, key: str) -> float:
    """`value` as a float, if it is a number in `domain`."""
    return float(validated(plain(value), _limited(float, domain), key))


def converted(value: Any, hint: Any, key: str) -> Any:
    """`value` as the type that `hint` names. Types that config doesn't have pass unchecked."""
    domain: Interval = Real()
    if get_origin(hint) in (Union, UnionType):
        options = [option for option in get_args(hint) if option is not NoneType]
        if len(options) > 1 or (value is None and NoneType in get_args(hint)):
            return value
        hint = options[0]
    if get_origin(hint) is Annotated:
        hint, *marks = get_args(hint)
        domain = next((mark for mark in marks if isinstance(mark, Interval)), domain)
    if hint in (int, float):
        return validated(plain(value), _limited(hint, domain), key)
    if hint in (bool, str):
        return validated(plain(value), Annotated[hint, FLAG if hint is bool else _TEXT], key)
    if get_origin(hint) is Literal:
        return validated(plain(value), Annotated[Any, OneOf(get_args(hint))], key)
    return tuple(value) if isinstance(value, list) and get_origin(hint) is tuple else value


def _limited(kind: type, domain: Interval) -> Any:
    return _rule_for(kind, domain.low, domain.high, domain.closed, domain.whole or kind is int)


@cache
def _rule_for(kind: type, low: float, high: float, closed: bool, whole: bool) -> Any:
    domain = Interval(low, high, closed=closed, whole=whole)
    return Annotated[kind, Rule(str(domain), lambda v: abs(v) < 1e308 and domain.holds(float(v)))]
