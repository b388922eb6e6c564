"""From the keys of `model=regression` to its parts and its true values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError, unknown_name
from simstudy.formulas.design import distinct, levels_in
from simstudy.formulas.parsing import INTERCEPT, Formula, parse, term_key
from simstudy.formulas.reading import LIMIT, MAIN, coefficient, is_missing
from simstudy.models.base import Model, Values
from simstudy.models.composed.calibration import intercept_for, scale_for
from simstudy.models.composed.covariates import Covariate, EachOwn, Gaussian
from simstudy.models.composed.families import FAMILIES, Family, Ordinal
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.groups import Groups, groups_of, random_truth
from simstudy.models.composed.keys import (
    censoring_of,
    covariate_of,
    family_class,
    family_of,
    mapping_of,
    reader_of,
)
from simstudy.models.composed.predicted import to_predictor
from simstudy.numerics.domains import Interval, Real
from simstudy.settings import converted, number, unknown_key
from simstudy.validation import as_number, plain

KEYS = (
    *("family", "link", "formula", "formulas", "covariates", "beta", "mean", "fixed"),
    *("censoring", "trials", "params", "groups", "random"),
)
GIVEN = "given design"  # among the values: the `Given` of `design=FILE`
EXAMPLE_ROWS = 4096


@dataclass(frozen=True)
class Given:
    """The columns of a data file: numbers with NaN, or labels with "", where one is missing."""

    source: str
    columns: Mapping[str, Array]
    levels: Mapping[str, Sequence[str]]  # of those with labels, in order
    unreadable: Mapping[str, str]  # why each of the others is left out
    notes: Sequence[str] = ()


def parts_of(
    values: Values, variances: Covariate | str | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a `Regression`, and its true values. A meta-analysis has `variances`."""
    file: Given = values.get(GIVEN) or Given("", {}, {}, {})
    params = {key: value for key, value in values.items() if key not in (*KEYS, GIVEN)}
    params |= mapping_of(values.get("params"), "model.params", "{shape: 2}")
    params = {key: value for key, value in params.items() if value is not None}
    is_mixed = "|" in str(values.get("formula"))
    spreads = {k: params.pop(k) for k in list(params) if is_mixed and re.match("sd_|cor_", k)}
    family = _family(values.get("family", "normal"), values.get("link"), params)

    entries = mapping_of(values.get("covariates"), "model.covariates", "{x: {name: norm}}")
    covariates = [covariate_of(k, v, f"model.covariates.{k}") for k, v in entries.items()]
    formula, others = _formulas(values, covariates, file)
    censoring = mapping_of(values.get("censoring"), "model.censoring", "{at: 5}")
    roles = {"trials": values.get("trials"), "event": "event" if censoring else None}
    roles |= {LIMIT: censoring["at"]} if _is_a_name(censoring.get("at")) else {}
    drawn_variances = [variances] if isinstance(variances, Covariate) else []
    roles["variance"] = variances.columns[0] if isinstance(variances, Covariate) else variances
    reader = reader_of(family, formula, others, roles, "model")
    used = [name for own in reader.formulas.values() for name in own.covariates]
    groups = groups_of(values.get("groups"), formula, covariates, list(file.columns))
    labels = [groups.column] if groups else []
    if not (covariates or file.columns):
        covariates = [Covariate((n,), Gaussian()) for n in dict.fromkeys(used) if n not in labels]
    covariates = [c for c in covariates if c.columns != (roles["variance"],) or not drawn_variances]
    covariates += drawn_variances
    used += labels
    used += [
        str(source) for role, source in roles.items() if role != "event" and _is_a_name(source)
    ]
    given, notes = _given(file, used, [reader.response.name, "event"])
    names = [*given, *(name for c in covariates for name in c.columns if name not in given)]
    names += [name for name in labels if name not in given]
    covariates = [groups.counted(each, given) if groups else each for each in covariates]
    if censoring and (not family.offers("logsf") or "event" in (*names, *formula.columns)):
        raise InputError(
            "model.censoring adds a column `event`, and there is one already."
            if family.offers("logsf")
            else "model.censoring needs a continuous family. One of your own must have `logsf`."
        )
    if absent := [role for role in family.design if role not in (*reader.roles, *names)]:
        raise InputError(f"This family needs model.{absent[0]}: a number, or a covariate's name.")
    reader = replace(reader, usual_roles=family.design)
    reader = reader.among([*names, reader.response.name, *(["event"] if censoring else [])])

    example = _example(covariates, given, groups)
    declared = {name: c.sorted_levels for c in covariates if c.levels for name in c.columns}
    declared = {name: own for name, own in declared.items() if name not in given}
    for name in file.levels.keys() & given.keys():
        seen = set(distinct(given[name]))
        declared[name] = [level for level in file.levels[name] if level in seen]
    levels = levels_in(reader.factors, [example], declared)
    if isinstance(family, Ordinal):
        levels[reader.response.name] = list(range(len(family.cuts) + 1))
    fitting = Fitting(reader, family, covariates=names, declared=declared).with_levels(levels)
    if groups and groups.sizes and any(groups.column in f.value.columns for f in reader.factors):
        raise InputError(
            f"The labels in {groups.column} are no covariate. For an effect of each group, write "
            f"(1 | {groups.column})."
        )
    _check_example(fitting, example)

    truth = _truth(fitting, values.get("beta"), params)
    truth |= random_truth(values.get("random"), fitting.reader.effects, groups, spreads)
    if unknown := [key for key in spreads if key not in truth]:
        raise InputError(*(unknown_key("model", key, list(truth)) for key in unknown))
    design = Named(**given) if given else None
    if values.get("mean") is not None:
        mean = number(values["mean"], Real(), "model.mean")
        truth[INTERCEPT] = intercept_for(mean, fitting, truth, covariates, design)
    if list(censoring) == ["share"]:
        share = number(censoring["share"], Interval(0, 1), "model.censoring.share")
        scale = scale_for(share, fitting, truth, covariates, design) if share else 1e300
        censoring = {"name": "expon", "scale": scale}
    limit = None
    if censoring:
        limit = EachOwn() if LIMIT in roles else censoring_of(censoring, "model.censoring")
    typical = {name: truth[name] for name in list(family.parameters)[1:] if name in truth}

    settings = {
        "family": next(
            (k for k, v in FAMILIES.items() if v is type(family)), type(family).__name__
        ),
        **{key: value for key, value in family.settings().items() if key != "cuts"},
        "formula": formula.text,
        "formulas": {name: own.text for name, own in others.items()},
        "covariates": {k: {"name": v} if isinstance(v, str) else v for k, v in entries.items()},
        "groups": values.get("groups") and {k: v for k, v in values["groups"].items() if v},
        "censoring": censoring,
        "trials": values.get("trials"),
        "fixed": converted(values.get("fixed", False), bool, "model.fixed"),
    }
    settings = {key: value for key, value in settings.items() if value or type(value) is float}
    fitting = replace(fitting, limit=limit, typical=typical)
    fields = {"fitting": fitting, "covariates": covariates, "keys": settings}
    return fields | {"given": design, "notes": notes, "groups": groups}, truth


def _is_a_name(value: Any) -> bool:
    return isinstance(as_number(value), str)


def _given(
    file: Given, used: Sequence[str], drawn: Sequence[str]
) -> tuple[dict[str, Array], list[str]]:
    """The file's columns but those `drawn`, in the rows that have each value that is `used`."""
    if problems := [file.unreadable[name] for name in used if name in file.unreadable]:
        raise InputError(*problems)
    given = {name: own for name, own in file.columns.items() if name in used or name not in drawn}
    gaps = {name: is_missing(given[name]) for name in used if name in given}
    if not any(gap.any() for gap in gaps.values()):
        return given, list(file.notes)
    kept = ~np.logical_or.reduce(list(gaps.values()))
    if not kept.any():
        raise InputError(f"No row of {file.source} has a value in each of: {', '.join(gaps)}.")
    note = (
        f"The design leaves out the {(~kept).sum():,} of {len(kept):,} rows that miss a value in "
        f"{' or '.join(name for name, gap in gaps.items() if gap.any())}."
    )
    return {name: own[kept] for name, own in given.items()}, [*file.notes, note]


def keys_of(family: type[Model], keys: Sequence[str]) -> list[str]:
    """Those of `keys` that only some families take, and that this one does."""
    own = [*family.declared_parameters(), *family.setting_fields(), *family.design]
    return [key for key in keys if key in own or (family is Ordinal and key.startswith("cut"))]


def _family(given: Any, link: Any, params: dict[str, Any]) -> Model:
    """Takes the family's settings out of `params`."""
    kind = family_class(given, "model.family")
    fields = [] if issubclass(kind, Family) else list(kind.setting_fields())
    settings = {key: params.pop(key) for key in fields if key in params}
    if kind is Ordinal and (count := sum(bool(re.fullmatch(r"cut\d+", key)) for key in params)):
        settings["cuts"] = tuple(f"cut{j}" for j in range(count))
        if absent := [cut for cut in settings["cuts"] if cut not in params]:
            raise InputError(f"model.{absent[0]} is not given. Give each of cut0, cut1, … a value.")
    family = family_of(kind, link, settings, "model")
    first, *others = family.parameters
    if first in params and not isinstance(family, Family):
        raise InputError(f"model.{first} follows from the formula. Give model.beta instead.")
    if "design" in params:
        raise InputError("Unknown key 'model.design'. Did you mean 'design'?")
    if unknown := [key for key in params if key not in others]:
        choices = [*others, *fields, *KEYS, "known"]
        raise InputError(*(unknown_key("model", key, choices) for key in unknown))
    return family


def _formulas(
    values: Values, covariates: list[Covariate], file: Given
) -> tuple[Formula, dict[str, Formula]]:
    drawn = [name for covariate in covariates for name in covariate.columns]
    if twice := [name for name in drawn if drawn.count(name) > 1]:
        raise InputError(f"Two of model.covariates give a column called {twice[0]}.")
    columns = [name for name in dict.fromkeys([*file.columns, *drawn]) if name != "event"]
    formula = parse(values.get("formula"), "model.formula", columns)
    if not (formula.response and formula.response.value.is_column):
        raise InputError(
            f"model.formula is '{formula.text}'. It must begin with a plain name for the response "
            "that is drawn, as in y ~ x. An estimator's own formula may then transform that."
        )
    if formula.response.name in drawn:
        raise InputError(f"{formula.response.name} is the response, so it can't be a covariate.")
    texts = mapping_of(values.get("formulas"), "model.formulas", "{sigma: '~ z'}")
    columns = [name for name in columns if name != formula.response.name]
    others = {name: parse(text, f"model.formulas.{name}", columns) for name, text in texts.items()}
    return formula, others


def _example(
    covariates: Sequence[Covariate], given: Mapping[str, Array], groups: Groups | None
) -> dict[str, Array]:
    """(1, n) columns that show the levels of any C(…)."""
    rng, rows = np.random.default_rng(0), max([EXAMPLE_ROWS, *map(len, given.values())])
    drawn = {name: own for c in covariates for name, own in c.draw(rng, (1, rows)).items()}
    drawn |= {groups.column: np.zeros((1, rows), int)} if groups else {}
    return drawn | {name: np.resize(own, (1, rows)) for name, own in given.items()}


def _check_example(fitting: Fitting, example: Mapping[str, Array]) -> None:
    size = next(iter(example.values())).shape if example else (1, 1)
    arrays = vars(fitting.reader.design_arrays(example, size))
    for name, array in arrays.items():
        if array.dtype.kind == "f" and name != LIMIT and not np.isfinite(array).all():
            raise InputError(
                f"{name.removeprefix('term ')} is not a finite number for all values of the "
                "covariates."
            )
    for problem in fitting.problems(Named(**arrays)).values():
        raise InputError(f"{problem}.")


def _truth(fitting: Fitting, given: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    model, family = fitting.model(), fitting.model().family
    names = [name for own in model.coefficients.values() for name in own]
    truth, problems = dict.fromkeys(names, 0.0), []
    for name, domain in list(family.parameters.items())[1:]:
        value = params.get(name, plain(domain.default))
        if np.ndim(value) == 0 and (name in params or name not in model.coefficients):
            value = number(value, domain, f"model.{name}")
        if name not in model.coefficients:
            truth[name] = value
        elif name in params and coefficient(name, INTERCEPT) in truth:
            with np.errstate(all="ignore"):
                truth[coefficient(name, INTERCEPT)] = float(to_predictor(domain, np.float64(value)))
    by_key = {term_key(name): name for name in names}
    example = "{" + ", ".join(f"{name}: 0.5" for name in model.coefficients[MAIN][:3]) + "}"
    for written, value in mapping_of(given, "model.beta", example).items():
        if found := written if written in names else by_key.get(term_key(written)):
            truth[found] = number(value, Real(), f"model.beta.{written}")
        else:
            coded = [name for name in names if name.startswith(f"{written}[")]
            problems.append(
                f"model.beta: {written} has a coefficient for each of {', '.join(coded)}."
                if coded
                else unknown_name("term in model.beta", written, names)
            )
    if problems:
        raise InputError(*problems)
    return truth
