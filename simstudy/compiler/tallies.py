"""Whole numbers as a table of the distinct observations, so that a pass costs the same at any n."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.graph import Node, datum, make, rebuilt, substituted, where
from simstudy.compiler.plan import WIDTH, Plan
from simstudy.native.loops import compiled

TIMES = "times seen"  # the name of the table's second array
WORTH_TALLYING = 48  # observations in a data set
MOST_ENTRIES = 10  # of an observation; with more, few are alike


def tallied(plan: Plan) -> Plan | None:
    """The plan for such a table, if it sums a function of a few whole numbers."""
    are_whole = all(np.can_cast(dtype, np.int64) for dtype, _ in plan.arrays.values())
    if not (
        plan.summed and are_whole and 0 < sum(k for _, k in plan.arrays.values()) <= MOST_ENTRIES
    ):
        return None
    times = datum(TIMES, 0)

    def rule(node: Node, args: Sequence[Node]) -> Node:
        if node.op not in ("total", "total_log1p"):
            return rebuilt(node, args)
        term = args[0] if node.op == "total" else make("log1p", args[0])
        return make("total", where(times > 0, times * term, 0))

    layout = (*((name, "d", (k,)) for name, (_, k) in plan.arrays.items()), (TIMES, "d", ()))
    return replace(plan, outputs=substituted(plan.outputs, {}, rule), layout=layout)


def table_of(arrays: Mapping[str, Array]) -> Named:
    """Rows are padded with a value that is seen 0 times, which changes no bit of a total."""
    count, n = next(iter(arrays.values())).shape[:2]
    flat = [array.reshape(count, n, prod(array.shape[2:])) for array in arrays.values()]
    entries = np.ascontiguousarray(flat[0] if len(flat) == 1 else np.dstack(flat), np.int64)
    (values, times), lengths = np.empty((2, count, n + WIDTH)), np.empty(count, int)
    if is_count := entries.shape[2] == 1:
        _tally(entries[:, :, 0], values, times, lengths)
    else:
        _tally_patterns(entries, 1 << (2 * n).bit_length(), values, times, lengths)
    width = -(-lengths.max(initial=1) // WIDTH) * WIDTH
    is_used = np.arange(width) < lengths[:, None]
    padded = np.where(is_used, values[:, :width], values[:, :1])  # another may be slow to compute
    if is_count:
        found = [padded]
    else:
        found = [
            array[np.arange(count)[:, None], padded.astype(int)].astype(float) for array in flat
        ]
    return Named(
        **dict(zip(arrays, found, strict=True)), **{TIMES: np.where(is_used, times[:, :width], 0)}
    )


@compiled
def _tally_patterns(entries: Array, size: int, firsts: Array, times: Array, lengths: Array) -> None:
    """Where each pattern is first seen, by a hash table whose `size` is a power of two over 2n."""
    slots = np.empty(size, int)
    for r in range(len(entries)):
        own, length = entries[r], 0
        slots[:] = -1
        for i in range(len(own)):
            key = 0
            for j in range(own.shape[1]):
                key = (key + own[i, j]) * 2654435761
            slot, is_other = (key >> 20) & (size - 1), True
            while is_other and slots[slot] >= 0:
                first, is_other = int(firsts[r, slots[slot]]), False
                for j in range(own.shape[1]):
                    is_other |= own[i, j] != own[first, j]
                slot = (slot + is_other) & (size - 1)
            if slots[slot] < 0:
                slots[slot], firsts[r, length], times[r, length], length = length, i, 0, length + 1
            times[r, slots[slot]] += 1
        lengths[r] = length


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
