"""Running a plan's machine code over a batch of data sets."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.graph import Node
from simstudy.compiler.hoisting import hoisted, kept
from simstudy.compiler.machine import function_for
from simstudy.compiler.plan import WIDTH, Plan
from simstudy.compiler.tallies import WORTH_TALLYING, table_of, tallied

WORTH_HOISTING = 1 << 16  # observations in a batch; fewer don't repay the compiling


class Kernel:
    """Gives (R, outputs) if its plan is summed, and otherwise (R, outputs, n)."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._settings = np.hstack([(), *(node.detail for node in plan.settings)])

    def __call__(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """`theta` has a row for each point, and `rows` tells its data set."""
        is_worth_it = self._plan.is_long or (data in kept and shape_of(data)[1] >= WORTH_TALLYING)
        if is_worth_it and self._tallied and prod(shape_of(data)):
            if data in kept:
                return self._tallied(self._table(data), theta, rows)
            theta, rows = paired(data, theta, rows)  # a long plan is compiled in one form only
            return self._tallied(
                table_of({k: vars(data)[k][rows] for k in self._plan.arrays}), theta
            )
        if data in kept and prod(shape_of(data)) >= WORTH_HOISTING and self._hoisted[1]:
            return self._hoisted[0](self._with_hoisted(data), theta, rows)
        plan, n, (theta, rows) = self._plan, shape_of(data)[1], paired(data, theta, rows)
        theta, shape = np.ascontiguousarray(theta, float), (len(rows), len(plan.outputs))
        if not (len(rows) and n):
            return np.zeros(shape if plan.summed else (*shape, n))
        arrays = tuple(_readable(vars(data)[name], own[0]) for name, own in plan.arrays.items())
        out = np.empty(shape if plan.summed else (*shape, max(n, WIDTH)))
        self._function(len(rows), n, theta.shape[1], rows, theta, self._settings, arrays, out)
        return out if plan.summed else out[:, :, :n]

    @cached_property
    def _function(self) -> Callable[..., None]:
        return function_for(self._plan)

    @cached_property
    def _tallied(self) -> "Kernel | None":
        return Kernel(plan) if (plan := tallied(self._plan)) else None

    def _table(self, data: Named) -> Named:
        names, known = tuple(self._plan.arrays), kept[data]
        if names not in known:
            known[names] = table_of({name: vars(data)[name] for name in names})
            kept[known[names]] = {}
        table: Named = known[names]
        return table

    @cached_property
    def _hoisted(self) -> tuple["Kernel", Mapping[str, Node]]:
        plan, nodes = hoisted(self._plan)
        return Kernel(plan), nodes

    def _with_hoisted(self, data: Named) -> Named:
        nodes, known = self._hoisted[1], kept[data]
        if missing := [node for node in nodes.values() if node not in known]:
            kernel = Kernel(Plan(missing, self._plan.layout, summed=False))
            found = kernel(Named(**vars(data)), np.zeros((1, 1)))
            known |= zip(missing, found.swapaxes(0, 1), strict=True)
        return Named(**vars(data), **{name: known[node] for name, node in nodes.items()})


def paired(data: Named, theta: Array, rows: Array | None) -> tuple[Array, Array]:
    """As many points as numbers of data sets. A single one of either serves for all."""
    count = shape_of(data)[0]
    if rows is None:
        sets = np.zeros(len(theta), np.int64) if count == 1 else np.arange(count, dtype=np.int64)
    else:
        sets = np.ascontiguousarray(rows, np.int64)
        if len(sets) and sets.view(np.uint64).max() >= count:  # machine code doesn't check
            raise IndexError(f"There are only {count} data sets.")
    if len(theta) != len(sets):
        theta = np.broadcast_to(theta, (len(sets), theta.shape[1]))
    return theta, sets


def _readable(array: Array, dtype: str) -> Array:
    """With each data set in one piece, and long enough for one load."""
    if array.shape[1] < WIDTH:
        array = array.take(np.arange(WIDTH), axis=1, mode="clip")
    in_place = array.dtype.char == dtype and array.dtype.isnative and array[0].flags.c_contiguous
    return array if in_place else np.ascontiguousarray(array, dtype)
