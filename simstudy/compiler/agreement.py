"""Comparing a compiled term with the formula that was traced, as a trace can miss a branch.

The points are made up, and the same in every process, so the outcome depends on no study's data.
"""

import warnings
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.graph import Node, Untraceable, numpy_function, ordered
from simstudy.compiler.kernel import Layout
from simstudy.compiler.program import Program
from simstudy.numerics.space import Space

SIZE = (24, 41)
TOLERANCE = 1e-9
EXACT = ("where", "held", "negative", "absolute", "floor", "rint", "trunc", "sign")
FEWEST_FINITE = 10


def check_agreement(
    formula: Callable[[Named, Named], Any],
    program: Program,
    layout: Layout,
    space: Space,
    size: tuple[int, int] = SIZE,
) -> None:
    """Raises `Untraceable` if they differ by more than rounding can explain."""
    rng, finite = np.random.default_rng(0), 0
    theta = _points(rng, space, size[0])
    failure = "it is finite at too few trial points to be compared"
    for wild in (True, False):  # a formula may refuse wild data, as when they index a table
        data = Named(**{name: _data(rng, size, dtype, axes, wild) for name, dtype, axes in layout})
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                wanted = np.broadcast_to(formula(data, space.named(theta)), size).astype(float)
            except Exception as error:
                failure = f"at trial points it raised {type(error).__name__}: {error}"
                continue
            _compare(wanted, program, data, theta, rng)
        if (finite := finite + np.isfinite(wanted).sum()) >= min(FEWEST_FINITE, size[1]):
            return
    raise Untraceable(failure)


def _compare(
    wanted: Array, program: Program, data: Named, theta: Array, rng: np.random.Generator
) -> None:
    """Each observation is given to the kernel as a data set of its own."""
    n, wanted = wanted.shape[1], wanted.ravel()
    alone = Named(**{k: a.reshape(len(wanted), 1, *a.shape[2:]) for k, a in vars(data).items()})
    theta = np.repeat(theta, n, axis=0)
    found = program.value(alone, theta)
    differs = ~np.isclose(found, wanted, TOLERANCE, TOLERANCE, equal_nan=True)
    if differs.any():
        shaken = np.array([_shaken(program.term, alone, theta, rng) for _ in range(8)])
        spread = np.ptp(shaken, axis=0)
        steady = np.isfinite(spread) | (shaken == found).all(axis=0) | np.isnan(shaken).all(axis=0)
        differs &= steady & ~(np.abs(found - wanted) <= 100 * spread)
    if differs.any():
        at = np.argmax(differs)
        raise Untraceable(
            f"at a trial point it gives {wanted[at]:.12g} and its trace {found[at]:.12g}, so it "
            "depends on something that a trace can't see, such as n or the type of its arguments"
        )


def _shaken(term: Node, data: Named, theta: Array, rng: np.random.Generator) -> Array:
    """The term by NumPy, with rounding errors of random signs at each step."""
    values: dict[Node, Any] = {}
    for node in ordered([term]):
        if node.op == "datum":
            name, place = node.detail
            values[node] = vars(data)[name].reshape(len(theta), -1)[:, place].astype(float)
        elif not node.args:
            values[node] = theta[:, node.detail] if node.op == "parameter" else node.detail
        else:
            function = numpy_function(node.op, node.detail)
            assert function is not None
            value = np.asarray(function(*(values[arg] for arg in node.args)))
            if node.parameters and node.op not in EXACT and value.dtype != bool:
                value = value * (1 + 1e-15 * rng.standard_normal(len(theta)))
            values[node] = value.astype(float)
    return np.broadcast_to(values[term], len(theta))


def _points(rng: np.random.Generator, space: Space, count: int) -> Array:
    """Mostly ordinary ones; then some far out, and the origin."""
    reach = np.resize([0.3, 1, 0.3, 1, 3, 0.3, 1, 10, 0.1, 3, 30, 0], count)[:, None]
    theta = space.constrain(space.clip(reach * rng.standard_normal((count, space.size))))
    whole = [space.domains[key].whole for key, names in space.elements.items() for _ in names]
    return np.where(whole, np.ceil(theta), theta)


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
