"""A chosen model or estimator, with every alternative of each of its values."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from simstudy.errors import InputError
from simstudy.phrases import key_text
from simstudy.spec.code import is_code, short_name
from simstudy.spec.keys import MAX_CELLS, Sweep
from simstudy.spec.overrides import REMOVED, Glob, key_path, parse_value
from simstudy.spec.studyfile import with_path
from simstudy.validation import as_number, is_number, validated

START = "start"  # takes a number, a list or a mapping, so no default can show its shape
FAMILY = "family"  # of a regression: a name, or a user's class
INFERENCE = "inference"  # a list, even where the default is left open


@dataclass(frozen=True)
class Option:
    name: str
    values: Mapping[str, list[Any]]
    label: str
    assume: "Option | None" = None  # an estimator's own; nameless, it changes what is fitted
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return min(math.prod(map(len, self.values.values())), MAX_CELLS + 1)

    def __bool__(self) -> bool:
        return True

    def settings(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.values.values()):
            yield dict(zip(self.values, values, strict=True))

    def variants(self) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
        """Each label of an estimator, with its settings and its changes to what it assumes."""
        swept = [key for key, values in self.values.items() if len(values) > 1]
        assume = self.assume
        assumed = [key for key, own in assume.values.items() if len(own) > 1] if assume else []
        for values, changes in product(self.settings(), assume.settings() if assume else [{}]):
            details = [f"{key}={shown(values[key])}" for key in swept]
            details += [f"assume.{key}={shown(changes[key])}" for key in assumed]
            yield f"{self.label}({', '.join(details)})" if details else self.label, values, changes

    def document(self, rename: Callable[[str], str] = str) -> dict[str, Any]:
        """The form in a study file, which `alternatives` reads back as the same sweep."""
        document: dict[str, Any] = {"name": rename(self.name)} if self.name else {}
        for key, values in self.values.items():
            if key == "name":  # an argument so called can't be set, and keeps its default
                continue
            if key == START and len(values) > 1:
                values = [[value] if isinstance(value, int | float) else value for value in values]
            if key == FAMILY:
                values = [rename(value) if is_code(str(value)) else value for value in values]
            is_one = alternatives(key, values[0], self.defaults.get(key)) == values
            document[key] = values[0] if is_one else list(values)
        return document | ({"assume": self.assume.document(rename)} if self.assume else {})

    @property
    def has_own_label(self) -> bool:
        return self.label != short_name(self.name)


def dotted_keys(prefix: str, values: Mapping[str, Any]) -> list[str]:
    found = []
    for key, value in values.items():
        found.append(f"{prefix}.{key}")
        found += dotted_keys(found[-1], value) if isinstance(value, dict) else []
    return found


def assign(key: str, current: list[Any], default: Any, value: Any) -> list[Any]:
    """The alternatives of a value after setting it, or the part of it that a dotted key names."""
    head, *path = key_path(key)
    if not path:
        return alternatives(head, default if value is REMOVED else value, default)
    for step in path[:-1]:
        default = default.get(step) if isinstance(default, dict) else None
    if value is REMOVED:
        inner = [value]
    elif isinstance(default, list):
        inner = alternatives(key, value, None)
    else:
        inner = _of_entry(key, value, default)
    _refuse_many(key, len(current) * len(inner))
    return _distinct([with_path(whole, path, part) for whole in current for part in inner])


def alternatives(key: str, value: Any, default: Any) -> list[Any]:
    """A list sweeps if it is nested more deeply than the default is."""
    value = _expanded(key, value)
    if key == START:
        sweeps = isinstance(value, list) and any(isinstance(v, list | dict | None) for v in value)
        starts = value if sweeps or isinstance(value, Sweep) else [value]
        return _distinct([v[0] if isinstance(v, list) and len(v) == 1 else v for v in starts])
    if key == INFERENCE and default is None:
        default = []
    sweeps = isinstance(value, Sweep) or (bool(value) and _depth(value) > _depth(default))
    values: list[Any] = []
    for item in value if sweeps else [value]:
        values += _of_one(key, item, default)
        _refuse_many(key, len(values))
    return _distinct(values)


def _expanded(key: str, value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("range(", "choice(")):
        value = parse_value(key, value)
    if isinstance(value, Glob):
        raise InputError(f"{key}: glob() chooses among models and estimators only.")
    return value


def _of_one(key: str, value: Any, default: Any) -> list[Any]:
    """One value in the type of its default. A mapping sweeps where its entries do."""
    if isinstance(value, dict):
        inner = [_of_entry(f"{key}.{name}", item, default) for name, item in value.items()]
        _refuse_many(key, math.prod(map(len, inner)))
        return [dict(zip(value, chosen, strict=True)) for chosen in product(*inner)]
    if isinstance(default, list) and value is not None:
        items = value if isinstance(value, list) else [value]
        return [[_like(next(iter(default), None), item) for item in items]]
    return [_like(default, value)]


def _of_entry(key: str, value: Any, defaults: Any) -> list[Any]:
    """Where no mapping of defaults shows an entry's shape, a list is one value."""
    if isinstance(defaults, dict):
        return alternatives(key, value, defaults.get(key_path(key)[-1]))
    value = _expanded(key, value)
    items = value if isinstance(value, Sweep) else [value]
    return [one for item in items for one in _of_one(key, item, None)]


def _like(default: Any, value: Any) -> Any:
    """'0.5' for a number and `no` for a flag mean what they say."""
    if isinstance(default, bool) and isinstance(value, str):
        with suppress(InputError):
            return validated(value, bool, "")
    return as_number(value) if is_number(default) else value


def shown(value: Any) -> str:
    """A value as an override would give it."""
    return key_text(value, lambda text: short_name(text) if is_code(text) else text)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _distinct(values: list[Any]) -> list[Any]:
    return list(
        {value if isinstance(value, str) else (shown(value),): value for value in values}.values()
    )


def _refuse_many(key: str, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{key} sweeps over more than {MAX_CELLS:,} values, the limit of cells.")
