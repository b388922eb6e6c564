"""Cutting a loop's body into several loops, which changes no result.

A processor looks only so far ahead. In a long chain of dependent steps, such as an exponential of a
logarithm, it waits; in a short one it works on several iterations at once.
"""

from collections import defaultdict
from collections.abc import Sequence

from simstudy.compiler.graph import Node

CYCLES = {"divide": 14, "sqrt": 20, "fma": 4, "multiply": 3}  # until a result is ready; others 2
SHORTEST, LONGEST = 28, 56  # cycles in a stage
MOST_NODES = 600  # a larger body has enough to do meanwhile


def in_stages(nodes: Sequence[Node]) -> list[list[Node]]:
    """From nodes in order. Each cut is where the fewest values must be kept for later."""
    if len(nodes) > MOST_NODES or any(node.span for node in nodes):
        return [list(nodes)]
    left: dict[Node, int] = {}  # cycles from a node's start to the end of the body
    users: dict[Node, list[int]] = defaultdict(list)
    for node in reversed(nodes):
        left[node] = max(users[node], default=0) + CYCLES.get(node.op, 2)
        for arg in node.args:
            users[arg].append(left[node])

    def kept(cut: int) -> int:
        return sum(min(users[node], default=left[node]) <= cut < left[node] for node in nodes)

    cuts = [max(left.values(), default=0)]
    while cuts[-1] > LONGEST:
        choices = range(max(cuts[-1] - LONGEST, SHORTEST), cuts[-1] - SHORTEST + 1)
        cuts.append(min(choices, key=kept))
    ends = zip(cuts, [*cuts[1:], 0], strict=True)
    return [[node for node in nodes if low < left[node] <= high] for high, low in ends]
