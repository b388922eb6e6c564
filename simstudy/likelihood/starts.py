"""Points from which to climb, taken from the data alone."""

from itertools import combinations, product

import numpy as np
from scipy.special import logit

from simstudy.arrays import Array, Named, response, shape_of
from simstudy.likelihood.chunks import CACHED_VALUES, in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.differences import SECOND_DIFFERENCE
from simstudy.numerics.linalg import dot, inverse

NEAREST_TO_EDGE = 5.0  # in logits; a climb that starts on an edge stays there
FARTHEST_BOUNDED = 2.0  # from the first start, in logs or logits
GRID = 64
FAIR = 1.5  # a squared distance, in the spreads of one observation
FEW = 12  # observations, and four more for each parameter
IMPOSSIBLE = 1e290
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
        y = response(data).reshape(rows, -1)
        below = np.maximum(points[0] - y.min(axis=1, keepdims=True), spread)
        above = np.maximum(y.max(axis=1, keepdims=True) - points[0], spread)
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


def _searched(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    """The best of the values that the data's location and scale suggest, a parameter at a time."""
    compilation = likelihood.compilation(data) if likelihood.use_formulas else None
    is_quick = likelihood.one_mode and likelihood.fixed_support
    if not (is_quick and compilation and compilation.program) or compilation.sees_n:
        return _swept(likelihood, data, rows)
    # With one mode any fair start will do, and a few observations show one.
    stride = max(shape_of(data)[1] // (FEW + 4 * likelihood.space.size), 1)
    few = Named(**{name: array[:, ::stride][rows] for name, array in vars(data).items()})
    u, open_ = np.zeros((len(rows), likelihood.space.size)), np.arange(len(rows))
    if len(open_ := open_[~_is_fair(likelihood, few, open_, u)]):
        u[open_] = _swept(likelihood, few, open_, hasty=likelihood.regular)
    # The other observations may be impossible there.
    if len(lost := np.flatnonzero(~np.isfinite(likelihood.objective(data)(rows, u)))):
        u[lost] = _swept(likelihood, data, rows[lost])
    return u


def _swept(likelihood: Likelihood, data: Named, rows: Array, hasty: bool = False) -> Array:
    """A `hasty` search ends if it is enough to move the first parameter, as an intercept."""
    y = _ordered(data, rows)
    usual, unusual = _candidates(likelihood, y)
    if not likelihood.fixed_support:  # just beyond the data is then as usual as within them
        usual = [own + far[:2] for own, far in zip(usual, unusual, strict=True)]
    search = _Search(likelihood, data, rows, np.stack([own[0] for own in usual], axis=1))
    open_ = np.arange(len(rows))
    lines = np.flatnonzero(~likelihood.space.bounded)
    hasty &= len(lines) > 2
    if is_regression := hasty or (len(lines) > 1 and len(vars(data)) > 1):
        search.u[:, lines[1:]] = 0  # slopes, whose units the response doesn't tell
    search.attempt(open_, {})
    search.try_each(open_, [usual[0][1:]])
    if hasty:
        open_ = open_[~_is_fair(likelihood, data, rows, search.u)]
    search.try_each(open_, [[], *(own[0 if is_regression else 1 :] for own in usual[1:])])
    search.try_each(open_, usual[:-1])
    if len(stuck := search.stuck):
        search.find_support(usual, unusual)
        search.try_each(stuck, usual)
    if not likelihood.one_mode:
        if not likelihood.regular:
            search.try_each(open_, [a + b for a, b in zip(unusual, usual, strict=True)])
        search.try_each(open_, _grids(likelihood, y))
    return search.u


def _is_fair(likelihood: Likelihood, data: Named, rows: Array, u: Array) -> Array:
    """Whether the likelihood is concave at u, and its top about one observation's spread away."""
    _, gradient, hessian, _ = likelihood.derivatives_by_u(data, u, rows)
    covariance, pivot = inverse(-hessian)
    distance = dot(gradient, dot(covariance, gradient[:, None]))
    return np.asarray((pivot > 0) & (distance <= FAIR * shape_of(data)[1]))


class _Search:
    """The best point so far for each of `rows`."""

    def __init__(self, likelihood: Likelihood, data: Named, rows: Array, u: Array) -> None:
        self.likelihood, self.data, self.rows, self.u = likelihood, data, rows, u
        self._objective, self._best = likelihood.objective(data), np.full(len(u), -1e305)

    @property
    def stuck(self) -> Array:
        """Where the data are still impossible."""
        return np.flatnonzero(self._best <= -IMPOSSIBLE)

    def attempt(self, which: Array, changes: dict[int, Array], counting: bool = False) -> None:
        if not len(which):
            return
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

    def try_each(self, which: Array, candidates: list[list[Array]], counting: bool = False) -> None:
        for j, options in enumerate(candidates):
            for option in options:
                self.attempt(which, {j: option}, counting)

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
        for i, j in combinations(range(len(unusual)), 2):
            for first, second in product(unusual[i][:4], unusual[j][:4]):
                self.attempt(self.stuck, {i: first, j: second}, counting)


def _ordered(data: Named, rows: Array) -> Array:
    """Each response, sorted from the side of its first value, so that ties favour neither side."""
    given = response(data)[rows].reshape(len(rows), -1).astype(float, copy=False)
    y = np.sort(given, axis=1)
    falling = np.flatnonzero(given[:, 0] >= y[:, y.shape[1] // 2])
    y[falling] = y[falling, ::-1]
    return y


def _grids(likelihood: Likelihood, y: Array) -> list[list[Array]]:
    """For a narrow mode among many: even steps over an interval, and the data's own quantiles."""
    shares = (np.arange(GRID) + 0.5) / GRID
    places = shares[::2] * (y.shape[1] - 1)  # between observations, as one may be an edge or a kink
    line = list((y[:, np.floor(places).astype(int)] + y[:, np.ceil(places).astype(int)]).T / 2)
    interval = [np.full(len(y), logit(share)) for share in shares]
    ends = np.isfinite([likelihood.space.low, likelihood.space.high]).sum(axis=0)
    return [(line, [], interval)[count] for count in ends]


def _candidates(likelihood: Likelihood, y: Array) -> tuple[list[list[Array]], list[list[Array]]]:
    """For each parameter, values of u to try always, and more to try where those are impossible."""
    fifth, last = round(0.2 * (y.shape[1] - 1)), y.shape[1] - 1
    near, far = y[:, fifth], y[:, last - fifth]
    (lower, upper), (least, most) = np.sort([near, far], axis=0), np.sort(y[:, [0, -1]].T, axis=0)
    middle = (y[:, last // 2] * 1.0 + y[:, last - last // 2]) / 2
    zero = np.zeros(len(y))

    def log_size(value: Array) -> Array:
        return np.log(np.where(value == 0, 1, np.abs(value)))

    spread = log_size(np.where(upper > lower, upper - lower, most - least) / 1.7)
    level = log_size(np.maximum(np.abs(lower), np.abs(upper)) / 1.3)
    width, extreme = most - least, log_size(np.maximum(np.abs(least), np.abs(most)))
    margin = np.where(width > 0, width, np.exp(extreme)) / 10
    line = [middle, zero, near, far, level, -level]
    half_line = [zero, spread, level, -level, 2 * spread, -2 * spread]
    far_line = [least - margin, most + margin, (least + most) / 2]
    far_line += [zero + sign * 3.0**power for power in range(-1, 6) for sign in (1, -1)]
    far_half_line = [extreme + 0.1, extreme + 1, log_size(width) + 0.4, log_size(least) - 0.1]
    far_half_line += [zero + sign * 1.5**power for power in range(7) for sign in (1, -1)]
    interval = [zero, zero - 1.5, zero + 1.5]
    far_interval = [zero + sign * logit for logit in (0.7, 3, 6) for sign in (1, -1)]
    ends = np.isfinite([likelihood.space.low, likelihood.space.high]).sum(axis=0)
    return (
        [(line, half_line, interval)[count] for count in ends],
        [(far_line, far_half_line, far_interval)[count] for count in ends],
    )
