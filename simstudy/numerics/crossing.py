"""Confidence limits as the places where a signed root, such as a likelihood ratio's, reaches ±z.

Each limit is a *track* that walks out from its estimate, on the parameter's unconstrained scale.
All tracks step together, and none depends on another.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.driver import RUNNING, Batch, iterate
from simstudy.numerics.space import Space
from simstudy.records import Status

# (tracks, values) → the root at each value. It rises with the value, and is NaN where it is lost.
Root = Callable[[Array, Array], Array]

LONGEST_BOUNDED_STEP = 3.0  # in logs or logits
LEVEL = 1e-4  # a squared root that changes by less in a long step has reached its limit
FADING = 5  # so has one whose change is so many times less than the last, itself, and its gap
CLOSE, ACCURACY = 1e-4, 1e-7  # of the root: at the last point, and where interpolation then leads
FAR = 4  # standard errors
MOST_STEPS, MOST_RETREATS = 200, 8
LINE = Real()


def limits(
    root: Root,
    estimate: Array,
    se: Array,
    z: float,
    domain: Interval = LINE,
    at_estimate: Array | float = 0.0,
    fades: bool = False,
) -> tuple[Array, Array]:
    """Where the root of each of M problems first reaches −z and z.

    Track k seeks the lower limit of problem k, and track M + k the upper. `se` only guides the
    steps. A limit is the end of the domain if the root never gets there, and NaN if it is lost.
    A root that `fades`, as a score's does, won't rise again once it has turned far out.
    """
    count = len(estimate)
    start, se, at_start = (
        np.tile(np.broadcast_to(x, count), 2) for x in (estimate, se, at_estimate)
    )
    found = crossings(root, start, se, np.repeat([-z, z], count), domain, at_start, fades)
    return found[:count], found[count:]


def crossings(
    root: Root, start: Array, se: Array, goal: Array, domain: Interval, at_start: Array, fades: bool
) -> Array:
    """As `limits`, for tracks that each have a start and a goal of their own."""
    line = Space({"t": Interval(domain.low, domain.high)}, {})
    origin, gap = line.unconstrain(start[:, None]), goal - at_start
    unit = se / np.abs(line.jacobian(origin)[:, 0, 0])
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    search = _Search(root, line, origin[:, 0], np.where(gap < 0, -1, 1), goal, unit, fades)
    outcome = iterate(search.start(-np.abs(gap)), search.step, lambda w: w.status, MOST_STEPS)
    walk = outcome.state
    found = search.values(walk.track, walk.next)
    found[outcome.status == Status.ITERATION_LIMIT] = np.nan
    ends = np.where(search.side > 0, domain.high, domain.low)
    # One that is still inside after all its steps has been going round, as an angle does.
    goes_round = (outcome.iterations == MOST_STEPS) & (walk.outer == np.inf)
    goes_round &= walk.inner > FAR * FAR * unit
    return np.where((outcome.status == Status.BOUNDARY) | goes_round, ends, found)


@dataclass
class _Walk(Batch):
    """Places are distances from the estimate. The *excess* is below 0 inside the interval."""

    track: Array
    places: Array  # (M, 3) the last three, the latest last
    excesses: Array  # (M, 3)
    inner: Array  # the furthest place known to be inside
    outer: Array  # the nearest known to be outside, or ∞
    next: Array  # the place to try, and at the end the limit
    first: Array  # the squared root after the first step, which from a lower mode is not near 0
    change: Array  # of the squared root, in the last step
    level_steps: Array  # in a row
    levelled_at: Array  # the excess after the last of all such steps, or NaN
    retreats: Array
    status: Array  # BOUNDARY if there is no limit, ITERATION_LIMIT if the root is lost


@dataclass(frozen=True)
class _Search:
    """Its arrays are by track."""

    root: Root
    line: Space
    origin: Array
    side: Array
    goal: Array
    unit: Array  # about a standard error
    fades: bool

    @property
    def longest(self) -> float:
        return LONGEST_BOUNDED_STEP if self.line.bounded[0] else np.inf

    def values(self, tracks: Array, places: Array) -> Array:
        return self.line.constrain((self.origin[tracks] + self.side[tracks] * places)[:, None])[
            :, 0
        ]

    def start(self, excess: Array) -> _Walk:
        """The first try is Wald's limit. A point just behind the estimate stands for its slope."""
        count, room = len(excess), self.line.edge[0] - self.side * self.origin
        from_edge = np.abs(self.origin) == self.line.edge[0]
        behind = np.where(from_edge, np.nan, -1e-3)
        nothing = np.full(count, np.nan)
        first = np.where(from_edge, self.longest, np.minimum(-excess * self.unit, self.longest))
        rules = [np.isnan(excess + self.origin), room <= 0, excess > -ACCURACY]
        return _Walk(
            track=np.arange(count),
            places=np.column_stack([nothing, behind * self.unit, np.zeros(count)]),
            excesses=np.column_stack([nothing, excess + behind, excess]),
            inner=np.zeros(count),
            outer=np.full(count, np.inf),
            next=np.minimum(first, room),
            first=nothing.copy(),
            change=np.zeros(count),
            level_steps=np.zeros(count, int),
            levelled_at=nothing.copy(),
            retreats=np.zeros(count, int),
            status=np.select(
                rules, [Status.ITERATION_LIMIT, Status.BOUNDARY, Status.CONVERGED], RUNNING
            ),
        )

    def step(self, walk: _Walk) -> _Walk:
        tracks = walk.track
        roots = self.root(tracks, self.values(tracks, walk.next))
        excess = (self.side[tracks] * (roots - self.goal[tracks])).clip(-50, 50)
        lost = np.flatnonzero(np.isnan(excess))
        new, back = self._advanced(walk, excess), walk.take(lost)
        back.next = back.inner + (back.next - back.inner) / 3
        back.retreats += 1
        back.status[back.retreats > MOST_RETREATS] = Status.ITERATION_LIMIT
        has_stayed = FADING * (back.excesses[:, 2] - back.levelled_at) < -back.levelled_at
        back.status[has_stayed & (back.outer == np.inf)] = Status.BOUNDARY
        if self.fades:  # it has all but stopped rising where it can no longer be computed
            earlier, slope = (np.diff(back.excesses) / np.diff(back.places)).T
            is_spent = (slope < np.maximum(earlier / 2, 0)) & (
                back.excesses[:, 2] < -slope * back.inner
            )
            is_far = (back.outer == np.inf) & (back.inner > FAR * self.unit[back.track])
            back.status[is_spent & is_far] = Status.BOUNDARY
        new.put(lost, back)
        return new

    def _advanced(self, walk: _Walk, excess: Array) -> _Walk:
        tracks, here, before = walk.track, walk.next, walk.excesses[:, 2]
        places = np.column_stack([walk.places[:, 1:], here])
        excesses = np.column_stack([walk.excesses[:, 1:], excess])
        inside = excess < 0
        inner, outer = np.where(inside, here, walk.inner), np.where(inside, walk.outer, here)
        is_open, stride = outer == np.inf, here - walk.inner
        room = self.line.edge[0] - self.side[tracks] * self.origin[tracks]
        furthest = np.minimum(here + np.minimum(2 * stride, self.longest), room)

        curved, straight = _interpolated(places, excesses)
        reach = np.where(is_open, furthest, outer)
        guess = np.where((inner <= curved) & (curved <= reach), curved, straight)
        fits = (inner <= guess) & (guess <= reach)
        # The first step may well overshoot by more than the way that it had to go.
        gains = is_open | (walk.outer == np.inf) | (np.abs(excess) < np.abs(before) / 2)
        safe = np.where(is_open, furthest, (inner + outer) / 2)

        # The error of the next guess is about the product of the last three.
        left = np.abs(excess) * np.fmin(np.abs(excesses[:, :2]), 1).prod(axis=1)
        arrived = (np.abs(excess) < CLOSE) & (left < ACCURACY) & fits
        is_there = (np.abs(excess) < ACCURACY / 10) | (outer - inner < 1e-10 * here)

        # Far out, rounding in a user's formula would pass for a fall of the likelihood.
        # Near the top it is level on the way off a plateau too, but then its changes grow.
        goal = self.side[tracks] * self.goal[tracks]
        square = (excess + goal) ** 2
        change = np.abs(square - (before + goal) ** 2)
        from_edge = np.abs(self.origin[tracks]) == self.line.edge[0]
        first = np.where(np.isnan(walk.first), square, walk.first)
        has_risen = square - first * from_edge > 100 * LEVEL
        settling = has_risen | ((change < walk.change + 1e-9) & ~from_edge)
        is_long = stride > 0.99 * np.minimum(FAR * self.unit[tracks], self.longest)
        is_level = ((change < LEVEL) & settling) | (self.fades & (excess < before))
        # Rounding may keep the later changes from shrinking further.
        shrinks = (FADING * change < walk.change) | ((walk.level_steps > 0) & (change < 10 * LEVEL))
        is_level |= shrinks & (FADING * change < np.minimum(square, goal**2 - square)) & ~from_edge
        level_steps = (walk.level_steps + 1) * (is_level & is_long)
        endless = is_open & ((here >= room) | (level_steps == 3))

        status = np.select(
            [arrived | is_there, endless], [Status.CONVERGED, Status.BOUNDARY], RUNNING
        )
        following = np.select([arrived, is_there, fits & gains], [guess, here, guess], safe)
        return _Walk(
            tracks, places, excesses, inner, outer, following, first, change, level_steps,
            np.where(level_steps > 0, excess, walk.levelled_at), walk.retreats, status,
        )  # fmt: skip


def _interpolated(places: Array, excesses: Array) -> tuple[Array, Array]:
    """Where the excess is 0, by the parabola through three points and the line through two."""
    with np.errstate(all="ignore"):
        older, newer = (np.diff(places) / np.diff(excesses)).T
        first, second, last = excesses.T
        straight = places[:, 2] - last * newer
        return straight + last * second * (newer - older) / (last - first), straight
