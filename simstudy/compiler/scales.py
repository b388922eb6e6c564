"""The chain rule from parameters to the unconstrained scale, written into a graph."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product as all_of
from math import inf

from simstudy.compiler.graph import Node, make, parameter, substituted, total
from simstudy.compiler.rules import Differentiator, product

Bounds = tuple[tuple[float, float], ...]  # of each parameter


def indices(size: int) -> list[tuple[int, ...]]:
    """Of the entries of a gradient, a Hessian and the third derivatives, each in sorted order."""
    return [tuple(sorted(index)) for k in (1, 2, 3) for index in all_of(range(size), repeat=k)]


def by_u(sums: Sequence[Node], by: Sequence[int], bounds: Bounds) -> list[Node]:
    """From a value and its derivatives in the order of `indices`, the same as functions of u.

    Each u takes the number of its parameter, and appears only inside its map.
    """
    maps = {parameter(j): _constrained(parameter(j), *own) for j, own in enumerate(bounds)}
    value, *derivatives = substituted(sums, maps)
    slopes = []  # of each map: itself, and its first three derivatives
    for u in map(parameter, by):
        slopes.append(own := [maps[u]])
        for _ in range(3):
            own.append(Differentiator(u, [u])(own[-1]))
    by_theta = dict(zip(indices(len(by)), derivatives, strict=True))
    return [value, *(_chained(index, by_theta, slopes) for index in indices(len(by)))]


def _constrained(u: Node, low: float, high: float) -> Node:
    """As `Space.constrain`."""
    if high < inf:
        return low + (high - low) * make("expit", u) if low > -inf else high - make("exp", u)
    return make("exp", u) + low if low > -inf else u


def _chained(
    index: tuple[int, ...], by_theta: Mapping[tuple[int, ...], Node], slopes: list[list[Node]]
) -> Node:
    """Faà di Bruno's formula: each u joins a derivative of its own map, or begins a new one."""
    groupings: list[list[tuple[int, int]]] = [[]]  # pairs of a coordinate and an order
    for j in index:
        groupings = [
            *([*own, (j, 1)] for own in groupings),
            *(
                [*own[:place], (j, order + 1), *own[place + 1 :]]
                for own in groupings
                for place, (i, order) in enumerate(own)
                if i == j
            ),
        ]
    return total(
        product(by_theta[tuple(j for j, _ in own)], reduce(product, (slopes[j][k] for j, k in own)))
        for own in groupings
    )
