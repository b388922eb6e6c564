"""Hydra's override grammar, to plain values by dotted key."""

import math
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, QuotedString, RangeSweep
from hydra.errors import HydraException

from simstudy.errors import InputError
from simstudy.spec.keys import BY_NAME, GROUPS, MAX_CELLS, PROSE, Sweep
from simstudy.spec.locations import YAML_SUFFIXES
from simstudy.yamlfile import MAX_DEPTH

__all__ = ["REMOVED", "Glob", "key_path", "parse_overrides", "parse_value", "plain"]

REMOVED: Any = object()  # the value of ~key
_VERBATIM = ("out", "experiment", "design", "scheduler", "reference", *PROSE)
_KEY = re.compile(r"\s*(~|\+{0,2})([\w/-]+(?:\.[^=]*[^=\s])?)\s*")


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """A comma list or range() becomes a Sweep. The last mention of a key wins; + is optional."""
    values: dict[str, Any] = {}
    problems: list[str] = []
    for argument in arguments:
        written, equals, text = argument.partition("=")
        match = _KEY.fullmatch(written)
        if not match or not (equals or match[1] == "~"):
            advice = "Leave no spaces by = or in lists."
            if argument.lower().endswith(YAML_SUFFIXES):
                advice = f"To run a study file, write experiment={argument[-80:]}."
            problems.append(f"'{argument[:80]}' is not key=value. {advice}")
            continue
        try:
            values[match[2]] = REMOVED if match[1] == "~" else parse_value(match[2], text)
        except InputError as error:
            problems += error.args
    if problems:
        raise InputError(*problems)
    return values


def key_path(key: str) -> list[str]:
    """The steps of a dotted key. A dot in brackets, as in race[T.white], belongs to its name."""
    head, dot, rest = key.partition(".")
    if dot and head in BY_NAME:
        return [head, rest]
    return re.split(r"\.(?![^][()]*[])])", key)


def parse_value(key: str, text: str) -> Any:
    text = text.strip().removesuffix(",") if key not in PROSE else text
    shown = f"{key}={text[:80]}"
    if not text:
        raise InputError(f"{key}= has no value.")
    # Paths and prose may hold letters and signs that the grammar doesn't.
    if text[0] not in "'\"" and text != "null":
        if key in _VERBATIM:
            return text
        if key in GROUPS and text[0] not in "[{" and ".py:" in text:
            return Sweep(text.split(","))
    if key in ("n", "replicates") and re.search(r"\d\.000(?![\deE])", text):
        raise InputError(f"{shown}: write numbers without separators, as 10000 or 1e4.")
    _refuse_excess(shown, text)
    try:
        return _value(shown, OverridesParser.create().parse_override(f"key={text}"))
    except InputError:
        raise
    except (HydraException, ValueError, ArithmeticError, RecursionError):
        raise InputError(
            f"Can't read {shown}. Values look like 3, 1,2,3, [1,2], range(1,5), {{a:1}} or 'text'."
        ) from None


def plain(value: Any) -> Any:
    """A value from Python as YAML would give it."""
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        items = [plain(item) for item in islice(value, 10 * MAX_CELLS)]
        if len(items) < len(value):
            raise InputError(f"A list of {len(value):,} values is too long.")
        return Sweep(items) if isinstance(value, Sweep) else items
    return value.tolist() if hasattr(value, "tolist") else value


def _value(shown: str, override: Override) -> Any:
    parsed = override._value
    if isinstance(parsed, Glob):
        return parsed
    if isinstance(parsed, RangeSweep):
        # Steps of 0.1 are meant to give 0.3, and not 0.30000000000000004.
        digits = 12 - math.floor(math.log10(abs(parsed.step) or 1))
        steps = (round(value, digits) + 0 for value in islice(parsed.range(), MAX_CELLS + 2))
        values = Sweep(value for value in steps if value != parsed.stop)
        if not 0 < len(values) <= MAX_CELLS:
            raise InputError(f"{shown} must give from 1 to {MAX_CELLS:,} values.")
        return values
    if isinstance(parsed, ChoiceSweep):
        return Sweep(plain(parsed.list))
    if override.is_sweep_override():
        raise ValueError("an interval has no list of values")
    return plain(parsed)


def _refuse_excess(shown: str, text: str) -> None:
    depth = 0
    for bracket in re.findall(r"[][(){}]", text):
        depth += 1 if bracket in "[({" else -1
        if depth > MAX_DEPTH:
            raise InputError(f"{shown} is nested more than {MAX_DEPTH} levels deep.")
    if text.count(",") >= MAX_CELLS:
        raise InputError(f"{shown} has over {MAX_CELLS:,} values.")
