"""Arrays that write down what NumPy is asked to do with them.

They hold nodes in an object array, so NumPy's own code does the indexing and the broadcasting.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from simstudy.arrays import Array
from simstudy.compiler.graph import ELSEWHERE, Node, Untraceable, as_node, equal, make, where
from simstudy.compiler.ufuncs import on_nodes

# A formula sees a batch of this size, in which only one observation is followed.
SIZE, FOLLOWED = (2, 3), (1, 1)
MOST_CHOICES, MOST_TABLED = 256, 4096  # entries of a table that the data index: by axis, and in all
STAND_INS: dict[Any, Callable[..., Any]] = {}  # for NumPy's functions; `functions` fills it


class Shape(tuple[int, ...]):
    """That of a traced array. An array that is made with it is traced too."""

    reads = 0  # in the latest attempt at a trace, whose formula may then depend on n

    def __add__(self, other: tuple[Any, ...]) -> "Shape":
        return Shape((*self, *other))

    def __radd__(self, other: tuple[Any, ...]) -> "Shape":
        return Shape((*other, *self))


class Traced(NDArrayOperatorsMixin):
    """`x[mask]` keeps the shape of x, and remembers its `mask` until it is assigned back."""

    def __init__(self, nodes: Any, dtype: Any = float, mask: Array | None = None) -> None:
        self.nodes, self.dtype, self.mask = np.asarray(nodes, object), np.dtype(dtype), mask

    @property
    def shape(self) -> Shape:
        Shape.reads += 1
        return Shape(self.nodes.shape)

    @property
    def ndim(self) -> int:
        return self.nodes.ndim

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def T(self) -> "Traced":
        return Traced(self.nodes.T, self.dtype)

    @property
    def mT(self) -> "Traced":
        return Traced(self.nodes.mT, self.dtype)

    @property
    def real(self) -> "Traced":
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[j] for j in range(len(self.nodes)))

    def __bool__(self) -> bool:
        return all(bool(node.detail if node.op == "constant" else node) for node in self.nodes.flat)

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise Untraceable("it needs the data or the parameters as plain numbers")

    __float__ = __int__ = __index__ = item = tolist = __array__

    def __getitem__(self, index: Any) -> "Traced":
        if _is_mask(index):
            return Traced(self.nodes.copy(), self.dtype, _mask_for(self, index))
        found = picked(self, index)
        return Traced(self.nodes[index], self.dtype, self.mask) if found is None else found

    def __setitem__(self, index: Any, value: Any) -> None:
        value = traced(value).astype(self.dtype)
        if _is_mask(index):
            self.nodes[...] = each(where, _mask_for(self, index), value.nodes, self.nodes)
        else:
            self.nodes[index] = value.nodes if value.ndim else value.nodes.item()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,), chosen = options.pop("out", (None,)), options.pop("where", True)
        operands, dtype = [traced(value) for value in inputs], options.pop("dtype", None)
        arrays = [operand.nodes for operand in operands]
        if ufunc.signature:  # matmul and its kin need only + and ×
            result = traced(ufunc(*arrays, **options))
        else:
            samples = [np.ones(1, operand.dtype) for operand in operands]
            dtype = np.dtype(dtype or getattr(ufunc, method)(*samples).dtype)
            function = on_nodes(ufunc, dtype.kind == "b")
            if method == "reduce" and ufunc.identity is not None:
                options.setdefault("initial", ufunc.identity)
            if "initial" in options:
                options["initial"] = as_node(options["initial"])
            lifted = np.frompyfunc(function, ufunc.nin, 1, identity=None)
            result = Traced(getattr(lifted, method)(*arrays, **options), dtype, _mask_of(operands))
        if chosen is not True:
            result = choose_where(chosen, result, out)
        if isinstance(out, Traced):
            out.nodes[...] = result.nodes
            return out
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in STAND_INS:
            raise Untraceable(f"`{function.__name__}` is not among the functions that are traced")
        return STAND_INS[function](*args, **options)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        kind, nodes = np.dtype(dtype).kind, self.nodes.copy()
        if kind == "b" and self.dtype.kind != "b":
            nodes = each(partial(make, "not_equal"), nodes, as_node(0))
        elif kind in "iu" and self.dtype.kind == "f":
            nodes = each(partial(make, "trunc"), nodes)
        return Traced(nodes, dtype, self.mask)

    def reshape(self, *shape: Any) -> "Traced":
        return Traced(self.nodes.reshape(*shape), self.dtype)

    def transpose(self, *axes: Any) -> "Traced":
        return Traced(self.nodes.transpose(*axes), self.dtype)

    def flatten(self) -> "Traced":
        return Traced(self.nodes.flatten(), self.dtype)

    def __getattr__(self, name: str) -> Any:
        """Most methods of an array are NumPy's functions of the same name."""
        if name.startswith("_") or not (hasattr(np.ndarray, name) and hasattr(np, name)):
            raise AttributeError(f"a traced array has no `{name}`")
        return partial(getattr(np, name), self)


def traced(value: Any) -> Traced:
    """Numbers, arrays, and lists of them."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, list | tuple) and holds_traced(value):
        parts = [traced(part) for part in value]
        dtype = np.result_type(*(part.dtype for part in parts))
        return Traced(np.stack([part.nodes for part in parts]), dtype)
    array = np.asarray(value)
    return Traced(each(as_node, array), float if array.dtype == object else array.dtype)


def holds_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return isinstance(value, Shape) or any(map(holds_traced, value))
    return isinstance(value, Traced)


def each(function: Callable[..., Node], *arrays: Any) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def choose_where(condition: Any, chosen: Any, otherwise: Any) -> Traced:
    operands = [traced(value) for value in (condition, chosen, otherwise)]
    nodes = each(where, *(operand.nodes for operand in operands))
    return Traced(nodes, np.result_type(operands[1].dtype, operands[2].dtype), _mask_of(operands))


def picked(array: Any, index: Any) -> Traced | None:
    """`array[index]`, if a part of the index is traced."""
    parts = index if isinstance(index, tuple) else (index,)
    for place, part in enumerate(parts):
        if isinstance(part, Traced):
            if isinstance(array, np.ndarray) and array.size > MOST_TABLED:
                raise Untraceable(f"the data index a table of more than {MOST_TABLED} entries")
            return gathered(part, lambda at, j=place: array[(*parts[:j], at, *parts[j + 1 :])])
    return None


def gathered(index: Traced, pick: Callable[..., Any]) -> Traced:
    """What `pick` gives for an array of whole numbers, as a choice among those that it accepts."""
    if index.dtype.kind == "b":
        raise Untraceable("it selects observations along with another index")
    choices = []
    for choice in count():
        try:
            choices.append(traced(pick(np.full(index.nodes.shape, choice))))
        except (IndexError, ValueError):
            break
        if choice == MOST_CHOICES:
            raise Untraceable(f"the data index a table of more than {MOST_CHOICES} entries")
    places = index.nodes.reshape(index.nodes.shape + (1,) * (choices[0].ndim - index.ndim))

    def select(place: Node, *entries: Node) -> Node:
        if place is ELSEWHERE:
            return place
        place, chosen = where(place < 0, place + len(entries), place), as_node(np.nan)
        for choice, entry in enumerate(entries):
            chosen = where(equal(place, choice), entry, chosen)
        return chosen

    stacked = np.broadcast_arrays(places, *(choice.nodes for choice in choices))
    nodes = [select(*entries) for entries in zip(*(array.flat for array in stacked), strict=True)]
    return Traced(np.array(nodes, object).reshape(stacked[0].shape), choices[0].dtype)


def _is_mask(index: Any) -> bool:
    return isinstance(index, Traced) and index.dtype.kind == "b"


def _mask_for(array: Traced, index: Traced) -> Array:
    if index.nodes.shape != array.nodes.shape[: index.ndim]:
        raise IndexError("a boolean index doesn't match its array")
    return index.nodes.reshape(index.nodes.shape + (1,) * (array.ndim - index.ndim))


def _mask_of(operands: Sequence[Traced]) -> Array | None:
    return next((operand.mask for operand in operands if operand.mask is not None), None)
