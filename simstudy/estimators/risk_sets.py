"""Cox's partial likelihood for a batch of data sets, in time proportional to n.

Rows are sorted by stratum and falling time, with the events last among ties. A risk set is then a
running sum, and Efron's rule is that tied events each carry the mean of their risks.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.native.loops import compiled
from simstudy.numerics.driver import Batch
from simstudy.numerics.linalg import inverse, product, transposed

SAME_TIME = 1e-13  # relative: times that differ only by the rounding of a subtraction are tied
LARGEST = 150  # of the linear predictors whose exponentials need no scale


def risk_order(time: Array, event: Array, strata: Array | None) -> tuple[Array, Array, Array]:
    """Flat indices that sort (R, n) arrays; where strata open; which events tie with the last."""
    count, n = time.shape
    starts = np.arange(count)[:, None] * n
    order, falling = _falling(time)
    opens = np.zeros(time.shape, bool)
    if strata is not None:
        order = order.take(np.argsort(strata.take(order), axis=1, kind="stable") + starts)
        strata, falling = strata.take(order), time.take(order)
        opens[:, 1:] = strata[:, 1:] != strata[:, :-1]
    event, same = event.take(order), np.zeros(time.shape, bool)
    same[:, 1:] = falling[:, :-1] - falling[:, 1:] <= SAME_TIME * np.abs(falling[:, 1:])
    same &= ~opens
    if len(mixed := np.flatnonzero((same[:, 1:] & event[:, :-1] & ~event[:, 1:]).any(axis=1))):
        ranks = 2 * (~same[mixed]).cumsum(axis=1) + event[mixed]
        again = np.argsort(ranks, axis=1, kind="stable") + starts[mixed]
        order[mixed], event[mixed] = order.take(again), event.take(again)
    same[:, 1:] &= event[:, :-1]
    return order, opens, same


def _falling(time: Array) -> tuple[Array, Array]:
    """Flat indices that sort each row, and the sorted times.

    `sort` is four times as quick as `argsort`, so each time carries its place in its last bits.
    """
    time, (count, n) = np.ascontiguousarray(time, float), time.shape
    starts, spare = np.arange(count)[:, None] * n, (1 << n.bit_length()) - 1
    order = time.view(np.int64) | spare
    order ^= ~np.arange(n)  # turns the other bits over, for a falling order
    order.sort(axis=1)
    order &= spare
    order += starts
    falling = time.take(order)
    # Those bits may have told two times apart, and negative times come in the wrong order.
    if len(rows := np.flatnonzero((falling[:, :-1] < falling[:, 1:]).any(axis=1))):
        again = np.argsort(-falling[rows], axis=1, kind="stable") + starts[rows]
        order[rows], falling[rows] = order.take(again), falling.take(again)
    return order, falling


@dataclass(frozen=True)
class RiskSets(Batch):
    """Sorted data sets. An offset or weights that they lack have no columns."""

    x: Array  # (R, p, n)
    events: Array  # (R, n) the weight of each event, and 0 for a censored row
    opens: Array  # (R, n) the row begins a stratum other than the first
    tied: Array  # (R, n) the row and the one before are events at one time
    offset: Array
    weights: Array

    def predictor(self, point: Array) -> Array:
        if self.x.shape[1] == 1:  # matmul has no quick kernel for this
            return np.asarray(point * self.x[:, 0])
        return np.asarray((point[:, None] @ self.x)[:, 0])

    def first_step(self) -> Array:
        """Newton's from 0, as if no times were tied. Risk sets are then mere counts, and cheap.

        It is 0 where strata, an offset or weights make them more than that.
        """
        if self.offset.size or self.weights.size:
            return np.zeros(self.x.shape[:2])
        shares = 1 / np.arange(1, self.x.shape[2] + 1)
        hazards, sums = self.events * shares, running_sums(self.x)
        expected = running_sums(hazards, backward=True)
        gradient = np.vecdot(self.x, (self.events - expected)[:, None])
        hazards *= shares
        information = (self.x * expected[:, None]) @ transposed(self.x)
        information -= (sums * hazards[:, None]) @ transposed(sums)
        step = product(inverse(information)[0], gradient[:, :, None])[:, :, 0]
        return np.where(self.opens.any(axis=1, keepdims=True), 0, step)

    def derivatives(self, point: Array) -> tuple[Array, Array, Array]:
        """The log partial likelihood (R,), its gradient (R, p) and the information (R, p, p)."""
        at = _Sums(self, point)
        loglik = np.vecdot(self.events, at.predictor)
        loglik -= np.vecdot(at.deaths, np.log(at.totals, out=at.totals))
        expected = at.backward(at.hazards)
        expected *= at.risks
        work = self.x * expected[:, None]
        information = work @ transposed(self.x)
        information -= np.multiply(at.means, at.deaths[:, None], out=work) @ transposed(at.means)
        gradient = np.vecdot(self.x, np.subtract(self.events, expected, out=expected)[:, None])
        return loglik, gradient, information

    def scores(self, point: Array) -> Array:
        """(R, p, n): each row's share of the gradient, as in Lin and Wei's sandwich."""
        at = _Sums(self, point)
        own = self.events[:, None] * (self.x - at.shared(at.means))
        passed = at.backward(at.hazards[:, None] * at.means)
        exposure = self.x * at.backward(at.hazards)[:, None] - passed
        return np.asarray(own - at.risks[:, None] * exposure)

    def gaps(self, x: Array) -> Array:
        """(R, p, 2n): differences of x. The likelihood rises along v if none falls with it.

        Each row is compared with the next event in its stratum, and tied events both ways.
        """
        n = x.shape[2]
        places = np.where(self.events > 0, np.arange(n), n - 1)
        following = np.full(places.shape, n - 1)
        following[:, :-1] = np.minimum.accumulate(places[:, :0:-1], axis=1)[:, ::-1]
        strata = self.opens.cumsum(axis=1)
        counts = np.take_along_axis(strata, following, 1) == strata
        counts &= np.take_along_axis(self.events, following, 1) > 0
        onward = (np.take_along_axis(x, following[:, None], 2) - x) * counts[:, None]
        return np.concatenate([onward, (np.roll(x, 1, axis=2) - x) * self.tied[:, None]], axis=2)


class _Sums:
    """The risk sets at one point. Risks that could overflow are in units of the largest so far."""

    def __init__(self, sets: RiskSets, point: Array) -> None:
        self._has_ties = sets.tied.any()
        if self._has_ties:
            members = sets.tied.copy()
            members[:, :-1] |= sets.tied[:, 1:]
            self._members = np.flatnonzero(members)
            self._groups = np.flatnonzero(~sets.tied.take(self._members))
            self._sizes = np.diff(self._groups, append=len(self._members))

        predictor = sets.predictor(point)
        if sets.offset.size:
            predictor += sets.offset
        # One running sum serves a data set, unless it has strata or risks beyond all proportion.
        is_slow = np.asarray(sets.opens.any(axis=1))
        if len(large := np.flatnonzero(np.vecdot(predictor, predictor) > LARGEST**2)):
            is_slow[large] |= np.abs(predictor[large]).max(axis=1) > LARGEST
        self._slow = np.flatnonzero(is_slow)
        if len(self._slow):
            opens = sets.opens[self._slow]
            scale = _running_top(predictor[self._slow], opens, sets.tied[self._slow])
            predictor[self._slow] -= scale
            self._decay = np.exp(np.where(opens, -np.inf, -np.diff(scale, prepend=scale[:, :1])))
        self.predictor, self.risks = predictor, np.exp(predictor)
        if sets.weights.size:
            self.risks *= sets.weights
        self.deaths = self.shared(sets.events) if sets.weights.size else sets.events
        self.totals = self._forward(self.risks)
        self.means = self._forward(sets.x * self.risks[:, None])
        shares = 1 / self.totals
        self.means *= shares[:, None]
        self.hazards = np.multiply(shares, self.deaths, out=shares)

    def shared(self, values: Array) -> Array:
        """Each tied event gets the mean of its group."""
        if self._has_ties:
            values = values.copy()
            rows, places = np.divmod(self._members, values.shape[-1])
            own = np.moveaxis(values, -1, 1)
            means = (np.add.reduceat(own[rows, places], self._groups).T / self._sizes).T
            own[rows, places] = means.repeat(self._sizes, axis=0)
        return values

    def _forward(self, values: Array) -> Array:
        return self._summed(self.shared(values), 1)

    def backward(self, values: Array) -> Array:
        """For each row, the sum over the risk sets that hold it."""
        return self.shared(self._summed(values, -1))

    def _summed(self, values: Array, way: int) -> Array:
        sums = running_sums(values, backward=way < 0)
        if len(self._slow):
            decay = self._decay if way > 0 else np.roll(self._decay, -1, axis=1)[:, ::-1]
            sums[self._slow] = _decaying_sums(values[self._slow, ..., ::way], decay)[..., ::way]
        return sums


def _running_top(predictor: Array, opens: Array, tied: Array) -> Array:
    """About the largest value in each row's risk set, and alike for tied events."""
    steps = opens.cumsum(axis=1) * (1 + np.ceil(np.ptp(predictor, axis=1, keepdims=True)))
    top = np.maximum.accumulate(predictor + steps, axis=1)
    top[:, :-1][tied[:, 1:]] = np.inf
    return np.asarray(np.minimum.accumulate(top[:, ::-1], axis=1)[:, ::-1] - steps)


def _decaying_sums(values: Array, decay: Array) -> Array:
    """s[i] = decay[i]·s[i − 1] + values[i], by doubling. Nothing is subtracted, so nothing lost."""
    sums, reach = values.copy(), 1
    decay = (decay if values.ndim == 2 else decay[:, None]).copy()
    while reach < sums.shape[-1] and decay[..., reach:].any():
        sums[..., reach:] += decay[..., reach:] * sums[..., :-reach]
        decay[..., reach:] = decay[..., reach:] * decay[..., :-reach]
        reach *= 2
    return sums


def running_sums(values: Array, backward: bool = False) -> Array:
    sums = np.array(values, float, order="C")
    _accumulate(sums.reshape(-1, sums.shape[-1]), backward)
    return sums


@compiled
def _accumulate(sums: Array, backward: bool) -> None:
    count, n = sums.shape
    for r in range(count):
        total = 0.0
        for i in range(n):
            place = n - 1 - i if backward else i
            total += sums[r, place]
            sums[r, place] = total
