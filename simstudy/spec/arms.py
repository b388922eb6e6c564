"""Laying the sources of settings over each other: defaults, file, scenario, command line."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.code import is_code, short_name
from simstudy.spec.groups import Catalogue, Preset
from simstudy.spec.keys import MAX_CELLS, checked
from simstudy.spec.layers import Choice, Layer
from simstudy.spec.options import Option, assign, dotted_keys
from simstudy.spec.overrides import REMOVED
from simstudy.spec.problems import Problems, spelled, unknown_key

Entry = tuple[int, str, Any]  # the identity of a source of values, a dotted key and its value


@dataclass(frozen=True)
class Arm:
    """One model in one scenario: a full cross of its values, estimators and sizes."""

    label: str
    model: Option
    assume: Option | None  # without a name, it holds changes to the model's own values
    estimators: Sequence[Option]
    n: Sequence[Any]  # whole numbers, or [None] for a function that takes no n
    has_usual_n: bool = field(default=False, compare=False)  # the model's own, as none was given

    @property
    def cell_count(self) -> int:
        fitted = len(self.assume) if self.assume else 1
        methods = sum(len(e) * (len(e.assume) if e.assume else 1) for e in self.estimators)
        return len(self.model) * fitted * max(1, methods) * len(self.n)

    @property
    def dotted_keys(self) -> list[str]:
        options = [("model", self.model), *(("estimator", one) for one in self.estimators)]
        options += [("assume", self.assume)] if self.assume else []
        return [key for group, option in options for key in dotted_keys(group, option.defaults)]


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
                self._problems.add(unknown_key(source[1], choices))
        is_n_given = any(layer.keys.get("n") for layer in _with_scenarios(file, typed))
        if is_n_given and arms and all(None in arm.n for arm in arms):
            self._problems.add(
                f"n is given, but the model {arms[0].model.label} has no argument `n`. Add one to "
                "the function, or leave n out."
            )
        return arms

    def _arm(self, label: str, layers: list[Layer], model: Choice, assume: Choice) -> Arm:
        preset = self._catalogue.preset("model", model.name)
        fitted = self._fitted(assume, preset)
        generating = self._option("model", model, preset, _sources("model", model, layers))
        assumed = self._option("assume", assume, fitted, _sources("assume", assume, layers))
        if _is_linear_mixed(assumed if assume.name else generating):
            fitted = replace(fitted, estimator={"name": "reml"})
        estimators: dict[str, Option] = {}
        for choice in _chosen("estimator", layers):
            with self._problems.gathering():
                for option in self._estimators(choice, fitted, layers):
                    if estimators.setdefault(option.label, option) != option:
                        raise InputError(
                            f"Two estimators are called '{option.label}'. Label them in "
                            "`estimators`."
                        )
        sizes = next((layer.keys["n"] for layer in layers[::-1] if "n" in layer.keys), None)
        return Arm(
            label,
            generating,
            assumed if assumed.name or assumed.values else None,
            list(estimators.values()),
            (sizes or checked("n", preset.n)) if preset.takes_n else [None],
            has_usual_n=not sizes,
        )

    def _fitted(self, assume: Choice, otherwise: Preset) -> Preset:
        if not assume.name:
            return otherwise
        preset = self._catalogue.preset("model", assume.name)
        if preset.is_function:
            raise InputError(
                f"assume needs a model with a density, and {short_name(assume.name)} is a function."
            )
        return preset

    def _estimators(self, choice: Choice, fitted: Preset, layers: list[Layer]) -> Iterator[Option]:
        """One for each model that the estimator itself is told to assume."""
        settings: list[Entry] = []
        changes: list[Entry] = []
        assumptions = [Choice()]
        for source, key, value in _sources("estimator", choice, layers):
            head, _, rest = key.partition(".")
            if key == "assume":
                assumptions = value
                changes = [change for change in changes if change[0] == source]
            elif head.lower() == "assume":
                changes.append((source, rest, value))
            else:
                settings.append((source, key, value))
        for assume in assumptions:
            preset = self._fitted(assume, fitted)
            own = [*_entries(assume.values), *changes]
            assumed = self._option("estimator.assume", assume, preset, own)
            option = self._estimator(choice, preset, settings)
            if len(assumptions) > 1:
                option = replace(option, label=f"{option.label}(assume={assumed.label or 'null'})")
            yield replace(option, assume=assumed if assumed.name or assumed.values else None)

    def _estimator(self, choice: Choice, fitted: Preset, entries: Iterable[Entry]) -> Option:
        own = dict(fitted.estimator)
        own_name = own.pop("name", None)
        name = choice.name or own_name
        if not name:
            raise InputError(
                f"The model {short_name(fitted.name)} has no likelihood, and so no default "
                "estimator. Name one, as in estimator=file.py:function."
            )
        preset = self._catalogue.preset("estimator", name)
        if name == own_name:
            preset = replace(preset, values=preset.values | own)
        option = self._option("estimator", replace(choice, name=name), preset, entries)
        label = short_name(name) if is_code(name) else name.lower()
        return replace(option, label=choice.label or label)

    def _option(
        self, group: str, choice: Choice, preset: Preset, entries: Iterable[Entry]
    ) -> Option:
        defaults = preset.optional | preset.values
        values = {key: [value] for key, value in defaults.items()}
        shapes: dict[str, Any] = defaults | {key: [] for key in preset.vectors}
        changed = set()
        for source, written, value in entries:
            head, dot, path = written.partition(".")
            mention = source, f"{group}.{written}"
            if preset.is_open and not spelled(head, values):
                values[head], defaults[head], shapes[head] = [None], None, None
            if key := spelled(head, values):
                self._used.add(mention)
                changed.add(key)
                with self._problems.gathering():
                    default = defaults[key] if value is REMOVED else shapes[key]
                    values[key] = assign(key + dot + path, values[key], default, value)
            else:
                keys = dotted_keys(
                    group, defaults | ({"assume": 0} if group == "estimator" else {})
                )
                self._unused.setdefault(mention, {}).update(dict.fromkeys(keys))
        for key in preset.required if choice.name else ():
            if key not in changed:
                self._problems.add(
                    f"{group}.{key} has no default in {short_name(preset.name)}. Give it a value."
                )
        kept = changed | (set(preset.values) if choice.name else set())
        name = choice.name and preset.name
        values = {key: values[key] for key in values if key in kept}
        return Option(name, values, short_name(name), defaults=shapes)


def _is_linear_mixed(model: Option) -> bool:
    """Whether every setting of a regression is one that REML fits."""
    values = model.values
    return (
        model.name == "regression"
        and all("|" in str(formula) for formula in values["formula"])
        and all(str(family).lower() == "normal" for family in values["family"])
        and not any(values["censoring"] + values["formulas"])
    )


def _with_scenarios(*layers: Layer) -> Iterator[Layer]:
    for layer in layers:
        yield layer
        yield from (scenario for _, scenario in layer.scenarios or ())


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


def _sources(group: str, choice: Choice, layers: list[Layer]) -> Iterator[Entry]:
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
            for source in reversed(sources) if choice.label else sources:
                yield from _entries(source)


def _entries(source: Mapping[str, Any]) -> list[Entry]:
    return [(id(source), key, value) for key, value in source.items()]


def _same(one: Choice, other: Choice) -> bool:
    return one.name == other.name or (
        not is_code(one.name) and one.name.lower() == other.name.lower()
    )
