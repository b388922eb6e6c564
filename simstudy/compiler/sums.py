"""Sums arranged so that as little as possible is left inside the loop over observations."""

from simstudy.compiler.graph import ONE, ZERO, Node, make, where

DEEPEST = 8  # levels of a term that are searched for a logarithm


def over_observations(node: Node) -> Node:
    """Factors that are free of the data move in front."""
    if not node.has_data:
        return ZERO if node is ZERO else node * make("total", ONE)
    if (place := _scaled(node)) is not None:
        args = list(node.args)
        args[place] = over_observations(args[place])
        return make(node.op, *args)
    return make("total", node)


def of_terms(term: Node) -> Node:
    """The same for a log density. A running product spares each `logaddexp` its logarithm."""
    inside, outside = _split(term, DEEPEST)
    return make("total", inside) + outside


def _split(node: Node, depth: int) -> tuple[Node, Node]:
    """What is left to be summed, and the sum of the rest."""
    if node.op == "logaddexp" and node.has_data:
        a, b = node.args
        return where(a > b, a, b), make("total_log1p", make("lesser_odds", a, b))
    places = (0, 1) if node.op in ("add", "subtract") else (_scaled(node),)
    if not depth or not node.has_data or None in places:
        return node, ZERO
    parts = [
        _split(arg, depth - 1) if place in places else (arg, arg)
        for place, arg in enumerate(node.args)
    ]
    if all(part[1] is ZERO for place, part in enumerate(parts) if place in places):
        return node, ZERO
    inside, outside = (make(node.op, *args) for args in zip(*parts, strict=True))
    return inside, outside


def _scaled(node: Node) -> int | None:
    """The argument of which the node is a multiple that all observations share."""
    with_data = [place for place, arg in enumerate(node.args) if arg.has_data]
    if node.op in ("negative", "multiply") and len(with_data) == 1:
        return with_data[0]
    return 0 if node.op in ("divide", "quotient") and with_data == [0] else None
