"""The keys of a study other than models and estimators: their types, limits and defaults."""

import math
import re
from collections.abc import Callable
from functools import cache
from reprlib import repr as brief
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.code import is_code
from simstudy.spec.locations import CONF
from simstudy.spec.problems import Problems, spelled
from simstudy.yamlfile import read_yaml

MAX_CELLS = 50_000
MAX_N = 10**7
MAX_REPLICATES = 2 * 10**7
MAX_JOBS = 1024

GROUPS = ("model", "assume", "estimator")
PROSE = ("title", "statement", "formula")
BY_NAME = ("estimands", "null_value", "null_when", "hypotheses")  # whose names may hold dots
NESTED = ("scenarios", "estimators", "bands", "probes", "claims", "figures", *BY_NAME)
MACHINE = ("out", "jobs", "backend", "scheduler")  # change no number, and are not stored


class Sweep(list[Any]):
    """Alternatives, as the commas in an override give them."""


@cache
def root_defaults() -> dict[str, Any]:
    return {
        key: value for key, value in read_yaml(CONF / "config.yaml").items() if key != "defaults"
    }


def checked(key: str, value: Any) -> Any:
    """The value in its proper type. None stands for the default."""
    if value is None:
        return root_defaults()[key]
    if key in ("n", "replicates"):
        _refuse_separators(key, value)
    if isinstance(value, Sweep) and key != "n":
        raise InputError(f"{key} takes one value. Only model, assume, estimator and n sweep.")
    return _CHECKS[key](key, value) if key in _CHECKS else value


def replicates_for(precision: float, level: float) -> int:
    """How many replicates give a nominal coverage that Monte Carlo SE."""
    needed = level * (1 - level) / precision / precision
    if needed > MAX_REPLICATES:
        raise InputError(
            f"precision={precision} needs {needed:.3g} replicates; the limit is {MAX_REPLICATES:,}."
        )
    return max(1, math.ceil(round(needed, 6)))


def _refuse_separators(key: str, value: Any) -> None:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if re.search(r"\d[,.]0\d\d\b|\d \d{3}\b", text):
        raise InputError(f"{key}={text[:60]}: write numbers without separators, as 10000 or 1e4.")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _whole(key: str, value: Any, low: int, high: int) -> int:
    if not (_is_number(value) and low <= value <= high and value == int(value)):
        raise InputError(
            f"{key} must be a whole number from {low:,} to {high:,}, not {brief(value)}."
        )
    return int(value)


def _sizes(key: str, value: Any) -> list[int]:
    sizes, problems = [], Problems()
    for size in value if isinstance(value, list) and value else [value]:
        with problems.gathering():
            sizes.append(_whole(key, size, 1, MAX_N))
    problems.raise_any()
    return list(dict.fromkeys(sizes))


def _share(key: str, value: Any) -> float:
    if _is_number(value) and 0 < value < 1:
        return float(value)
    is_percentage = key == "level" and _is_number(value) and 1 < value < 100
    hint = f" Did you mean {key}={value / 100:g}?" if is_percentage else ""
    raise InputError(f"{key} must lie between 0 and 1, not {brief(value)}.{hint}")


def _jobs(key: str, value: Any) -> int | None:
    return None if value == -1 else _whole(key, value, 1, MAX_JOBS)  # -1 is joblib's "all"


def _flag(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, not {brief(value)}.")
    return value


def _text(key: str, value: Any) -> str:
    if isinstance(value, list | dict) or value == "":
        raise InputError(f"{key} must be text, not {brief(value)}.")
    return str(value)


def _one_of(*choices: str) -> Callable[[str, Any], str]:
    def check(key: str, value: Any) -> str:
        if name := spelled(str(value), choices):
            return name
        raise InputError(unknown_name(key, str(value), choices))

    return check


def _finite(key: str, value: Any) -> float:
    if not (_is_number(value) and abs(value) < 1e308):
        raise InputError(f"{key} must be one finite number, not {brief(value)}.")
    return float(value)


def _seconds(key: str, value: Any) -> float:
    if not (_is_number(value) and 0 < value < 1e308):
        raise InputError(f"{key} must be a number of seconds above 0, not {brief(value)}.")
    return float(value)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value]


def _estimands(key: str, value: Any) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        raise InputError(f"{key} must give each name its truth, as in estimands.trt=effect.")
    return {
        name: truth if isinstance(truth, str) and truth else _finite(f"{key}.{name}", truth)
        for name, truth in value.items()
    } or None


def _null_value(key: str, value: Any) -> float | dict[str, float]:
    if isinstance(value, dict):
        return {name: _finite(f"{key}.{name}", item) for name, item in value.items()} or 0
    return _finite(key, value)


def _hypotheses(key: str, value: Any) -> dict[str, list[str]] | None:
    groups = {k: _listed(v) for k, v in value.items()} if isinstance(value, dict) else {"": []}
    if not all(names and all(isinstance(n, str) for n in names) for names in groups.values()):
        raise InputError(f"{key} must give each label its estimands, as in hypotheses.both=[a,b].")
    return {label: list(dict.fromkeys(names)) for label, names in groups.items()} or None


def _null_when(key: str, value: Any) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        raise InputError(f"{key} must give keys their values, as in null_when.model.effect=0.")
    flat = {}
    for name, item in value.items():
        if isinstance(item, dict):
            flat |= {f"{name}.{k}": v for k, v in (_null_when(key, item) or {}).items()}
        else:
            flat[name] = list(item) if isinstance(item, list) else item
    return flat or None


def _measures(key: str, value: Any) -> list[str] | None:
    for name in _listed(value):
        if not (isinstance(name, str) and is_code(name)):
            raise InputError(f"{key} lists functions, as in [my.py:f], and not {brief(name)}.")
    return list(dict.fromkeys(_listed(value))) or None


def _bands(key: str, value: Any) -> dict[str, list[float]]:
    bands = dict(root_defaults()[key])
    if not isinstance(value, dict):
        raise InputError("bands must give each check its limits, as in bands.bias=[-0.2,0.2].")
    for check, band in value.items():
        if not (name := spelled(check, bands)):
            raise InputError(unknown_name("check", check, bands))
        is_pair = type(band) is list and len(band) == 2 and all(map(_is_number, band))
        if not (is_pair and -math.inf < band[0] < band[1] < math.inf):
            raise InputError(f"bands.{name} must be [low, high], not {brief(band)}.")
        bands[name] = band
    return bands


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "n": _sizes,
    "replicates": lambda key, value: _whole(key, value, 1, MAX_REPLICATES),
    "seed": lambda key, value: _whole(key, value, 0, 2**63 - 1),
    "precision": _share,
    "level": _share,
    "jobs": _jobs,
    "report": _flag,
    "backend": _one_of("loky", "dask"),
    "failures": _one_of("each", "common", "fallback"),
    "timeout": _seconds,
    "estimands": _estimands,
    "null_value": _null_value,
    "null_when": _null_when,
    "hypotheses": _hypotheses,
    "measures": _measures,
    "bands": _bands,
    **dict.fromkeys(("reference", "design", "out", "scheduler", *PROSE), _text),
}
