"""A function of the clusters' small matrices as one loop of machine code.

NumPy takes longer to go from one such matrix to the next than to compute with it. So the function
is traced, on one data set of one cluster, and each sum `over_clusters` becomes a loop.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from math import prod
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.graph import ZERO, Node, datum, make, ordered, parameter
from simstudy.compiler.kernel import Kernel
from simstudy.compiler.logarithms import with_logarithms_apart
from simstudy.compiler.plan import Plan
from simstudy.compiler.traced import Traced, each, traced
from simstudy.compiler.tracing import trace
from simstudy.numerics.space import Space


@dataclass(frozen=True)
class ByCluster:
    """Marks an argument whose last axis is that of the clusters."""

    array: Array


@dataclass(frozen=True)
class _Form:
    shape: tuple[int, ...]  # for one data set, and for one cluster if `by_cluster`
    by_cluster: bool


def over_clusters(values: Array) -> Array:
    """(…, G) to (…)."""
    if isinstance(values, Traced):
        return Traced(each(lambda node: make("total", node), values.nodes[..., 0]))
    return np.asarray(values.sum(axis=-1))


def fused(function: Callable[..., Sequence[Any]]) -> Callable[..., tuple[Array, ...]]:
    """Its arrays have a first axis of data sets, and it gives a tuple of such, without clusters.

    The result takes `rows` first: for each data set, its place in the arguments `ByCluster`.
    """

    @cache
    def compiled(forms: tuple[Any, ...]) -> tuple[Kernel, list[tuple[int, ...]]]:
        found, _ = trace(lambda *_: function(*_traced(forms)), (), Space({}, {}))
        results = [traced(result).nodes for result in found]
        outputs = _without_zeros([node for nodes in results for node in nodes.flat])
        size = sum(prod(f.shape) for f in forms if isinstance(f, _Form) and f.by_cluster)
        layout = tuple((str(j), "d", ()) for j in range(size))
        plan = Plan(with_logarithms_apart(outputs, ()), layout, summed=True)
        return Kernel(plan), [nodes.shape[1:] for nodes in results]

    def call(rows: Array | None, *arguments: Any) -> tuple[Array, ...]:
        kernel, shapes = compiled(tuple(map(_form, arguments)))
        series = (
            own.array[:, *index]
            for own in arguments
            if isinstance(own, ByCluster)
            for index in np.ndindex(own.array.shape[1:-1])
        )
        data = Named(**{str(j): values for j, values in enumerate(series)})
        given = [own for own in arguments if isinstance(own, np.ndarray)]
        theta = np.concatenate([own.reshape(len(own), prod(own.shape[1:])) for own in given], 1)
        out, ends = kernel(data, theta, rows), np.cumsum(list(map(prod, shapes))).tolist()
        return tuple(
            out[:, end - prod(shape) : end].reshape(len(out), *shape).copy()
            for shape, end in zip(shapes, ends, strict=True)
        )

    return call


def _form(argument: Any) -> Any:
    if isinstance(argument, ByCluster):
        return _Form((*argument.array.shape[1:-1], 1), True)
    return _Form(argument.shape[1:], False) if isinstance(argument, np.ndarray) else argument


def _traced(forms: Sequence[Any]) -> Iterator[Any]:
    numbers, series = map(parameter, count()), (datum(str(j), 0) for j in count())
    for form in forms:
        if not isinstance(form, _Form):
            yield form
            continue
        nodes = list(islice(series if form.by_cluster else numbers, prod(form.shape)))
        array: Any = Traced(np.array(nodes, object).reshape(1, *form.shape))
        yield ByCluster(array) if form.by_cluster else array


def _without_zeros(outputs: Sequence[Node]) -> list[Node]:
    """These are the zeros of triangles and of unit matrices, which no infinity should spoil."""
    new: dict[Node, Node] = {}
    for node in ordered(outputs):
        args = [new[arg] for arg in node.args]
        if node.op in ("multiply", "total", "negative") and ZERO in args:
            new[node] = ZERO
        else:
            new[node] = make(node.op, *args, detail=node.detail) if args else node
    return [new[node] for node in outputs]
