"""Laying the sources of settings over each other: defaults, file, scenario, command line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.code import is_code, short_name
from simstudy.spec.groups import Catalogue, Preset
from simstudy.spec.keys import MAX_CELLS, checked
from simstudy.spec.layers import Choice, Layer
from simstudy.spec.options import Option, assign
from simstudy.spec.problems import Problems, spelled


@dataclass(frozen=True)
class Arm:
    """One model in one scenario: a full cross of its values, estimators and sizes."""

    label: str
    model: Option
    assume: Option | None  # without a name, it holds changes to the model's own values
    estimators: Sequence[Option]
    n: Sequence[int]

    @property
    def cell_count(self) -> int:
        fitted = len(self.assume) if self.assume else 1
        return len(self.model) * fitted * max(1, sum(map(len, self.estimators))) * len(self.n)


class ArmBuilder:
    def __init__(self, catalogue: Catalogue, problems: Problems) -> None:
        self._catalogue = catalogue
        self._problems = problems
        # A key need suit only one of a sweep's models, so keys are judged at the end.
        self._used: set[tuple[int, str]] = set()
        self._unused: dict[tuple[int, str], dict[str, None]] = {}

    def build(self, file: Layer, typed: Layer) -> list[Arm]:
        arms: list[Arm] = []
        cells = 0
        for label, scenario, model in _pairings(file, typed):
            layers = [file, scenario, typed]
            for assume in _chosen("assume", layers):
                with self._problems.gathering():
                    arms.append(self._arm(label, layers, model, assume))
                    cells += arms[-1].cell_count
                if cells > MAX_CELLS:
                    raise InputError(f"The study has over {MAX_CELLS:,} cells, which is the limit.")
        for source, choices in self._unused.items():
            if source not in self._used:
                self._problems.add(unknown_name("key", source[1], choices))
        return arms

    def _arm(self, label: str, layers: list[Layer], model: Choice, assume: Choice) -> Arm:
        preset = self._catalogue.preset("model", model.name)
        fitted = self._catalogue.preset("model", assume.name) if assume.name else preset
        generating = self._option("model", model, preset, layers)
        assumed = self._option("assume", assume, fitted, layers)
        estimators: dict[str, Option] = {}
        for choice in _chosen("estimator", layers):
            with self._problems.gathering():
                option = self._estimator(choice, fitted, layers)
                if estimators.setdefault(option.label, option) != option:
                    raise InputError(
                        f"Two estimators are called '{option.label}'. Label them in `estimators`."
                    )
        sizes = next((layer.keys["n"] for layer in layers[::-1] if "n" in layer.keys), None)
        return Arm(
            label,
            generating,
            assumed if assumed.name or assumed.values else None,
            list(estimators.values()),
            sizes or checked("n", preset.n),
        )

    def _estimator(self, choice: Choice, fitted: Preset, layers: list[Layer]) -> Option:
        own = dict(fitted.estimator)
        own_name = own.pop("name")
        name = choice.name or own_name
        preset = self._catalogue.preset("estimator", name)
        if name == own_name:
            preset = replace(preset, values=preset.values | own)
        option = self._option("estimator", replace(choice, name=name), preset, layers)
        label = short_name(name) if is_code(name) else name.lower()
        return replace(option, label=choice.label or label)

    def _option(self, group: str, choice: Choice, preset: Preset, layers: list[Layer]) -> Option:
        defaults = preset.optional | preset.values
        values = {key: [value] for key, value in defaults.items()}
        changed = set()
        for source in _sources(group, choice, layers):
            for written, value in source.items():
                head, dot, path = written.partition(".")
                mention = id(source), f"{group}.{written}"
                if key := spelled(head, values):
                    self._used.add(mention)
                    changed.add(key)
                    with self._problems.gathering():
                        values[key] = assign(key + dot + path, values[key], defaults[key], value)
                else:
                    self._unused.setdefault(mention, {}).update(
                        {f"{group}.{k}": None for k in values}
                    )
        kept = changed | (set(preset.values) if choice.name else set())
        name = choice.name and preset.name
        return Option(name, {key: values[key] for key in values if key in kept}, short_name(name))


def _pairings(file: Layer, typed: Layer) -> Iterator[tuple[str, Layer, Choice]]:
    """Each scenario with each of its models.

    A model named on the command line keeps the scenarios that are about it. Failing those it
    keeps the ones about no model in particular, and failing those it runs once.
    """
    scenarios = (file.scenarios if typed.scenarios is None else typed.scenarios) or [("", Layer())]
    if "model" not in typed.choices:
        for label, scenario in scenarios:
            models = [model for model in _chosen("model", [file, scenario]) if model.name]
            if label and not models:
                raise InputError(f"The scenario '{label}' has no model.")
            yield from ((label, scenario, model) for model in models)
        return
    for model in typed.choices["model"]:
        about_it = [
            (label, scenario)
            for label, scenario in scenarios
            if any(_same(own, model) or not own.name for own in _chosen("model", [file, scenario]))
        ]
        about_none = [
            (label, scenario)
            for label, scenario in scenarios
            if "model" not in scenario.choices and "model" not in scenario.values
        ]
        alone = [(short_name(model.name) if scenarios[0][0] else "", Layer())]
        if model.name:
            yield from ((*scenario, model) for scenario in about_it or about_none or alone)


def _chosen(group: str, layers: list[Layer]) -> list[Choice]:
    """The topmost choices. A label from further down may be chosen as if it were a name."""
    chosen = [Choice()]
    labelled: dict[str, Choice] = {}
    for layer in layers:
        if group in layer.choices:
            chosen = [
                labelled.get(choice.name, choice) if choice == Choice(choice.name) else choice
                for choice in layer.choices[group]
            ]
            labelled |= {choice.label: choice for choice in chosen if choice.label}
    return chosen


def _sources(group: str, choice: Choice, layers: list[Layer]) -> Iterator[Any]:
    """The values meant for a choice, lowest first. Those meant for another never leak into it."""
    applies = True
    for layer in layers:
        given = layer.choices.get(group)
        own = []
        if given is not None:
            own = [c for c in given if c.values is choice.values] or [
                other for other in given if _same(other, choice) and other.label == choice.label
            ]
            applies = any(_same(other, choice) or not other.name for other in given)
        if applies:
            sources = [*(other.values for other in own[:1]), layer.values.get(group, {})]
            # What stands under a label is more specific than `estimator.*` beside it.
            yield from reversed(sources) if choice.label else sources


def _same(one: Choice, other: Choice) -> bool:
    return one.name == other.name or (
        not is_code(one.name) and one.name.lower() == other.name.lower()
    )
