"""What an R function returns, as a Python function would have returned it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from math import isclose
from typing import Any

import numpy as np

from simstudy.errors import WrongForm
from simstudy.estimators.result import Result
from simstudy.methods.foreign import Context
from simstudy.rlang.serialization import Matrix, NamedVector, strings

FORMS_IN_R = (
    "a number, a named vector, list(estimate = , se = , interval = , p_value = , …), a named list "
    "of those, a test or a fitted model"
)

_FIELDS = {each.name: each.name for each in fields(Result)}
_FIELDS |= {"p.value": "p_value", "conf.int": "interval", "std.error": "se"}  # as R writes them
_BY_KIND = ("intervals", "p_values", "extra")
_GAVE_UP = re.compile("did not converge|failed to converge|Ran out of iterations")


def from_r(value: Any, context: Context) -> Any:
    if isinstance(value, Matrix):
        return from_r(_by_columns(value), context)
    if not isinstance(value, dict):
        return [_bare(part) for part in value] or None if isinstance(value, list) else value
    if kind := value.get(".kind"):
        return _test(value, context) if kind == "test" else _fit(value, context)
    if value.keys() <= _FIELDS.keys() and not any(map(context.naming.knows, value)):
        return _results({_FIELDS[name]: part for name, part in value.items()}, context)
    labels = _labels(list(value), context)
    if isinstance(value, NamedVector) and len(value) == 1 and _is_stray(labels[0], context):
        return _bare(value)
    return {
        label: part if isinstance(part, float) else _under(label, part, context)
        for label, part in zip(labels, value.values(), strict=True)
    }


def _under(label: str, part: Any, context: Context) -> Any:
    """In list(slope = coef(fit)[2]), the name that the number came with means nothing."""
    if isinstance(part, NamedVector) and not part.keys() <= _FIELDS.keys():
        return part[label] if label in part else _bare(part)
    found = from_r(part, context.for_one(label))
    is_one = isinstance(found, dict) and len(found) == 1 and ".kind" not in part
    return next(iter(found.values())) if is_one else found


def _is_stray(label: str, context: Context) -> bool:
    """Such as the "50%" of `quantile`."""
    return not (context.naming.knows(label) or label.isidentifier())


def _labels(names: Sequence[str], context: Context) -> list[str]:
    terms = [term for own in context.question.hypotheses.values() for term in own]
    ours = _spellings((*context.naming.names, *terms))
    return [ours.get(name, name) for name in names]


@lru_cache(maxsize=64)
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    """Our names by R's for the same terms: `race[T.white]` is its `racewhite`."""
    ours = dict.fromkeys(("(Intercept)", "intrcpt"), "Intercept")
    for name in names:
        own = re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", name.replace("[T.True]", "TRUE"))
        ours |= dict.fromkeys((own, f"{own}TRUE"), name)
    return ours | {name: name for name in names}


def _bare(value: Any) -> Any:
    """Without its names."""
    if isinstance(value, Matrix):
        return value.values.squeeze()
    if isinstance(value, dict | list):
        parts = [_bare(part) for part in (value.values() if isinstance(value, dict) else value)]
        return parts[0] if len(parts) == 1 else parts or None
    return value


def _by_columns(matrix: Matrix) -> Any:
    values, rows, columns = matrix.values, matrix.rows, matrix.columns
    if columns and values.ndim == 2 and (len(values) == 1 or set(columns) <= _FIELDS.keys()):
        return {
            name: NamedVector(zip(rows, own, strict=True)) if rows else _bare(own)
            for name, own in zip(columns, values.T.tolist(), strict=True)
        }
    if rows and values.size == len(rows):
        return NamedVector(zip(rows, values.ravel().tolist(), strict=True))
    return values


def _results(given: dict[str, Any], context: Context) -> Result | dict[str, Result]:
    """Its fields may be vectors, as in list(estimate = coef(fit), interval = confint(fit))."""
    if given.keys().isdisjoint(_BY_KIND) and all(type(part) is float for part in given.values()):
        return Result(**given)
    estimate = given.get("estimate", given.get("p_value"))
    if isinstance(estimate, NamedVector):
        names = list(estimate)
        labels = _labels(names, context)
        if len(names) > 1 or context.naming.knows(labels[0]):
            return {label: _result(given, names, place) for place, label in enumerate(labels)}
    return _result(given, [], 0)


def _result(given: Mapping[str, Any], names: Sequence[str], place: int) -> Result:
    def own(value: Any, is_interval: bool) -> Any:
        if isinstance(value, float):
            return value
        labels = value.rows if isinstance(value, Matrix) else value
        labels = list(labels) if isinstance(value, Matrix | NamedVector) and labels else []
        value = _bare(value)
        if names and np.ndim(value) > is_interval:
            if names[place] in labels:
                return value[labels.index(names[place])]
            if len(value) != len(names):
                raise ValueError(f"it has {len(value)} values beside {len(names)} estimates")
            return value[place]
        return value.T if isinstance(value, np.ndarray) else value

    return Result(
        **{
            name: {kind: own(part, name == "intervals") for kind, part in dict(value).items()}
            if name in _BY_KIND
            else own(value, name == "interval")
            for name, value in given.items()
            if value is not None
        }
    )


def _test(test: Mapping[str, Any], context: Context) -> Result:
    """An `htest` also gives its estimate and interval, if there is an estimand for them."""
    result, level = Result(p_value=_bare(test["p_value"])), context.question.level
    if len(context.naming.order) != 1:
        return result
    estimate, interval = _bare(test["estimate"]), _bare(test["interval"])
    if isinstance(estimate, list):  # two means or shares, whose interval is for their difference
        estimate = estimate[0] - estimate[1] if interval and len(estimate) == 2 else None
    if interval and not isclose(own := test["level"] or level, level):
        raise WrongForm(
            f"An R test gave an interval at level {own:g}, and the study's is {level:g}. Give the "
            "function an argument `level`, and the test conf.level = level."
        )
    result.estimate, result.interval = estimate, interval
    result.se = _bare(test["se"]) if interval else None
    return result


def _fit(fit: Mapping[str, Any], context: Context) -> dict[str, Result] | Result:
    """Wald's limits and tests, on the degrees of freedom of the fit's own summary."""
    estimate, converged = np.atleast_1d(fit["estimate"]), fit["converged"]
    if converged is None:  # some have no flag, and only warn
        converged = not any(map(_GAVE_UP.search, context.warnings()))
    size, labels = len(estimate), _labels(strings(fit["terms"]), context)
    covariance = np.reshape(fit["covariance"] or [np.nan] * size**2, (size, size))
    with np.errstate(invalid="ignore"):
        se = np.sqrt(covariance.diagonal()) if fit["covariance"] else None
    df = np.full(size, fit["df"]) if fit["df"] else None
    if not labels:
        return Result(estimate, se, df, converged=converged)
    results = {
        label: Result(estimate[j], _at(se, j), _at(df, j), converged=converged)
        for j, label in enumerate(labels)
    }
    for label, terms in context.question.hypotheses.items():
        if se is not None and set(terms) <= set(labels):
            at = [labels.index(term) for term in terms]
            gap = estimate[at] - [context.question.null_values.get(term, 0) for term in terms]
            statistic = gap @ np.linalg.solve(covariance[np.ix_(at, at)], gap)
            p_value = _joint_p_value(statistic, len(at), None if df is None else df[at].min())
            results[label] = Result(p_value=p_value, converged=converged)
    return results


def _at(values: Any, place: int) -> Any:
    return None if values is None else values[place]


def _joint_p_value(statistic: float, terms: int, df: float | None) -> float:
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(terms, statistic) if df is None else fdtrc(terms, df, statistic / terms))
