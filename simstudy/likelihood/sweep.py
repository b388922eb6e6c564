"""A search by one coordinate at a time, over the values that the data suggest."""

from itertools import combinations, product

import numpy as np

from simstudy.arrays import Array, Named, put_rows, response
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.suggestions import Suggestions, knots_of, natural_values, origin_of
from simstudy.native.loops import compiled
from simstudy.numerics.newton import newton_steps

COARSE = 7  # the stride of a first look at a grid
NEAR = 0.6  # in logs, logits or the data's spread: a climb goes so far in a step
FAR_FROM_ONE = 2.5  # the log of the data's size
IMPOSSIBLE = 1e290
PAIRED_LINES = 6  # of a long regression's coefficients, as all pairs would take seconds


def suggested(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    """The best of the values that the data's location and scale suggest, a parameter at a time.

    With one mode it keeps to the values that suit each parameter's units.
    """
    space, values = likelihood.space, Suggestions(likelihood, response(data)[rows])
    knots = {j: Suggestions(likelihood, x[rows]) for j, x in knots_of(likelihood, data).items()}
    usual = [knots.get(j, values).usual[j] for j in range(space.size)]
    open_ = np.arange(len(rows))
    if not likelihood.fixed_support:  # just beyond the data is then as usual as within them
        usual = [own + far[:2] for own, far in zip(usual, values.unusual, strict=True)]
    is_easy = likelihood.one_mode and likelihood.regular
    natural = natural_values(likelihood, data, rows, values) if is_easy else {}
    usual = [natural.get(j, own) for j, own in enumerate(usual)]
    for j in np.flatnonzero(origin := origin_of(likelihood, data)).tolist():
        usual[j] = [np.full(len(rows), sign * origin[j]) for sign in (1, -1)] + usual[j]
    search = _Search(likelihood, data, rows, np.stack([own[0] for own in usual], axis=1))
    if is_easy:
        search.near = [NEAR * np.where(bounded, 1, values.unit) for bounded in space.bounded]
    lines = [j for j in np.flatnonzero(~space.bounded).tolist() if j not in knots]
    slopes = lines[1:] if len(vars(data)) > 1 else []
    for j in set(slopes) - natural.keys():
        search.u[:, j] = origin[j]  # the response doesn't tell its units
    search.attempt(open_, {})
    halves = [j for j in np.flatnonzero(space.half_line).tolist() if j not in natural]
    if is_easy and len(halves) > 1:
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
    values, knots = Suggestions(likelihood, response(data)[rows]), knots_of(likelihood, data)
    options = [
        [] if j == held or j in knots else usual + ends
        for j, (usual, ends) in enumerate(zip(values.usual, values.extremes, strict=True))
    ]
    search, each = _Search(likelihood, data, rows, u.copy()), np.arange(len(rows))
    search.attempt(each, {})
    search.try_each(each, options)
    return search.u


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
