"""Points from which to climb, taken from the data alone."""

import numpy as np

from simstudy.arrays import Array, Named, put_rows, response, shape_of
from simstudy.compiler.hoisting import unchanging
from simstudy.compiler.plan import WIDTH
from simstudy.likelihood.chunks import CACHED_VALUES, in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.periods import tuned
from simstudy.likelihood.sprints import sprint
from simstudy.likelihood.steps import Stepper
from simstudy.likelihood.suggestions import knots_of, origin_of
from simstudy.likelihood.sweep import suggested
from simstudy.numerics.differences import SECOND_DIFFERENCE

NEAREST_TO_EDGE = 5.0  # in logits; a climb that starts on an edge stays there
FARTHEST_BOUNDED = 2.0  # from the first start, in logs or logits
# A squared distance in the spreads of one observation, by `smooth`: Newton's steps go far.
FAIR = {True: 30, False: 1.5}
CLOSE = 6  # the decrement for each parameter at which a climb on a few observations ends
LAST_STEP = 0.7  # its share that is taken, unchecked: the few have their own maximum
FEW = 12  # observations, and four more for each parameter
NEAR_STARTS, LEAST_SPREAD = 10, 1.0  # the later starts spread at least so far, in logs or logits
GOLDEN = (5**0.5 - 1) / 2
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

    if likelihood.has_own_starts:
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
        y, knots = response(data).reshape(rows, -1), knots_of(likelihood, data)
        ranges = [knots.get(j, y) for j in range(space.size)]
        below = np.maximum(points[0] - np.column_stack([x.min(axis=1) for x in ranges]), spread)
        above = np.maximum(np.column_stack([x.max(axis=1) for x in ranges]) - points[0], spread)
        below, above = (np.where(space.bounded, FARTHEST_BOUNDED, way) for way in (below, above))
        # On rough ground, as where a solver is unstable, the spread is no guide.
        wide = np.maximum(spread, LEAST_SPREAD * space.bounded)
        moves = (way * (spread if k < NEAR_STARTS else wide) for k, way in enumerate(offsets))
        points += [space.clip(points[0] + np.clip(move, -below, above)) for move in moves]
        if len(offsets) > 3 and (closed := space.half_line & space.closed_below).any():
            # A variance may have a peak of its own at 0.
            points[3 - len(offsets)] = space.clip(points[0] - NEAREST_TO_EDGE * closed)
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


def can_glimpse(likelihood: Likelihood, data: Named) -> bool:
    """Whether a few observations may stand for all, and that is quicker than `starts`."""
    if not (likelihood.one_mode and likelihood.fixed_support and likelihood.use_formulas):
        return False
    compilation = likelihood.compilation(data)
    return bool(compilation.program) and not (likelihood.has_own_starts or compilation.sees_n)


def glimpsed(likelihood: Likelihood, data: Named, again: bool = False) -> Array | None:
    """(R, p): with one mode any fair start will do, and a few observations show one.

    The other observations may be impossible there. `again` takes another few.
    """
    if not can_glimpse(likelihood, data):
        return None
    n, size = shape_of(data)[1], likelihood.space.size
    few = min(n, WIDTH * max((FEW + 4 * size) // WIDTH, 1))
    stride = n // few if len(vars(data)) > 1 else 1  # a design may be in order
    # One from each stretch, at a place that follows no cycle of the design.
    places = np.arange(few) * stride + (np.arange(few) * GOLDEN % 1 * stride).astype(int)
    places = (places + again * (stride // 2 or min(few, n - few))) % n
    # A held value travels with the data, and belongs to no observation.
    data = Named(**{k: a.take(places, 1) if a.shape[1] == n else a for k, a in vars(data).items()})
    with unchanging(data):
        return _approached(likelihood, data)


def _approached(likelihood: Likelihood, data: Named) -> Array:
    (count, few), size = shape_of(data), likelihood.space.size
    rows, origin = np.arange(count), np.tile(origin_of(likelihood, data), (count, 1))
    fair = FAIR[likelihood.smooth] * few
    if not likelihood.smooth:
        at = Stepper(likelihood, data, steep=0).point(rows, origin)
        if len(far := np.flatnonzero(~((at.pivot > 0) & (at.decrement <= fair)))):
            origin[far] = suggested(likelihood, data, far)
        return origin
    found = sprint(likelihood, data, rows, origin, near=CLOSE * size, far=fair)
    u = found.u + LAST_STEP * found.step
    if len(far := np.flatnonzero(~found.arrived)):
        found = sprint(likelihood, data, far, suggested(likelihood, data, far), near=CLOSE * size)
        put_rows(u, far, found.u + LAST_STEP * found.step)
    return likelihood.space.clip(u)


def _searched(likelihood: Likelihood, data: Named, rows: Array) -> Array:
    if likelihood.has_own_starts or (u := glimpsed(likelihood, data)) is None:
        return tuned(likelihood, data, rows, suggested(likelihood, data, rows))
    if len(lost := np.flatnonzero(~np.isfinite(likelihood.objective(data)(rows, u)))):
        u[lost] = suggested(likelihood, data, rows[lost])
    return u
