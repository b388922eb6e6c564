"""`simstudy list`: models, estimators and experiments, a line each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from simstudy.commands.arguments import Parser
from simstudy.errors import InputError
from simstudy.estimators.catalogue import builtin_estimator
from simstudy.models.catalogue import builtin_model
from simstudy.spec.locations import CONF, option_files
from simstudy.yamlfile import read_yaml


def main(arguments: list[str], trust_code: bool) -> int:
    given = Parser().parse_intermixed_args(arguments)
    if given.overrides:
        raise InputError("list takes only --config-dir. For a model's keys: model=NAME --cfg job")
    describers: dict[str, Callable[[Path], str]] = {
        "model": lambda path: _summary(path, builtin_model),
        "estimator": lambda path: _summary(path, builtin_estimator),
        "experiment": _title,
    }
    files = {group: option_files(group, given.config_dir) for group in describers}
    width = max(len(name) for names in files.values() for name in names)
    for group, describe in describers.items():
        print(f"{group}=")
        for name, path in sorted(files[group].items()):
            print(f"  {name:{width}}  {describe(path)}")
    return 0


def _summary(path: Path, builtin: Callable[[str], Any]) -> str:
    """A user's file is shown by its path, since reading its summary would run its code."""
    return str(builtin(path.stem).summary() if path.is_relative_to(CONF) else path)


def _title(path: Path) -> str:
    try:
        return " ".join(str(read_yaml(path).get("title") or path).split())
    except InputError as error:
        return str(error)
