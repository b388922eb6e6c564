"""Cox's partial likelihood for a batch of data sets, in time proportional to n.

Rows are sorted by stratum and falling time, with the events last among ties. A risk set is then a
running sum, and Efron's rule is that tied events each carry the mean of their risks.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.prepared import RUN
from simstudy.native.loops import compiled
from simstudy.numerics.driver import Batch

LARGEST = 150.0  # of the linear predictors whose exponentials need no new unit

OneSet = tuple[Array, Array, Array, Array, Array, Array]  # a row of each field of `RiskSets`
# Where a data set's running sums pause, from 0 to n, and what they are then multiplied by: 0 for
# a new stratum, or else the ratio of two units of risk.
Pauses = tuple[Array, Array]
# By row: its risk, and its risk set's total, events' weight, hazard and means of x. And the pauses.
Sums = tuple[Array, Array, Array, Array, Array, Pauses]


@dataclass(frozen=True)
class RiskSets(Batch):
    """Sorted data sets. An offset or weights that they lack have no columns."""

    x: Array  # (R, p, n)
    events: Array  # (R, n) the weight of each event, and 0 for a censored row
    opens: Array  # (R, n) the row begins a stratum other than the first
    tied: Array  # (R, n) the row and the one before are events at one time
    offset: Array
    weights: Array

    def scores(self, points: Array) -> Array:
        """(R, p, n): each row's share of the gradient, as in Lin and Wei's sandwich."""
        scores = np.empty(self.x.shape)
        sets = self.x, self.events, self.opens, self.tied, self.offset, self.weights
        _score(*sets, np.ascontiguousarray(points), scores)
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


def one_set(sets: OneSet, r: int) -> OneSet:
    """Marks that no row has are left empty, which spares the loops over them."""
    x, events, opens, tied, offset, weights = sets
    n = x.shape[2]
    marks = opens[r, : n * _holds_any(opens[r])], tied[r, : n * _holds_any(tied[r])]
    return x[r], events[r], marks[0], marks[1], offset[r], weights[r]


def room_for_sums(size: int, n: int) -> Sums:
    pauses = np.empty(n + 1, int), np.empty(n + 1)
    return np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty((size, n)), pauses


def differentiate(
    one: OneSet, point: Array, sums: Sums, gradient: Array, information: Array
) -> float:
    """Fills in those two, and gives the log partial likelihood."""
    x, events, tied = one[0], one[1], one[3]
    risks, totals, deaths, expected, means, pauses = sums
    predicted = _sum_up(one, point, sums)
    _sum_backward(expected, tied, pauses)
    expected *= risks
    for j in range(len(x)):
        gradient[j], information[j] = (events - expected) @ x[j], 0
    for start in range(0, len(events), RUN):
        stop = start + RUN
        for j in range(len(x)):
            for k in range(j + 1):
                information[j, k] += (expected[start:stop] * x[j, start:stop]) @ x[k, start:stop]
                part = (deaths[start:stop] * means[j, start:stop]) @ means[k, start:stop]
                information[j, k] = information[k, j] = information[j, k] - part
    return float(predicted - deaths @ np.log(totals, out=totals))


@compiled
def _score(
    x: Array,
    events: Array,
    opens: Array,
    tied: Array,
    offset: Array,
    weights: Array,
    points: Array,
    scores: Array,
) -> None:
    count, size, n = x.shape
    sums, passed = room_for_sums(size, n), np.empty(n)
    risks, exposures, hazards, means, pauses = sums[0], sums[1], sums[3], sums[4], sums[5]
    for r in range(count):
        one = one_set((x, events, opens, tied, offset, weights), r)
        _sum_up(one, points[r], sums)
        exposures[:] = hazards
        _sum_backward(exposures, tied[r], pauses)
        for j in range(size):
            passed[:] = hazards * means[j]
            _sum_backward(passed, tied[r], pauses)
            _share(means[j], tied[r])
            scores[r, j] = events[r] * (x[r, j] - means[j]) - risks * (x[r, j] * exposures - passed)


def _sum_up(one: OneSet, point: Array, sums: Sums) -> float:
    """Also gives the sum of the events' linear predictors."""
    x, events, opens, tied, offset, weights = one
    risks, totals, deaths, hazards, means, pauses = sums
    risks[:] = point[0] * x[0]
    for j in range(1, len(x)):
        risks += point[j] * x[j]
    if len(offset):
        risks += offset
    _find_pauses(risks, opens, tied, pauses)
    predicted = events @ risks
    np.exp(risks, out=risks)
    if len(weights):
        risks *= weights
    totals[:], deaths[:] = risks, events
    _share(deaths, tied)
    _sum_forward(totals, tied, pauses)
    hazards[:] = 1 / totals
    for j in range(len(x)):
        means[j] = risks * x[j]
        _sum_forward(means[j], tied, pauses)
        means[j] *= hazards
    hazards *= deaths
    return float(predicted)


def _find_pauses(predictor: Array, opens: Array, tied: Array, pauses: Pauses) -> None:
    """Risks that could overflow are put in units of a recent large one, alike for tied events."""
    (places, factors), count = pauses, 0
    places[0], factors[0] = 0, 0
    if len(opens) or predictor @ predictor > LARGEST * LARGEST:
        start, unit = 0, 0.0
        while start < len(predictor):
            stop, top = start + 1, predictor[start]
            while stop < len(tied) and tied[stop]:
                stop, top = stop + 1, max(top, predictor[stop])
            is_first = start == 0 or (start < len(opens) and opens[start])
            if is_first or top > unit + LARGEST:
                count += start > 0
                factors[count] = 0.0 if is_first else np.exp(unit - top)
                places[count], unit = start, top
            predictor[start:stop] -= unit
            start = stop
    places[count + 1] = len(predictor)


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
    """Each tied event gets the mean of its group."""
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
