"""What the commands' arguments have in common."""

import argparse
import re
import shlex
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from simstudy.errors import InputError
from simstudy.validation import plain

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


def unquoted(text: str) -> str:
    """Quoted as in Hydra, a value is text, whatever it holds."""
    quote = text[:1]
    is_quoted = len(text) > 1 and quote in "'\"" and text.endswith(quote)
    return text[1:-1].replace(f"\\{quote}", quote) if is_quoted else text


def column_names(text: str) -> list[str]:
    """From [a,b] or a,b. Names may hold what Hydra's grammar can't, and a comma if quoted."""
    listing = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    names = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+?)\s*(?:,|$)""", listing)
    return [unquoted(name) for name in names if name.strip()]


def shell_command(arguments: Sequence[str], trust_code: bool) -> str:
    return shlex.join(["python", "-m", "simstudy", *arguments, *["--trust-code"] * trust_code])


def python_command(function: str, arguments: Sequence[Any], keys: Mapping[str, Any]) -> str:
    """A call as the manifest records it."""
    named = [f"{key}={_literal(value)}" for key, value in keys.items() if key.isidentifier()]
    dotted = {key: value for key, value in keys.items() if not key.isidentifier()}
    given = [*map(_literal, arguments), *named, *([f"**{_literal(dotted)}"] if dotted else [])]
    return f"simstudy.{function}({', '.join(given)})"


def _literal(value: Any) -> str:
    value = plain(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return getattr(value, "__name__", None) or repr(value)
