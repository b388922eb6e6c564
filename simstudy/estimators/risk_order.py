"""The rows of prepared data in the order of Cox's risk sets."""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.risk_sets import RiskSets
from simstudy.formulas.prepared import as_reals, columns_of
from simstudy.native.loops import compiled

SAME_TIME = 1e-13  # relative: times that differ only by the rounding of a subtraction are tied


def risk_sets(data: Named, names: Sequence[str]) -> tuple[RiskSets, Array]:
    """With x centred, and the (R, n) places that the sorted rows had."""
    arrays, time, (count, n) = vars(data), as_reals(data.y), data.y.shape
    event = data.event != 0 if "event" in arrays else np.ones(time.shape, bool)
    if "weights" in arrays:  # a row of weight 0 leaves before the first event
        event, time = event & (data.weights > 0), as_reals(np.where(data.weights > 0, time, -1e300))
    order, strata = _nearly_falling(time), arrays.get("strata")
    (opens, tied), events = np.zeros((2, count, n), bool), np.empty((count, n))
    if strata is not None:
        order = _taken(order, np.argsort(_taken(strata, order), axis=1, kind="stable"))
        labels = _taken(strata, order)
        opens[:, 1:] = labels[:, 1:] != labels[:, :-1]
    is_sorted = np.ones(count, bool)
    arranged = time, np.ascontiguousarray(event), opens, order, events, tied, is_sorted
    _arrange(np.arange(count), *arranged)
    if len(rows := np.flatnonzero(~is_sorted)):
        order[rows] = np.lexsort([-time[rows], *([] if strata is None else [strata[rows]])])
        _arrange(rows, *arranged)
    offset, weights = (
        _taken(arrays[role], order).astype(float) if role in arrays else np.empty((count, 0))
        for role in ("offset", "weights")
    )
    if weights.size:
        events *= weights
        weights[weights == 0] = 1
    x = np.empty((count, len(names), n))
    _centre(columns_of(data, names), order, events, opens, x)
    return RiskSets(x, events, opens, tied, offset, weights), order


def _taken(values: Array, order: Array) -> Array:
    return np.ascontiguousarray(np.take_along_axis(values, order, 1))


def _nearly_falling(time: Array) -> Array:
    """`sort` is four times as quick as `argsort`, so each time carries its place in its last bits.

    Those bits may have told two times apart, and negative times come in the wrong order.
    """
    n = time.shape[1]
    spare = (1 << n.bit_length()) - 1
    order: Array = np.bitwise_or(time.view(np.int64), spare, order="C")
    order ^= ~np.arange(n)  # turns the other bits over, for a falling order
    order.sort(axis=1)
    order &= spare
    return order


@compiled
def _arrange(
    rows: Array,
    time: Array,
    event: Array,
    opens: Array,
    order: Array,
    events: Array,
    tied: Array,
    is_sorted: Array,
) -> None:
    """Moves the events to the end of each group of tied times, and marks them."""
    for k in range(len(rows)):
        r, before, first = rows[k], 0.0, 0  # `first` is the place of the group's first event
        for i in range(time.shape[1]):
            place = order[r, i]
            now, is_event = time[r, place], event[r, place]
            events[r, i], tied[r, i] = is_event, False
            if i == 0 or opens[r, i] or before - now > SAME_TIME * abs(now):
                first = i
            elif before < now:
                is_sorted[r] = False
            elif first < i and is_event:
                tied[r, i] = True
            elif first < i:
                order[r, i], order[r, first] = order[r, first], place
                events[r, i], events[r, first] = 1, 0
                tied[r, i], tied[r, first + 1] = True, False
            before, first = now, first + 1 - is_event


@compiled
def _centre(
    columns: tuple[Array, ...], order: Array, events: Array, opens: Array, x: Array
) -> None:
    """Within each stratum, among the rows that are ever at risk. The others become 0."""
    count, size, n = x.shape
    for r in range(count):
        start = 0
        while start < n:
            stop = start + 1
            while stop < n and not opens[r, stop]:
                stop += 1
            idle = stop
            while idle > start and events[r, idle - 1] == 0:
                idle -= 1
            for j in range(size):
                column, own = columns[j][r], x[r, j, start:idle]
                origin = column[order[r, start]]  # so that a constant gives exactly 0
                for i in range(len(own)):
                    own[i] = column[order[r, start + i]] - origin
                own -= own.sum() / max(len(own), 1)
                x[r, j, idle:stop] = 0
            start = stop
