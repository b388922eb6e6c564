"""Finding a study file, reading its Hydra idioms, and changing its nested keys."""

from collections.abc import Container, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.includes import SELF, Include, includes, merged, note_included
from simstudy.spec.keys import GROUPS, Keys
from simstudy.spec.locations import YAML_SUFFIXES, option_files
from simstudy.spec.overrides import REMOVED, parse_value
from simstudy.spec.problems import spelled
from simstudy.yamlfile import read_yaml

_RIVALS = {"estimator": "estimators", "replicates": "precision"}  # of each pair, the later decides


@dataclass
class StudyFile:
    """A study file, laid over those that its `defaults` name."""

    config_dirs: Sequence[Path]
    document: dict[str, Any] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)  # the keys set over an included study

    def include(self, path: Path, within: tuple[Path, ...] = ()) -> None:
        note_included(path, within, self.paths)
        own = read_yaml(path)
        entries = includes(path, own.pop("defaults", None), "experiment")
        sweeps = _sweeper_overrides(path, own.pop("hydra", None))
        if within and isinstance(own.get("design"), str):
            own["design"] = str(path.parent / Path(own["design"]).expanduser())
        if len(entries) == 1 and not (within or sweeps):
            self.document = own
            return
        known = len(self.paths)
        for entry in entries:
            if entry.group == "experiment" and entry.name != SELF:
                if base := self._base(path, entry):
                    self.include(base, (*within, path))
            elif entry.name == SELF or self._is_chosen(path, entry):
                layer = _by_dotted_key(own) if entry.name == SELF else {entry.group: entry.name}
                self._lay(layer)
                self.changed.update(layer if len(self.paths) > known else ())
        self._lay(sweeps, keep_values=True)

    def _lay(self, layer: dict[str, Any], keep_values: bool = False) -> None:
        below = self.document
        for one, other in _RIVALS.items():
            if one in layer or other in layer:
                rival = other if one in layer else one
                below = {key: value for key, value in below.items() if key != rival}
        for group in () if keep_values else GROUPS:
            if below.get(group) and layer.get(group, below[group]) != below[group]:
                # Those values were meant for another model.
                below = {k: v for k, v in below.items() if not k.startswith(f"{group}.")}
        self.document = {k: v for k, v in below.items() if k not in layer} | {
            key: merged(below.get(key), value) for key, value in layer.items()
        }

    def _base(self, path: Path, entry: Include) -> Path | None:
        if entry.name is None:
            return None
        name = str(entry.name)
        for beside in (path.parent / f"{name}{suffix}" for suffix in ("", *YAML_SUFFIXES)):
            if beside.suffix in YAML_SUFFIXES and beside.is_file() and beside != path:
                return beside
        files = option_files("experiment", self.config_dirs)
        known = spelled(name.removesuffix(".yaml"), files)
        if not (known or entry.optional):
            choices = [*files, *(file.stem for file in path.parent.glob("*.y*ml") if file != path)]
            raise InputError(f"{path}: {unknown_name('study in defaults', name, choices)}")
        return files[known] if known else None

    def _is_chosen(self, path: Path, entry: Include) -> bool:
        if entry.group == "hydra" or entry.group.startswith("hydra/"):
            raise InputError(f"{path}: defaults can't choose Hydra's own '{entry.group}'.")
        if entry.group not in GROUPS:
            if entry.optional:
                return False
            groups = (*GROUPS, "experiment")
            raise InputError(f"{path}: {unknown_name('group in defaults', entry.group, groups)}")
        files = option_files(entry.group.replace("assume", "model"), self.config_dirs)
        return not entry.optional or bool(spelled(str(entry.name), files))


def find_study_file(name: str, config_dirs: Sequence[Path]) -> Path:
    files = option_files("experiment", config_dirs)
    if known := spelled(name, files):
        return files[known]
    path = Path(name).expanduser().absolute()
    with suppress(OSError):  # as for a name that is too long
        if (path / "config.yaml").is_file():
            return path / "config.yaml"
        if path.is_file() or path.suffix.lower() in YAML_SUFFIXES:
            return path
    raise InputError(unknown_name("experiment", name, files))


def read_study_file(path: Path, config_dirs: Sequence[Path] = ()) -> StudyFile:
    study = StudyFile(config_dirs)
    study.include(path)
    return study


def with_path(tree: Any, path: Sequence[str], value: Any) -> Any:
    """A copy of nested mappings and lists, with the value at a dotted path set or removed."""
    if not path:
        return value
    tree = deepcopy(tree) if isinstance(tree, dict | list) else {}
    key: Any = path[0]
    if isinstance(tree, list):
        if not (key.isdecimal() and int(key) < len(tree)):
            raise InputError(f"'{key}' is no position in a list of {len(tree)}; the first is 0.")
        key = int(key)
    elif key not in GROUPS or ".".join(path) in tree:
        path = among(path, tree)
        key = path[0]
    exists = isinstance(tree, list) or key in tree
    if value is REMOVED and not exists:
        raise InputError(unknown_name("key", key, tree))
    if value is REMOVED and len(path) == 1:
        del tree[key]
    elif key in GROUPS and (path[2:] or (path[1:] and exists and not isinstance(tree[key], dict))):
        tree[".".join(path)] = value  # beside `model: mixture` or its whole mapping, not in place
    else:
        inner = tree[key] if exists else None
        tree[key] = with_path({"name": inner} if isinstance(inner, str) else inner, path[1:], value)
    return tree


def among(path: Sequence[str], keys: Container[str]) -> list[str]:
    """With the first steps as one, if they make a key that is itself dotted, such as v1.2."""
    ends = (end for end in range(len(path), 0, -1) if ".".join(path[:end]) in keys)
    end = next(ends, 1)
    return [".".join(path[:end]), *path[end:]]


def _by_dotted_key(document: dict[str, Any]) -> dict[str, Any]:
    """With the name of a model or an estimator apart from each of its values."""
    found: dict[str, Any] = {}
    for written, value in document.items():
        key = spelled(written, Keys.model_fields) or written
        if key in found:
            raise InputError(f"{key} is given twice, in different letter cases.")
        if key in GROUPS and isinstance(value, dict):
            found |= {key if k.lower() == "name" else f"{key}.{k}": v for k, v in value.items()}
        else:
            found[key] = value
    return found


def _sweeper_overrides(path: Path, section: Any) -> dict[str, Any]:
    params: Any = section
    for level in ("sweeper", "params"):
        if params is not None and (not isinstance(params, dict) or set(params) - {level, "mode"}):
            raise InputError(
                f"{path}: of Hydra's own settings, only hydra.sweeper.params is allowed. Others, "
                "such as hydra.job.env_copy, could copy secrets into the results."
            )
        params = (params or {}).get(level)
    if not isinstance(params, dict | None):
        raise InputError(f"{path}: hydra.sweeper.params must hold lines such as `n: 10,100`.")
    return {
        key.lstrip("+"): parse_value(key, value) if isinstance(value, str) else value
        for key, value in (params or {}).items()
    }
