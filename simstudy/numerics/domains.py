"""Where a parameter, a setting or an observation may lie."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import inf

import numpy as np

from simstudy.arrays import Array

Default = float | Sequence[float] | None


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`. An estimate may lie on a finite end if it is `closed`.

    `default` is the true value that a study uses unless told another; no estimator sees it.
    A list as default makes a vector parameter, and so does `length`: a number, or the name of the
    model's setting that holds it. Its elements are called `label` and their index.
    """

    low: float
    high: float
    default: Default = None
    _: KW_ONLY
    closed: bool = True
    whole: bool = False
    length: int | str | None = None
    label: str | None = None

    def holds(self, values: Array | float) -> Array:
        """Which of `values` lie inside."""
        values = np.asarray(values)
        inside: Array = np.isfinite(values)
        if self.closed:
            inside &= (self.low <= values) & (values <= self.high)
        else:
            inside &= (self.low < values) & (values < self.high)
        return inside & (values == np.round(values)) if self.whole else inside

    def covers(self, other: "Interval") -> bool:
        """Whether all of `other` lies inside."""
        ends = [end for end in (other.low, other.high) if other.closed and np.isfinite(end)]
        nested = self.low <= other.low and other.high <= self.high
        return nested and other.whole >= self.whole and all(self.holds(end) for end in ends)

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        if self.low > -inf and self.high < inf:
            form = "from {:g} to {:g}" if self.closed else "strictly between {:g} and {:g}"
            return f"{kind} {form.format(self.low, self.high)}"
        if self.low > -inf:
            return f"{kind} {'of at least' if self.closed else 'above'} {self.low:g}"
        if self.high < inf:
            return f"{kind} {'of at most' if self.closed else 'below'} {self.high:g}"
        return kind if self.whole else "a finite number"


class _Preset(Interval):
    """An interval whose ends are fixed by its class."""

    ends: tuple[float, float, bool]

    def __init__(
        self, default: Default = None, *, length: int | str | None = None, label: str | None = None
    ) -> None:
        low, high, closed = self.ends
        super().__init__(low, high, default, closed=closed, length=length, label=label)


class Real(_Preset):
    """Any finite number."""

    ends = (-inf, inf, False)


class Positive(_Preset):
    """Above 0. A likelihood that is highest towards 0 has no maximum."""

    ends = (0, inf, False)


class NonNegative(_Preset):
    """0 or above. An estimate of 0 is valid, with status `boundary`."""

    ends = (0, inf, True)


class Simplex(_Preset):
    """Probabilities that add up to 1. All but the last are parameters."""

    ends = (0, 1, True)


COUNTS = Interval(0, inf, whole=True)
