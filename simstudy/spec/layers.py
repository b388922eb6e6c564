"""One source of settings (a file, a scenario, the command line) in one normal form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.code import UserCode, is_code
from simstudy.spec.keys import GROUPS, PROSE, checked, root_defaults
from simstudy.spec.locations import option_files
from simstudy.spec.options import FAMILY
from simstudy.spec.overrides import REMOVED, Glob, parse_value
from simstudy.spec.probes import labelled_probes
from simstudy.spec.problems import Problems, spelled
from simstudy.validation import plain

_SCENARIO_KEYS = (*GROUPS, "estimators", "n")


@dataclass(frozen=True)
class Choice:
    """A model or estimator as it was named. No name means the default one."""

    name: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""


@dataclass
class Layer:
    choices: dict[str, list[Choice]] = field(default_factory=dict)  # by group
    values: dict[str, dict[str, Any]] = field(default_factory=dict)  # by group and dotted key
    keys: dict[str, Any] = field(default_factory=dict)
    scenarios: list[tuple[str, "Layer"]] | None = None


@dataclass(frozen=True)
class LayerReader:
    code: UserCode
    problems: Problems
    config_dirs: Sequence[Path]
    bases: Sequence[Path]  # what relative paths start from
    trusted: bool  # typed by the user, and not read from a file
    unknown: list[str]  # collects keys, to be named once the study's own are known

    def read(self, document: Mapping[str, Any], allowed: Sequence[str] = ()) -> Layer:
        layer = Layer()
        allowed = allowed or list(root_defaults())
        for written, value in document.items():
            head, _, rest = written.partition(".")
            with self.problems.gathering():
                key = spelled(head, allowed)
                if key is None or (rest and key not in GROUPS):
                    _refuse_misplaced(written, allowed)
                    self.unknown.append(written)
                else:
                    self._set(layer, key, rest, value)
        return layer

    def _set(self, layer: Layer, key: str, rest: str, value: Any) -> None:
        if key not in (*PROSE, "scenarios", "figures", "claims"):
            refuse_interpolation(key, value)
        if rest.lower() == "name":
            rest = ""
        if rest:
            layer.values.setdefault(key, {}).update(self._values(key, {rest: value}))
            return
        value = None if value is REMOVED else value
        if key in GROUPS and isinstance(value, dict) and not spelled("name", value):
            layer.values.setdefault(key, {}).update(self._values(key, value))
        elif key in GROUPS:
            self._choose(layer, key, self._choices(key, value))
        elif key == "estimators":
            if value is not None:
                self._choose(layer, "estimator", self._labelled(value))
        elif key == "probes" and value is not None:
            locate = partial(self.code.locate, bases=self.bases, trusted=self.trusted)
            layer.keys[key] = labelled_probes(value, self.code, locate)
        elif key in ("estimands", "measures") and value is not None:
            layer.keys[key] = checked(key, self._references(value))
        elif key == "scenarios":
            layer.scenarios = self._scenarios(value)
        elif key == "n" and value is None:
            layer.keys[key] = None  # the model's own grid
        else:
            if key == "n" and isinstance(value, str):
                value = parse_value(key, value)
            layer.keys[key] = checked(key, value)
            if key == "design" and value:
                layer.keys[key] = str(self.bases[0] / Path(layer.keys[key]).expanduser())

    def _references(self, value: Any) -> Any:
        """With each function in it under the name that `UserCode` loads it by."""
        if isinstance(value, dict):
            return {key: self._references(item) for key, item in value.items()}
        if isinstance(value, list):
            return type(value)(self._references(item) for item in value)
        if isinstance(value, str):
            return self.code.locate(value.strip(), self.bases, self.trusted)
        return self.code.admit_object(value) if callable(value) else value

    def _values(self, group: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """An estimator's own `assume` becomes a list of choices."""
        found = {}
        for key, value in values.items():
            if group == "estimator" and key.lower() in ("assume", "assume.name"):
                key, value = "assume", self._choices("assume", None if value is REMOVED else value)
            found[key] = self._references(value) if key.lower() == FAMILY else value
        return found

    def _choose(self, layer: Layer, group: str, choices: list[Choice]) -> None:
        given = layer.choices.get(group, [Choice()])
        if given == [Choice()]:
            layer.choices[group] = choices
        elif choices != [Choice()]:
            raise InputError(f"{group} is given twice. Of estimator and estimators, give one.")

    def _choices(self, group: str, value: Any) -> list[Choice]:
        if isinstance(value, str) and ("," in value or "(" in value) and not is_code(value):
            value = parse_value(group, value)
        if isinstance(value, Glob):
            files = option_files("model" if group == "assume" else group, self.config_dirs)
            value = value.filter(files)
        if value == []:
            raise InputError(f"{group} names nothing. See: simstudy list")
        return [
            self._choice(group, item) for item in (value if isinstance(value, list) else [value])
        ]

    def _choice(self, group: str, value: Any, label: str = "") -> Choice:
        values = {}
        if isinstance(value, dict):
            values = dict(value)
            value = values.pop(spelled("name", values) or "name", None)
            values = self._values(group, values)
        if value is None:
            return Choice("", values, label)
        if isinstance(value, str):
            return Choice(self.code.locate(value.strip(), self.bases, self.trusted), values, label)
        if hasattr(value, "settings") and not isinstance(value, type):
            value, values = type(value), plain(value.settings()) | values
        if not callable(value):
            raise InputError(f"{group} must be a name or file.py:Class, not {brief(value)}.")
        if getattr(value, "__module__", "").startswith("simstudy."):
            return Choice(value.__module__.rpartition(".")[2], values, label)
        return Choice(self.code.admit_object(value), values, label)

    def _labelled(self, value: Any) -> list[Choice]:
        if isinstance(value, dict):
            return [self._choice("estimator", entry, label) for label, entry in value.items()]
        return self._choices("estimator", value)

    def _scenarios(self, value: Any) -> list[tuple[str, Layer]]:
        if isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
            entries = [(str(entry.get("label", "")), entry) for entry in value]
        else:
            entries = list(value.items()) if isinstance(value, dict) else [("", value)]
        if value is not None and not all(isinstance(entry, dict | None) for _, entry in entries):
            raise InputError("scenarios must give each label its settings: `rare: {n: 500}`.")
        return [
            (
                label,
                self.read({k: v for k, v in (entry or {}).items() if k != "label"}, _SCENARIO_KEYS),
            )
            for label, entry in entries
        ]


def refuse_interpolation(key: str, value: Any) -> None:
    """${oc.env:…} would copy secrets into a folder that gets passed on."""
    if isinstance(value, str) and "${" in value:
        raise InputError(
            f"{key}: interpolations such as {brief(value)} are not allowed. Write the value "
            "out, or repeat it with a YAML anchor."
        )
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            refuse_interpolation(key, item)


def _refuse_misplaced(key: str, allowed: Sequence[str]) -> None:
    if key.startswith("hydra"):
        raise InputError(
            f"'{key}' is not supported. Use out=, jobs= and backend= for where and how to run."
        )
    if allowed is _SCENARIO_KEYS and key.partition(".")[0] in root_defaults():
        raise InputError(f"A scenario can't set '{key}', only {', '.join(allowed)}.")
