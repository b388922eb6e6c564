"""A term as the sum of a part that one parameter moves, and a part that it doesn't."""

from simstudy.compiler.graph import ZERO, Node, make, ordered
from simstudy.compiler.predictors import in_predictors


def moved_and_steady(term: Node, place: int) -> tuple[Node, Node]:
    """Linear predictors stay whole."""
    whole = {marked.args[0] for marked in in_predictors(term)[1]}
    parts: dict[Node, tuple[Node, Node]] = {}
    for node in ordered([term]):
        moves = [j for j, arg in enumerate(node.args) if arg.parameters >> place & 1]
        if not node.parameters >> place & 1:
            parts[node] = ZERO, node
            continue
        linear = () if node in whole else _linear_in(node, moves)
        if all(parts[node.args[j]][1] is ZERO for j in linear):
            parts[node] = node, ZERO
        else:
            pairs = (parts[arg] if j in linear else (arg, arg) for j, arg in enumerate(node.args))
            moved, steady = (make(node.op, *args) for args in zip(*pairs, strict=True))
            parts[node] = moved, steady
    return parts[term]


def _linear_in(node: Node, moves: list[int]) -> tuple[int, ...]:
    """The arguments over which the operation distributes."""
    match node.op, moves:
        case ("add" | "subtract", _):
            return 0, 1
        case ("negative" | "multiply", [one]) | ("divide", [0 as one]):
            return (one,)
        case ("where", [1 | 2, *_]):
            return 1, 2
    return ()
