"""Whatever an estimator returns, as numbers by label and column."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from simstudy.errors import WrongForm, unknown_name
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
        return _by_label(_columns(None, returned))
    if returned is None:
        return {}
    if (results := foreign_results(returned, context)) is not None:
        return {k: v for label, own in results.items() for k, v in _columns(label, own).items()}
    if isinstance(returned, tuple) and len(returned) == 2 and not _has_names(returned, context):
        pair = {(None, "estimate"): returned[0], (None, "se"): returned[1], (None, PAIR): 1.0}
        return _by_label(pair)  # type: ignore[arg-type]
    if (parts := _labelled(returned)) is None:
        return {(None, "estimate"): returned}
    if _is_a_result(parts, context):
        return read(Result(**parts), context)
    numbers = {(label, "estimate"): own for label, own in parts.items() if isinstance(own, float)}
    if len(numbers) == len(parts):  # the usual case, kept quick
        return numbers
    return {
        key: value
        for label, part in parts.items()
        if not (isinstance(part, str) and not context.naming.knows(label))
        for key, value in _under(label, read(part, context.for_one(label)), context).items()
    }


def _under(label: str, reading: Reading, context: Context) -> Reading:
    """What stands under a label may have labels too, as in {"effect": fit.params[["x"]]}."""
    inner = list(dict.fromkeys(own for own, _ in reading))
    if not inner or None in inner or label in inner:
        return {(label, column): v for (own, column), v in reading.items() if own in (None, label)}
    if elements := set(inner) & set(context.naming.vectors.get(label, ())):
        return {key: value for key, value in reading.items() if key[0] in elements}
    if len(inner) == 1 and not context.naming.knows(inner[0]):
        return {(label, column): value for (_, column), value in reading.items()}
    if len(inner) > 1 and context.naming.knows(label):
        raise ValueError(f"'{label}' holds {', '.join(map(str, inner[:10]))}; choose among them")
    return {}


def _by_label(reading: Reading) -> Reading:
    """Fields may have labels, as in Result(fit.params, fit.bse). Others follow their order."""
    labelled = {
        column: parts
        for (_, column), value in reading.items()
        if not isinstance(value, float) and (parts := _labelled(value))
    }
    if not labelled:
        return reading
    labels = list(next(iter(labelled.values())))
    split: Reading = {}
    for (_, column), value in reading.items():
        if column in labelled:
            parts = labelled[column]
        elif np.size(value) == 1 and (column not in ("estimate", "se") or len(labels) == 1):
            parts = dict.fromkeys(labels, value)
        elif np.size(value) == len(labels):
            parts = dict(zip(labels, np.ravel(value), strict=True))
        else:
            raise ValueError(f"its {column} has not one value for each of {', '.join(labels)}")
        split |= {(label, column): part for label, part in parts.items()}
    return split


def _ends(interval: Any) -> Any:
    """(low, high), also from a table with a row for each term, such as `conf_int` gives."""
    if getattr(interval, "ndim", 1) != 2:
        return interval
    if hasattr(interval, "iloc"):
        by_rows = interval.shape[1] == 2 and interval.index.inferred_type != "floating"
        return [end for _, end in (interval if by_rows else interval.T).items()]
    if interval.shape == (2, 2):
        raise ValueError("the ends of its intervals may be rows or columns; give them as a tuple")
    return interval.T if interval.shape[1] == 2 else interval


def _labelled(value: Any) -> dict[Any, Any] | None:
    """A dict, a named tuple, or a Series whose index is more than a count."""
    if isinstance(value, (dict, Mapping)):  # the first is quicker to tell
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
    if any(map(context.naming.knows, parts)):
        return False
    others = [name for name in parts if name not in _FIELDS]
    if others and "estimate" in parts:
        raise WrongForm(unknown_name("field of a result", others[0], sorted(_FIELDS)))
    return not others


def _columns(label: Label, result: Result) -> Reading:
    columns: Reading = {}
    if result.estimate is not None:
        columns[label, "estimate"] = result.estimate
    if result.se is not None:
        columns[label, "se"] = result.se
    if result.df is not None:
        columns[label, "df"] = result.df
    if result.p_value is not None:
        columns[label, "p_value"] = result.p_value
    if result.interval is not None:
        columns[label, "low"], columns[label, "high"] = _ends(result.interval)
    if result.converged is not True:
        columns[label, "converged"] = result.converged
    for kind, limits in result.intervals.items() if result.intervals else ():
        low, high, _ = kind_columns(kind)
        columns[label, low], columns[label, high] = _ends(limits)
    for kind, p_value in result.p_values.items() if result.p_values else ():
        columns[label, kind_columns(kind)[2]] = p_value
    for name, value in result.extra.items() if result.extra else ():
        columns[label, f"{EXTRA}{name}"] = value
    return columns
