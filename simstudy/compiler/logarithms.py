"""Logarithms taken factor by factor, so that a search needs those of the data only once."""

from collections.abc import Collection, Sequence

from simstudy.compiler.graph import Node, make, rebuilt, substituted, total

# By operation, the argument whose logarithm it needs. That becomes a last argument.
LOGGED = {"power": 0, "lowered_power": 0, "xlogy": 1}
MOST_FACTORS = 8


def with_logarithms_apart(roots: Sequence[Node], positive: Collection[int]) -> list[Node]:
    """`positive` numbers the parameters that are never below 0. Only overflow changes a value."""

    def rule(node: Node, args: Sequence[Node]) -> Node:
        if node.op == "log":
            return _logarithm(args[0], positive)
        if node.op in LOGGED:
            args = [*args, _logarithm(args[LOGGED[node.op]], positive)]
        return rebuilt(node, args)

    return substituted(roots, {}, rule)


def _logarithm(x: Node, positive: Collection[int]) -> Node:
    def is_positive(node: Node) -> bool:
        if node.op == "constant":
            return bool(node.detail > 0)
        return node.op in ("exp", "expit") or (node.op == "parameter" and node.detail in positive)

    factors = _factors(x)
    if (
        not x.has_data
        or sum(not is_positive(node) for node, _ in factors) > 1
        or any(node.has_data and node.parameters and node.op != "exp" for node, _ in factors)
    ):
        return make("log", x)
    factors.sort(key=lambda factor: factor[0].has_data)  # what all observations share comes first
    return total(sign * (f.args[0] if f.op == "exp" else make("log", f)) for f, sign in factors)


def _factors(x: Node) -> list[tuple[Node, int]]:
    """Each with its power, 1 or −1."""
    found: list[tuple[Node, int]] = []
    waiting = [(x, 1)]
    while waiting and len(found) + len(waiting) < MOST_FACTORS:
        node, sign = waiting.pop()
        if node.op == "predictor":
            waiting.append((node.args[0], sign))
        elif node.op in ("multiply", "divide") and node.parameters:
            waiting += zip(node.args, (sign, sign if node.op == "multiply" else -sign), strict=True)
        else:
            found.append((node, sign))
    return found + waiting
