"""Where a curve that is measured with noise meets a value, and where to measure it next.

Near the crossing a line is fitted by generalised least squares. The curve's bend is a further
error, which grows with the distance, so far points count for little and the interval allows for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import combinations, pairwise
from math import ceil, floor, hypot, inf, isfinite, log10, nan, sqrt

import numpy as np
from scipy import special

from simstudy.analysis.goal import FEWEST_REPLICATES, FIRST_VALUES, Goal
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.wording import ROUNDING
from simstudy.arrays import Array

Z95 = float(special.ndtri(0.975))
SURE = 1.35  # times a 99% interval, since a search looks at many values, and often
MOST_VALUES = 60
GROWTH = 4  # of a search's replicates in one round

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

    @property
    def ends(self) -> tuple[float, float]:
        """Between which the measure surely lies."""
        m = self.measured
        return m.value - SURE * (m.value - m.low), m.value + SURE * (m.high - m.value)


@dataclass(frozen=True)
class _Line:
    """On the scales of `Crossing`. Without a slope that is sure, its limits are infinite."""

    root: float
    low: float
    high: float
    slope: float
    bend: float  # the distance over which the curve is far from straight
    p_value: float  # of its lack of fit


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
        """The solution with its 95% limits, or NaN. Only a line's may lie outside the range."""
        value, low, high = self._by_line
        if len(self.brackets) == 1 and not self._is_witnessed:
            first, last = self.brackets[0]
            return value, first, last
        return value, low, high

    @cached_property
    def _by_line(self) -> tuple[float, float, float]:
        line = self._line
        if line and isfinite(line.low):
            return self._x(line.root), self._x(line.low), self._x(line.high)
        if len(self.brackets) == 1:
            return self._x(self._guess), *self.brackets[0]
        return nan, nan, nan

    @cached_property
    def ending(self) -> Ending:
        value, (first, last) = self.interval[0], self.goal.between
        if self.brackets[1:]:
            return Ending.SEVERAL
        if first <= value <= last:
            return Ending.SOLVED if self._is_precise else Ending.IMPRECISE
        is_beyond = self.interval[1] > last or self.interval[2] < first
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
        from scipy.interpolate import PchipInterpolator  # slow to import

        roots = PchipInterpolator(u, y).roots(extrapolate=False)
        return self._x(roots[0]) if len(roots) else nan

    def first_step(self) -> Step:
        """Values over the whole range; only its ends, while it may or may not take fractions."""
        grid, spacing = np.linspace(*self._range, FIRST_VALUES, retstep=True)
        inner = [self._tidy(u, float(spacing)) for u in grid[1:-1]]
        values = [*self.goal.between, *(() if self.goal.may_be_whole else inner)]
        return dict.fromkeys(values, self.goal.first_replicates)

    def next_step(self) -> Step:
        """Empty once the search is over."""
        left = self.goal.budget - self.replicates
        is_open = self.ending in (Ending.IMPRECISE, Ending.UNDECIDED) and bool(self.points)
        if not is_open or left < FEWEST_REPLICATES or len(self.tried) >= MOST_VALUES:
            return {}
        if self.ending is Ending.IMPRECISE or (self._line and self._is_at_an_end):
            values, count = self._closer()
        elif self.replicates < self.goal.budget / 10:
            values, count = [point.x for point in self.unsure], 2 * self.replicates
        else:  # the measure may equal the goal all along, and no budget would settle that
            return {}
        count = min(max(count, FEWEST_REPLICATES), left)
        return dict.fromkeys(values, max(int(count / len(values)), 1))

    @property
    def _is_at_an_end(self) -> bool:
        _, low, high = self.interval
        return any(low <= end <= high for end in self.goal.between)

    def _closer(self) -> tuple[list[float], float]:
        """Values at and on either side of the solution, and the replicates that they are worth."""
        line, (value, low, high) = self._line, self._by_line
        centre = float(np.clip(self._u(value), *self._range))
        reach = max(self._u(high) - self._u(value), self._u(value) - self._u(low))
        if not (line and isfinite(line.low)):
            start, width = self._u(low), self._u(high) - self._u(low)
            thirds = [self._tidy(start + width * part / 3, width / 3) for part in (1, 2)]
            return list(dict.fromkeys(thirds)), self.replicates / 2
        wanted = self._u(value + self._allowed) - self._u(value)
        # The squared reach that a single replicate would give.
        nearest = np.argsort(np.abs(self._data[0] - centre))[:2]
        counts = np.array([self.points[at].replicates for at in nearest])
        noise = np.mean(self._data[2][nearest] ** 2 * counts) * (Z95 / line.slope) ** 2
        needed = max(1.1 * noise / wanted**2 - noise / reach**2, 0.08 * noise / wanted**2)
        most = GROWTH * self.replicates
        if (
            low < self.theory < high
            and self.replicates <= FIRST_VALUES * self.goal.first_replicates
        ):
            centre, most = self._u(self.theory), 2 * most
        count = min(needed, most) if reach > wanted else self.replicates / 4
        expected = 1 / sqrt(1 / reach**2 + count / noise) if noise else 0
        offset = min(4 * max(expected, wanted), line.bend / 3) if reach > wanted else wanted / 2
        # The middle shows whether the curve is straight, and two neighbours whether it is a saw.
        values = [
            self._tidy(centre + far * side * offset, offset, side)
            for side in (-1, 1)
            for far in (0, 1)
        ]
        return list(dict.fromkeys(values)), count

    @property
    def _allowed(self) -> float:
        """How far the limits may lie from the solution, which has no size if it may be 0."""
        (value, low, high), (first, last) = self._by_line, self.goal.between
        size = max(abs(value), (last - first) / 10) if low <= 0 <= high else abs(value)
        return self.goal.tolerance * size

    @property
    def _is_precise(self) -> bool:
        value, low, high = self.interval
        return max(high - value, value - low) <= self._allowed or self._is_between_neighbours

    @property
    def _is_witnessed(self) -> bool:
        """A line across a gap proves little: the curve may jump anywhere in it."""
        witnesses = [
            point.x
            for point in self.unsure
            if point.measured.low <= self.goal.equals <= point.measured.high
            and point.replicates >= self.replicates / 20
        ]
        return all(
            (self.goal.is_whole and high - low == 1) or any(low < x < high for x in witnesses)
            for low, high in self.brackets
        )

    @property
    def _is_between_neighbours(self) -> bool:
        """Whole numbers on either side may be known so well that only the bend is in doubt."""
        if not (self.goal.is_whole and [high - low for low, high in self.brackets] == [1]):
            return False
        one, other = (point.measured for point in self.points if point.x in self.brackets[0])
        reach = Z95 * max(one.mcse, other.mcse) / abs(one.value - other.value)
        return reach <= self._allowed / 2

    @cached_property
    def _data(self) -> tuple[Array, Array, Array]:
        """Each point's place, height above the goal and SE, on scales that straighten a curve."""
        u = np.array([self._u(point.x) for point in self.points])
        value, se, used = np.array(
            [(p.measured.value, p.measured.mcse, p.measured.used) for p in self.points]
        ).T
        if self.goal.is_share:
            value = (value * used + 0.25) / (used + 0.5)
            density = np.exp(-(special.ndtri(value) ** 2) / 2) / sqrt(2 * np.pi)
            se = np.sqrt(value * (1 - value) / used) / density
        elif self._is_positive:
            se = se / value
        y = self._link(value)
        return u, y, np.maximum(se, 1e-7 * np.abs(y).max() or 1e-300)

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
            return places.index(self.brackets[0][0]), places.index(self.brackets[0][1])
        first, last = (places.index(self.unsure[at].x) for at in (0, -1))
        return max(first - 1, 0), min(last + 1, len(places) - 1)

    @cached_property
    def _chord(self) -> float:
        (u, y, _), (first, last) = self._data, self._span
        return float((y[last] - y[first]) / (u[last] - u[first]))

    @cached_property
    def _guess(self) -> float:
        """Where the points within the span, joined by straight lines, come nearest to the goal."""
        (first, last), sign = self._span, np.sign(self._chord)
        u, y, _ = (values[first : last + 1] for values in self._data)
        return float(np.interp(0, np.sort(sign * y), u))

    @cached_property
    def _line(self) -> _Line | None:
        is_monotone = self.rises != self.falls
        if not (len(self.brackets) == 1 or (is_monotone and self.unsure and not self.brackets)):
            return None
        if not self._chord:
            return None
        longest = min(
            (self._range[1] - self._range[0]) / 2,
            1.5 if self.is_log else inf,
            3 / abs(self._chord) if self.goal.is_share else inf,
        )
        # The curve is taken to bend as little as the points allow. One that jumps gets no line.
        lines = []
        for halvings in range(4):
            lines.append(line := self._fitted(longest / 2**halvings))
            if line and line.p_value > 0.02:
                return line
        return next((line for line in lines if line and line.p_value > 1e-4), None)

    def _fitted(self, bend: float) -> _Line | None:
        (u, y, se), root, slope = self._data, self._guess, self._chord
        first, last = (u[at] for at in self._span)
        for _ in range(4):
            centre = float(np.clip(root, first, last))
            (height, slope), covariance, misfit = _fit(u - centre, y, se, slope, bend)
            if not slope * self._chord > 0:
                return None
            root = centre - height / slope
        if self.brackets and not first < root < last:
            return None
        low, high = _fieller(height, slope, covariance)
        p_value = float(special.chdtrc(len(u) - 2, misfit)) if len(u) > 2 else 1.0
        return _Line(root, centre + low, centre + high, slope, bend, p_value)

    def _side(self, point: Point) -> int:
        low, high = point.ends
        return int(low > self.goal.equals) - int(high < self.goal.equals)

    def _u(self, x: float) -> float:
        return float(np.log(x)) if self.is_log else x

    def _x(self, u: float) -> float:
        return float(np.exp(np.clip(u, -700, 700)) if self.is_log else u)

    def _tidy(self, u: float, spacing: float, side: int = 0) -> float:
        """A value that is short to write. A whole one is rounded towards the `side` given."""
        x, (first, last) = self._x(u), self.goal.between
        if self.goal.is_whole:
            return int(
                min(max(ceil(x) if side > 0 else floor(x) if side else round(x), first), last)
            )
        digits = 1 - floor(log10(spacing * (x if self.is_log else 1)))
        return float(min(max(round(x, digits), first), last)) + 0.0


def _has_rise(points: Sequence[Point]) -> bool:
    """Whether some point is surely higher than one before it."""
    return any(
        (value := one.measured.value)
        + hypot(one.ends[1] - value, later.measured.value - later.ends[0])
        < later.measured.value - ROUNDING * abs(value)
        for one, later in combinations(points, 2)
    )


def _fit(d: Array, y: Array, se: Array, slope: float, bend: float) -> tuple[Array, Array, float]:
    """The height at d = 0 and the slope, their covariance, and the χ² of the fit."""
    errors = np.hypot(se, slope * d**3 / bend**2)
    # The last row is the prior of the curvature: at the distance `bend` it equals the line's rise.
    design = np.vstack(
        [np.vander(d / bend, 3, True) / errors[:, None], [0, 0, 1 / abs(slope * bend)]]
    )
    heights = np.append(y / errors, 0)
    inverse = np.linalg.pinv(design)
    misfit = float(np.square(heights - design @ (inverse @ heights)).sum())
    inverse = inverse[:2] / [[1], [bend]]
    return inverse @ heights, inverse @ inverse.T, misfit


def _fieller(height: float, slope: float, covariance: Array) -> tuple[float, float]:
    """The distances at which height + slope · d can't be told from 0."""
    (hh, hs), (_, ss) = np.outer([height, slope], [height, slope]) - Z95**2 * covariance
    if ss < 0.3 * slope**2:  # so unsure a slope gives limits that say nothing
        return -inf, inf
    reach = sqrt(max(hs**2 - hh * ss, 0))
    return (-hs - reach) / ss, (-hs + reach) / ss
