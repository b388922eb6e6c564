"""From readings of one form to answers: matched to estimands, with limits and tests filled in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import WrongForm, unknown_name
from simstudy.methods.base import EVERY, Answers, Question
from simstudy.methods.naming import Naming
from simstudy.methods.reading import EXTRA, PAIR, Label
from simstudy.numerics.wald import wald_interval, wald_p_value
from simstudy.records import (
    FIT_FIELDS,
    INFERENCE,
    WHOLE_VECTOR,
    Replicates,
    Status,
    kind_columns,
    kind_in,
)

Columns = dict[str, Array]

# Taken by the tables' other columns, and by measures that end like a kind's.
_TAKEN_COLUMNS = (*FIT_FIELDS, "model", "estimator", "n", "scenario", "assume", "parameter")
_TAKEN_COLUMNS += ("target", "df", "converged", PAIR)
_TAKEN_KINDS = ("law", "joint", "lr", "bias_eliminated", "")


def tabulate(
    readings: Mapping[tuple[Label, str], Array],
    replicates: Array,
    question: Question,
    naming: Naming,
    source: str,
    status: Array | None = None,
    **per_fit: Any,
) -> Answers:
    """Each of `readings` is (R, k), for a label with k numbers. `source` names the estimator."""
    by_label: dict[Label, Columns] = {}
    for (label, column), values in readings.items():
        by_label.setdefault(label, {})[column] = values
    named = _by_estimand(by_label, naming, source)
    converged = np.ones(len(replicates), bool)
    has_number = np.zeros(len(replicates), bool)
    tables = {}
    for name, columns in named.items():
        converged &= columns.get("converged", 1) != 0
        has_number |= _has_number(columns)
        null = question.null_values.get(name)
        tables[name] = _completed(columns, question.level, null, source)
        if name == WHOLE_VECTOR:  # with no target, limits say nothing
            tables[name] = {k: v for k, v in tables[name].items() if not _needs_target(k)}
    status = np.zeros(len(replicates), np.int8) if status is None else np.array(status, np.int8)
    status[~converged] = Status.ITERATION_LIMIT
    status[(status == Status.CONVERGED.value) & ~has_number] = Status.ERROR

    tables = tables or {EVERY: {}}
    given = dict.fromkeys(["estimate", *(column for own in tables.values() for column in own)])
    empty = np.full(len(replicates), np.nan)
    matrices = {
        column: np.column_stack([own.get(column, empty) for own in tables.values()])
        for column in given
    }
    # Only a likelihood can show what a singular fit still determines.
    matrices["estimate"][status == Status.SINGULAR.value] = np.nan
    matrices |= {name: values for name, values in per_fit.items() if values is not None}
    return Answers(
        list(tables),
        Replicates.of({"replicate": replicates, "status": status, **matrices}),
        {name: [column for column in given if column not in own] for name, own in tables.items()},
        {name: (own["estimate"], own["se"]) for name, own in named.items() if _is_pair(own)},
    )


def _by_estimand(by_label: dict[Label, Columns], naming: Naming, source: str) -> dict[str, Columns]:
    """Each column becomes (R,). Estimates of anything else are left out."""
    parts: dict[str, Columns] = {}
    for label, columns in by_label.items():
        size = max(values.shape[1] for values in columns.values())
        for column, values in columns.items():
            if values.shape[1] != size and (values.shape[1] != 1 or column in ("estimate", "se")):
                raise WrongForm(
                    f"{source} gave {values.shape[1]} values of {column} beside {size} of others."
                )
        labels = _places(columns, size, naming, source) if label is None else None
        for j, own in enumerate(labels or naming.elements(str(label), size)):
            parts[own] = {column: v[:, min(j, v.shape[1] - 1)] for column, v in columns.items()}
    named = {name: parts[label] for name, label in naming.matches(list(parts)).items()}
    unmatched = [label for label in parts if label not in named and _estimates(parts[label])]
    named |= {
        label: columns
        for label, columns in parts.items()
        if label in (WHOLE_VECTOR, EVERY) or (_tests(columns) and label not in unmatched)
    }
    if unmatched and not named:
        if len(parts) == 1 and _tests(parts[unmatched[0]]) and not naming.order:
            return {WHOLE_VECTOR: parts[unmatched[0]]}
        hint = unknown_name("estimate", unmatched[0], naming.names)
        if "Did you" in hint:
            hint = hint[hint.find("Did you") :]
        elif naming.order and not naming.declared:  # as in `fit`, which has no `estimands`
            hint = "Use those names. A study may also declare other `estimands`."
        else:
            hint = _declare(unmatched[0])
        raise WrongForm(
            f"{source} estimates {', '.join(unmatched[:20])}, but {naming.wording}. {hint}"
        )
    return named


def _places(columns: Columns, size: int, naming: Naming, source: str) -> list[str]:
    """What numbers without a label stand for."""
    is_test = _tests(columns) and size == 1
    if not _estimates(columns) and size == 1:
        return [WHOLE_VECTOR if is_test else EVERY]
    if size == len(naming.order):
        return list(naming.order)
    has_errors = {"estimate", "se"} <= set(columns) and PAIR not in columns
    if not naming.order and size == 1 and (is_test or has_errors):
        return [WHOLE_VECTOR]
    example = ", ".join(f"'{name}': …" for name in naming.order)
    advice = (
        f"Return {{{example}}} or any part of it, or a list; a pair is read as (estimate, se)."
        if naming.order
        else _declare(naming.names[0] if naming.names else "mean")
    )
    came = "one number" if size == 1 else f"{size} numbers"
    raise WrongForm(f"{source} returned {came} without names, but {naming.wording}. {advice}")


def _declare(name: str) -> str:
    return f"Say what is estimated, as in estimands.{name}=VALUE: a number, setting or function."


def _needs_target(column: str) -> bool:
    return column in ("se", "low", "high") or column.endswith(("_low", "_high"))


def _is_pair(columns: Columns) -> bool:
    return PAIR in columns and "se" in columns


def _estimates(columns: Columns) -> bool:
    own = (column for column in columns if not column.startswith(EXTRA))
    return any(column == "estimate" or _needs_target(column) for column in own)


def _tests(columns: Columns) -> bool:
    return any(c.endswith("p_value") and not c.startswith(EXTRA) for c in columns)


def _has_number(columns: Columns) -> Array | bool:
    """A missing p-value or limit is an answer, if a poor one. A missing estimate is none."""
    if "estimate" in columns:
        return np.asarray(np.isfinite(columns["estimate"]))
    return _estimates(columns) or _tests(columns)


def _completed(given: Columns, level: float, null: float | None, source: str) -> Columns:
    columns = {}
    for column, values in given.items():
        name = column.removeprefix(EXTRA)
        is_kind = name == column and kind_in(column)
        if (name != column and (name in _TAKEN_COLUMNS or kind_in(name))) or (
            is_kind and is_kind in _TAKEN_KINDS
        ):
            raise WrongForm(f"{source} can't use the name '{is_kind or name}': a column has it.")
        if column.endswith("p_value") and ((values < 0) | (values > 1 + 1e-9)).any():
            raise WrongForm(f"{source} gave a p-value that is not between 0 and 1.")
        if column not in ("df", "converged", PAIR):
            columns[name] = values
    if "se" in columns:
        se = columns["se"] = np.where(columns["se"] >= 0, columns["se"], np.nan)
        if "estimate" in columns:
            estimate, df = columns["estimate"], given.get("df")
            if "low" not in columns:
                columns["low"], columns["high"] = wald_interval(estimate, se, level, df)
            if "p_value" not in columns and null is not None:
                columns["p_value"] = wald_p_value(estimate, se, null, df)
    for kind in filter(None, map(kind_in, list(columns))):
        for plain, own in zip(INFERENCE, kind_columns(kind), strict=True):
            if own in columns:
                columns.setdefault(plain, columns[own])
    for low in (name for name in columns if name == "low" or name.endswith("_low")):
        if (columns[low] > columns[f"{low.removesuffix('low')}high"]).any():
            raise WrongForm(f"{source} gave an interval whose low end is above its high end.")
    return columns
