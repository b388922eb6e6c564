"""Programs that are made from another's term, for the sums that expectations and integrals need."""

from functools import lru_cache

from simstudy.compiler.graph import ZERO, Node, make, ordered, substituted
from simstudy.compiler.predictors import in_predictors
from simstudy.compiler.program import Program


@lru_cache(maxsize=64)
def with_steady_design(whole: Program, responses: tuple[str, ...]) -> Program:
    """Its predictors' design is the same whatever the values of these arrays."""
    data = (node for node in ordered([whole.term]) if node.op == "datum")
    held = {node: make("held", node) for node in data if node.detail[0] in responses}
    return whole.of_part(*substituted([whole.term], held))


@lru_cache(maxsize=64)
def moved_and_steady(whole: Program) -> list[Program]:
    """Of the part that the last parameter moves, and of the rest if there is any."""
    term, place = whole.term, whole.by[-1]
    predictors = {marked.args[0] for marked in in_predictors(term)[1]}
    parts: dict[Node, tuple[Node, Node]] = {}
    for node in ordered([term]):
        moves = [j for j, arg in enumerate(node.args) if arg.parameters >> place & 1]
        if not node.parameters >> place & 1:
            parts[node] = ZERO, node
            continue
        linear = () if node in predictors else _linear_in(node, moves)
        if all(parts[node.args[j]][1] is ZERO for j in linear):
            parts[node] = node, ZERO
        else:
            pairs = (parts[arg] if j in linear else (arg, arg) for j, arg in enumerate(node.args))
            moved, steady = (make(node.op, *args) for args in zip(*pairs, strict=True))
            parts[node] = moved, steady
    return [whole.of_part(part) for part in parts[term] if part is not ZERO]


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
