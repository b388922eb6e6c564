"""The types of values that a study's keys share with its analysis, claims, figures and tables."""

import re
from copy import deepcopy
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from simstudy.validation import FLAG, OneOf, Rule, as_number, is_finite, is_plain


def _flat(mapping: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": item for inner, item in _flat(value).items()}
        else:
            flat[key] = list(value) if isinstance(value, list) else value
    return flat


ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
DISTINCT = AfterValidator(lambda values: list(dict.fromkeys(values)))
NONE_IF_EMPTY = AfterValidator(lambda values: values or None)
DEFAULT_BANDS = {
    "bias": [-0.1, 0.1],
    "variance": [0.9, 1.1],
    "coverage": [0.7, 1.3],
    "normality": [0, 0.05],
    "rate": [-0.6, -0.4],
}

Flag = Annotated[bool, FLAG]
Finite = Annotated[float, Rule("one finite number", is_finite)]
Band = Annotated[
    list[Annotated[Any, BeforeValidator(as_number)]],
    Rule("[low, high]", lambda b: len(b) == 2 and all(map(is_finite, b)) and b[0] < b[1]),
]
Bands = Annotated[
    dict[Annotated[str, OneOf(tuple(DEFAULT_BANDS), "check")], Band],
    Rule("limits for each check, as in bands.bias=[-0.2,0.2]"),
    AfterValidator(lambda bands: deepcopy(DEFAULT_BANDS) | bands),
]
NullWhen = Annotated[
    dict[str, Any],
    Rule("keys with their values, as in null_when.model.effect=0", is_plain),
    AfterValidator(_flat),
    NONE_IF_EMPTY,
]
Failures = Annotated[str, OneOf(("each", "common", "fallback"))]
Text = Annotated[
    str, BeforeValidator(lambda v: v if isinstance(v, list | dict) else str(v)), Rule("text", len)
]
Words = Annotated[
    str,
    BeforeValidator(lambda v: v if isinstance(v, list | dict | None) else " ".join(str(v).split())),
    Rule("text"),
]
Names = Annotated[list[Words], ONE_OR_MORE, DISTINCT]
TableName = Annotated[
    str,
    Rule(
        "of letters, digits, - and _, as it becomes a file's",
        re.compile(r"\w[\w-]{0,59}").fullmatch,
    ),
]
