"""Points from which to climb, taken from the data alone."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations, product
from math import ceil, floor

import numpy as np
from scipy.special import logit

from simstudy.arrays import Array, Named, response, shape_of
from simstudy.compiler.plan import WIDTH
from simstudy.likelihood.chunks import CACHED_VALUES, in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.steps import Stepper
from simstudy.numerics.differences import SECOND_DIFFERENCE
from simstudy.numerics.linalg import newton_steps

NEAREST_TO_EDGE = 5.0  # in logits; a climb that starts on an edge stays there
FARTHEST_BOUNDED = 2.0  # from the first start, in logs or logits
GRID, COARSE = 64, 7  # points, and the stride of a first look at them
# A squared distance in the spreads of one observation, by `smooth`: Newton's steps go far.
FAIR = {True: 30, False: 1.5}
STEPS, CLOSE = 6, 2  # on a few observations, until a decrement of so much for each parameter
NEAR = 0.6  # in logs, logits or the data's spread: a climb goes so far in a step
FEW = 12  # observations, and four more for each parameter
OUTERMOST = 5  # observations at each end
IMPOSSIBLE = 1e290
PAIRED_LINES = 6  # of a long regression's coefficients, as all pairs would take seconds
STARTS, AT_KINKS, AT_EDGES = 15, 9, 3


def starts(likelihood: Likelihood, data: Named, count: int | None = None) -> Array:
    """(S, R, p) on the unconstrained scale: the model's own, or else a search and its neighbours.

    `count` asks for so many; those past the model's own are scattered around the first.
    """
    model, space, rows = likelihood.model, likelihood.space, shape_of(data)[0]

    def own(data: Named, _: Named) -> list[Array]:
        given = (
            model.starts(data, space.known) if likelihood.offers("starts") else [model.mle(data)]
        )
        return [space.flatten(values, shape_of(data)[0]) for values in given]

    if has_own_starts(likelihood):
        room = CACHED_VALUES * len(vars(data))  # a start seldom reads every covariate
        points = [space.unconstrain(theta) for theta in in_chunks(own, data, Named(), room=room)]
        reach = np.where(np.isfinite(space.high - space.low), NEAREST_TO_EDGE, np.inf)
        points = [np.where(np.abs(u) < space.edge, u, np.clip(u, -reach, reach)) for u in points]
        lost = np.flatnonzero(~(np.abs(points[0]) < space.edge).all(axis=1))
        if len(lost):
            points[0][lost] = _searched(likelihood, data, lost)
        count = count or len(points)
    else:
        points = [_searched(likelihood, data, np.arange(rows))]
        rough = AT_KINKS if likelihood.fixed_support else AT_EDGES
        count = count or (1 if likelihood.one_mode else STARTS if likelihood.regular else rough)
    if count > len(points):
        spread = observation_scale(likelihood, data, points[0])
        offsets = _offsets(space.size, count - len(points))
        # A location far outside the data finds only level ground, where climbs are slow.
        y, knots = response(data).reshape(rows, -1), _knots(likelihood, data)
        ranges = [knots.get(j, y) for j in range(space.size)]
        below = np.maximum(points[0] - np.column_stack([x.min(axis=1) for x in ranges]), spread)
        above = np.maximum(np.column_stack([x.max(axis=1) for x in ranges]) - points[0], spread)
        below, above = (np.where(space.bounded, FARTHEST_BOUNDED, way) for way in (below, above))
        points += [space.clip(points[0] + np.clip(o * spread, -below, above)) for o in offsets]
        if not likelihood.fixed_support:
            for point in points[-len(offsets) :]:
                _draw_in(likelihood, data, point, points[0])
    return np.stack(points[:count])


def _draw_in(likelihood: Likelihood, data: Named, u: Array, inside: Array) -> None:
    """Move the points at which the data are impossible towards ones at which they are not."""
    lost = np.arange(len(u))
    for share in (0.25, 0.1, 0.1, 0.1, 0):
        if not len(lost := lost[~np.isfinite(likelihood.objective(data)(lost, u[lost]))]):
            break
        u[lost] = inside[lost] + (u[lost] - inside[lost]) * share


def _knots(likelihood: Likelihood, data: Named) -> dict[int, Array]:
    """The coordinates that are places along a covariate, such as a change point, each with that."""
    if len(vars(data)) == 1 or not likelihood.use_formulas or has_own_starts(likelihood):
        return {}
    space, found = likelihood.space, likelihood.compilation(data).located
    return {
        j: array.reshape(*shape_of(data), -1)[:, :, found[name][1]]
        for j, name in enumerate(space.names)
        if name in found and not space.bounded[j]
        if (array := vars(data).get(found[name][0], response(data))) is not response(data)
    }


def has_own_starts(likelihood: Likelihood) -> bool:
    return likelihood.offers("starts") or likelihood.offers("mle")


def observation_scale(likelihood: Likelihood, data: Named, u: Array) -> Array:
    """(R, p): how far each coordinate moves before a single observation can tell."""
    scale = likelihood.steps(data, u) * np.sqrt(shape_of(data)[1] / SECOND_DIFFERENCE)
    return np.asarray(np.where(likelihood.space.bounded, np.minimum(scale, 1.5), scale))


def _offsets(size: int, count: int) -> Array:
    """Opposite pairs of directions, near and far. The first pulls neighbouring parameters apart."""
    scattered = np.random.Generator(np.random.SFC64(0)).uniform(-1.7, 1.7, (count, size))
    scattered *= np.resize([4, 1, 2], (count, 1))
    directions = np.vstack([(-1.0) ** np.arange(size), scattered])
    return np.stack([directions, -directions], axis=1).reshape(-1, size)[:count]


def glimpsed(likelihood: Likelihood, data: Named) -> Array | None:
    """(R, p): with one mode any fair start will do, and a few observations show one.

    The other observations may be impossible there. None where that is no quicker than `starts`.
    """
    if not (likelihood.one_mode and likelihood.fixed_support and likelihood.use_formulas):
        return None
    compilation, size = likelihood.compilation(data), likelihood.space.size
    if has_own_starts(likelihood) or not compilation.program or compilation.sees_n:
        return None
    count, n = shape_of(data)
    few = min(n, WIDTH * max((FEW + 4 * size) // WIDTH, 1))
    if len(vars(data)) > 1:  # a design may be in order
        spaced = slice(0, n // few * few, n // few)
        data = Named(**{name: array[:, spaced].copy() for name, array in vars(data).items()})
    else:
        data = Named(**{name: array[:, :few] for name, array in vars(data).items()})
    stepper = Stepper(likelihood, data, steep=0)
    at = stepper.point(np.arange(count), np.zeros((count, size)))
    is_fair = (at.pivot > 0) & (at.decrement <= FAIR[likelihood.smooth] * few)
    if len(far := np.flatnonzero(~is_fair)):
        at.put(far, stepper.point(far, _swept(likelihood, data, far)))
    for _ in range(STEPS if likelihood.smooth else 0):
        is_far = (at.pivot > 0) & (at.decrement > CLOSE * size) & ~at.stalled
        if not len(far := np.flatnonzero(is_far)):
            break
        at.put(far, stepper.newton_step(at.take(far)))
    return at.u


def _searched(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    if has_own_starts(likelihood) or (u := glimpsed(likelihood, data)) is None:
        return _swept(likelihood, data, rows)
    if len(lost := np.flatnonzero(~np.isfinite(likelihood.objective(data)(rows, u)))):
        u[lost] = _swept(likelihood, data, rows[lost])
    return u


def _swept(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    """The best of the values that the data's location and scale suggest, a parameter at a time."""
    space, values = likelihood.space, _Values(likelihood, response(data)[rows])
    knots = {j: _Values(likelihood, x[rows]) for j, x in _knots(likelihood, data).items()}
    usual = [knots.get(j, values).usual[j] for j in range(space.size)]
    open_ = np.arange(len(rows))
    if not likelihood.fixed_support:  # just beyond the data is then as usual as within them
        usual = [own + far[:2] for own, far in zip(usual, values.unusual, strict=True)]
    search = _Search(likelihood, data, rows, np.stack([own[0] for own in usual], axis=1))
    if is_easy := likelihood.one_mode and likelihood.regular:
        search.near = [NEAR if bounded else NEAR * values.unit for bounded in space.bounded]
    lines = [j for j in np.flatnonzero(~space.bounded).tolist() if j not in knots]
    slopes = lines[1:] if len(vars(data)) > 1 else []
    search.u[:, slopes] = 0  # the response doesn't tell their units
    search.attempt(open_, {})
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
            search.try_each(which, [*[[]] * j, grid])
    return search.u


def refitted(likelihood: Likelihood, data: Named, rows: Array, u: Array, held: int) -> Array:
    """From u, with the best that the data suggest for each coordinate but one."""
    values, knots = _Values(likelihood, response(data)[rows]), _knots(likelihood, data)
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
        self.near: list[Array | float] = [0.0] * u.shape[1]  # a value so near is not worth a trial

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
        self.u[which[better]], self._best[which[better]] = trial[better], value[better]
        return value

    def try_each(self, which: Array, candidates: list[list[Array]], counting: bool = False) -> None:
        for j, options in enumerate(candidates):
            for option in options if len(which) else ():
                is_new = np.abs(option - self.u[:, j]) > self.near[j] * (self._best > -IMPOSSIBLE)
                self.attempt(which[(is_new | counting)[which]], {j: option}, counting)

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
