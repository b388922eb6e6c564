"""What a model's or an estimator's name stands for: its class and its default values."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.code import UserCode, is_code, short_name
from simstudy.spec.includes import SELF, includes, merged, note_included
from simstudy.spec.keys import root_defaults
from simstudy.spec.layers import refuse_interpolation
from simstudy.spec.locations import CONF, option_files
from simstudy.spec.options import FAMILY
from simstudy.spec.problems import spelled
from simstudy.validation import is_plain, plain
from simstudy.yamlfile import read_yaml


@dataclass(frozen=True)
class Preset:
    """A class by its built-in name or as file.py:Class, with a value for each of its keys."""

    name: str
    values: dict[str, Any]
    n: Any = None  # a model's own grid
    estimator: dict[str, Any] = field(default_factory=dict)  # and its own choice, with `name`
    optional: dict[str, Any] = field(default_factory=dict)  # keys recorded only when they are set
    required: Sequence[str] = ()  # keys that have no default
    vectors: Sequence[str] = ()  # keys that are lists by their annotation alone
    is_function: bool = False
    takes_n: bool = True
    is_open: bool = False  # it takes any further key, and judges that itself


class Catalogue:
    def __init__(self, config_dirs: Sequence[Path], code: UserCode) -> None:
        self._config_dirs = config_dirs
        self._code = code
        self._files = {group: option_files(group, config_dirs) for group in ("model", "estimator")}
        self._presets: dict[tuple[str, str], Preset] = {}

    def preset(self, group: str, name: str) -> Preset:
        if (group, name) not in self._presets:
            preset = self._of_code(group, name) if is_code(name) else self._of_file(group, name)
            if group == "estimator":
                from simstudy.methods.bootstrap import Resampling  # whose keys every estimator has

                shared = {
                    key: None for key in Resampling.setting_fields() if key not in preset.values
                }
                preset = replace(preset, optional=shared | preset.optional)
            self._presets[group, name] = preset
        return self._presets[group, name]

    def _of_code(self, group: str, name: str) -> Preset:
        from simstudy.estimators.base import Estimator
        from simstudy.generators.calls import arguments_of
        from simstudy.models.base import Model

        thing = self._code.load(name)
        is_class = isinstance(thing, type)
        if group == "model" and is_class and issubclass(thing, Model):
            estimator = {"name": thing.default_estimator()}
            values = plain(thing.default_values())
            optional = {key: v for key, v in _parameters(thing).items() if key not in values}
            return Preset(name, values, root_defaults()["n"], estimator, optional)
        if group == "estimator" and is_class and issubclass(thing, Estimator):
            return _of_estimator(name, thing, {})
        if is_class or not callable(thing):
            raise InputError(
                f"The {group} {name} must be a subclass of simstudy.{group.title()}, or a function."
            )
        arguments = arguments_of(thing)
        if group == "model":
            return _of_generator(name, thing, arguments)
        settings = _settings(arguments[1:], filled=("rng", "level"))
        return Preset(name, {}, optional=settings, vectors=_vectors(arguments), is_function=True)

    def _of_file(self, group: str, written: str) -> Preset:
        files = self._files[group]
        if not (option := spelled(written, files)):
            if written.endswith(".py"):
                raise InputError(f"Name the class too: {group}={written}:ClassName.")
            if written.lower().endswith(".r"):
                raise InputError(f"Name the function too: {group}={written}:NAME.")
            raise InputError(unknown_name(group, written, files))
        composed = self._compose(group, option, (), [])
        values = composed[group]
        name = str(values.pop("name", option))
        estimator = composed.get("estimator") or {}
        if files[option].is_relative_to(CONF):
            if group == "estimator":
                from simstudy.estimators.catalogue import builtin_estimator

                return _of_estimator(name, builtin_estimator(name), values)
            sizes = composed.get("n") or root_defaults()["n"]
            estimator = estimator or {"name": "mle"}
            return Preset(name, values, sizes, estimator, is_open=FAMILY in values)
        # A user's file gives only what differs from the class that it names.
        base = Catalogue((), self._code).preset(group, name)
        keys = base.values | base.optional
        if unknown := [key for key in values if not (key in keys or base.is_open)]:
            raise InputError(
                *(f"{files[option]}: {unknown_name('key', key, keys)}" for key in unknown)
            )
        return replace(
            base,
            values=base.values | values,
            n=composed.get("n") or base.n,
            estimator=estimator if "name" in estimator else base.estimator | estimator,
        )

    def _compose(
        self, group: str, option: str, within: tuple[Path, ...], read: list[Path]
    ) -> dict[str, Any]:
        """A file's sections, laid over those of the files that its `defaults` name."""
        path = self._files[group][option]
        note_included(path, within, read)
        own = self._read(group, path)
        document: dict[str, Any] = {}
        for entry in includes(path, own.pop("defaults", None), group):
            files = self._files.get(entry.group, {})
            if entry.name == SELF:
                document = merged(document, own)
            elif name := spelled(str(entry.name).removesuffix(".yaml"), files):
                base = self._compose(entry.group, name, (*within, path), read)
                document = merged(document, merged({entry.group: {"name": name}}, base))
            elif entry.name is not None and not entry.optional:
                raise InputError(f"{path}: {unknown_name(entry.group, str(entry.name), files)}")
        return document

    def _read(self, group: str, path: Path) -> dict[str, Any]:
        """A group's file as if it began with `# @package _global_`, whether or not it does."""
        document = read_yaml(path)
        refuse_interpolation(str(path), document)
        if isinstance(document.get(group), str):
            document[group] = {"name": document[group]}
        if not isinstance(document.get(group), dict):
            outer = ["defaults", "estimator", "n"] if group == "model" else ["defaults"]
            lifted = {key: document.pop(key) for key in outer if key in document}
            document = lifted | {group: document}
        if others := sorted(set(document) - {"defaults", group, "estimator", "n"}):
            raise InputError(
                f"{path}: put {', '.join(others)} under `{group}:` or in a study file."
            )
        if group == "model" and isinstance(document.get("estimator"), str):
            document["estimator"] = {"name": document["estimator"]}
        bases = [path.parent, *self._config_dirs, Path.cwd()]
        for section in (document.get("model"), document.get("estimator")):
            if isinstance(section, dict) and "name" in section:
                section["name"] = self._code.locate(str(section["name"]), bases, trusted=False)
        return document


def _of_estimator(name: str, estimator: Any, values: dict[str, Any]) -> Preset:
    defaults = plain(estimator.default_values())
    optional = {key: defaults.pop(key) for key in getattr(estimator, "formula_keys", list)()}
    return Preset(name, defaults | values, optional=optional)


def _parameters(model: Any) -> dict[str, Any]:
    """Defaults of the true values, also where `parameters` is a property of the settings."""
    try:
        return {key: plain(domain.default) for key, domain in model().parameters.items()}
    except (TypeError, AttributeError, NotImplementedError):
        return {}  # building the scenario says what is wrong


def _of_generator(name: str, function: Any, listed: Sequence[inspect.Parameter]) -> Preset:
    arguments = {argument.name: argument for argument in listed}
    if getattr(function, "takes_data_sets", False):
        raise InputError(f"{short_name(name)} is in R, where estimators can be but models can't.")
    if "rng" not in arguments:
        raise InputError(
            f"The model {short_name(name)} needs an argument `rng`, the random generator to draw "
            f"from: def {short_name(name)}(rng, n, …)."
        )
    values = _settings(listed, filled=("rng", "n"))
    required = [key for key in values if arguments[key].default is inspect.Parameter.empty]
    sizes = _settings(listed, filled=()).get("n") or root_defaults()["n"]
    return Preset(
        name,
        values,
        sizes,
        required=required,
        vectors=_vectors(listed),
        is_function=True,
        takes_n="n" in arguments,
    )


def _settings(arguments: Sequence[inspect.Parameter], filled: Sequence[str]) -> dict[str, Any]:
    """The arguments that keys can set, with their defaults. `filled` are those that we give.

    An argument whose default no study file can hold just keeps that.
    """
    return {
        a.name: None if a.default is a.empty else plain(a.default)
        for a in arguments
        if a.name not in filled
        and a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)
        and (a.default is a.empty or is_plain(a.default))
    }


def _vectors(arguments: Sequence[inspect.Parameter]) -> list[str]:
    """Annotations may be postponed, and so are read as text."""
    return [
        a.name
        for a in arguments
        if a.default is a.empty or a.default is None
        if re.search(r"\b(list|tuple|sequence|ndarray|arraylike)\b", str(a.annotation), re.I)
    ]
