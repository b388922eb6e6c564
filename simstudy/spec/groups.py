"""What a model's or an estimator's name stands for: its class and its default values."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.singleton import Singleton
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import OmegaConfBaseException

from simstudy.errors import InputError, unknown_name
from simstudy.spec.code import UserCode, is_code, short_name
from simstudy.spec.keys import root_defaults
from simstudy.spec.layers import refuse_interpolation
from simstudy.spec.locations import CONF, option_files
from simstudy.spec.overrides import plain
from simstudy.spec.problems import spelled
from simstudy.yamlfile import read_yaml

_MAX_INCLUDES = 50
_HYDRAS = ("hydra", "_dummy_empty_config_.yaml")  # what Hydra itself keeps in the ConfigStore


@dataclass(frozen=True)
class Preset:
    """A class by its built-in name or as file.py:Class, with a value for each of its keys."""

    name: str
    values: dict[str, Any]
    n: Any = None  # a model's own grid
    estimator: dict[str, Any] = field(default_factory=dict)  # and its own choice, with `name`
    optional: dict[str, Any] = field(default_factory=dict)  # keys recorded only when they are set
    required: Sequence[str] = ()  # keys that have no default
    is_function: bool = False
    takes_n: bool = True


class Catalogue:
    def __init__(self, config_dirs: Sequence[Path], code: UserCode) -> None:
        self._config_dirs = config_dirs
        self._code = code
        self._files = {group: option_files(group, config_dirs) for group in ("model", "estimator")}
        self._presets: dict[tuple[str, str], Preset] = {}

    def preset(self, group: str, name: str) -> Preset:
        if (group, name) not in self._presets:
            self._presets[group, name] = (
                self._of_code(group, name) if is_code(name) else self._of_file(group, name)
            )
        return self._presets[group, name]

    def _of_code(self, group: str, name: str) -> Preset:
        from simstudy.estimators.base import Estimator
        from simstudy.models.base import Model

        thing = self._code.load(name)
        is_class = isinstance(thing, type)
        if group == "model" and is_class and issubclass(thing, Model):
            estimator = {"name": thing.default_estimator()}
            values = plain(thing.default_values())
            optional = {key: v for key, v in _parameters(thing).items() if key not in values}
            return Preset(name, values, root_defaults()["n"], estimator, optional)
        if group == "estimator" and is_class and issubclass(thing, Estimator):
            return Preset(name, plain(thing.default_values()))
        if group == "estimator" and callable(thing) and not is_class:
            settings = _settings(_arguments(thing)[1:], filled=("rng", "level"))
            return Preset(name, {}, optional=settings, is_function=True)
        if callable(thing) and not is_class:
            return _of_generator(name, thing)
        raise InputError(
            f"The {group} {name} must be a subclass of simstudy.{group.title()}, or a function."
        )

    def _of_file(self, group: str, written: str) -> Preset:
        files = self._files[group]
        if not (option := spelled(written, files)):
            if written.endswith(".py"):
                raise InputError(f"Name the class too: {group}={written}:ClassName.")
            raise InputError(unknown_name(group, written, files))
        composed = self._compose(group, option)
        values = composed[group]
        name = str(values.pop("name", option))
        estimator = composed.get("estimator") or {}
        if files[option].is_relative_to(CONF):
            return Preset(name, values, composed["n"], estimator or {"name": "mle"})
        # A user's file gives only what differs from the class that it names.
        base = Catalogue((), self._code).preset(group, name)
        keys = base.values | base.optional
        if unknown := [key for key in values if key not in keys]:
            raise InputError(
                *(f"{files[option]}: {unknown_name('key', key, keys)}" for key in unknown)
            )
        return replace(
            base,
            values=base.values | values,
            n=composed.get("n") or base.n,
            estimator=estimator if "name" in estimator else base.estimator | estimator,
        )

    def _compose(self, group: str, option: str) -> dict[str, Any]:
        path = self._files[group][option]
        try:
            with _private_hydra():
                root = {"defaults": read_yaml(CONF / "config.yaml")["defaults"], "n": None}
                ConfigStore.instance().store("config", root)
                self._register(group, option, set())
                with hydra.initialize(version_base="1.3", job_name="simstudy"):
                    composed = hydra.compose("config", [f"{group}='{option}'"])
            document: Any = OmegaConf.to_container(composed)
        except (HydraException, OmegaConfBaseException, RecursionError) as error:
            raise InputError(f"Can't compose {path}: {str(error).splitlines()[0]}") from None
        if path.is_relative_to(CONF):
            document["n"] = document["n"] or root_defaults()["n"]
        return dict(document)

    def _register(self, group: str, option: str, seen: set[tuple[str, str]]) -> None:
        """Hand Hydra a file and those that it includes, once they are known to be safe."""
        files = self._files.get(group, {})
        if option not in files:
            raise InputError(unknown_name(group, option, files))
        if (group, option) in seen or len(seen) > _MAX_INCLUDES:
            raise InputError(f"{files[option]} is included twice, or among too many files.")
        seen.add((group, option))
        document = self._read(group, files[option])
        for entry in document.get("defaults") or []:
            if isinstance(entry, dict):
                for other, name in entry.items():
                    other = other.removeprefix("override ").strip("/ ")
                    if (other, str(name)) not in seen:
                        self._register(other, str(name), seen)
            elif entry != "_self_":
                self._register(group, str(entry), seen)
        document["defaults"] = [*(document.get("defaults") or [])]
        if "_self_" not in document["defaults"]:
            at = sum(isinstance(entry, str) for entry in document["defaults"])
            document["defaults"].insert(at, "_self_")
        ConfigStore.instance().store(option, document, group=group, package="_global_")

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


def _parameters(model: Any) -> dict[str, Any]:
    """Defaults of the true values, also where `parameters` is a property of the settings."""
    try:
        return {key: plain(domain.default) for key, domain in model().parameters.items()}
    except (TypeError, AttributeError, NotImplementedError):
        return {}  # building the scenario says what is wrong


def _of_generator(name: str, function: Any) -> Preset:
    arguments = {argument.name: argument for argument in _arguments(function)}
    if "rng" not in arguments:
        raise InputError(
            f"The model {short_name(name)} needs an argument `rng`, the random generator to draw "
            f"from: def {short_name(name)}(rng, n, …)."
        )
    values = _settings(list(arguments.values()), filled=("rng", "n"))
    required = [key for key in values if arguments[key].default is inspect.Parameter.empty]
    sizes = _settings(list(arguments.values()), filled=()).get("n") or root_defaults()["n"]
    return Preset(
        name, values, sizes, required=required, is_function=True, takes_n="n" in arguments
    )


def _arguments(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # it is written in C
        return []


def _settings(arguments: Sequence[inspect.Parameter], filled: Sequence[str]) -> dict[str, Any]:
    """The arguments that keys can set, with their defaults. `filled` are those that we give."""
    return {
        a.name: None if a.default is a.empty else plain(a.default)
        for a in arguments
        if a.name not in filled
        and a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)
        and (a.default is a.empty or _is_plain(a.default))
    }


def _is_plain(value: Any) -> bool:
    """Whether a study file can hold it. An argument with any other default just keeps that."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    value = plain(value)
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


@contextmanager
def _private_hydra() -> Iterator[None]:
    """Hydra keeps its state in singletons, and the caller may be using Hydra too."""
    instances, resolvers = Singleton._instances, dict(BaseContainer._resolvers)
    own_configs = {key: node for key, node in ConfigStore.instance().repo.items() if key in _HYDRAS}
    Singleton._instances = {}
    ConfigStore.instance().repo = own_configs
    try:
        yield
    finally:
        Singleton._instances = instances
        BaseContainer._resolvers.clear()
        BaseContainer._resolvers.update(resolvers)
