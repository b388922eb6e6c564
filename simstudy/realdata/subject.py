"""A study's configuration, adapted to real data: one model, one estimator, and no true values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.design.plan import make_plan
from simstudy.design.planned import Plan
from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.models.base import Model
from simstudy.models.catalogue import builtin_model
from simstudy.realdata.defaults import for_real_data, require_settings
from simstudy.realdata.observations import Observations
from simstudy.spec.code import is_code
from simstudy.spec.compose import Config, Request, composed
from simstudy.spec.groups import Catalogue
from simstudy.spec.options import Option, shown
from simstudy.validation import plain

UNTOLD = 1.0  # stands in for a setting that only the sampler needs, and that has no default


@dataclass(frozen=True, eq=False)
class Subject:
    """The true values in `config` only give the parameters their shapes, unless they are known."""

    config: Config
    observations: Observations
    typed: frozenset[str]  # the model's keys that the user gave
    told: Mapping[str, Any]  # the settings that come from the data; None where they don't tell
    sizes: Sequence[int]  # to simulate at besides the data's own, if the user named any

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.config)

    @cached_property
    def cell(self) -> Cell:
        return replace(self.plan.cells[0], real_data=True)

    @property
    def source(self) -> str:
        return self.observations.source

    @property
    def model_name(self) -> str:
        return self.config.arms[0].model.label

    @property
    def untold(self) -> list[str]:
        return [f"model.{key}" for key, value in self.told.items() if value is None]

    def study(self, truth: Mapping[str, Any], sizes: Sequence[int], **keys: Any) -> Plan:
        """The plan that simulates from these values, and fits as the data were fitted."""
        [arm] = self.config.arms
        [estimator] = arm.estimators
        model = _with_values(arm.model, truth)
        if hasattr(self.cell.estimator, "profile"):
            estimator = _with_values(estimator, {"profile": True})
        arm = replace(arm, model=model, estimators=[estimator], n=sizes)
        config = replace(self.config, arms=[arm], keys={**self.config.keys, **keys})
        return make_plan(config)


def configure(request: Request) -> Config:
    config = composed(request)
    arm, *others = config.arms
    if others or arm.cell_count > len(arm.n):
        raise InputError("fit takes one model and one estimator, with one value for each key.")
    return config


def adapt(
    config: Config, overrides: Mapping[str, Any], observations: Observations, sizes: Sequence[int]
) -> Subject:
    [arm] = config.arms
    name = arm.model.name
    model_class: type[Model] = config.code.load(name) if is_code(name) else builtin_model(name)
    [values] = arm.model.settings()
    typed = frozenset(key for key in values if key.lower() in set(_typed_keys(overrides)))
    given, told = typed | _from_users_file(config, values), {}
    with suppress(_Absent):  # which is reported once the model says what it takes
        told = {k: v for k, v in _told(model_class, observations).items() if k not in typed}
        require_settings(model_class, arm.model.label, values, {*given, *told})
    for key, value in told.items():
        if value is not None or values.get(key) is None:
            values[key] = UNTOLD if value is None else value
    values = for_real_data(model_class, values, given)
    arm = replace(arm, model=_with_values(arm.model, values), n=[observations.n])
    subject = Subject(replace(config, arms=[arm]), observations, typed, told, sizes)
    _refuse_idle_values(subject)
    return subject


def _typed_keys(overrides: Mapping[str, Any]) -> Iterator[str]:
    for key, value in overrides.items():
        head, *path = key.lower().split(".")
        if head == "model" and (path or isinstance(value, dict)):
            yield from path[:1] or (inner.lower() for inner in value)
        elif head == "model" and isinstance(value, Model):
            yield from (k.lower() for k, v in value.settings().items() if v is not None)


def _from_users_file(config: Config, values: Mapping[str, Any]) -> set[str]:
    """The keys that differ from the model's own, as when a file in --config-dir sets them."""
    usual = Catalogue((), config.code).preset("model", config.arms[0].model.name).values
    return {key for key, value in values.items() if value != usual.get(key)}


class _Absent(KeyError):
    """The data lack an array that the model asks for."""


class _Given(Named):
    def __getattr__(self, name: str) -> Array:
        raise _Absent(name)


def _told(model_class: type[Model], observations: Observations) -> dict[str, Any]:
    """The model isn't built yet, so shapes follow convention: x has columns, and may have none."""
    arrays = {"x": np.empty((observations.n, 0)), **observations.arrays}
    if observations.cells:  # an empty last cell is still a cell
        arrays["y"] = np.arange(observations.cells, dtype=float)[:, None]
    batch = {
        k: a[None, :, 0] if a.shape[1] == 1 and k != "x" else a[None] for k, a in arrays.items()
    }
    return dict(plain(model_class.settings_from(_Given(**batch))))


def _refuse_idle_values(subject: Subject) -> None:
    """Someone who gives a parameter a value expects it to be used."""
    scenario = subject.cell.scenario
    for key in subject.typed & set(scenario.truth):
        sets_length = key in scenario.space.lengths and not scenario.model.parameters[key].length
        if not (sets_length or set(scenario.space.elements[key]) & set(scenario.known)):
            length = scenario.model.parameters[key].length
            raise InputError(
                f"model.{key} is estimated, so its value would go unused. To hold it there, give "
                f"model.known={shown([*scenario.known, key])}; to start from it, estimator.start."
                + (f" model.{length} sets its length." if isinstance(length, str) else "")
            )


def _with_values(option: Option, new: Mapping[str, Any]) -> Option:
    """A value goes where the option already has it, which may be inside a mapping."""
    [values] = option.settings()
    for key, value in new.items():
        homes = [k for k, inner in values.items() if isinstance(inner, dict) and key in inner]
        values |= {homes[0]: values[homes[0]] | {key: value}} if homes else {key: value}
    return replace(option, values={key: [value] for key, value in values.items()})
