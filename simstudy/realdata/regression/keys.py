"""The keys of a fit by formula, as a study's configuration and an estimator."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from simstudy.design.plan import methods_of
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Estimator
from simstudy.estimators.catalogue import builtin_estimator
from simstudy.estimators.formula import FitsFormula
from simstudy.formulas.expressions import QUOTED
from simstudy.formulas.parsing import parse, term_key
from simstudy.methods.bootstrap import Resampling
from simstudy.models.base import Model
from simstudy.models.composed.families import Family, Studies
from simstudy.models.composed.keys import family_class, family_of, mapping_of
from simstudy.realdata.subject import configure
from simstudy.settings import number, unknown_key
from simstudy.spec.code import is_code
from simstudy.spec.compose import Config, Request
from simstudy.spec.overrides import key_path
from simstudy.spec.problems import Problems

META = "meta_analysis"
MODELS = ("regression", META)
MODEL_KEYS = ("formula", "family", "link", "formulas")
ROLES = ("event", "weights", "trials", "strata", "cluster", "variance")
ESTIMATOR_KEYS = ("inference", "information", "nodes", "resample", "resamples")
TOP_KEYS = (*MODEL_KEYS, *ROLES, *ESTIMATOR_KEYS)
_DOT = re.compile(rf"({QUOTED})|(?<![\w.)\]])\.(?![\w.])")
_STUDY_ONLY = ("covariates", "mean", "fixed", "groups", "random", "variances")


@dataclass(frozen=True)
class Wishes:
    """What was asked for, before any data are read."""

    request: Request  # as a study would take it, but without the roles
    config: Config
    values: Mapping[str, Any]  # the model's keys
    roles: Mapping[str, Any]  # the column, or for some the number, that fills each

    @property
    def has_family(self) -> bool:
        """Whether the user named one."""
        return "model.family" in self.request.overrides

    @property
    def texts(self) -> dict[str, Any]:
        """The formulas by their keys, the main one first."""
        others = mapping_of(self.values.get("formulas"), "formulas", "{sigma: '~ z'}")
        return {"formula": self.values["formula"]} | {f"formulas.{k}": v for k, v in others.items()}

    @property
    def columns(self) -> list[str]:
        """Those that are named."""
        formulas = (parse(without_dot(text, ()), key) for key, text in self.texts.items())
        names = [name for formula in formulas for name in formula.columns]
        return list(dict.fromkeys([*names, *(r for r in self.roles.values() if type(r) is str)]))

    def method(self, roles: Mapping[str, Any]) -> tuple[Estimator, Resampling | None]:
        """The estimator, which is told the roles if it reads a formula's columns itself."""
        [option] = self.config.arms[0].estimators

        def built(more: Mapping[str, Any]) -> tuple[Estimator, Resampling | None]:
            own = replace(option, values={**option.values, **{k: [v] for k, v in more.items()}})
            arm, problems = replace(self.config.arms[0], estimators=[own]), Problems()
            methods = [method for _, method in methods_of(arm, self.config, problems)]
            problems.raise_any()
            return methods[0].estimator, methods[0].resampling

        code = self.config.code.load(option.name) if is_code(option.name) else None
        kind = code or builtin_estimator(option.name)
        if not (isinstance(kind, type) and issubclass(kind, FitsFormula)):
            return built({role: roles[role] for role in roles if role == "cluster"})
        if idle := [role for role in roles if role not in (*kind.setting_fields(), "cluster")]:
            raise InputError(f"estimator={option.label} has no use for {idle[0]}=.")
        return built(roles)

    def family(self, name: Any = None) -> Model:
        given = name or self.values["family"]
        if str(given).lower() == "cox":
            raise InputError("cox is an estimator, and needs no family: write estimator=cox.")
        kind = family_class(
            self.config.code.load(given) if is_code(str(given)) else given, "family"
        )
        fields = [] if issubclass(kind, Family) else kind.setting_fields()
        settings = {key: value for key, value in self.parameters.items() if key in fields}
        return family_of(kind, self.values.get("link"), settings, "model")

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that were given for the family's parameters and settings."""
        others = (*MODEL_KEYS, *_STUDY_ONLY, "beta", "censoring", "trials", "params", "known")
        given = {key: value for key, value in self.values.items() if key not in others}
        given |= mapping_of(self.values.get("params"), "model.params", "{df: 4}")
        return {key: value for key, value in given.items() if value is not None}

    def known(self, model: Model, family: Model) -> dict[str, float]:
        """The parameters of `model` that are held. A value for any other would go unused."""
        names = {term_key(name): name for name in model.parameters}
        given = self.parameters | mapping_of(self.values.get("beta"), "model.beta", "{x: 1}")
        values = {}
        for key, value in given.items():
            if name := names.get(term_key(key)):
                values[name] = number(value, model.parameters[name], f"The value of {key}")
            elif key not in family.setting_fields():
                raise InputError(unknown_key("model", key, [*names.values(), "known"]))
        held = [names.get(term_key(str(name)), str(name)) for name in self.values["known"]]
        for name in held:
            if name not in model.parameters:
                raise InputError(unknown_name("parameter in model.known", name, model.parameters))
            if name not in values:
                key = name if name in family.parameters else f"beta.{name}"
                raise InputError(f"model.known holds {name}, so model.{key} needs its value.")
        if idle := [name for name in values if name not in held]:
            raise InputError(
                f"{idle[0]} is estimated, so its value would go unused. To hold it there, list it "
                "in model.known."
            )
        return values


def wants_regression(overrides: Mapping[str, Any]) -> bool:
    keys = {key.lower(): value for key, value in _unfolded(overrides)}
    if "model" not in keys:
        return any(key.rpartition(".")[2] in ("formula", "family", "variance") for key in keys)
    return str(keys["model"]).lower() in MODELS


def wishes_of(request: Request, columns: Mapping[str, Any]) -> Wishes:
    """A key may stand at the top, or under `model` or `estimator` as in a study."""
    overrides: dict[str, Any] = {"model": "regression"}
    others = dict(columns)
    roles = {"event": others.pop("event")} if "event" in others else {}
    for key, value in _unfolded(request.overrides):
        path = key_path(key)
        own = path[1:] if path[0].lower() in ("model", "estimator") and path[1:] else path
        if (head := own[0].lower()) in ROLES:
            roles[head] = value
        elif head in MODEL_KEYS:
            overrides[".".join(["model", head, *own[1:]])] = value
        elif head in _STUDY_ONLY and path[0].lower() == "model":
            raise InputError(f"{key} is for a study. A fit takes its covariates from the data.")
        else:
            overrides[f"estimator.{head}" if head in ESTIMATOR_KEYS else key] = value
    if is_meta := "variance" in roles or str(overrides["model"]).lower() == META:
        if idle := [key for key in MODEL_KEYS[1:] if f"model.{key}" in overrides]:
            raise InputError(f"A meta-analysis takes no {idle[0]}=: its studies are normal.")
        overrides["model"] = META
        if "model.formula" not in overrides:
            overrides["model.formula"] = _formula_of(others.pop("y", "y"), others.pop("x", []))
    if others:
        raise InputError(f"The formula names the columns, so {next(iter(others))}= has no use.")
    if not isinstance(formula := overrides.get("model.formula"), str):
        raise InputError("A regression needs one formula, as in 'formula=y ~ a + b'.")
    if call := re.search(r"\b(Surv|cbind|strata|cluster)\(", formula):
        key = {"Surv": "event", "cbind": "trials"}.get(call[1], call[1])
        raise InputError(f"In place of {call[1]}(…) in the formula, name the column with {key}=.")
    for role, source in roles.items():
        is_number = role in ("trials", "event") and type(source) in (int, float)
        if not (is_number or isinstance(source, str)):
            raise InputError(f"With a formula, {role}= takes the name of one column.")
    request = replace(request, overrides=overrides)
    config = configure(request)
    [values] = config.arms[0].model.settings()
    if is_meta:
        typed = {key: value for key, value in values.items() if f"model.{key}" in overrides}
        values = {"family": Studies, "censoring": {}, "beta": {}, "known": []} | typed
    return Wishes(request, config, values, roles)


def _formula_of(y: Any, x: Any) -> str:
    names = [y, *(x if isinstance(x, list | tuple) else [x])]
    if not all(isinstance(name, str) for name in names):
        raise InputError("In a meta-analysis, y= and x= name columns of a file or a DataFrame.")
    response, *terms = (name if name.isidentifier() else f"`{name}`" for name in names)
    return f"{response} ~ {' + '.join(terms) or 1}"


def _unfolded(overrides: Mapping[str, Any]) -> list[tuple[str, Any]]:
    pairs = []
    for key, value in overrides.items():
        if key.lower() in ("model", "estimator") and isinstance(value, dict):
            pairs += [(key if k == "name" else f"{key}.{k}", v) for k, v in value.items()]
        else:
            pairs.append((key, value))
    return [(key, value) for key, value in pairs if value is not None]


def without_dot(text: Any, columns: Sequence[str]) -> Any:
    """With these columns in place of a dot, so that the formula means the same beside others."""
    listed = " + ".join(f"`{name}`" for name in columns) or "1"
    return _DOT.sub(lambda m: m[1] or f"({listed})", text) if isinstance(text, str) else text
