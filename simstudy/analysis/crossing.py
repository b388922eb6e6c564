"""Where a measure meets its goal, by the values tried so far, and where to measure it next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import combinations, pairwise
from math import ceil, floor, hypot, inf, isfinite, log10, nan, sqrt
from typing import Any

import numpy as np
from scipy import special

from simstudy.analysis.curves import Points, Root, root_of
from simstudy.analysis.goal import FEWEST_REPLICATES, FIRST_VALUES, Goal
from simstudy.analysis.margins import Margins, sharpened
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.wording import ROUNDING
from simstudy.arrays import Array

Z95 = float(special.ndtri(0.975))
SURE = 1.35  # times a 99% interval, since a search looks at many values, and often
MOST_VALUES = 80
GROWTH = 4  # of a search's replicates in one round
MOST_TEETH = 24  # whole numbers to try one by one
ON_A_SAW = 4  # times the replicates that a smooth curve would take

Step = dict[float, int]  # replicates to add, by value of the key


class Ending(StrEnum):
    SOLVED = "solved"
    IMPRECISE = "imprecise"  # a solution, though not yet within the tolerance
    NONE = "no solution"
    SEVERAL = "several solutions"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Point:
    x: float
    replicates: int
    measured: Measured
    margins: Margins = field(default_factory=Margins)

    @property
    def ends(self) -> tuple[float, float]:
        """Between which the measure surely lies."""
        m = self.measured
        return m.value - SURE * (m.value - m.low), m.value + SURE * (m.high - m.value)


class Crossing:
    def __init__(self, goal: Goal, points: Sequence[Point]) -> None:
        self.goal = goal
        self.tried = sorted(points, key=lambda point: point.x)
        self.points = [p for p in self.tried if all(map(isfinite, (*p.ends, p.measured.mcse)))]
        self.replicates = sum(point.replicates for point in points)
        low, high = goal.between
        self.is_log = low > 0 and (goal.key == "n" or high >= 5 * low)
        self._range = self._u(low), self._u(high)

    @cached_property
    def rises(self) -> bool:
        return _has_rise(self.points)

    @cached_property
    def falls(self) -> bool:
        return _has_rise(self.points[::-1])

    @property
    def is_monotone(self) -> bool:
        return not (self.tooth or self.brackets[1:] or (self.rises and self.falls))

    @property
    def is_rough(self) -> bool:
        """Whether the points scatter about their trend by more than their noise."""
        return bool(self._root and self._root.has_teeth)

    @cached_property
    def brackets(self) -> list[tuple[float, float]]:
        """Pairs of values between which the measure surely crosses."""
        sure = [(point.x, side) for point in self.points if (side := self._side(point))]
        return [(x, next_x) for (x, side), (next_x, other) in pairwise(sure) if side != other]

    @cached_property
    def unsure(self) -> list[Point]:
        return [point for point in self.points if not self._side(point)]

    @cached_property
    def interval(self) -> tuple[float, float, float]:
        """The solution with its 95% limits, or NaN. On a saw they hold every crossing."""
        root = self._root
        if not (root and isfinite(root.high - root.low)):
            if len(self.brackets) != 1:
                return nan, nan, nan
            return sum(self.brackets[0]) / 2, *self.brackets[0]
        value, low, high = map(self._x, (root.value, root.low, root.high))
        if self.brackets:  # which surely hold crossings, whatever the shapes say
            (first, inner_first), (inner_last, last) = self.brackets[0], self.brackets[-1]
            low, high = min(low, inner_first), max(high, inner_last)
            value = min(max(value, first, low), last, high)
        return value, low, high

    @cached_property
    def tooth(self) -> float:
        """By how much a discrete method's measure rises and falls from one value to the next."""
        root = self._root
        if not (root and self._grain):
            return 0.0
        # Teeth that are low beside the trend only make it rise unevenly.
        x = self._x(root.value)
        trend = self._chord * (self._u(x + 1) - root.value) if self.goal.is_whole else 0
        return self._grain if self._grain / _density(self.goal.equals) > 1.5 * abs(trend) else 0.0

    @cached_property
    def ending(self) -> Ending:
        (value, low, high), (first, last) = self.interval, self.goal.between
        if self.brackets[1:]:
            return Ending.SEVERAL
        if first <= value <= last:
            if self._is_precise:
                return Ending.SOLVED
            is_saw = self.is_rough and not self.is_monotone and self._is_spent
            return Ending.SEVERAL if is_saw else Ending.IMPRECISE
        is_beyond = low > last or high < first
        is_clear = not self.unsure or self._is_precise or (is_beyond and not self.unsure[1:])
        return Ending.NONE if self.points and is_clear else Ending.UNDECIDED

    @cached_property
    def theory(self) -> float:
        """Where the measure's large-sample value crosses, if it does so once."""
        known = [p for p in self.points if isfinite(p.measured.theory)]
        u = np.array([self._u(point.x) for point in known])
        y = self._link(np.array([point.measured.theory for point in known]))
        changes = np.flatnonzero(np.diff(y > 0))
        if len(changes) != 1 or not np.isfinite(y).all():
            return nan
        [at] = changes
        near = slice(max(at - 1, 0), at + 3)
        cubic = np.polynomial.Polynomial.fit(u[near], y[near], len(u[near]) - 1)
        places = np.linspace(u[at], u[at + 1], 200)
        heights = np.sort(cubic(places) * np.sign(y[at + 1] - y[at]))
        return self._x(float(np.interp(0, heights, places)))

    def first_step(self) -> Step:
        """Values over the whole range; only its ends, while it may or may not take fractions."""
        grid, spacing = np.linspace(*self._range, FIRST_VALUES, retstep=True)
        inner = [self._tidy(u, float(spacing)) for u in grid[1:-1]]
        values = [*self.goal.between, *(() if self.goal.may_be_whole else inner)]
        return dict.fromkeys(values, self.goal.first_replicates)

    def next_step(self) -> Step:
        """Empty once the search is over."""
        left = self.goal.budget - self.replicates
        if not self.points or left < FEWEST_REPLICATES or len(self.tried) >= MOST_VALUES:
            return {}
        (_, low, high), (first, last) = self.interval, self.goal.between
        if self.ending in (Ending.SOLVED, Ending.NONE):
            return {}
        is_rough = self.brackets[1:] or self.is_rough
        if (self.brackets[1:] and not low < high) or (is_rough and low < high and self._is_spent):
            return {}
        if low <= last and first <= high:
            values, count = self._closer()
        elif self.replicates < self.goal.budget / 10:
            values, count = [point.x for point in self.unsure], 2 * self.replicates
        else:  # the measure may equal the goal all along, and no budget would settle that
            return {}
        count = min(max(count, FEWEST_REPLICATES), left)
        return dict.fromkeys(values, max(int(count / len(values)), 1))

    def _closer(self) -> tuple[list[float], float]:
        """Values within the interval, and the replicates that they are worth."""
        value, low, high = map(self._u, self.interval)
        # Each round aims a little beyond the tolerance, as one more has a cost of its own.
        count = self._needed * (1.08 - min(2 * self._wanted / (high - low), 1) ** 2)
        if self._spent > self._needed:  # more of the same won't do: the curve is not smooth
            count = min(count, self._spent / 2)
        count = min(max(count, self.replicates / 8), GROWTH * self.replicates)
        low, high = np.clip([low, high], *self._range)
        is_first = self.replicates <= FIRST_VALUES * self.goal.first_replicates
        if is_first and low < (theory := self._u(self.theory)) < high:
            low, high = np.clip(theory + np.array([low - high, high - low]) / 4, *self._range)
        shares = np.linspace(0, 1, 8) if self.is_rough else np.array([0.15, 0.5, 0.85])
        values = {self._tidy(u, (high - low) / 4) for u in low + shares * (high - low)}
        if self.goal.is_whole and not values - {round(self._x(value))}:
            values = {self._tidy(self._u(end(self._x(value))), 1) for end in (floor, ceil)}
        if (self.is_rough or self._spent > 1.5 * self._needed) and self._in_doubt is not None:
            # If all are known, only the bend between them is in doubt, which neighbours tell.
            first, last = map(int, self.goal.between)
            beside = {max(floor(self._x(low)) - 1, first), min(ceil(self._x(high)) + 1, last)}
            values = set(self._in_doubt) or values | beside
        return sorted(values), count

    @property
    def _in_doubt(self) -> list[int] | None:
        """The whole numbers of the interval whose side isn't known, if they are few."""
        (_, low, high), (first, last) = self.interval, self.goal.between
        within = range(floor(max(low, first)), ceil(min(high, last)) + 1)
        if not (self.goal.is_whole and len(within) <= MOST_TEETH):
            return None
        sure = {point.x for point in self.points if self._side(point)}
        return [x for x in within if x not in sure]

    @cached_property
    def _needed(self) -> float:
        """The replicates that a straight line would take, were they all at the solution."""
        u, _, se = self._data
        nearest = np.argsort(np.abs(u - self._u(self.interval[0])))[:3]
        counts = np.array([self.points[at].replicates for at in nearest])
        variance = float(np.average(se[nearest] ** 2 * counts, weights=se[nearest] ** -2))
        slope = max(self._root.slope, abs(self._chord) / 4) if self._root else abs(self._chord)
        return variance * (Z95 / slope / self._wanted) ** 2

    @property
    def _spent(self) -> int:
        """Near the solution."""
        _, low, high = self.interval
        return sum(p.replicates for p in self.points if 2 * low - high <= p.x <= 2 * high - low)

    @property
    def _is_spent(self) -> bool:
        most = min(ON_A_SAW * self._needed, self.goal.budget / 5)
        return self._in_doubt == [] or self._spent > most

    @property
    def _wanted(self) -> float:
        value = self.interval[0]
        return self._u(value + self._allowed) - self._u(value)

    @property
    def _allowed(self) -> float:
        """How far the limits may lie from the solution, which has no size if it may be 0."""
        (value, low, high), (first, last) = self.interval, self.goal.between
        size = max(abs(value), (last - first) / 10) if low <= 0 <= high else abs(value)
        return self.goal.tolerance * size

    @property
    def _is_precise(self) -> bool:
        value, low, high = self.interval
        return max(high - value, value - low) <= self._allowed

    @cached_property
    def _data(self) -> tuple[Array, Array, Array]:
        """Each point's place, height above the goal and SE, on scales that straighten a curve."""
        u = np.array([self._u(point.x) for point in self.points])
        value, se, used = np.array(
            [(p.measured.value, p.measured.mcse, p.measured.used) for p in self.points]
        ).T
        if self.goal.is_share:
            value = (value * used + 0.25) / (used + 0.5)
            se = np.sqrt(value * (1 - value) / used) / _density(value)
            value, se = sharpened(value, se, [point.margins for point in self.points])
        elif self._is_positive:
            se = se / value
        y = self._link(value)
        return u, y, np.maximum(se, 1e-9 * np.abs(y).max() or 1e-100)

    @cached_property
    def _is_positive(self) -> bool:
        return self.goal.equals > 0 and all(point.ends[0] > 0 for point in self.points)

    def _link(self, value: Array) -> Array:
        both = np.append(value, self.goal.equals)
        if self.goal.is_share:
            both = special.ndtri(both.clip(1e-12, 1 - 1e-12))
        elif self._is_positive:
            both = np.log(both.clip(1e-300))
        heights: Array = both[:-1] - both[-1]
        return heights

    @cached_property
    def _span(self) -> tuple[int, int]:
        """The first and last of the points between which to look."""
        places = [point.x for point in self.points]
        if self.brackets:
            return places.index(self.brackets[0][0]), places.index(self.brackets[-1][1])
        first, last = (places.index(self.unsure[at].x) for at in (0, -1))
        return max(first - 1, 0), min(last + 1, len(places) - 1)

    @cached_property
    def _chord(self) -> float:
        """The slope across the span or, as teeth would mislead, a tenth of the range."""
        (u, y, _), (first, last) = self._data, self._span
        across = (y[last] - y[first]) / (u[last] - u[first])
        middle, least = (u[first] + u[last]) / 2, (self._range[1] - self._range[0]) / 10
        first = min(first, max(int(np.searchsorted(u, middle - least / 2)) - 1, 0))
        last = max(last, min(int(np.searchsorted(u, middle + least / 2)), len(u) - 1))
        wider = (y[last] - y[first]) / (u[last] - u[first])
        return float(wider if wider * across > 0 else across)

    @cached_property
    def _grain(self) -> float:
        """The chance of a tied margin, if such ties move with the key: then they make teeth."""
        tied = [point for point in self.points if point.margins.atoms]
        tied.sort(key=lambda p: p.replicates / (0.1 + abs(p.measured.value - self.goal.equals)))
        heaviest = [point.margins for point in tied[-3:]]
        moves = any(
            2 * len(one.atoms & other.atoms) < min(len(one.atoms), len(other.atoms))
            for one, other in combinations(heaviest, 2)
        )
        return float(np.median([own.grain for own in heaviest])) if moves else 0.0

    @cached_property
    def _root(self) -> Root | None:
        """None unless the measure has one trend across the goal, with or without teeth."""
        if not self.brackets and not (self.unsure and self.rises != self.falls):
            return None
        (u, y, se), (first, last) = self._data, self._span
        width = self._range[1] - self._range[0]
        is_close = bool(self._grain) or u[last] - u[first] < width / 4
        if not self._chord or (self.brackets[1:] and not (len(self.brackets) % 2 and is_close)):
            return None
        y, step = y * np.sign(self._chord), float(self.goal.is_whole)
        neighbours = [
            [
                self._u(max(point.x + side, point.x / 2) if self.is_log else point.x + side)
                for point in self.points
            ]
            for side in (-step, step)
        ]
        tooth = self._grain / _density(self.goal.equals) / sqrt(12) if self._grain else 0.0
        guess = float(np.interp(0, np.sort(y[first : last + 1]), u[first : last + 1]))
        longest = min(width / 2, 1.5 if self.is_log else inf)
        is_sure = np.array([self._side(point) != 0 for point in self.points])
        points = Points(u, y, se, is_sure, np.array(neighbours), tooth)
        return root_of(points, guess, longest, width)

    def _side(self, point: Point) -> int:
        low, high = point.ends
        return int(low > self.goal.equals) - int(high < self.goal.equals)

    def _u(self, x: float) -> float:
        return float(np.log(x)) if self.is_log else x

    def _x(self, u: float) -> float:
        return float(np.exp(np.clip(u, -700, 700)) if self.is_log else u)

    def _tidy(self, u: float, spacing: float) -> float:
        """A value that is short to write."""
        x, (first, last) = self._x(u), self.goal.between
        if self.goal.is_whole:
            return int(min(max(round(x), first), last))
        digits = 1 - floor(log10(spacing * (x if self.is_log else 1) or 1))
        return float(min(max(round(x, digits), first), last)) + 0.0


def _density(share: Any) -> Any:
    """The slope of a share in its probit."""
    return np.exp(-(special.ndtri(share) ** 2) / 2) / sqrt(2 * np.pi)


def _has_rise(points: Sequence[Point]) -> bool:
    """Whether some point is surely higher than one before it."""
    return any(
        (value := one.measured.value)
        + hypot(one.ends[1] - value, later.measured.value - later.ends[0])
        < later.measured.value - ROUNDING * abs(value)
        for one, later in combinations(points, 2)
    )
