"""A regression's keys, checked and turned into its parts. Estimators share some of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import InputError, unknown_name
from simstudy.formulas.parsing import Formula
from simstudy.formulas.reading import MAIN, Reader
from simstudy.models.base import Model
from simstudy.models.composed.covariates import (
    Arms,
    Categorical,
    Constant,
    Counting,
    Covariate,
    Distribution,
    Gaussian,
    Law,
)
from simstudy.models.composed.families import FAMILIES, Family, Ordinal, Studies
from simstudy.models.scipy import domains_of
from simstudy.numerics.domains import Interval, Real
from simstudy.settings import converted, number

MOST_COLUMNS = 500
# What R and statsmodels call some of the families.
OTHER_NAMES = {
    "gaussian": "normal",
    "t": "student",
    "logistic": "bernoulli",
    "logit": "bernoulli",
    "negbin": "negative_binomial",
    "nbinom": "negative_binomial",
    "zip": "zero_inflated_poisson",
}


def family_class(given: Any, key: str) -> type[Model]:
    if isinstance(given, str):
        if (name := given.lower()) in OTHER_NAMES:
            raise InputError(f"Unknown {key} '{given}'. Did you mean '{OTHER_NAMES[name]}'?")
        if name not in FAMILIES:
            raise InputError(unknown_name(key, given, FAMILIES))
        return FAMILIES[name]
    is_model = isinstance(given, type) and issubclass(given, Model)
    if not (is_model and given.logpdf is not Model.logpdf):
        raise InputError(
            f"{key} must be one of {', '.join(FAMILIES)}, or a subclass of simstudy.Model with "
            "`parameters`, `sample` and `logpdf`."
        )
    found: type[Model] = given
    return found


def family_of(kind: type[Model], link: Any, settings: Mapping[str, Any], prefix: str) -> Model:
    if not issubclass(kind, Family):
        if link is not None:
            raise InputError(
                f"{prefix}.link is for built-in families. That of {kind.__name__} follows from "
                "the domain of its first parameter."
            )
        family = kind.from_settings(settings, prefix)
        first = next(iter(family.parameters.values()))
        if first.whole or first.length or np.ndim(first.default):  # type: ignore[arg-type]
            raise InputError(f"The first parameter of {kind.__name__} must be one real number.")
        return family
    if link is not None and str(link).lower() not in kind.links:
        raise InputError(unknown_name(f"{prefix}.link of this family", str(link), kind.links))
    link = "" if link is None or link.lower() == kind.links[0] else link.lower()
    return kind(link, **settings)


def reader_of(
    family: Model,
    formula: Formula,
    others: Mapping[str, Formula],
    roles: Mapping[str, Any],
    prefix: str,
) -> Reader:
    """`roles` are the columns or numbers that were given for `event`, `trials` and so on."""
    parameters = list(family.parameters)[1:]
    predictable = [name for name in parameters if not isinstance(family, Ordinal)]
    for name, own in others.items():
        if name not in predictable:
            raise InputError(unknown_name(f"parameter in {prefix}.formulas", name, predictable))
        if own.response or own.groups:
            raise InputError(f"{prefix}.formulas.{name} must look like '~ a + b'.")
    is_discrete = family.support is not None and family.support.whole
    is_never_censored = isinstance(family, Studies) or (is_discrete and not family.offers("logsf"))
    usual = [*family.design, *([] if is_never_censored else ["event"])]
    roles = {role: source for role, source in roles.items() if source is not None}
    if "event" in roles and "event" not in usual:
        raise InputError(f"{prefix}.event needs a continuous family.")
    if "trials" in roles and "trials" not in usual:
        raise InputError(f"{prefix}.trials is for the family binomial.")
    if "variance" in roles and "variance" not in usual:
        raise InputError(f"{prefix}.variance makes a meta-analysis, which takes no family.")
    if isinstance(family, Studies) and formula.groups:
        raise InputError(
            "A meta-analysis has a random effect for each row, and takes no (… | group) term. For "
            "two levels, give a function as estimator."
        )
    if not isinstance(roles.get("trials", ""), str):
        roles["trials"] = number(roles["trials"], Interval(1, 1e15, whole=True), f"{prefix}.trials")
    is_ordinal = isinstance(family, Ordinal)
    formulas = {MAIN: formula.with_intercept() if is_ordinal else formula, **others}
    return Reader(formulas, roles, usual, is_ordinal)


def mapping_of(value: Any, key: str, example: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{key} must be a mapping, such as {example}.")
    return dict(value or {})


def covariate_of(name: str, given: Any, key: str) -> Covariate:
    entry = mapping_of({"name": given} if isinstance(given, str) else given, key, "{name: norm}")
    count, correlation = entry.pop("columns", None), entry.pop("correlation", None)
    levels, per = entry.pop("levels", None), entry.pop("per", None)
    columns: tuple[str, ...] = (name,)
    if count is not None:
        count = converted(count, Annotated[int, Interval(1, MOST_COLUMNS)], f"{key}.columns")
        columns = tuple(f"{name}{j}" for j in range(count))
    if isinstance(levels, list) and entry.get("name") in ("arms", "categorical"):
        entry.setdefault("shares", [1 / max(len(levels), 1)] * len(levels))
    covariate = Covariate(columns, law_of(entry, key), per=None if per is None else str(per))
    if levels is not None:
        covariate = replace(covariate, levels=_levels(levels, covariate.law, f"{key}.levels"))
    if correlation is None:
        return covariate
    if len(columns) < 2 or isinstance(covariate.law, Arms | Counting):
        raise InputError(f"{key}.correlation ties several `columns`, which can't be arms.")
    return replace(covariate, correlation=_correlation(correlation, len(columns), key))


def censoring_of(entry: Mapping[str, Any], key: str) -> Law:
    if "at" not in entry:
        if "name" not in entry:
            raise InputError(
                f"{key} must be {{at: 5}}, {{share: 0.3}} or {{name: expon, scale: 9}}."
            )
        return law_of(entry, key)
    if len(entry) > 1:
        raise InputError(f"{key} takes one of `at`, `share` and `name`.")
    return Constant(number(entry["at"], Real(), f"{key}.at"))


def law_of(entry: Mapping[str, Any], key: str) -> Law:
    arguments = dict(entry)
    if not isinstance(name := arguments.pop("name", None), str):
        raise InputError(f"{key} needs the `name` of a distribution, such as norm or arms.")
    if name == "sequence" and ".covariates." in key:
        _refuse_others(arguments, [], key)
        return Counting(())
    if name in ("arms", "categorical"):
        shares = arguments.pop("shares", [0.5, 0.5])
        _refuse_others(arguments, ["shares"], key)
        return (Arms if name == "arms" else Categorical)(_shares(shares, f"{key}.shares"))
    usual = {"loc": Real(), "scale": Interval(0, np.inf, closed=False)}
    domains = usual if name == "norm" else domains_of(name, ("arms", "categorical", "sequence"))
    _refuse_others({k: v for k, v in arguments.items() if k not in domains}, list(domains), key)
    if missing := [each for each in domains if each not in (*usual, *arguments)]:
        raise InputError(f"{key} needs a value for {' and '.join(missing)}.")
    numbers = {k: number(v, usual.get(k, domains[k]), f"{key}.{k}") for k, v in arguments.items()}
    if name == "norm":
        return Gaussian(**numbers)
    law = Distribution(name, {k: int(v) if domains[k].whole else v for k, v in numbers.items()})
    if np.isnan(law.family.support(**law.arguments)).any():
        raise InputError(f"{key}: scipy.stats.{name} doesn't allow these values together.")
    return law


def _refuse_others(unknown: Mapping[str, Any], own: Sequence[str], key: str) -> None:
    choices = [*own, "name", "columns", "correlation", "levels", "per"]
    if unknown:
        raise InputError(*(unknown_name(f"key in {key}", name, choices) for name in unknown))


def _shares(given: Any, key: str) -> tuple[float, ...]:
    if not isinstance(given, list) or not 2 <= len(given) <= MOST_COLUMNS:
        raise InputError(f"{key} must list at least two shares, such as [0.5, 0.5].")
    shares = [number(share, Interval(0, 1, closed=False), key) for share in given]
    if abs(sum(shares) - 1) > 0.011:  # thirds may be written as 0.33
        raise InputError(f"{key} adds up to {sum(shares):.6g}; it must add up to 1.")
    return tuple(share / sum(shares) for share in shares)


def _levels(given: Any, law: Law, key: str) -> tuple[Any, ...]:
    atoms = law.atoms()
    if atoms is None or not np.array_equal(atoms[0], np.arange(len(atoms[0]))):
        raise InputError(f"{key} label the values 0, 1, … of a law with few, such as arms.")
    labels = list(map(str, given)) if isinstance(given, list) else []
    if not len(labels) == len(set(labels) - {""}) == len(atoms[0]):
        raise InputError(f"{key} must list {len(atoms[0])} different labels.")
    return tuple(given if all(type(level) in (int, float) for level in given) else labels)


def correlations_of(given: Any, size: int, key: str) -> Array:
    """(size, size), from one number for all pairs or from a matrix."""
    if not isinstance(given, list):
        common = number(given, Interval(-1 / max(size - 1, 1), 1), key)
        given = np.where(np.eye(size), 1, common).tolist()
    elif not (len(given) == size and all(isinstance(r, list) and len(r) == size for r in given)):
        raise InputError(f"{key} must be one number, or {size} lists of {size}.")
    matrix = np.array([[number(entry, Interval(-1, 1), key) for entry in row] for row in given])
    if not (np.array_equal(matrix, matrix.T) and (np.diag(matrix) == 1).all()):
        raise InputError(f"{key} must be symmetric and positive definite, with a diagonal of 1.")
    return matrix


def _correlation(given: Any, size: int, key: str) -> tuple[tuple[float, ...], ...] | None:
    matrix = correlations_of(given, size, f"{key}.correlation")
    if not np.linalg.eigvalsh(matrix)[0] > 1e-12:
        raise InputError(f"{key}.correlation must be positive definite: no column repeats others.")
    return None if np.array_equal(matrix, np.eye(size)) else tuple(map(tuple, matrix.tolist()))
