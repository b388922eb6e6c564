"""What a user's estimator says about one estimand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Result:
    """Every field is optional. A function gives numbers, and a batched `Estimator` arrays.

    With `se` and no `interval`, the interval is z, or t with `df`; likewise `p_value`. A result
    with only p-values is a test. For several estimands, return a dict of results by their names.
    """

    estimate: Any = None
    se: Any = None
    df: Any = None
    interval: Any = None  # (low, high), at the study's level
    p_value: Any = None
    converged: Any = True
    intervals: Mapping[str, Any] | None = None  # by kind of inference
    p_values: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] | None = None  # numbers or flags, each reported as mean_NAME
