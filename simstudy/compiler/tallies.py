"""Counts as a table of their distinct values, so that a pass costs the same at any n."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.graph import Node, datum, make, rebuilt, substituted, where
from simstudy.compiler.plan import WIDTH, Plan
from simstudy.native.loops import compiled

TIMES = "times seen"  # the name of the table's second array
WORTH_TALLYING = 48  # observations in a data set


def tallied(plan: Plan) -> Plan | None:
    """The plan for such a table, if it sums a function of one whole number."""
    are_counts = [np.can_cast(dtype, np.int64) and k == 1 for dtype, k in plan.arrays.values()]
    if not plan.summed or are_counts != [True]:
        return None
    times = datum(TIMES, 0)

    def rule(node: Node, args: Sequence[Node]) -> Node:
        if node.op not in ("total", "total_log1p"):
            return rebuilt(node, args)
        term = args[0] if node.op == "total" else make("log1p", args[0])
        return make("total", where(times > 0, times * term, 0))

    layout = tuple((name, "d", ()) for name in (*plan.arrays, TIMES))
    return replace(plan, outputs=substituted(plan.outputs, {}, rule), layout=layout)


def table_of(name: str, counts: Array) -> Named:
    """Rows are padded with a value that is seen 0 times, which changes no bit of a total."""
    count, n = counts.shape[:2]
    (values, times), lengths = np.empty((2, count, n + WIDTH)), np.empty(count, int)
    _tally(np.ascontiguousarray(counts.reshape(count, n), np.int64), values, times, lengths)
    width = -(-lengths.max(initial=1) // WIDTH) * WIDTH
    is_used = np.arange(width) < lengths[:, None]
    padded = np.where(is_used, values[:, :width], values[:, :1])  # another may be slow to compute
    return Named(**{name: padded, TIMES: np.where(is_used, times[:, :width], 0)})


@compiled
def _tally(counts: Array, values: Array, times: Array, lengths: Array) -> None:
    """The n values from the least on have a bin each. Any beyond them is listed as it comes."""
    n = counts.shape[1]
    bins = np.empty(n, int)
    bins[:] = 0
    for r in range(len(counts)):
        own, least, last, length = counts[r], counts[r, 0], 0, 0
        for i in range(n):
            least = min(least, own[i])
        for i in range(n):
            place = own[i] - least
            if place >= 0 and place < n:  # it is below 0 if it has overflowed
                bins[place], last = bins[place] + 1, max(last, place)
            else:
                values[r, length], times[r, length], length = own[i], 1, length + 1
        for place in range(last + 1):
            values[r, length], times[r, length] = least + place, bins[place]
            length, bins[place] = length + (bins[place] > 0), 0
        lengths[r] = length
