"""The schema of a study: each key's type, limits, default and meaning.

The checks, the spelling suggestions, `--help` and the table in docs/keys.md all follow from it.
"""

import math
import re
from copy import deepcopy
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Discriminator, Field, Tag

from simstudy.errors import InputError
from simstudy.hints import (
    DEFAULT_BANDS,
    DISTINCT,
    NONE_IF_EMPTY,
    ONE_OR_MORE,
    Bands,
    Failures,
    Finite,
    Flag,
    NullWhen,
    Text,
)
from simstudy.spec.code import is_code
from simstudy.validation import OneOf, Rule, as_number, is_finite, is_number, validated

MAX_CELLS = 50_000
MAX_N = 10**7
MAX_REPLICATES = 2 * 10**7
MAX_JOBS = 1024

GROUPS = ("model", "assume", "estimator")
PROSE = ("title", "statement", "formula")
BY_NAME = ("estimands", "null_value", "null_when", "hypotheses")  # whose names may hold dots
NESTED = (
    "scenarios",
    "estimators",
    "bands",
    "probes",
    "claims",
    "figures",
    "tables",
    "solve",
    *BY_NAME,
)
MACHINE = ("out", "jobs", "isolate", "backend", "scheduler")  # change no number, and are not stored

_FLAGS = ("true", "false", "yes", "no", "on", "off")


class Sweep(list[Any]):
    """Alternatives, as the commas in an override give them."""


def _whole(low: int, high: int) -> Rule:
    return Rule(f"a whole number from {low:,} to {high:,}", lambda value: low <= value <= high)


def _as_share(value: Any) -> str | None:
    percentage = as_number(value.removesuffix("%")) if isinstance(value, str) else value
    return f"{percentage / 100:g}" if is_number(percentage) and 1 < percentage < 100 else None


def _names_remedies(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and value.lower() not in _FLAGS)


def _remedy(name: str) -> Any:
    from simstudy.methods.remedies import REMEDIES  # it loads SciPy, and few studies name any

    return OneOf(REMEDIES, "remedy").chosen(name)


_SHARE = Rule("a number between 0 and 1", lambda value: 0 < value < 1, _as_share)

Sizes = Annotated[
    list[Annotated[int, _whole(1, MAX_N)]], ONE_OR_MORE, Rule("one size or more", len), DISTINCT
]
Jobs = Annotated[
    int,
    Rule(f"a whole number from 1 to {MAX_JOBS:,}", lambda jobs: jobs == -1 or 0 < jobs <= MAX_JOBS),
    AfterValidator(lambda jobs: None if jobs == -1 else jobs),  # joblib's "all"
]
Truth = Annotated[
    Any,
    BeforeValidator(as_number),
    Rule(
        "one number, the name of a setting, or file.py:function",
        lambda truth: truth if isinstance(truth, str) else is_finite(truth),
    ),
    AfterValidator(lambda truth: truth if isinstance(truth, str) else float(truth)),
]
Estimands = Annotated[
    dict[str, Truth], Rule("a truth for each name, as in estimands.trt=effect"), NONE_IF_EMPTY
]
NullValue = Annotated[
    Annotated[Finite, Tag("[all]")] | Annotated[dict[str, Finite], Tag("[each]")],
    Discriminator(lambda value: "[each]" if isinstance(value, dict) else "[all]"),
    AfterValidator(lambda value: value or 0),
]
Hypotheses = Annotated[
    dict[str, Annotated[list[Text], ONE_OR_MORE, Rule("one estimand or more", len), DISTINCT]],
    Rule("estimands for each label, as in hypotheses.both=[a,b]"),
    NONE_IF_EMPTY,
]
Remedies = Annotated[
    Annotated[Flag, Tag("[usual]")]
    | Annotated[list[Annotated[Text, AfterValidator(_remedy)]], ONE_OR_MORE, Tag("[named]")],
    Discriminator(lambda value: "[named]" if _names_remedies(value) else "[usual]"),
]
Functions = Annotated[
    list[Annotated[str, Rule("a function, as in my.py:f", is_code)]],
    ONE_OR_MORE,
    DISTINCT,
    NONE_IF_EMPTY,
]


def _key(default: Any, meaning: str, unset: str = "") -> Any:
    """`unset` has words for a default that is no single value."""
    return Field(default, description=meaning, title=unset or None)


class Keys(BaseModel, defer_build=True):
    """Keys of type Any name code or have keys of their own, and are checked where read."""

    model: Any = _key(None, "What draws the data: a name, or file.py:NAME", "required")
    assume: Any = _key(None, "What is fitted", "the model")
    estimator: Any = _key(None, "The method: a name, or file.py:NAME", "the model's choice")
    estimators: Any = _key(None, "Labelled estimators to compare")
    reference: Text = _key(None, "The estimator that the others are compared with", "the first")
    scenarios: Any = _key(None, "Labelled settings that are not a full cross")
    n: Sizes = _key([20, 100, 500], "Sample sizes", "the model's grid")
    design: Text = _key(None, "A file of covariates to hold fixed")
    replicates: Annotated[int, _whole(1, MAX_REPLICATES)] = _key(10000, "Data sets in each cell")
    precision: Annotated[float, _SHARE] = _key(
        None, "Instead of replicates: the Monte Carlo SE wanted for a coverage"
    )
    seed: Annotated[int, _whole(0, 2**63 - 1)] = _key(1922, "The same keys give the same numbers")
    level: Annotated[float, _SHARE] = _key(0.95, "Of intervals; tests have the size 1 − level")
    estimands: Estimands = _key(
        None, "Each name's truth: a number, a setting or file.py:NAME", "the parameters"
    )
    null_value: NullValue = _key(0, "What p-values test: a number, or one for each estimand")
    null_when: NullWhen = _key(None, "The keys and values at which a rejection is a type I error")
    hypotheses: Hypotheses = _key(None, "Joint tests: a list of estimands for each label")
    measures: Functions = _key(None, "Your own functions of a cell's fits")
    failures: Failures = _key("each", "Which replicates count: each, common or fallback")
    remedies: Remedies = _key(False, "Whether to try remedies where a cell differs, or which")
    solve: Any = _key(
        None, "Find the n, or the value of a model's key, at which a measure is reached"
    )
    timeout: Annotated[float, Rule("a number of seconds above 0", lambda s: 0 < s < math.inf)] = (
        _key(None, "The seconds that one fit of your own code may take")
    )
    bands: Bands = _key(
        DEFAULT_BANDS, "The tolerance of a verdict: bands.CHECK=[low,high]", "by check"
    )
    title: Text = _key(None, "The report's heading")
    statement: Text = _key(None, "A paragraph under it")
    formula: Text = _key(None, "A line of LaTeX under that")
    probes: Any = _key(None, "Quantities that are not measures of fits")
    claims: Any = _key(None, "What the results must show")
    figures: Any = _key(None, "Figures of your own")
    tables: Any = _key(None, "Tables of chosen rows, columns and measures")
    report: Flag = _key(True, "Whether to make the figures and the HTML")
    out: Text = _key(None, "The study's folder, which must hold no files", "under outputs/")
    jobs: Jobs = _key(None, "How many workers", "all cores")
    isolate: Flag = _key(True, "Whether your code runs in a process apart; false suits a debugger")
    backend: Annotated[str, OneOf(("loky", "dask"), "backend")] = _key(
        "loky", "What runs the workers: loky or dask"
    )
    scheduler: Text = _key(None, "The address of a Dask cluster")


def root_defaults() -> dict[str, Any]:
    return {key: deepcopy(field.default) for key, field in Keys.model_fields.items()}


def described() -> list[tuple[str, str, str]]:
    """Each key, with its default in words and its meaning."""
    return [
        (key, field.title or str(field.default).lower(), field.description or "")
        for key, field in Keys.model_fields.items()
    ]


def checked(key: str, value: Any) -> Any:
    """The value in its proper type. None stands for the default."""
    if value is None:
        return root_defaults()[key]
    if key in ("n", "replicates"):
        refuse_separators(key, ",".join(map(str, value)) if isinstance(value, list) else str(value))
    if isinstance(value, Sweep) and key not in ("n", "measures", "remedies"):
        raise InputError(f"{key} takes one value. Only model, assume, estimator and n sweep.")
    return validated(value, Keys.__annotations__[key], key)


def replicates_for(precision: float, level: float) -> int:
    """How many replicates give a nominal coverage that Monte Carlo SE."""
    needed = level * (1 - level) / precision / precision
    if needed > MAX_REPLICATES:
        raise InputError(
            f"precision={precision} needs {needed:.3g} replicates; the limit is {MAX_REPLICATES:,}."
        )
    return max(1, math.ceil(round(needed, 6)))


def refuse_separators(key: str, text: str) -> None:
    if re.search(r"\d[,.]0\d\d\b|\d[ '\u00a0\u202f]\d{3}\b", text):
        raise InputError(f"{key}={text[:60]}: write numbers without separators, as 10000 or 1e4.")
