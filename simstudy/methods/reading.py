"""Whatever an estimator returns, as numbers by label and column."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from simstudy.estimators.result import Result
from simstudy.methods.foreign import Context, foreign_results
from simstudy.records import kind_columns

EXTRA = "extra "  # before an extra's name, so that it can't be taken for another column
PAIR = "pair"  # marks (estimate, se) that came without names

Label = str | None  # None for what has none
Reading = dict[tuple[Label, str], Any]

_FIELDS = frozenset(each.name for each in fields(Result))


def read(returned: Any, context: Context) -> Reading:
    """Raises TypeError or ValueError if it has no known form."""
    if isinstance(returned, float):
        return {(None, "estimate"): returned}
    if isinstance(returned, Result):
        return dict(_columns(None, returned))
    if returned is None:
        return {}
    if (results := foreign_results(returned, context)) is not None:
        return {k: v for label, result in results.items() for k, v in _columns(label, result)}
    if isinstance(returned, tuple) and len(returned) == 2 and not _has_names(returned, context):
        estimates, errors = (_labelled(part) or {None: part} for part in returned)
        reading: Reading = {(label, "estimate"): value for label, value in estimates.items()}
        if None in errors and None not in estimates:  # in the order of the labelled estimates
            errors = dict(zip(estimates, np.ravel(errors[None]), strict=True))
        reading |= {(label, "se"): value for label, value in errors.items()}
        return reading | {(label, PAIR): 1.0 for label in estimates}
    if (parts := _labelled(returned)) is None:
        return {(None, "estimate"): returned}
    if _is_a_result(parts, context):
        return dict(_columns(None, Result(**parts)))
    if all(isinstance(part, float) for part in parts.values()):  # the usual case, kept quick
        return {(label, "estimate"): part for label, part in parts.items()}
    return {
        (label, column): value
        for label, part in parts.items()
        if not (isinstance(part, str) and not context.naming.knows(label))
        for (inner, column), value in read(part, context.for_one(label)).items()
        if inner in (None, label)
    }


def _labelled(value: Any) -> dict[Any, Any] | None:
    """A dict, a named tuple, or a Series whose index is more than a count."""
    if isinstance(value, Mapping):
        return {str(label): part for label, part in value.items()}
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if hasattr(value, "iloc") and value.ndim == 1 and list(value.index) != list(range(len(value))):
        if not value.index.is_unique:
            raise ValueError("a label occurs twice")
        return {str(label): part for label, part in value.items()}
    return None


def _has_names(pair: tuple[Any, ...], context: Context) -> bool:
    names = getattr(pair, "_fields", ())
    return any(map(context.naming.knows, names)) or (bool(names) and set(names) <= _FIELDS)


def _is_a_result(parts: Mapping[Any, Any], context: Context) -> bool:
    return set(parts) <= _FIELDS and not any(map(context.naming.knows, parts))


def _columns(label: Label, result: Result) -> Iterator[tuple[tuple[Label, str], Any]]:
    if result.estimate is not None:
        yield (label, "estimate"), result.estimate
    if result.se is not None:
        yield (label, "se"), result.se
    if result.df is not None:
        yield (label, "df"), result.df
    if result.p_value is not None:
        yield (label, "p_value"), result.p_value
    if result.interval is not None:
        yield from zip(((label, "low"), (label, "high")), result.interval, strict=True)
    if result.converged is not True:
        yield (label, "converged"), result.converged
    for kind, limits in (result.intervals or {}).items():
        low, high, _ = kind_columns(kind)
        yield from zip(((label, low), (label, high)), limits, strict=True)
    for kind, p_value in (result.p_values or {}).items():
        yield (label, kind_columns(kind)[2]), p_value
    for name, value in (result.extra or {}).items():
        yield (label, f"{EXTRA}{name}"), value
