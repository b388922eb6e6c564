"""Running a plan's machine code over a batch of data sets."""

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.machine import function_for
from simstudy.compiler.plan import WIDTH, Plan


class Kernel:
    """Gives (R, outputs) if its plan is summed, and otherwise (R, outputs, n)."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._function = plan, function_for(plan)
        self._settings = np.array([node.detail for node in plan.settings], float)

    def __call__(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """`theta` has a row for each point, and `rows` tells its data set."""
        plan, n, (theta, rows) = self._plan, shape_of(data)[1], paired(data, theta, rows)
        theta, shape = np.ascontiguousarray(theta, float), (len(rows), len(plan.outputs))
        if not (len(rows) and n):
            return np.zeros(shape if plan.summed else (*shape, n))
        arrays = tuple(_readable(vars(data)[name], own[0]) for name, own in plan.arrays.items())
        out = np.empty(shape if plan.summed else (*shape, max(n, WIDTH)))
        self._function(len(rows), n, theta.shape[1], rows, theta, self._settings, arrays, out)
        return out if plan.summed else out[:, :, :n]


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
