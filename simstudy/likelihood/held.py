"""A likelihood with some parameters held, each data set's at values of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.further import around
from simstudy.likelihood.maxima import ROUGHLY, Ends, same_height
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.exact import Exact
from simstudy.likelihood.sprints import sprint
from simstudy.likelihood.starts import starts
from simstudy.numerics.domains import Simplex
from simstudy.numerics.driver import Batch
from simstudy.numerics.space import Space
from simstudy.records import Status

# (likelihood, data, rows, start) → the ends of the climbs, as an estimator's `climb` gives them
Climb = Callable[[Likelihood, Named, Array, Array], Ends]

NEAR_START, SETTLED = 1.0, 3e-6  # squared distances from the maximum, in standard errors
SAFE_DRIFT = 6.0  # in logs or logits
VALUES = "held values"  # (R, 1, k): they travel with the data, which climbs cut and reorder


@dataclass
class HeldMaxima(Batch):
    theta: Array  # (R, p) with the held values
    loglik: Array  # NaN after a climb into a pole
    complete: Array  # if not, `loglik` only bounds the maximum from below
    ran_off: Array  # towards an open edge, where the likelihood levels off


def held_maximum(
    likelihood: Likelihood,
    data: Named,
    rows: Array,
    places: Sequence[int],
    values: Array,
    start: Array,
    climb: Climb,
    insist: Array,
    explored: Array | None = None,
) -> HeldMaxima:
    """Climb from `start` (R, p) with the parameters at `places` held at `values` (R, k).

    Where the data are then impossible there is no climb, unless it is to `insist` on another start.
    Given further starts to be `explored`, which may be NaN, it climbs from around that maximum too.
    """
    space, theta = likelihood.space, np.array(start, float)
    theta[:, places] = values
    values = space.computable(theta)[:, places]
    if len(places) == space.size:
        return HeldMaxima(values[:, np.argsort(places)], *_as_given(likelihood, data, rows, theta))
    holding = _Holding(space, places)
    held = _Held(
        likelihood.model,
        holding.rest,
        likelihood.smooth,
        likelihood.fixed_support,
        one_mode=likelihood.one_mode,
        parts=(likelihood, holding),
    )
    centring = centred(held, Named(**vars(take(data, rows)), **{VALUES: values[:, None]}))
    u = centring.inward(held.space.unconstrain(holding.free_part(start)))
    loglik, complete = np.full(len(u), np.nan), np.ones(len(u), bool)
    if held.regular and held.exact(centring.data):
        _settle(held, centring.data, u, loglik)
    hard = np.flatnonzero(np.isnan(loglik))
    heights = held.objective(centring.data)(hard, u[hard]) if len(hard) else np.empty(0)
    is_possible = np.isfinite(heights)
    is_wanted = is_possible | insist[hard] | ~(np.abs(u[hard]) < held.space.edge).all(axis=1)
    if len(blocked := hard[~is_possible & insist[hard]]):
        pushed = holding.free_part(_in_order(space, start, places, values))
        u[blocked] = centring.inward(held.space.unconstrain(pushed))[blocked]
    complete[hard], ran_off = False, np.zeros(len(u), bool)
    if len(hard := hard[is_wanted]):
        end = _climbed(held, take(centring.data, hard), u[hard], climb)
        ran_off[hard] = end.status == Status.NO_MAXIMUM
        u[hard], loglik[hard] = end.u, np.where(end.pole, np.nan, end.loglik)
        is_over = (end.status != Status.ITERATION_LIMIT) | (end.loglik == -np.inf)
        complete[hard] = is_over & ~end.pole
    if explored is not None:
        also = centring.inward(held.space.unconstrain(holding.free_part(explored)))
        found = _highest_around(held, centring.data, u, also, climb)
        better = np.flatnonzero((found.loglik > loglik + ROUGHLY) & ~found.pole)
        u[better], loglik[better], complete[better] = found.u[better], found.loglik[better], True
    theta = holding.whole(held.space.snapped(centring.outward(u)), values)
    return HeldMaxima(theta, loglik, complete, ran_off)


def _settle(held: Likelihood, data: Named, u: Array, loglik: Array) -> None:
    """Fills in the maxima that a sprint reaches, as most do from a near start."""
    rows = np.flatnonzero((np.abs(u) < held.space.edge).all(axis=1))
    found = sprint(held, data, rows, u[rows], near=SETTLED, far=NEAR_START)
    # On the way to an edge the decrement is small too, but the steps stay long.
    at = np.flatnonzero(
        found.arrived & (np.abs(found.step) * held.space.bounded < 0.01).all(axis=1)
    )
    u[rows[at]], loglik[rows[at]] = found.u[at] + found.step[at], found.loglik[at]


def _highest_around(held: Likelihood, data: Named, u: Array, also: Array, climb: Climb) -> Ends:
    count, space = len(u), held.space
    points = np.concatenate([*around(held, data, u), also])
    ends = Ends.none(len(points), space.size)
    given = np.flatnonzero((np.abs(points) < space.edge).all(axis=1))
    end = climb(held, data, rows := given % count, points[given])
    ends.put(given, _clear_of_rounding(held, data, rows, u[rows], end))
    return ends.highest(count)


def _clear_of_rounding(held: Likelihood, data: Named, rows: Array, start: Array, end: Ends) -> Ends:
    """Towards an edge a formula may lose its digits, and a climb then gathers its errors."""
    space, objective = held.space, held.objective(data)
    inside = space.bounded & ~space.on_closed_edge(end.u)

    def noisy(which: Array) -> Array:
        steps = 1e-5 * inside[which]
        heights = [objective(rows[which], end.u[which] + k * steps) for k in range(-2, 3)]
        return np.asarray(which[~(np.abs(np.diff(heights, 2, axis=0)) < ROUGHLY / 10).all(axis=0)])

    if len(back := noisy(np.arange(len(rows)))):
        nearer = start + np.clip(end.u - start, -SAFE_DRIFT, SAFE_DRIFT)
        end.u[back] = np.where(inside, nearer, end.u)[back]
        end.loglik[back] = objective(rows[back], end.u[back])
        end.loglik[noisy(back)] = -np.inf
    return end


def _in_order(space: Space, start: Array, places: Sequence[int], values: Array) -> Array:
    """A held value pushes ahead those that it would pass, as thresholds must keep their order."""
    start = start.copy()
    for j, value in zip(places, values.T[:, :, None], strict=True):
        way = value - start[:, [j]]
        shares = (start - start[:, [j]]) / way
        is_passed = (shares > 0) & (shares <= 1) & ~space.bounded & ~space.bounded[j]
        room = np.where(shares > 1, shares - 1, 1).min(axis=1, keepdims=True, initial=1)
        start = np.where(is_passed, value + way * shares * room / 2, start)
    return start


def _climbed(held: Likelihood, data: Named, u: Array, climb: Climb) -> Ends:
    each = np.arange(len(u))
    outside = ~(np.abs(u) < held.space.edge)  # a climb that starts on an edge stays there
    outside |= ~np.isfinite(held.objective(data)(each, u))[:, None]  # or in no support
    if len(again := np.flatnonzero(outside.any(axis=1))):
        u[again] = np.where(outside[again], starts(held, take(data, again), 1)[0], u[again])
    end = climb(held, data, each, u)
    # Rounding may stall a climb on its way to an edge. It is over if its last stretch was level.
    drift = (end.u - u) * held.space.bounded
    is_far = np.abs(drift) > SAFE_DRIFT
    is_stalled = np.isin(end.status, (Status.ITERATION_LIMIT, Status.SINGULAR))
    if len(far := np.flatnonzero(is_stalled & is_far.any(axis=1))):
        before = held.objective(data)(far, (end.u - is_far * np.sign(drift))[far])
        end.status[far[same_height(before, end.loglik[far], ROUGHLY)]] = Status.NO_MAXIMUM
    return end


def _as_given(likelihood: Likelihood, data: Named, rows: Array, theta: Array) -> list[Array]:
    loglik = likelihood.loglik(data, likelihood.space.computable(theta), rows)
    return [loglik, np.ones(len(rows), bool), np.zeros(len(rows), bool)]


@dataclass(frozen=True)
class _Holding:
    """The free elements of a simplex are taken as shares of what its held ones leave."""

    space: Space
    places: Sequence[int]

    @cached_property
    def free(self) -> Array:
        return np.delete(np.arange(self.space.size), self.places)

    @cached_property
    def rest(self) -> Space:
        return self.space.holding({self.space.names[j]: 0.0 for j in self.places})

    @cached_property
    def siblings(self) -> Array:
        """(k, p − k): which free parameters share a simplex with each held one."""
        space = self.space
        owner = {name: key for key, names in space.elements.items() for name in names}
        keys = np.array([owner[name] for name in space.names])
        in_simplex = np.array([isinstance(space.domains[key], Simplex) for key in keys])
        return np.asarray((keys[self.places, None] == keys[self.free]) & in_simplex[self.free])

    def shares(self, values: Array) -> Array:
        """(R, p − k): the derivative of each free parameter by its stand-in."""
        shares = np.ones((len(values), len(self.free)))
        for k, j in zip(*np.nonzero(self.siblings), strict=True):
            shares[:, j] -= values[:, k] / self.space.high[self.free[j]]
        return np.where(shares < -1e-12, np.nan, np.maximum(shares, 0))

    def free_part(self, theta: Array) -> Array:
        return np.asarray(theta[:, self.free] / self.shares(theta[:, self.places]))

    def whole(self, free: Array, values: Array) -> Array:
        theta = np.empty((len(values), self.space.size))
        theta[:, self.free] = free * self.shares(values) if self.siblings.any() else free
        theta[:, self.places] = values
        return theta


@dataclass(frozen=True, kw_only=True)
class _Held(Likelihood):
    """Its `space` has the free parameters, and its data have the array VALUES."""

    parts: tuple[Likelihood, _Holding]

    def offers(self, formula: str) -> bool:
        return False

    def provider(self, data: Named) -> Differences:
        whole, holding = self.parts
        source = whole.provider(_without_values(data))
        return (_Slopes if source.exact else _Values)(self.model, self.space, source, holding)


def _without_values(data: Named) -> Named:
    return Named(**{name: array for name, array in vars(data).items() if name != VALUES})


def _values(data: Named, rows: Array | None) -> Array:
    values: Array = vars(data)[VALUES][:, 0]
    return values if rows is None else values[rows]


@dataclass(frozen=True)
class _Values(Differences):
    source: Differences
    holding: _Holding

    def _whole(
        self, data: Named, theta: Array, rows: Array | None
    ) -> tuple[Named, Array, Array | None]:
        return _without_values(data), self.holding.whole(theta, _values(data, rows)), rows

    def logpdf(self, data: Named, theta: Array) -> Array:
        return self.source.logpdf(*self._whole(data, theta, None)[:2])

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        return self.source.loglik(*self._whole(data, theta, rows))

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return self.source.impossible(*self._whole(data, theta, rows))


@dataclass(frozen=True)
class _Slopes(Exact, _Values):
    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        loglik, gradient = self.source.gradient(*self._whole(data, theta, rows))
        return loglik, self._free(gradient, _values(data, rows))

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        loglik, *derivatives = self.source.hessian(*self._whole(data, theta, rows))
        gradient, hessian = (self._free(each, _values(data, rows)) for each in derivatives)
        return loglik, gradient, hessian

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        assert isinstance(self.source, Exact)
        products = self.source.products(*self._whole(data, theta, rows))
        return self._free(products, _values(data, rows))

    def _free(self, derivatives: Array, values: Array) -> Array:
        for axis in range(1, derivatives.ndim):
            derivatives = derivatives.take(self.holding.free, axis)
        if self.holding.siblings.any():
            shares = self.holding.shares(values)
            derivatives *= shares if derivatives.ndim == 2 else shares[:, None] * shares[..., None]
        return derivatives
