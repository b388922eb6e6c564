"""Comparing a compiled term with the formula that was traced, as a trace can miss a branch.

The points are the same in every process, so the outcome depends on no study's data.
"""

import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, by_name, shape_of, take
from simstudy.compiler.graph import Node, Untraceable, numpy_function, ordered
from simstudy.compiler.lowering import NATIVE
from simstudy.compiler.plan import Layout, layout_of
from simstudy.compiler.tracing import is_library
from simstudy.numerics.space import Space

SIZE = (24, 41)
TOLERANCE = 1e-9
EXACT = ("where", "held", "negative", "absolute", "floor", "rint", "trunc", "sign")
FEWEST_FINITE = 10
TINY = float(np.finfo(float).smallest_normal)

Extremes = tuple[float, float]
Sampler = Callable[[np.random.Generator, Named, tuple[int, int]], Any]


def check_agreement(
    formula: Callable[[Named, Array], Any],
    compiled: Callable[[Named, Array], Array],
    nodes: Sequence[Node],
    layout: Layout,
    theta: Array,
    n: int = SIZE[1],
    usual: Callable[[tuple[int, int]], tuple[Named, Array]] | None = None,
) -> None:
    """Raises `Untraceable` if the two differ by more than rounding can explain.

    Each gives a row for each point: the values of `nodes`, or of one node at n observations.
    `usual` gives further data and points of a size, as made-up ones are never ages or incomes.
    """
    rng, size = np.random.default_rng(0), (len(theta), n)
    failure = "it is finite at too few trial points to be compared"

    def suffice(data: Named, points: Array) -> bool:
        nonlocal failure
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            found = compiled(data, points)
            try:
                wanted, is_defined = _wanted(formula, data, points, found.shape)
            except Exception as error:
                failure = f"at trial points it raised {type(error).__name__}: {error}"
                source = traceback.extract_tb(error.__traceback__)[-1].filename
                if isinstance(error, IndexError) or is_library(source):
                    return False
                raise Untraceable(failure) from None  # the trace has missed a branch
            shake = partial(_shaken, nodes, data, points, rng)
            _compare(wanted, np.where(is_defined, found, np.nan), shake)
            agrees = np.isfinite(wanted) & np.isclose(found, wanted, 1e-6, 1e-6)
        return bool(agrees.sum() >= min(FEWEST_FINITE, wanted.size // 4))

    def made_up(wild: bool) -> Named:
        return Named(**{name: _data(rng, size, dtype, axes, wild) for name, dtype, axes in layout})

    # Wild data may run off the end of a table.
    is_compared, own = suffice(made_up(True), theta) or suffice(made_up(False), theta), None
    if usual and not (is_compared and n > SIZE[1] * SIZE[0]):
        with (
            suppress(Exception),
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore"),
        ):
            own = usual(size)  # a model need not be able to draw
    if own and layout_of(own[0]) == layout:
        is_compared |= suffice(*own)
    if not is_compared:
        raise Untraceable(failure)


def _wanted(
    formula: Callable[[Named, Array], Any], data: Named, theta: Array, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """And where it has a value: far out, one singular matrix makes NumPy refuse a whole stack."""
    try:
        return np.broadcast_to(formula(data, theta), shape).astype(float), np.ones(shape, bool)
    except np.linalg.LinAlgError:
        if len(theta) == 1:
            return np.full(shape, np.nan), np.zeros(shape, bool)
    rows = (slice(r, r + 1) for r in range(len(theta)))
    parts = [_wanted(formula, take(data, r), theta[r], (1, *shape[1:])) for r in rows]
    wanted, is_defined = map(np.concatenate, zip(*parts, strict=True))
    return wanted, is_defined


def _compare(wanted: Array, found: Array, shake: Callable[[Extremes, float], Array]) -> None:
    differs = ~np.isclose(found, wanted, TOLERANCE, TOLERANCE, equal_nan=True)
    if differs.any():
        # The kernel may keep a tail that the formula and its trace both lose.
        is_same = np.isclose(shake((0, np.inf), 0), wanted, TOLERANCE, TOLERANCE, equal_nan=True)
        differs &= ~(is_same & np.isfinite(found) & ~np.isfinite(wanted))
        shaken = np.array([shake(ends, 1e-15) for ends in ((0, np.inf), (TINY, 1 / TINY)) * 4])
        spread = np.ptp(shaken, axis=0)
        steady = np.isfinite(spread) | (shaken == found).all(axis=0) | np.isnan(shaken).all(axis=0)
        steady &= ~(spread > 1 + 0.1 * np.abs(shaken).min(axis=0))  # all digits are lost
        differs &= steady & ~(np.abs(found - wanted) <= 100 * spread)
    if differs.any():
        raise Untraceable(
            f"at a trial point it gives {wanted[differs][0]:.12g} and its trace "
            f"{found[differs][0]:.12g}, so it depends on something that a trace can't see, such "
            "as n or the type of its arguments"
        )


def _shaken(
    nodes: Sequence[Node],
    data: Named,
    theta: Array,
    rng: np.random.Generator,
    ends: Extremes,
    error: float,
) -> Array:
    """The nodes by NumPy, with a random rounding error at each step.

    Libraries differ on where a tail underflows, and a kernel may never form a huge exponential.
    So what is beyond the range of normal numbers becomes one of the `ends`.
    """
    values: dict[Node, Array] = {}
    size = shape_of(data)
    for node in ordered(nodes):
        args = [values[arg] for arg in node.args]
        if node.op == "datum":
            value = vars(data)[node.detail[0]].reshape(*size, -1)[:, :, node.detail[1]]
        elif node.op == "parameter":
            value = theta[:, node.detail, None]
        elif node.op == "constant":
            value = np.full((len(theta), 1), node.detail)
        elif node.op == "total":
            value = np.broadcast_to(args[0], size).sum(axis=1, keepdims=True)
        else:
            function = numpy_function(node.op, node.detail)
            assert function is not None
            value = function(*args)
        if args and node.op not in EXACT and value.dtype != bool:
            # Counts add up exactly, and a test of their total must not waver.
            is_exact = (node.op in NATIVE and not node.parameters) & (value == np.round(value))
            value = value * (1 + error * rng.standard_normal(value.shape) * ~is_exact)
            if node.op not in NATIVE:
                value = np.select([np.abs(value) < TINY, value == np.inf], ends, value)
        values[node] = value.astype(float)
    return np.hstack([values[node] for node in nodes])


def trial_points(space: Space, count: int = SIZE[0]) -> Array:
    """Mostly ordinary ones; then some far out, and the origin."""
    rng = np.random.default_rng(1)
    reach = np.resize([0.3, 1, 0.3, 1, 3, 0.3, 1, 10, 0.1, 3, 30, 0], count)[:, None]
    theta = space.constrain(space.clip(reach * rng.standard_normal((count, space.size))))
    whole = [space.domains[key].whole for key, names in space.elements.items() for _ in names]
    return np.where(whole, np.ceil(theta), theta)


def at_defaults(sample: Sampler, space: Space, size: tuple[int, int]) -> tuple[Named, Array]:
    """A model's own data at its default values, and points around those."""
    rng, origin = np.random.default_rng(2), space.constrain(np.zeros((1, space.size)))[0]
    defaults = {key: own.default for key, own in space.domains.items() if own.default is not None}
    theta = space.flatten(vars(space.single(origin)) | defaults, 1)
    reach = np.resize([0, 0.01, 0.1, 1], size[0])[:, None]
    u = space.unconstrain(theta) + reach * rng.standard_normal((size[0], space.size))
    data = Named(**by_name(sample(rng, space.single(theta[0]), size)))
    return data, space.constrain(space.clip(u))


def _data(
    rng: np.random.Generator, size: tuple[int, int], dtype: str, axes: tuple[int, ...], wild: bool
) -> Array:
    """Indicators, shares, counts, positive and signed numbers, and a few extreme ones."""
    shape, kind = (*size, prod(axes)), np.dtype(dtype).kind
    normal = rng.standard_normal(shape)
    kinds = [1.0 * (normal > 0)]
    if wild and kind != "b":
        counts = np.floor(np.minimum(np.exp(1 + normal), 9))
        kinds += [kinds[0], counts, counts]
    if kind == "f":
        kinds += [rng.random(shape)] * 2
    if wild and kind == "f":
        kinds += [np.exp(normal), 2 * normal, np.exp(8 * normal), np.sinh(5 * normal)]
    which = rng.integers(len(kinds), size=(1, *size, 1))
    return np.take_along_axis(np.array(kinds), which, 0).reshape(*size, *axes).astype(dtype)
