"""A search by one coordinate at a time, over the values that the data suggest."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations, product
from math import ceil, floor

import numpy as np
from scipy.special import logit

from simstudy.arrays import Array, Named, put_rows, response, shape_of
from simstudy.likelihood.core import Likelihood
from simstudy.native.loops import compiled
from simstudy.numerics.newton import newton_steps

GRID, COARSE = 64, 7  # points, and the stride of a first look at them
NEAR = 0.6  # in logs, logits or the data's spread: a climb goes so far in a step
FAR_FROM_ONE = 2.5  # the log of the data's size
BESIDE_ZERO = 0.05
OUTERMOST = 5  # observations at each end
IMPOSSIBLE = 1e290
PAIRED_LINES = 6  # of a long regression's coefficients, as all pairs would take seconds


def suggested(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    """The best of the values that the data's location and scale suggest, a parameter at a time."""
    space, values = likelihood.space, _Values(likelihood, response(data)[rows])
    knots = {j: _Values(likelihood, x[rows]) for j, x in knots_of(likelihood, data).items()}
    usual = [knots.get(j, values).usual[j] for j in range(space.size)]
    open_ = np.arange(len(rows))
    if not likelihood.fixed_support:  # just beyond the data is then as usual as within them
        usual = [own + far[:2] for own, far in zip(usual, values.unusual, strict=True)]
    for j in np.flatnonzero(origin := origin_of(likelihood, data)).tolist():
        usual[j] = [np.full(len(rows), sign * origin[j]) for sign in (1, -1)] + usual[j]
    search = _Search(likelihood, data, rows, np.stack([own[0] for own in usual], axis=1))
    if is_easy := likelihood.one_mode and likelihood.regular:
        search.near = [NEAR * np.where(bounded, 1, values.unit) for bounded in space.bounded]
    lines = [j for j in np.flatnonzero(~space.bounded).tolist() if j not in knots]
    slopes = lines[1:] if len(vars(data)) > 1 else []
    search.u[:, slopes] = origin[slopes]  # the response doesn't tell their units
    search.attempt(open_, {})
    if is_easy and len(halves := np.flatnonzero(space.half_line).tolist()) > 1:
        # Each may be the scale. In turn, the first would make up for it and end in a valley.
        for j, size in product(halves, (values.level, -values.level)):
            far = np.flatnonzero(np.abs(size) > FAR_FROM_ONE)
            search.attempt(far, {k: size if k == j else usual[k][0] for k in halves})
    if is_easy and slopes and likelihood.exact(data):
        others = [[] if j in slopes else own for j, own in enumerate(usual)]
        search.try_each(open_, others)
        stepped = search.step_along_lines()
        scales = [own if space.bounded[j] else [] for j, own in enumerate(usual)]
        search.try_each(open_[stepped], scales)
        open_ = open_[~stepped]
    search.try_each(open_, usual)
    search.try_each(open_, usual[:-1])
    if len(stuck := search.stuck):
        search.find_support(usual, values.unusual)
        search.try_each(stuck, usual)
    if not likelihood.one_mode:
        if not likelihood.regular:
            search.try_each(open_, [a + b for a, b in zip(values.unusual, usual, strict=True)])
        # Places come first, as the best weight for a component in the wrong place is 0.
        for j in np.argsort(space.bounded, kind="stable").tolist():
            grid = knots.get(j, values).grids[j]
            which = search.unless_concave(open_, j, grid) if space.bounded[j] else open_
            search.try_along(which, j, grid)
    return search.u


def refitted(likelihood: Likelihood, data: Named, rows: Array, u: Array, held: int) -> Array:
    """From u, with the best that the data suggest for each coordinate but one."""
    values, knots = _Values(likelihood, response(data)[rows]), knots_of(likelihood, data)
    options = [
        [] if j == held or j in knots else usual + ends
        for j, (usual, ends) in enumerate(zip(values.usual, values.extremes, strict=True))
    ]
    search, each = _Search(likelihood, data, rows, u.copy()), np.arange(len(rows))
    search.attempt(each, {})
    search.try_each(each, options)
    return search.u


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


class _Search:
    """The best point so far for each of `rows`."""

    def __init__(self, likelihood: Likelihood, data: Named, rows: Array, u: Array) -> None:
        self.likelihood, self.data, self.rows, self.u = likelihood, data, rows, u
        self._objective, self._best = likelihood.objective(data), np.full(len(u), -1e305)
        self.near: list[Array] | None = None  # with one mode, a value so near isn't worth a trial

    @property
    def stuck(self) -> Array:
        """Where the data are still impossible."""
        return np.flatnonzero(self._best <= -IMPOSSIBLE)

    def attempt(self, which: Array, changes: dict[int, Array], counting: bool = False) -> Array:
        """Gives the heights that it found."""
        if not len(which):
            return np.empty(0)
        trial, best = self.u.take(which, axis=0), self._best[which]
        for j, option in changes.items():
            trial[:, j] = option[which]
        value = self._objective(self.rows[which], trial)
        value[value == np.inf] = -np.inf
        if counting and len(out := np.flatnonzero(~np.isfinite(value) & (best <= -IMPOSSIBLE))):
            theta = self.likelihood.space.constrain(trial[out])
            value[out] = -IMPOSSIBLE * (
                1 + self.likelihood.impossible(self.data, theta, self.rows[which[out]])
            )
        better = np.flatnonzero(value > best + 1e-11 * np.abs(best))
        put_rows(self.u, which[better], trial.take(better, axis=0))
        self._best[which[better]] = value[better]
        return value

    def try_each(self, which: Array, candidates: list[list[Array]], counting: bool = False) -> None:
        for j, options in enumerate(candidates):
            self.try_along(which, j, options, counting)

    def try_along(self, which: Array, j: int, options: list[Array], counting: bool = False) -> None:
        if self.near is not None and not counting:
            self._try_over_one_peak(which, j, options, self.near[j])
            return
        for option in options if len(which) else ():
            self.attempt(which[(counting | (option != self.u[:, j]))[which]], {j: option}, counting)

    def _try_over_one_peak(self, which: Array, j: int, options: list[Array], near: Array) -> None:
        """Nothing is higher beyond a value that has been beaten."""
        beaten = np.tile([-np.inf, np.inf], (len(self.u), 1))
        for option in options if len(which) else ():
            before, chosen = self.u[:, j].copy(), np.empty(len(which), bool)
            _choose(which, option, before, near, self._best, beaten, chosen)
            self.attempt(tried := which[chosen], {j: option})
            _narrow(tried, option, before, self.u, j, self._best, beaten)

    def unless_concave(self, which: Array, j: int, grid: list[Array]) -> Array:
        """Where a coarser grid shows no single arch, as it always does for a mixture's weight."""
        if not grid:
            return which
        heights = np.array([self.attempt(which, {j: option}) for option in grid[::COARSE]])
        bends = np.diff(heights, 2, axis=0)
        return np.asarray(which[~(bends < -1e-11 * np.abs(heights[1:-1])).all(axis=0)])

    def step_along_lines(self) -> Array:
        """Newton's step in the coefficients, as in least squares. Gives where it has climbed."""
        lines, before = np.flatnonzero(~self.likelihood.space.bounded), self._best.copy()
        _, gradient, hessian, _ = self.likelihood.derivatives_by_u(self.data, self.u, self.rows)
        step, _, _, pivot = newton_steps(hessian[:, lines[:, None], lines], gradient[:, lines], 0)
        for share in (1, 0.3):
            which = np.flatnonzero((pivot > 0) & (self._best == before))
            self.attempt(which, dict(zip(lines, (self.u[:, lines] + share * step).T, strict=True)))
        return np.asarray(self._best > before)

    def find_support(self, usual: list[list[Array]], unusual: list[list[Array]]) -> None:
        """The cheap ways first. At last, of impossible points the one that rules out least."""
        for depth in range(4):
            for j, options in enumerate(unusual):
                self.attempt(self.stuck, {j: options[depth]})
        self._try_pairs(unusual)
        for _ in range(3):
            self.try_each(self.stuck, [a + b for a, b in zip(unusual, usual, strict=True)], True)
        self._try_pairs(unusual, counting=True)

    def _try_pairs(self, unusual: list[list[Array]], counting: bool = False) -> None:
        """Where the data must fit between two edges, neither parameter helps without the other."""
        bounded = self.likelihood.space.bounded
        among = bounded | (np.cumsum(~bounded) <= PAIRED_LINES)
        for i, j in combinations(np.flatnonzero(among).tolist(), 2) if len(self.stuck) else ():
            for first, second in product(unusual[i][:4], unusual[j][:4]):
                self.attempt(self.stuck, {i: first, j: second}, counting)


@compiled
def _choose(
    which: Array, option: Array, now: Array, near: Array, best: Array, beaten: Array, chosen: Array
) -> None:
    for k in range(len(which)):
        r = which[k]
        is_new = abs(option[r] - now[r]) > (near[r] if best[r] > -IMPOSSIBLE else 0.0)
        chosen[k] = is_new & (option[r] > beaten[r, 0]) & (option[r] < beaten[r, 1])


@compiled
def _narrow(
    tried: Array, option: Array, before: Array, u: Array, j: int, best: Array, beaten: Array
) -> None:
    for k in range(len(tried)):
        r = tried[k]
        if best[r] > -IMPOSSIBLE:
            loser = before[r] if u[r, j] != before[r] else option[r]
            beaten[r, int(loser > u[r, j])] = loser


class _Values:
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
        self.level = level
        middle, zero = (y[:, last // 2] + y[:, last - last // 2]) / 2, self._zero
        self.usual = self._by_domain(
            [middle, zero, self._at(fifth), self._at(last - fifth), level, -level],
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
