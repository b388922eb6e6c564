"""NumPy's functions on traced arrays."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from simstudy.compiler.graph import Untraceable, make
from simstudy.compiler.guards import settled
from simstudy.compiler.traced import MOST_CHOICES, STAND_INS, Traced, choose_where, gathered, traced

# These move entries about, or need only + − × ÷, so they work on arrays of nodes as they are.
REARRANGING = """
    append array_split atleast_1d atleast_2d atleast_3d block broadcast_to column_stack concatenate
    copy delete diagonal dsplit dstack expand_dims flip hstack insert matrix_transpose moveaxis pad
    ravel repeat reshape roll split squeeze stack swapaxes tile transpose tril triu unstack vstack
"""
ARITHMETICAL = "diff dot inner kron outer polyval tensordot trace trapezoid"
REDUCING: dict[Any, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.all: np.logical_and,
    np.any: np.logical_or,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
}


def _on_nodes(function: Callable[..., Any], keeps_type: bool, *args: Any, **options: Any) -> Any:
    dtypes = []

    def bare(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(bare, value))
        if isinstance(value, Traced):
            dtypes.append(value.dtype)
            return value.nodes
        return value

    def dressed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(dressed, value))
        return Traced(traced(value).nodes, np.result_type(*dtypes) if keeps_type else float)

    return dressed(function(*bare(args), **{key: bare(value) for key, value in options.items()}))


def _broadcast(*arrays: Any, subok: bool = False) -> tuple[Traced, ...]:
    shape = np.broadcast_shapes(*(traced(array).nodes.shape for array in arrays))
    return tuple(Traced(np.broadcast_to(a.nodes, shape), a.dtype) for a in map(traced, arrays))


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    return traced(np.einsum(subscripts, *(traced(operand).nodes for operand in operands)))


def _reduced(ufunc: np.ufunc, array: Any, axis: Any = None, **options: Any) -> Any:
    is_test = ufunc in (np.logical_and, np.logical_or) and axis is None and not options
    if is_test and (outcome := settled(traced(array).nodes.flat)) is not None:
        return np.bool_(outcome)
    return ufunc.reduce(traced(array), axis=axis, **options)


def _mean(array: Traced, axis: int | None = None, keepdims: bool = False) -> Any:
    total = _reduced(np.add, array, axis, keepdims=keepdims)
    before, after = (any(node.has_data for node in x.nodes.flat) for x in (array, total))
    count = make("total", 1) if before and not after else array.nodes.size / total.nodes.size
    return total / traced(count)


def _variance(array: Traced, axis: int | None = None, keepdims: bool = False) -> Any:
    return _mean((array - _mean(array, axis, keepdims=True)) ** 2, axis, keepdims)


def _where(condition: Any, *branches: Any) -> Traced:
    if not branches:
        raise Untraceable("it asks which observations meet a condition")
    return choose_where(condition, *branches)


def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    pairs = list(zip(conditions, choices, strict=True))[::-1]
    return reduce(lambda rest, pair: choose_where(pair[0], pair[1], rest), pairs, default)


def _clip(array: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    array = array if low is None else np.maximum(array, low, **bounds)
    return array if high is None else np.minimum(array, high, **bounds)


def _full_like(array: Traced, fill_value: Any, dtype: Any = None, shape: Any = None) -> Traced:
    nodes = np.broadcast_to(traced(fill_value).nodes, array.nodes.shape if shape is None else shape)
    return Traced(nodes, traced(fill_value).dtype).astype(dtype or array.dtype)


def _indexed(
    function: Callable[..., Any], array: Any, indices: Any, *args: Any, **rest: Any
) -> Any:
    def pick(places: Any) -> Any:
        return _on_nodes(function, True, traced(array), places, *args, **rest)

    return gathered(indices, pick) if isinstance(indices, Traced) else pick(indices)


def _put(array: Traced, mask: Any, values: Any) -> None:
    array[np.broadcast_to(traced(mask), array.nodes.shape)] = values


def _nan_to_num(x: Any, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    most = np.finfo(float).max
    ends = [most if posinf is None else posinf, -most if neginf is None else neginf]
    return _select([np.isnan(x), x == np.inf, x == -np.inf], [nan, *ends], x)


def _norm(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return np.sqrt(np.sum(x * x, axis=axis, keepdims=keepdims))


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """NaN comes last."""
    v = traced(v)[..., None]
    return len(a) - np.sum((v <= a if side == "left" else v < a).astype(int), axis=-1)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if len(xp) > MOST_CHOICES:
        raise Untraceable(f"`interp` has more than {MOST_CHOICES} points")
    xp, fp = (traced(values).astype(float) for values in (xp, fp))
    pieces = [x < knot for knot in xp[1:-1]]
    start, height, slope = (
        _select(pieces, values[:-1], values[-1])
        for values in (xp[:-1], fp[:-1], np.diff(fp) / np.diff(xp))
    )
    ends = [fp[0] if left is None else left, fp[-1] if right is None else right, fp[-1]]
    return _select([x < xp[0], x > xp[-1], x == xp[-1]], ends, height + slope * (x - start))


def _piecewise(x: Traced, condlist: Any, funclist: Any) -> Any:
    values = [piece(x) if callable(piece) else piece for piece in funclist]
    count = len(condlist)
    return _select(condlist[::-1], values[:count][::-1], *values[count:]).astype(x.dtype)


def _linspace(start: Any, stop: Any, num: int = 50, axis: int = 0) -> Any:
    return np.stack([start + share * (stop - start) for share in np.linspace(0, 1, num)], axis)


def _sort(array: Traced, axis: int = -1) -> Any:
    entries = list(np.unstack(array, axis=axis))
    for j, k in combinations(range(len(entries)), 2):
        a, b = entries[j], entries[k]
        entries[j], entries[k] = np.fmin(a, b), np.maximum(a, b)
    return np.stack(entries, axis)


def _place_of(extreme: Callable[..., Any], array: Traced, axis: int) -> Any:
    hits = (array == extreme(array, axis, keepdims=True)) | np.isnan(array)
    return _select(np.unstack(hits, axis=axis), range(array.nodes.shape[axis]))


take = partial(_indexed, np.take)

STAND_INS |= {
    **{vars(np)[name]: partial(_on_nodes, vars(np)[name], True) for name in REARRANGING.split()},
    **{vars(np)[name]: partial(_on_nodes, vars(np)[name], False) for name in ARITHMETICAL.split()},
    **{function: partial(_reduced, ufunc) for function, ufunc in REDUCING.items()},
    np.cumsum: lambda array, axis: np.add.accumulate(array, axis=axis),
    np.cumprod: lambda array, axis: np.multiply.accumulate(array, axis=axis),
    np.nansum: lambda x, axis=None: _reduced(np.add, _where(np.isnan(x), 0, x), axis),
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda *args, **options: np.sqrt(_variance(*args, **options)),
    np.average: lambda x, axis, weights: np.sum(x * weights, axis) / np.sum(weights, axis),
    np.einsum: _einsum,
    np.broadcast_arrays: _broadcast,
    np.where: _where,
    np.select: _select,
    np.choose: lambda index, choices: _select([index == j for j in range(len(choices))], choices),
    np.piecewise: _piecewise,
    np.searchsorted: _searchsorted,
    np.digitize: lambda x, bins, right=False: _searchsorted(bins, x, "left" if right else "right"),
    np.interp: _interp,
    np.linspace: _linspace,
    np.sort: _sort,
    np.argmax: partial(_place_of, np.max),
    np.argmin: partial(_place_of, np.min),
    np.isin: lambda x, values: np.any(x[..., None] == np.ravel(values), axis=-1),
    np.count_nonzero: lambda x, axis: np.sum((x != 0).astype(int), axis),
    np.take: take,
    np.take_along_axis: partial(_indexed, np.take_along_axis),
    np.putmask: _put,
    np.place: _put,
    np.extract: lambda condition, array: _broadcast(array, condition)[0][condition],
    np.result_type: lambda *values: np.result_type(*(traced(value).dtype for value in values)),
    np.copyto: lambda array, values, where=True: _put(array, where, values),
    np.clip: _clip,
    np.round: lambda x, decimals=0: np.rint(x * 10.0**decimals) / 10.0**decimals,
    np.isclose: lambda a, b, rtol=1e-5, atol=1e-8: (abs(a - b) <= atol + rtol * abs(b)) | (a == b),
    np.isposinf: lambda x: x == np.inf,
    np.isneginf: lambda x: x == -np.inf,
    np.nan_to_num: _nan_to_num,
    np.linalg.norm: _norm,
    np.full_like: _full_like,
    np.zeros_like: lambda array, *rest, **options: _full_like(array, 0, *rest, **options),
    np.empty_like: lambda array, *rest, **options: _full_like(array, 0, *rest, **options),
    np.ones_like: lambda array, *rest, **options: _full_like(array, 1, *rest, **options),
    np.shape: lambda array: array.shape,
    np.ndim: lambda array: array.ndim,
    np.size: lambda array, axis=None: array.size if axis is None else array.shape[axis],
    np.real: lambda array: array,
    np.iscomplexobj: lambda array: False,
}
