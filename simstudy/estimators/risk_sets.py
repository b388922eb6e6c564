"""Cox's partial likelihood for a batch of data sets, in time proportional to n.

Rows are sorted by stratum and falling time, with the events last among ties. A risk set is then a
running sum, and Efron's rule is that tied events each carry the mean of their risks.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.prepared import RUN
from simstudy.native.loops import compiled
from simstudy.numerics.driver import Batch

LARGEST = 150.0  # of the linear predictors whose exponentials need no new unit
CACHED_VALUES = 1 << 15

# Where a data set's running sums pause, from 0 to n, and what they are then multiplied by: 0 for
# a new stratum, or else the ratio of two units of risk.
Pauses = tuple[Array, Array]


@dataclass(frozen=True)
class RiskSets(Batch):
    """Sorted data sets. An offset or weights that they lack have no columns."""

    x: Array  # (R, p, n)
    events: Array  # (R, n) the weight of each event, and 0 for a censored row
    opens: Array  # (R, n) the row begins a stratum other than the first
    tied: Array  # (R, n) the row and the one before are events at one time
    offset: Array
    weights: Array

    def derivatives(self, rows: Array, points: Array) -> tuple[Array, Array, Array]:
        """The log partial likelihood (R,), its gradient (R, p) and the information (R, p, p)."""
        (count, size), given = points.shape, (self.x, self.events, self.tied)
        loglik, gradient = np.empty(count), np.empty((count, size))
        information, work = np.zeros((count, size, size)), np.empty((size + 1, self.x.shape[2]))
        for part, risks, pauses in self._risks(rows, points, loglik):
            totals, deaths = np.empty((2, *risks.shape))
            found = totals, deaths, gradient[part], information[part]
            _differentiate(rows[part], *given, risks, *pauses, work, *found)
            loglik[part] -= np.vecdot(deaths, np.log(totals, out=totals))
        return loglik, gradient, information

    def scores(self, points: Array) -> Array:
        """(R, p, n): each row's share of the gradient, as in Lin and Wei's sandwich."""
        count, _, n = self.x.shape
        rows, scores, work = np.arange(count), np.empty(self.x.shape), np.empty((4, n))
        for part, risks, pauses in self._risks(rows, points, np.empty(count)):
            _score(rows[part], self.x, self.events, self.tied, risks, *pauses, work, scores[part])
        return scores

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

    def _risks(
        self, rows: Array, points: Array, sums: Array
    ) -> Iterator[tuple[slice, Array, Pauses]]:
        """A few data sets at a time, for the cache. `sums` gets those of the events' predictors."""
        points, n = np.ascontiguousarray(points), self.x.shape[2]
        step = max(1, CACHED_VALUES // n)
        given = self.x, self.offset, self.events, self.opens, self.tied
        pauses = np.empty((step, n + 1), int), np.empty((step, n + 1))
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            risks = np.empty((len(rows[part]), n))
            _predict(rows[part], points[part], *given, risks, *pauses, sums[part])
            np.exp(risks, out=risks)
            if self.weights.size:
                risks *= self.weights[rows[part]]
            yield part, risks, pauses


@compiled
def _predict(
    rows: Array,
    points: Array,
    x: Array,
    offset: Array,
    events: Array,
    opens: Array,
    tied: Array,
    predictors: Array,
    places: Array,
    factors: Array,
    sums: Array,
) -> None:
    """Risks that could overflow are in units of a recent large one, alike for tied events."""
    _, size, n = x.shape
    for k in range(len(rows)):
        r, predictor, count = rows[k], predictors[k], 0
        predictor[:] = points[k, 0] * x[r, 0]
        for j in range(1, size):
            predictor += points[k, j] * x[r, j]
        if offset.shape[1]:
            predictor += offset[r]
        places[k, 0], factors[k, 0] = 0, 0
        if _holds_any(opens[r]) or predictor @ predictor > LARGEST * LARGEST:
            start, unit = 0, 0.0
            while start < n:
                stop, top = start + 1, predictor[start]
                while stop < n and tied[r, stop]:
                    stop, top = stop + 1, max(top, predictor[stop])
                is_first = start == 0 or opens[r, start]
                if is_first or top > unit + LARGEST:
                    count += start > 0
                    factors[k, count] = 0.0 if is_first else np.exp(unit - top)
                    places[k, count], unit = start, top
                predictor[start:stop] -= unit
                start = stop
        places[k, count + 1], sums[k] = n, events[r] @ predictor


@compiled
def _differentiate(
    rows: Array,
    x: Array,
    events: Array,
    tied: Array,
    risks: Array,
    places: Array,
    factors: Array,
    work: Array,
    totals: Array,
    deaths: Array,
    gradient: Array,
    information: Array,
) -> None:
    _, size, n = x.shape
    for k in range(len(rows)):
        r = rows[k]
        ties, pauses = tied[r, : n * _holds_any(tied[r])], (places[k], factors[k])
        means, expected = work, work[size]
        _sum_up(x[r], events[r], risks[k], ties, pauses, totals[k], deaths[k], means, expected)
        _sum_backward(expected, ties, pauses)
        expected *= risks[k]
        for j in range(size):
            gradient[k, j] = (events[r] - expected) @ x[r, j]
        for start in range(0, n, RUN):
            stop = start + RUN
            for j in range(size):
                for i in range(j + 1):
                    whole = (expected[start:stop] * x[r, j, start:stop]) @ x[r, i, start:stop]
                    part = (deaths[k, start:stop] * means[j, start:stop]) @ means[i, start:stop]
                    information[k, i, j] = information[k, j, i] = (
                        information[k, j, i] + whole - part
                    )


@compiled
def _score(
    rows: Array,
    x: Array,
    events: Array,
    tied: Array,
    risks: Array,
    places: Array,
    factors: Array,
    work: Array,
    scores: Array,
) -> None:
    totals, deaths, hazards, passed = work[0], work[1], work[2], work[3]
    for k in range(len(rows)):
        r, pauses, means = rows[k], (places[k], factors[k]), scores[k]
        _sum_up(x[r], events[r], risks[k], tied[r], pauses, totals, deaths, means, hazards)
        totals[:] = hazards
        _sum_backward(totals, tied[r], pauses)
        for j in range(len(means)):
            passed[:] = hazards * means[j]
            _sum_backward(passed, tied[r], pauses)
            _share(means[j], tied[r])
            scores[k, j] = events[r] * (x[r, j] - means[j]) - risks[k] * (x[r, j] * totals - passed)


def _sum_up(
    x: Array,
    events: Array,
    risks: Array,
    ties: Array,
    pauses: Pauses,
    totals: Array,
    deaths: Array,
    means: Array,
    hazards: Array,
) -> None:
    """Fills in each risk set's total, its events' weight, its means of x, and its hazard."""
    totals[:], deaths[:] = risks, events
    _share(deaths, ties)
    _sum_forward(totals, ties, pauses)
    hazards[:] = 1 / totals
    for j in range(len(x)):
        means[j] = risks * x[j]
        _sum_forward(means[j], ties, pauses)
        means[j] *= hazards
    hazards *= deaths


def _sum_forward(values: Array, ties: Array, pauses: Pauses) -> None:
    (places, factors), total, pause = pauses, 0.0, 0
    _share(values, ties)
    while places[pause] < len(values):
        total = _run_on(total * factors[pause], values, places[pause], places[pause + 1], 1)
        pause += 1


def _sum_backward(values: Array, ties: Array, pauses: Pauses) -> None:
    """For each row, the sum over the risk sets that hold it."""
    (places, factors), total, count = pauses, 0.0, 0
    while places[count] < len(values):
        count += 1
    for pause in range(count - 1, -1, -1):
        total = factors[pause] * _run_on(
            total, values, places[pause + 1] - 1, places[pause] - 1, -1
        )
    _share(values, ties)


def _run_on(total: float, values: Array, i: int, stop: int, way: int) -> float:
    """Running sums from i on. Each waits for the one before, so they go two at a time."""
    while way * (stop - i) > 1:
        first, second = values[i], values[i + way]
        values[i], total = total + first, total + (first + second)
        values[i + way], i = total, i + 2 * way
    if i != stop:
        values[i] = total = total + values[i]
    return total


def _share(values: Array, ties: Array) -> None:
    """Each tied event gets the mean of its group. Without ties, `ties` may be empty."""
    start = 0
    while start < len(ties):
        stop = start + 1
        while stop < len(ties) and ties[stop]:
            stop += 1
        if stop > start + 1:
            values[start:stop] = values[start:stop].sum() / (stop - start)
        start = stop


def _holds_any(flags: Array) -> int:
    found = 0
    for i in range(len(flags)):
        found |= flags[i]
    return found
