"""The values of each coordinate that the data suggest."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from math import ceil, floor

import numpy as np
from scipy.special import logit

from simstudy.arrays import Array, Named, response, shape_of
from simstudy.compiler.units import Units
from simstudy.likelihood.core import Likelihood

GRID = 64  # points
BESIDE_ZERO = 0.05
APART = 1.2  # in logs
OUTERMOST = 5  # observations at each end


class Suggestions:
    """For each parameter, the values of u that the response suggests. Each is (R,)."""

    def __init__(self, likelihood: Likelihood, response: Array) -> None:
        given = response.reshape(len(response), -1).astype(float, copy=False)
        y, last = np.sort(given, axis=1), given.shape[1] - 1
        self._sorted, self._zero = y, np.zeros(len(y))
        self._ends = np.isfinite([likelihood.space.low, likelihood.space.high]).sum(axis=0)
        # Quantiles count from the side of the first value, so that ties favour neither side.
        self._falling = given[:, 0] >= y[:, y.shape[1] // 2]
        fifth = round(0.2 * last)
        lower, upper = y[:, fifth], y[:, last - fifth]
        spread = np.where(upper > lower, upper - lower, y[:, -1] - y[:, 0]) / 1.7
        self.unit = np.minimum(spread, 1)
        spread, level = _log_size(spread), _log_size(np.maximum(-lower, upper) / 1.3)
        middle, zero = (y[:, last // 2] + y[:, last - last // 2]) / 2, self._zero
        self.middle, self.level, self.spread = middle, level, spread  # the last two in logs
        self.sides = [self._at(fifth), self._at(last - fifth)]
        self.usual = self._by_domain(
            [middle, zero, *self.sides, level, -level],
            [zero, spread, level, -level, 2 * spread, -2 * spread],
            [zero, zero - 1.5, zero + 1.5],
        )

    @cached_property
    def unusual(self) -> list[list[Array]]:
        """To try where the data are impossible at the `usual` ones."""
        least, most, zero = self._sorted[:, 0], self._sorted[:, -1], self._zero
        width, extreme = most - least, _log_size(np.maximum(-least, most))
        margin = np.where(width > 0, width, np.exp(extreme)) / 10

        def both_ways(sizes: Iterable[float]) -> list[Array]:
            return [zero + sign * size for size in sizes for sign in (1, -1)]

        line = [least - margin, most + margin, (least + most) / 2]
        half_line = [extreme + 0.1, extreme + 1, _log_size(width) + 0.4, _log_size(least) - 0.1]
        return self._by_domain(
            line + both_ways(3.0 ** np.arange(-1, 6)),
            half_line + both_ways(1.5 ** np.arange(7)),
            both_ways((0.7, 3, 6)),
        )

    @property
    def extremes(self) -> list[list[Array]]:
        """For a component of a few observations."""
        depths = range(min(OUTERMOST, self._sorted.shape[1]))
        ends = [self._at(place) for depth in depths for place in (depth, -1 - depth)]
        sizes = [sign * _log_size(end) for end in ends[:2] for sign in (1, -1)]
        return self._by_domain(ends, sizes, [])

    @cached_property
    def grids(self) -> list[list[Array]]:
        """For a narrow mode among many: the data's quantiles, and even steps over an interval."""
        shares = (np.arange(GRID) + 0.5) / GRID
        # Between observations, as one may be an edge or a kink.
        places = shares[::2] * (self._sorted.shape[1] - 1)
        line = [(self._at(floor(place)) + self._at(ceil(place))) / 2 for place in places]
        return self._by_domain(line, [], [self._zero + logit(share) for share in shares])

    def _at(self, place: int) -> Array:
        return np.where(self._falling, self._sorted[:, -1 - place], self._sorted[:, place])

    def _by_domain(self, *options: list[Array]) -> list[list[Array]]:
        """From those for a line, a half-line and an interval."""
        return [options[count] for count in self._ends]


def _log_size(value: Array) -> Array:
    return np.log(np.where(value == 0, 1, np.abs(value)))


def origin_of(likelihood: Likelihood, data: Named) -> Array:
    """(p,): u = 0, or beside it where the formula is awkward there, as for Box and Cox's power."""
    space = likelihood.space
    seamed = likelihood.compilation(data).seamed if likelihood.use_formulas else ()
    return np.asarray(BESIDE_ZERO * (np.isin(space.names, seamed) & ~space.bounded))


def knots_of(likelihood: Likelihood, data: Named) -> dict[int, Array]:
    """The coordinates that are places along a covariate, such as a change point, each with that."""
    if len(vars(data)) == 1 or not likelihood.use_formulas or likelihood.has_own_starts:
        return {}
    space, found = likelihood.space, likelihood.compilation(data).located
    return {
        j: array.reshape(*shape_of(data), -1)[:, :, found[name][1]]
        for j, name in enumerate(space.names)
        if name in found and not space.bounded[j]
        if (array := vars(data).get(found[name][0], response(data))) is not response(data)
    }


def units_in(likelihood: Likelihood, data: Named) -> Mapping[str, Units]:
    """By array, as far as the trace of `logpdf` shows them."""
    return likelihood.compilation(data).units if likelihood.use_formulas else {}


def natural_values(
    likelihood: Likelihood, data: Named, rows: Array, values: Suggestions
) -> dict[int, list[Array]]:
    """For each coordinate whose unit is known, first where it is 1 or 0 in that of the data.

    A scale may also be the data's spread, and a place may lie to either side. `values` are those
    of the response.
    """
    space, found = likelihood.space, dict[int, list[Array]]()
    for name, (powers, shifts, is_free) in units_in(likelihood, data).items():
        array = vars(data)[name]
        own = values if array is response(data) else Suggestions(likelihood, array[rows])
        sizes = (own.spread, own.spread) if shifts.any() else (own.level, own.spread)
        for j, place in enumerate(space.free.tolist()):
            if shifts[place] == 1:
                found[j] = [own.middle, *own.sides]
            elif powers[place] or (is_free[place] and own is values):
                before = found.get(j, [0.0])[0]
                found[j] = [before + powers[place] * size for size in sizes]
    return found


def pulled_apart(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    """(2, R, p): natural values, in turn low and high, as a mixture's components are."""
    points = np.tile(origin_of(likelihood, data), (2, len(rows), 1))
    values, turns = Suggestions(likelihood, response(data)[rows]), Counter[bool]()
    for j, (first, *others) in sorted(natural_values(likelihood, data, rows, values).items()):
        is_place = len(others) == len(values.sides)
        sides = others if is_place else [first - APART, first]
        points[:, :, j] = sides[::-1] if turns[is_place] % 2 else sides
        turns[is_place] += 1
    return points
