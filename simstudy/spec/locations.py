"""Where the files of models, estimators and experiments are found."""

from collections.abc import Sequence
from pathlib import Path

from simstudy.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ and experiments/ inside the package, and a checkout beside it.
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _ROOT / "conf"
EXPERIMENTS = _ROOT / "experiments"
YAML_SUFFIXES = (".yaml", ".yml")


def option_files(group: str, config_dirs: Sequence[Path] = ()) -> dict[str, Path]:
    """The files of a group by name. A user's file wins over a built-in one."""
    for directory in config_dirs:
        if not directory.is_dir():
            raise InputError(f"--config-dir {directory} is not a folder.")
    folders = [EXPERIMENTS if group == "experiment" else CONF / group]
    folders += [root / name for root in reversed(config_dirs) for name in (f"{group}s", group)]
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for folder in folders
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in YAML_SUFFIXES
    }
