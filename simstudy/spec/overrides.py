"""`key=value` arguments, to plain values by dotted key.

The grammar is Hydra's, widened so that formulas, paths and names such as race[T.white] need no
quotes of their own. Hydra itself reads quoted text, escapes and functions such as range().
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from typing import Any

from simstudy.errors import InputError
from simstudy.spec.keys import BY_NAME, MAX_CELLS, PROSE, Sweep, refuse_separators
from simstudy.spec.locations import YAML_SUFFIXES
from simstudy.spec.problems import Problems
from simstudy.validation import as_number
from simstudy.yamlfile import MAX_DEPTH, is_label

REMOVED: Any = object()  # the value of ~key
_VERBATIM = ("out", "experiment", "design", "scheduler", "reference", *PROSE)
_KEY = re.compile(r"\s*(~|\+{0,2})([\w/-]+(?:\..*\S)?)\s*")
_CALL = re.compile(
    r"(range|choice|glob|interval|sort|shuffle|tag|int|float|str|bool)\s*\(.*\)", re.S
)
_QUOTED = r"""(?<![^\s,:=(\[{])\s*(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SIGNS = re.compile(rf"{_QUOTED}|\\[][(){{}},:=\\]|[][(){{}},:=]", re.S)
_WORDS = {"null": None, "true": True, "false": False}


@dataclass(frozen=True)
class RemovedIf:
    """The value of ~key=value, which removes the key only if it has that value."""

    value: Any

    def confirm(self, key: str, found: list[Any]) -> Any:
        for value in found or [None]:
            named = value.get("name") if isinstance(value, dict) else value
            if self.value not in (value, named) and value != [self.value]:
                raise InputError(
                    f"Can't remove {key}={self.value}, as {key} is {named or value}. Give the "
                    f"values that should stay, or write ~{key} to remove them all."
                )
        return REMOVED


@dataclass(frozen=True)
class Glob:
    include: list[str]
    exclude: list[str]

    def filter(self, names: Iterable[str]) -> list[str]:
        kept = (name for name in names if any(fnmatch(name, form) for form in self.include))
        return [name for name in kept if not any(fnmatch(name, form) for form in self.exclude)]


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """A comma list or range() becomes a Sweep. The last mention of a key wins; + is optional."""
    values: dict[str, Any] = {}
    problems = Problems()
    for argument in arguments:
        with problems.gathering():
            key, value = _override(argument)
            if isinstance(value, RemovedIf) and key in values:
                value = value.confirm(key, [values[key]])
            values[key] = value
    problems.raise_any()
    return values


def key_path(key: str) -> list[str]:
    """The steps of a dotted key. A dot in brackets, as in race[T.white], belongs to its name."""
    head, dot, rest = key.partition(".")
    if key.count(".") > MAX_DEPTH:
        raise InputError(f"{key[:80]}… is nested more than {MAX_DEPTH} levels deep.")
    if dot and head.lower() in BY_NAME:
        return [head.lower(), rest]
    return re.split(r"\.(?![^][()]*[])])", key)


def parse_value(key: str, text: str) -> Any:
    text = text.strip().removesuffix(",") if key not in PROSE else text
    shown = f"{key}={text[:80]}"
    if not text:
        raise InputError(f"{key}= has no value.")
    if key in _VERBATIM and text[0] not in "'\"" and text != "null":
        return text
    if key in ("n", "replicates") and re.search(r"\d\.000(?![\deE])", text):
        refuse_separators(key, text)
    if text.count(",") >= MAX_CELLS:
        raise InputError(f"{shown} has over {MAX_CELLS:,} values.")
    try:
        values = [_value(key, part) for part in _split(text)]
        if len(values) == 1:
            return values[0]
        return Sweep(one for v in values for one in (v if isinstance(v, Sweep) else [v]))
    except InputError as error:
        raise InputError(f"{shown} {error}") from None
    except (ValueError, ArithmeticError):
        raise InputError(
            f"Can't read {shown}. Values look like 3, 1,2,3, [1,2], range(1,5), {{a:1}} or 'text'."
        ) from None


def _override(argument: Any) -> tuple[str, Any]:
    if not isinstance(argument, str):
        raise InputError(f"{argument!r:.80} is not text such as 'n=100'. Give values by keyword.")
    try:
        at = next(_unnested(argument, "="), len(argument))
    except ValueError:
        at = 0
    match, has_value = _KEY.fullmatch(argument[:at]), at < len(argument)
    if not match or not (has_value or match[1] == "~"):
        advice = "Leave no spaces by = or in lists."
        if argument.lower().endswith(YAML_SUFFIXES):
            advice = f"To run a study file, write experiment={argument[-80:]}."
        raise InputError(f"'{argument[:80]}' is not key=value. {advice}")
    if not has_value:
        return match[2], REMOVED
    value = parse_value(match[2], argument[at + 1 :])
    return match[2], RemovedIf(value) if match[1] == "~" else value


def _unnested(text: str, sign: str) -> Iterator[int]:
    """Where `sign` stands outside all brackets and quotes."""
    depth = 0
    for match in _SIGNS.finditer(text):
        if match[0] == sign and not depth:
            yield match.start()
        depth += (match[0] in ("[", "(", "{")) - (match[0] in ("]", ")", "}"))
        if depth > MAX_DEPTH:
            raise InputError(f"is nested more than {MAX_DEPTH} levels deep.")
        if depth < 0:
            break
    if depth:
        raise ValueError("the brackets don't match")


def _split(text: str) -> list[str]:
    commas = list(_unnested(text, ","))
    return [text[a + 1 : b] for a, b in zip([-1, *commas], [*commas, len(text)], strict=True)]


def _value(key: str, text: str) -> Any:
    text = text.strip()
    if not text:
        raise ValueError("a value is missing")
    if text[0] + text[-1] in ("[]", "{}"):
        parts = _split(text[1:-1]) if text[1:-1].strip() else []
        if text[0] == "[":
            return [_value(key, part) for part in parts]
        return {name: _value(f"{key}.{name}", item) for name, item in map(_entry, parts)}
    if (call := _CALL.fullmatch(text)) and call[1] == "choice":
        return Sweep(_value(key, part) for part in _split(text[text.index("(") + 1 : -1]))
    is_escaped = "\\" in text and not re.search(r"\.(py|[Rr]):", text)
    if text[0] in "'\"" or call or is_escaped:
        return _by_hydra(text)
    if is_label(key) and text != "null":
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    return float(text) if re.fullmatch(r"[-+]?inf|nan", text, re.I) else as_number(text)


def _entry(text: str) -> tuple[str, str]:
    """A name and its value. A colon before a space is the one between them, as in {a:b: 1}."""
    colons = list(_unnested(text, ":"))
    if not colons:
        raise ValueError("a name has no value")
    at = next((at for at in colons if text[at + 1 : at + 2] == " "), colons[0])
    name = text[:at].strip()
    return str(_by_hydra(name)) if name[:1] in "'\"" or "\\" in name else name, text[at + 1 :]


def _by_hydra(text: str) -> Any:
    from hydra.core.override_parser import types
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException as error:
        raise ValueError(text) from error
    value = override.value()
    if isinstance(value, types.Glob):
        return Glob(value.include, value.exclude)
    if isinstance(value, types.RangeSweep):
        # Steps of 0.1 are meant to give 0.3, and not 0.30000000000000004.
        digits = 12 - math.floor(math.log10(abs(value.step) or 1))
        steps = (round(step, digits) + 0 for step in islice(value.range(), MAX_CELLS + 2))
        values = Sweep(step for step in steps if step != value.stop)
        if not 0 < len(values) <= MAX_CELLS:
            raise InputError(f"must give from 1 to {MAX_CELLS:,} values.")
        return values
    if isinstance(value, types.IntervalSweep):
        raise ValueError("an interval has no list of values")
    if isinstance(value, types.ChoiceSweep):
        items = override.sweep_iterator(types.Transformer.str)
        return Sweep(_value("", str(item)) for item in items)
    return value
