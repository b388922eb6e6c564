"""What the commands' arguments have in common."""

import argparse
import re
from os import PathLike
from pathlib import Path
from typing import NoReturn, TypeAlias

from simstudy.errors import InputError
from simstudy.invocation import unquoted

StrPath: TypeAlias = str | PathLike[str]


class Parser(argparse.ArgumentParser):
    """Takes `key=value` overrides and --config-dir; with `folder`, a study's folder first."""

    def __init__(self, folder: bool = False) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        if folder:
            self.add_argument("folder", metavar="DIR")
        self.add_argument("overrides", nargs="*", default=[])
        self.add_argument("--config-dir", "-cd", action="append", default=[], type=full_path)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See: simstudy --help")


def full_path(path: StrPath) -> Path:
    return Path(path).expanduser().absolute()


def shown_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def column_names(text: str) -> list[str]:
    """From [a,b] or a,b. Names may hold what Hydra's grammar can't, and a comma if quoted."""
    listing = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    names = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+?)\s*(?:,|$)""", listing)
    return [unquoted(name) for name in names if name.strip()]
