"""Array types shared by every layer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Named:
    """Arrays by name, as in `data.y` and `theta.rate`.

    It has no methods, so that no name of a user's can collide with one: use `vars` to iterate.
    """

    def __init__(self, /, **arrays: Any) -> None:
        vars(self).update(arrays)

    def __repr__(self) -> str:
        return f"Named({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Array: ...

        def __setattr__(self, name: str, value: Array) -> None: ...


def take(data: Named, rows: Array | slice | int) -> Named:
    """The given rows of every array."""
    if isinstance(rows, np.ndarray) and rows.dtype != bool:  # several times faster than indexing
        return Named(**{name: array.take(rows, axis=0) for name, array in vars(data).items()})
    return Named(**{name: array[rows] for name, array in vars(data).items()})


def put(into: Named, rows: Array, part: Named) -> None:
    """Overwrite the given rows of the arrays that `part` names."""
    for name, array in vars(part).items():
        put_rows(vars(into)[name], rows, array)


def put_rows(array: Array, rows: Array, values: Array) -> None:
    """`array[rows] = values`, which takes ten times as long for many short rows."""
    is_large = array.ndim > 1 and len(rows) > 100 and values.size and array.flags.c_contiguous
    if is_large and array.dtype == values.dtype == float and array.shape[1:] == values.shape[1:]:
        whole = np.dtype((np.void, values[0].nbytes))
        array, values = (
            np.ascontiguousarray(each).reshape(len(each), -1).view(whole)[:, 0]
            for each in (array, values)
        )
    array[rows] = values


def response(data: Named) -> Array:
    """`y`, or the first array of a model that has none."""
    arrays: dict[str, Array] = vars(data)
    return arrays.get("y", next(iter(arrays.values())))


def by_name(drawn: Any) -> dict[str, Array]:
    """What a sampler gave, which may be a lone array."""
    drawn = vars(drawn) if isinstance(drawn, Named) else drawn
    arrays = drawn if isinstance(drawn, Mapping) else {"y": drawn}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def shape_of(data: Named) -> tuple[int, int]:
    """The number of replicates, and of observations in each."""
    replicates, n = next(iter(vars(data).values())).shape[:2]
    return replicates, n


def widest_like(values: Array, data: Array) -> Array:
    """As the same kind of number, since a `logpdf` may index a table, but with room not to wrap."""
    return values.astype({"b": bool, "i": np.int64, "u": np.int64}.get(data.dtype.kind, float))
