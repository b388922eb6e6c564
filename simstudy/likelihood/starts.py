"""Points from which to climb, taken from the data alone."""

from itertools import combinations, product

import numpy as np
from scipy.special import logit

from simstudy.arrays import Array, Named, response, shape_of
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.differences import SECOND_DIFFERENCE

NEAREST_TO_EDGE = 5.0  # in logits; a climb that starts on an edge stays there
FARTHEST_BOUNDED = 2.0  # from the first start, in logs or logits
GRID = 64
STARTS = {True: 15, False: 3}  # by `regular`: a search without derivatives restarts by itself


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
        points = [space.unconstrain(theta) for theta in likelihood.in_chunks(own, data, Named())]
        reach = np.where(np.isfinite(space.high - space.low), NEAREST_TO_EDGE, np.inf)
        points = [np.where(np.abs(u) < space.edge, u, np.clip(u, -reach, reach)) for u in points]
        lost = np.flatnonzero(~(np.abs(points[0]) < space.edge).all(axis=1))
        if len(lost):
            points[0][lost] = _searched(likelihood, data, lost)
        count = count or len(points)
    else:
        points = [_searched(likelihood, data, np.arange(rows))]
        count = count or (1 if likelihood.one_mode else STARTS[likelihood.regular])
    if count > len(points):
        spread = observation_scale(likelihood, data, points[0])
        offsets = _offsets(space.size, count - len(points))
        # A location far outside the data finds only level ground, where climbs are slow.
        y = response(data).reshape(rows, -1)
        below = np.maximum(points[0] - y.min(axis=1, keepdims=True), spread)
        above = np.maximum(y.max(axis=1, keepdims=True) - points[0], spread)
        below, above = (np.where(space.bounded, FARTHEST_BOUNDED, way) for way in (below, above))
        points += [space.clip(points[0] + np.clip(o * spread, -below, above)) for o in offsets]
    return np.stack(points[:count])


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

    def merit(which: Array, u: Array) -> Array:
        def total(data: Named, named: Named) -> list[Array]:
            terms = np.asarray(likelihood.model.logpdf(data, named))
            sums = terms.sum(axis=1)
            # Among impossible points, the one that rules out fewest observations is nearest.
            impossible = np.flatnonzero(~np.isfinite(sums))
            sums[impossible] = -1e290 * (~np.isfinite(terms[impossible])).sum(axis=1)
            return [sums]

        named = likelihood.space.named(likelihood.space.constrain(u))
        return likelihood.in_chunks(total, data, named, rows[which])[0]

    def attempt(which: Array, changes: dict[int, Array]) -> None:
        trial = u[which]
        for j, option in changes.items():
            trial[:, j] = option[which]
        value = merit(which, trial)
        better = value > best[which] + 1e-11 * np.abs(best[which])
        u[which[better]], best[which[better]] = trial[better], value[better]

    def try_each(which: Array, candidates: list[list[Array]]) -> None:
        for j, options in enumerate(candidates):
            for option in options:
                attempt(which, {j: option})

    usual, unusual = _candidates(likelihood, data, rows)
    u = np.stack([options[0] for options in usual], axis=1)
    everyone = np.arange(len(rows))
    best = merit(everyone, u)
    try_each(everyone, [options[1:] for options in usual])
    try_each(everyone, usual[:-1])
    for _ in range(3):
        stuck = everyone if not likelihood.regular else np.flatnonzero(best < -1e289)
        if len(stuck):
            try_each(stuck, [a + b for a, b in zip(unusual, usual, strict=True)])
    # Where the data must fit between two edges, neither parameter helps without the other.
    for i, j in combinations(range(u.shape[1]), 2):
        for first, second in product(unusual[i][:4], unusual[j][:4]):
            if len(stuck := np.flatnonzero(best < -1e289)):
                attempt(stuck, {i: first, j: second})
    if not likelihood.one_mode:
        try_each(everyone, _grids(likelihood, data, rows))
    return u


def _ordered(data: Named, rows: Array) -> Array:
    """Each response, sorted from the side of its first value, so that ties favour neither side."""
    given = response(data)[rows].reshape(len(rows), -1).astype(float)
    y = np.sort(given, axis=1)
    falling = np.flatnonzero(given[:, 0] >= y[:, y.shape[1] // 2])
    y[falling] = y[falling, ::-1]
    return y


def _grids(likelihood: Likelihood, data: Named, rows: Array) -> list[list[Array]]:
    """For a narrow mode among many: even steps over an interval, and the data's own quantiles."""
    shares = (np.arange(GRID) + 0.5) / GRID
    y = _ordered(data, rows)
    line = list(y[:, (shares[::2] * y.shape[1]).astype(int)].T)
    interval = [np.full(len(rows), logit(share)) for share in shares]
    ends = np.isfinite([likelihood.space.low, likelihood.space.high]).sum(axis=0)
    return [(line, [], interval)[count] for count in ends]


def _candidates(
    likelihood: Likelihood, data: Named, rows: Array
) -> tuple[list[list[Array]], list[list[Array]]]:
    """For each parameter, values of u to try always, and more to try where those are impossible."""
    y = _ordered(data, rows)
    fifth, last = round(0.2 * (y.shape[1] - 1)), y.shape[1] - 1
    near, far = y[:, fifth], y[:, last - fifth]
    (lower, upper), (least, most) = np.sort([near, far], axis=0), np.sort(y[:, [0, -1]].T, axis=0)
    middle = (y[:, last // 2] * 1.0 + y[:, last - last // 2]) / 2
    zero = np.zeros(len(rows))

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
