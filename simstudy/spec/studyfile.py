"""Finding a study file, reading its Hydra idioms, and changing its nested keys."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.keys import GROUPS
from simstudy.spec.locations import YAML_SUFFIXES, option_files
from simstudy.spec.overrides import REMOVED, parse_value
from simstudy.spec.problems import spelled
from simstudy.yamlfile import read_yaml


def find_study_file(name: str, config_dirs: Sequence[Path]) -> Path:
    files = option_files("experiment", config_dirs)
    if known := spelled(name, files):
        return files[known]
    path = Path(name).expanduser().absolute()
    if (path / "config.yaml").is_file():
        return path / "config.yaml"
    if path.is_file() or path.suffix.lower() in YAML_SUFFIXES:
        return path
    raise InputError(unknown_name("experiment", name, files))


def read_study_file(path: Path) -> dict[str, Any]:
    document = read_yaml(path)
    chosen = _group_choices(path, document.pop("defaults", None) or [])
    for group, name in chosen.items():
        values = document.get(group) or {}
        if isinstance(values, dict) and "name" not in values:
            document |= {f"{group}.{key}": value for key, value in values.items()} | {group: name}
    for key, value in _sweeper_overrides(path, document.pop("hydra", None)).items():
        if key in GROUPS and isinstance(values := document.get(key), dict):
            document |= {f"{key}.{name}": item for name, item in values.items() if name != "name"}
        document.pop(key, None)
        document[key] = value
    return document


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
    elif ".".join(path) in tree:  # a key that is itself dotted, as in a scenario
        key, path = ".".join(path), path[:1]
    exists = isinstance(tree, list) or key in tree
    if value is REMOVED and not exists:
        raise InputError(unknown_name("key", key, tree))
    if value is REMOVED and len(path) == 1:
        del tree[key]
    elif exists and key in GROUPS and not isinstance(tree[key], dict) and path[1:]:
        tree[".".join(path)] = value  # beside `model: mixture`, not in place of it
    else:
        inner = tree[key] if exists else None
        tree[key] = with_path({"name": inner} if isinstance(inner, str) else inner, path[1:], value)
    return tree


def _group_choices(path: Path, defaults: Any) -> dict[str, Any]:
    chosen = {}
    for entry in defaults if isinstance(defaults, list) else [defaults]:
        if entry == "_self_":
            continue
        for written, name in entry.items() if isinstance(entry, dict) else [(str(entry), None)]:
            group = written.removeprefix("override ").strip("/ ").removeprefix("model@")
            if group not in GROUPS:
                raise InputError(
                    f"{path}: defaults can choose {', '.join(GROUPS)}, but not '{written}'."
                )
            chosen[group] = name
    return chosen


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
