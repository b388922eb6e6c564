"""The types of values that a study's keys share with its claims, figures and tables."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from simstudy.validation import FLAG, Rule, as_number, is_finite

ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
DISTINCT = AfterValidator(lambda values: list(dict.fromkeys(values)))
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
