"""Simulated quantities with their Monte Carlo error. None of the errors assumes normal values."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import exp, hypot, inf, nan, sqrt
from typing import Self

import numpy as np
from scipy import special

from simstudy.arrays import Array

Z99 = float(special.ndtri(0.995))
DKW99 = sqrt(np.log(2 / 0.01) / 2)  # Dvoretzky-Kiefer-Wolfowitz
SAME_ESTIMATE = 1e-4  # of the spread: iterations that reach one value may leave it so far apart


@dataclass(frozen=True, slots=True)
class Measured:
    """A value with its Monte Carlo SE and 99% Monte Carlo interval; NaN where there is none."""

    value: float = nan
    mcse: float = nan
    used: int = 0
    low: float = nan
    high: float = nan
    theory: float = nan
    floor: float = 0.0  # the part of the MCSE that more replicates don't reduce

    @classmethod
    def around(cls, value: float, mcse: float, used: int) -> Self:
        """With Student's interval."""
        reach = _student99(used) * mcse
        return cls(float(value), float(mcse), used, float(value - reach), float(value + reach))

    @classmethod
    def positive(cls, value: float, mcse: float, used: int) -> Self:
        """With an interval on the log scale, which suits variances and stays above 0."""
        factor = exp(min(_student99(used) * mcse / value, 700)) if 0 < value < inf else 1.0
        return cls(float(value), float(mcse), used, float(value / factor), float(value * factor))

    def expecting(self, theory: float) -> Self:
        return type(self)(self.value, self.mcse, self.used, self.low, self.high, theory, self.floor)

    def scaled(self, factor: float, shift: float = 0.0) -> "Measured":
        """factor · self + shift"""
        low, high = (factor * end + shift for end in (self.low, self.high))
        if factor < 0:
            low, high = high, low
        return Measured(
            factor * self.value + shift,
            abs(factor) * self.mcse,
            self.used,
            low,
            high,
            factor * self.theory + shift,
            abs(factor) * self.floor,
        )

    def root(self) -> "Measured":
        """The square root, by the delta method."""
        value, low, high, theory = (
            nan if x != x else sqrt(max(x, 0))
            for x in (self.value, self.low, self.high, self.theory)
        )
        mcse = self.mcse / (2 * value) if value else self.mcse
        return Measured(value, mcse, self.used, low, high, theory)

    def widened(self, mcse: float) -> Self:
        """With a further independent error, such as that of a simulated information."""
        if not mcse > 0:
            return self
        return replace(
            self,
            mcse=hypot(self.mcse, mcse),
            low=self.value - hypot(self.value - self.low, Z99 * mcse),
            high=self.value + hypot(self.high - self.value, Z99 * mcse),
            floor=hypot(self.floor, mcse),
        )


def mean_of(values: Array) -> Measured:
    count = len(values)
    return Measured.around(values.mean(), mcse_of(values), count) if count else Measured()


def mcse_of(influence: Array) -> float:
    """The SE of a statistic that behaves as the mean of these values."""
    count = len(influence)
    return float(influence.std(ddof=1)) / sqrt(count) if count > 1 else nan


def variance_of(values: Array) -> Measured:
    """The variance with divisor R − 1; its MCSE uses the fourth moment."""
    count = len(values)
    if count < 2:
        return Measured(used=count)
    if values.min() == values.max():  # or the rounding of the mean would pass for spread
        return Measured.positive(0.0, 0.0, count)
    squares = np.square(values - values.mean())
    variance = squares.sum() / (count - 1)
    kurtosis = np.square(squares / variance).mean()
    relative_mcse = np.sqrt((kurtosis - (count - 3) / (count - 1)) / count)
    return Measured.positive(variance, variance * relative_mcse, count)


def share_of(events: Array) -> Measured:
    """The share of True, with Wilson's interval."""
    count = len(events)
    if not count:
        return Measured()
    share = int(np.count_nonzero(events)) / count
    variance, pull = share * (1 - share) / count, Z99**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = Z99 * sqrt(variance + pull / (4 * count)) / (1 + pull)
    # A share of 0 or 1 isn't exact: its MCSE is the width of Wilson's interval at one SE.
    mcse = sqrt(variance) or 1 / (count + 1)
    low = centre - reach if share > 0 else 0.0
    high = centre + reach if share < 1 else 1.0
    return Measured(share, mcse, count, low, high)


def median_of(ordered: Array) -> Measured:
    """The median of sorted values, with the exact bootstrap SE of Maritz and Jarrett."""
    count = len(ordered)
    if not count:
        return Measured()
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    first, weights = _median_weights(count)
    near = ordered[first : first + len(weights)] - median
    mcse = np.sqrt((weights * np.square(near - (weights * near).sum())).sum())
    return Measured.around(median, mcse if count > 1 else nan, count)


def quartile_range(ordered: Array) -> float:
    return float(ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4])


def untied(ordered: Array) -> Array:
    """Sorted values with each tie spread evenly towards its neighbours, as in mid-quantiles.

    A quantile of discrete values then follows their law smoothly instead of jumping between atoms.
    """
    if not len(ordered):
        return ordered
    grain = SAME_ESTIMATE * abs(ordered[len(ordered) // 2])
    starts = np.flatnonzero(np.diff(ordered, prepend=-inf) > grain)
    ends = np.append(starts[1:], len(ordered)) - 1
    # Many continuous values also lie close together, but their runs are wide.
    if len(starts) > len(ordered) / 2 or (ordered[ends] - ordered[starts] > 3 * grain).any():
        return ordered
    middles = (starts + ends) / 2
    spread: Array = np.interp(np.arange(len(ordered)), middles, ordered[starts])
    return spread


def distance_of(probabilities: Array) -> Measured:
    """The Kolmogorov distance from a continuous law, given its CDF at the sorted values."""
    count = len(probabilities)
    if not count:
        return Measured()
    gaps = probabilities - np.arange(count) / count
    distance = float(max(gaps.max(), 1 / count - gaps.min()))
    reach = DKW99 / sqrt(count)
    # The MCSE is that of the empirical CDF where it varies most.
    return Measured(
        distance, 0.5 / sqrt(count), count, max(distance - reach, 0), min(distance + reach, 1)
    )


@lru_cache(maxsize=256)
def _student99(count: int) -> float:
    return float(special.stdtrit(count - 1, 0.995)) if count > 1 else nan


@lru_cache(maxsize=16)
def _median_weights(count: int) -> tuple[int, Array]:
    """The chance that a resample's median is each order statistic, from the first that matters."""
    first = max(0, int(count / 2 - 3 * sqrt(count)))
    shape = (count + 1) / 2
    edges = np.arange(first, count - first + 1) / count
    return first, np.diff(special.betainc(shape, shape, edges))
