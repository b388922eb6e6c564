"""Array types shared by every layer."""

from typing import TYPE_CHECKING, Any, TypeAlias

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


def take(data: Named, rows: Array | slice | int) -> Named:
    """The given replicates of a batch of data sets."""
    return Named(**{name: array[rows] for name, array in vars(data).items()})


def shape_of(data: Named) -> tuple[int, int]:
    """The number of replicates, and of observations in each."""
    replicates, n = next(iter(vars(data).values())).shape[:2]
    return replicates, n
