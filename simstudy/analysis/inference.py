"""One kind of interval and test, as a cell's fits give it for one estimand."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array

PLAIN = ""  # the kind whose columns and measures have no prefix


def of_kind(kind: str, name: str) -> str:
    """As in `profile_coverage`."""
    return f"{kind}_{name}" if kind else name


@dataclass(frozen=True, eq=False)
class Inference:
    """NaN where a fit gives nothing, and None where the estimator never does."""

    kind: str  # for plain limits, the kind that filled them, if any
    target: Array | float
    alpha: float
    interval: tuple[Array, Array] | None
    p_value: Array | None

    def holds(self, value: Array | float) -> Array | None:
        """Which intervals hold `value`. A fit without an interval is a miss."""
        if self.interval is None:
            return None
        low, high = self.interval
        return (low <= value) & (value <= high)

    @cached_property
    def covered(self) -> Array | None:
        return self.holds(self.target)

    @cached_property
    def width(self) -> Array | None:
        return None if self.interval is None else self.interval[1] - self.interval[0]

    @cached_property
    def rejected(self) -> Array | None:
        """A missing p-value rejects nothing."""
        return None if self.p_value is None else self.p_value <= self.alpha

    def has_interval_of(self, other: "Inference") -> bool:
        if self.interval is None or other.interval is None:
            return other.interval is None
        return all(map(_same, self.interval, other.interval))

    def has_test_of(self, other: "Inference") -> bool:
        if self.p_value is None or other.p_value is None:
            return other.p_value is None
        return _same(self.p_value, other.p_value)


def _same(ours: Array, theirs: Array) -> bool:
    is_one_array = ours.__array_interface__ == theirs.__array_interface__
    return is_one_array or np.array_equal(ours, theirs, equal_nan=True)
