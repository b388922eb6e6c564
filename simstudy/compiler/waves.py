"""The parameters that set how fast a sine or cosine turns along a datum."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import inf, isclose
from typing import NamedTuple

from simstudy.compiler.graph import Node, as_node, ordered, substituted

LONGEST_ANGLE = 100  # nodes; in a recursion each angle holds all earlier ones


class Rate(NamedTuple):
    """An angle turns by `factor` · frequency^`power` radians for each unit of something."""

    factor: float
    power: int  # −1 where the parameter is a period


class Wave(NamedTuple):
    datum: tuple[str, int]
    rate: Rate
    phases: Mapping[str, Rate]  # the angle's other parameters


def waves(root: Node, names: Sequence[str]) -> dict[str, Wave]:
    """By the name of each frequency or period."""
    found: dict[str, Wave] = {}
    for angle in (node.args[0] for node in ordered([root]) if node.op in ("sin", "cos")):
        if len(nodes := ordered([angle])) > LONGEST_ANGLE:
            continue
        parameters, data = ([n for n in nodes if n.op == op] for op in ("parameter", "datum"))
        for own, datum in product(parameters, data):
            if (rate := _rate(nodes, own, datum)) and rate.power:
                rates = {names[p.detail]: _rate(nodes, own, p) for p in parameters if p is not own}
                phases = {name: each for name, each in rates.items() if each}
                found.setdefault(names[own.detail], Wave(datum.detail, rate, phases))
    return found


def _rate(nodes: list[Node], frequency: Node, along: Node) -> Rate | None:
    first, second = (
        abs(_value(nodes, {frequency: at, along: 3}) - _value(nodes, {frequency: at, along: 2}))
        for at in (1, 2)
    )
    powers = (k for k in (-1, 0, 1) if 0 < first < inf and isclose(second, first * 2.0**k))
    return next((Rate(first, power) for power in powers), None)


def _value(nodes: list[Node], given: Mapping[Node, float]) -> float:
    """Of the last node, with 1 for each parameter and datum that is not given."""
    leaves = (node for node in nodes if node.op in ("parameter", "datum"))
    (last,) = substituted(nodes[-1:], {leaf: as_node(given.get(leaf, 1)) for leaf in leaves})
    return float(last.detail) if last.op == "constant" else inf
