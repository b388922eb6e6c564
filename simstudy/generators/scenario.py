"""A model with its true values: what generates the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, by_name
from simstudy.errors import InputError, unknown_name
from simstudy.generators.datasets import Stacked
from simstudy.generators.uneven import Uneven
from simstudy.models.base import Model, Size
from simstudy.models.composed.groups import Groups
from simstudy.models.composed.uneven import end_to_end
from simstudy.models.regression import Regression
from simstudy.numerics.domains import Interval, Simplex
from simstudy.numerics.space import Space
from simstudy.settings import number, unknown_key
from simstudy.validation import plain

MOST_PARAMETERS = 200


@dataclass(frozen=True, eq=False)
class Scenario:
    model: Model
    truth: Mapping[str, Any]  # a number or a list for each parameter
    known: Sequence[str]  # as in the report: `sigma`, `beta0`
    values: Mapping[str, Any]  # the config keys, checked
    design: Named | None = None  # covariates held fixed, a row for each observation
    n: int | None = None  # the size of a data set, where observations are not alike

    @cached_property
    def space(self) -> Space:
        """The estimated parameters, with the known ones at their true values."""
        lengths = {key: len(value) for key, value in self.truth.items() if np.ndim(value)}
        whole = Space(self.model.parameters, lengths)
        values = dict(zip(whole.names, whole.flatten(self.truth, 1)[0].tolist(), strict=True))
        return Space(whole.domains, lengths, {name: values[name] for name in self.known})

    @cached_property
    def theta(self) -> Array:
        """(p,): the true values of the estimated parameters."""
        return np.asarray(self.space.flatten(self.truth, 1)[0])

    def at(self, theta: Array) -> "Scenario":
        """The same scenario with other true values of the estimated parameters."""
        return replace(self, truth=plain(vars(self.space.single(theta))))

    @property
    def groups(self) -> Groups | None:
        """If there are any, they are what n counts."""
        return self.model.groups if isinstance(self.model, Regression) else None

    @property
    def is_uneven(self) -> bool:
        """Whether its data sets differ in their number of rows."""
        return bool(self.groups and self.groups.vary and self.design is None)

    def design_at(self, n: int) -> dict[str, Array]:
        """The fixed design, repeated or cut to n rows or groups."""
        assert self.design is not None
        if self.groups:
            return self.groups.repeated(self.design, n)
        return {k: a[np.arange(n) % len(a)] for k, a in vars(self.design).items()}

    def samples(self, rng: np.random.Generator, size: Size) -> Stacked | Uneven:
        """Independent data sets, numbered from 0."""
        if not (self.groups and self.is_uneven):
            return Stacked(np.arange(size[0]), self.sample(rng, size))
        assert isinstance(self.model, Regression)
        sizes = self.groups.drawn_sizes(rng, size)
        order = np.argsort(totals := sizes.sum(axis=1), kind="stable")
        columns = end_to_end(self.model, rng, self.space.single(self.theta), sizes[order])
        return Uneven(order, totals[order], columns)

    def sample(self, rng: np.random.Generator, size: Size) -> Named:
        """Draw data sets. Groups of random sizes have the same sizes in each."""
        theta = self.space.single(self.theta)
        if self.design is None:
            drawn = self.model.sample(rng, theta, size)
        else:
            rows = self.design_at(size[1])
            design = {name: np.repeat(array[None], size[0], axis=0) for name, array in rows.items()}
            drawn = {**self.model.sample_given(rng, theta, Named(**design)), **design}
        arrays = by_name(drawn)
        if size[0] == 1 and not self.groups:  # SciPy's `rvs` drops a first axis of length 1
            arrays |= {k: a[None] for k, a in arrays.items() if len(a) == size[1] > 1}
        return Named(**arrays)


def build_scenario(
    model_class: type[Model], values: Mapping[str, Any], prefix: str = "model"
) -> Scenario:
    """Check the `model.*` keys and build their scenario, or report all that is wrong."""
    _check_contract(model_class)
    values = plain(values)
    known = values.pop("known", model_class.known)
    settings, truth = model_class.split_values(values)
    for key, domain in model_class.declared_parameters().items():
        unset = isinstance(domain.length, str) and settings.get(domain.length) is None
        if unset and isinstance(truth.get(key), list):
            settings[str(domain.length)] = len(truth[key])

    problems: list[str] = []
    model = None
    try:
        model = model_class.from_settings(settings, prefix)
    except InputError as error:
        problems += error.args
    parameters = model.parameters if model else model_class.declared_parameters()
    if parameters:
        choices = [*parameters, *model_class.setting_fields(), "known"]
        problems += [unknown_key(prefix, key, choices) for key in truth if key not in parameters]
    checked = {}
    for key, domain in parameters.items():
        try:
            value = truth.get(key, plain(domain.default))
            name = f"{prefix}.{key}" if key in values or key not in truth else f"{prefix}'s {key}"
            checked[key] = _true_value(value, domain, model, name)
        except InputError as error:
            problems += error.args
    if problems or model is None:
        raise InputError(*problems)

    values |= {key: value for key, value in (model.settings() | checked).items() if key in values}
    scenario = Scenario(model, checked, (), values)
    names = _known_names(known, scenario.space, f"{prefix}.known")
    scenario = replace(scenario, known=names, values=values | {"known": names})
    _check_whole(scenario, prefix)
    return scenario


def _check_contract(model_class: type[Model]) -> None:
    if not (isinstance(model_class, type) and issubclass(model_class, Model)):
        name = getattr(model_class, "__name__", repr(model_class))
        raise InputError(f"{name} is not a subclass of simstudy.Model.")
    name = model_class.__name__
    problems = [
        f"The model {name} has no `{part}`."
        for part in ("parameters", "sample")
        if getattr(model_class, part) is getattr(Model, part)
    ]
    if not isinstance(getattr(model_class, "parameters", None), Mapping | property):
        problems.append(f'{name}.parameters must be a dict, such as {{"rate": Positive(2)}}.')
    for key, domain in model_class.declared_parameters().items():
        if not isinstance(domain, Interval):
            problems.append(f"{name}.parameters['{key}'] must be a domain, such as Positive(2).")
        if key in ("name", "known", "all", *model_class.setting_fields()):
            problems.append(f"{name} can't call a parameter '{key}': that name has another use.")
    if problems:
        raise InputError(*problems)


def _true_value(value: Any, domain: Interval, model: Model | None, key: str) -> Any:
    length = domain.length
    if length is None and np.ndim(domain.default) == 0 and not isinstance(domain, Simplex):  # type: ignore[arg-type]
        return number(value, domain, key)
    if not isinstance(value, list) or not 0 < len(value) <= MOST_PARAMETERS:
        raise InputError(f"{key} is {value!r:.60}; it must list 1 to {MOST_PARAMETERS} numbers.")
    wanted = getattr(model, length, None) if isinstance(length, str) else length
    if wanted not in (None, len(value)):
        reason = f"there are {wanted} {length}" if isinstance(length, str) else f"needs {wanted}"
        raise InputError(f"{key} has {len(value)} values, but {reason}.")
    numbers = [number(item, domain, f"{key}[{index}]") for index, item in enumerate(value)]
    if isinstance(domain, Simplex) and abs(sum(numbers) - 1) > 1e-9:
        raise InputError(f"{key} adds up to {sum(numbers):.10g}; it must add up to 1.")
    return numbers


def _known_names(known: Any, space: Space, key: str) -> list[str]:
    names: set[str] = set()
    for name in known if isinstance(known, list | tuple) else [known] * (known is not None):
        if name not in [*space.elements, *space.names]:
            choices = [*space.names, *space.lengths]
            raise InputError(unknown_name(f"parameter in {key}", str(name), choices))
        names.update(space.elements.get(name, [name]))
    if len(names) == space.size:
        raise InputError(f"{key} holds every parameter, which leaves nothing to estimate.")
    return [name for name in space.names if name in names]


def _check_whole(scenario: Scenario, prefix: str) -> None:
    space = scenario.space
    problems = [
        f"{name} is a whole number, which can't be estimated: add it to {prefix}.known."
        for key, names in space.elements.items()
        for name in names
        if space.domains[key].whole and name in space.names
    ]
    if len(set(space.all_names)) < len(space.all_names):
        problems.append(f"Two parameters share a name among {', '.join(space.all_names)}.")
    with np.errstate(all="ignore"):
        problems += scenario.model.problems(space.single(scenario.theta), space.names)
    if problems:
        raise InputError(*problems)
