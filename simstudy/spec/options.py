"""A chosen model or estimator, with every alternative of each of its values."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.code import short_name
from simstudy.spec.keys import MAX_CELLS, Sweep
from simstudy.spec.overrides import REMOVED, Glob, key_path, parse_value
from simstudy.spec.studyfile import with_path

START = "start"  # takes a number, a list or a mapping, so no default can show its shape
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

    def document(self, rename: Callable[[str], str] = str) -> dict[str, Any]:
        """The form in a study file, which `alternatives` reads back as the same sweep."""
        document: dict[str, Any] = {"name": rename(self.name)} if self.name else {}
        for key, values in self.values.items():
            if key == START and len(values) > 1:
                values = [[value] if isinstance(value, int | float) else value for value in values]
            is_one = alternatives(key, values[0], self.defaults.get(key)) == values
            document[key] = values[0] if is_one else list(values)
        return document | ({"assume": self.assume.document(rename)} if self.assume else {})

    @property
    def has_own_label(self) -> bool:
        return self.label != short_name(self.name)


def assign(key: str, current: list[Any], default: Any, value: Any) -> list[Any]:
    """The alternatives of a value after setting it, or the part of it that a dotted key names."""
    head, *path = key_path(key)
    if not path:
        return alternatives(head, default if value is REMOVED else value, default)
    for step in path:
        default = default.get(step) if isinstance(default, dict) else None
    inner = [value] if value is REMOVED else alternatives(key, value, default)
    _refuse_many(key, len(current) * len(inner))
    return _distinct([with_path(whole, path, part) for whole in current for part in inner])


def alternatives(key: str, value: Any, default: Any) -> list[Any]:
    """A list sweeps if it is nested more deeply than the default is."""
    if isinstance(value, str) and value.startswith("range("):
        value = parse_value(key, value)
    if isinstance(value, Glob):
        raise InputError(f"{key}: glob() chooses among models and estimators only.")
    if key == START:
        sweeps = isinstance(value, list) and any(isinstance(v, list | dict | None) for v in value)
        values = value if sweeps or isinstance(value, Sweep) else [value]
        return _distinct([v[0] if isinstance(v, list) and len(v) == 1 else v for v in values])
    if key == INFERENCE and default is None:
        default = []
    sweeps = isinstance(value, Sweep) or (bool(value) and _depth(value) > _depth(default))
    values = []
    for item in value if sweeps else [value]:
        if isinstance(item, dict) and isinstance(default, dict):
            inner = [alternatives(f"{key}.{k}", v, default.get(k)) for k, v in item.items()]
            _refuse_many(key, len(values) + math.prod(map(len, inner)))
            values += [dict(zip(item, chosen, strict=True)) for chosen in product(*inner)]
        elif isinstance(default, list) and not isinstance(item, list | dict | None):
            values.append([item])
        else:
            values.append(item)
    return _distinct(values)


def shown(value: Any) -> str:
    """A value as an override would give it."""
    if isinstance(value, list):
        return f"[{','.join(map(shown, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bool | None):
        return {True: "true", False: "false", None: "null"}[value]
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _distinct(values: list[Any]) -> list[Any]:
    return list({(isinstance(value, str), shown(value)): value for value in values}.values())


def _refuse_many(key: str, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{key} sweeps over more than {MAX_CELLS:,} values, the limit of cells.")
