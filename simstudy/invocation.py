"""Commands and calls, written so that they run as they are printed."""

import inspect
import keyword
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import Any, Self

from simstudy.validation import as_number, plain


def shell_command(arguments: Sequence[object], trust_code: bool = False) -> str:
    words = ["python", "-m", "simstudy", *map(str, arguments)]
    if trust_code:
        words.append("--trust-code")
    return " ".join(map(_for_windows if sys.platform == "win32" else shlex.quote, words))


def python_command(function: str, arguments: Sequence[Any], keys: Mapping[str, Any]) -> str:
    named = {key: value for key, value in keys.items() if _is_name(key)}
    dotted = {key: value for key, value in keys.items() if key not in named}
    given = [*map(_literal, arguments), *(f"{k}={_literal(v)}" for k, v in named.items())]
    if dotted:
        given.append(f"**{_literal(dotted)}")
    return f"simstudy.{function}({', '.join(given)})"


def unquoted(text: str) -> str:
    """Quoted as in Hydra, a value is text, whatever it holds."""
    quote = text[:1]
    is_quoted = len(text) > 1 and quote in "'\"" and text.endswith(quote)
    return text[1:-1].replace(f"\\{quote}", quote) if is_quoted else text


def callers_names(objects: Mapping[str, Any]) -> dict[str, str]:
    """How the code that called us would write each object: Weibull, np.median, a variable."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "simstudy":
        frame = frame.f_back
    visible = {**frame.f_locals, **frame.f_globals} if frame else {}
    return {key: _name_among(thing, visible) for key, thing in objects.items()}


def _name_among(thing: Any, visible: Mapping[str, Any]) -> str:
    own = getattr(thing, "__name__", "")
    if visible.get(own) is thing:
        return own
    in_modules = (
        f"{name}.{own}"
        for name, module in visible.items()
        if inspect.ismodule(module) and vars(module).get(own) is thing
    )
    variables = (name for name, value in visible.items() if value is thing and name[0] != "_")
    return next(chain(in_modules, variables), own if _is_name(own) else "")


@dataclass(frozen=True)
class Reopening:
    """What a command on a stored study needs."""

    folder: str
    runs_code: bool = False
    objects: Sequence[str] = ()  # what the caller called each Python object, or "" if nothing

    @classmethod
    def of(cls, folder: str | PathLike[str], manifest: Mapping[str, Any]) -> Self:
        called = manifest.get("object_names", {})
        objects = [called.get(key, key.rpartition(":")[2]) for key in manifest.get("objects", ())]
        return cls(str(folder), bool(manifest.get("code_origins")), objects)

    def line(self, command: str, arguments: Sequence[str] = ()) -> str:
        """For the shell, or for Python if only Python has the study's objects."""
        if not self.objects:
            folder = f"./{self.folder}" if self.folder.startswith("-") else self.folder
            return shell_command([command, folder, *arguments], self.runs_code)
        if not all(_is_name(part) for name in self.objects for part in name.split(".")):
            given = f"{', '.join(arguments)} and " if arguments else ""
            return f"call {command} from Python, with {given}the study's functions as objects"
        pairs = (argument.partition("=") for argument in arguments)
        keys = {key: _keyword_value(text) for key, _, text in pairs}
        keys["objects"] = list(map(_Name, self.objects))
        if self.runs_code:
            keys["trust_code"] = True
        return python_command(command, [self.folder], keys)


@dataclass(frozen=True)
class _Name:
    name: str

    def __repr__(self) -> str:
        return self.name


def _for_windows(word: str) -> str:
    """cmd knows only double quotes, and PowerShell reads a bare comma as a list."""
    if re.fullmatch(r"[\w=.:/\\+-]+", word):
        return word
    doubled = re.sub(r'(\\+)(?="|$)', r"\1\1", word)
    return '"' + doubled.replace('"', '""') + '"'


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _keyword_value(text: str) -> Any:
    number = as_number(text)
    return number if str(number) == text and number is not text else unquoted(text)


def _literal(value: Any) -> str:
    value = plain(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return getattr(value, "__name__", None) or repr(value)
