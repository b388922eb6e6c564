"""Tests such as `np.any(theta.sd <= 0)`, whose outcome the parameters' domains settle."""

from collections.abc import Iterable

from simstudy.compiler.graph import ELSEWHERE, Node
from simstudy.numerics.domains import Interval

domains: dict[Node, Interval] = {}  # of the parameters in the trace that is under way


def settled(conditions: Iterable[Node]) -> bool | None:
    """The one value that all have at every point of the domains, if there is such a value."""
    found = {_outcome(node) for node in conditions if node is not ELSEWHERE}
    return found.pop() if len(found) == 1 else None


def _outcome(node: Node) -> bool | None:
    if node.op in ("logical_and", "logical_or"):
        return settled(node.args)
    if node.op not in ("less", "less_equal"):
        return None
    (a, b), is_strict = node.args, node.op == "less"
    if _is_below(a, b, is_strict):
        return True
    return False if _is_below(b, a, not is_strict) else None


def _is_below(a: Node, b: Node, strictly: bool) -> bool:
    first, second = (
        Interval(x.detail, x.detail) if x.op == "constant" else domains.get(x) for x in (a, b)
    )
    if not (first and second):
        return False
    may_meet = strictly and first.closed and second.closed
    return first.high < second.low if may_meet else first.high <= second.low
