"""Logarithms as they are often typed, such as log(1 − Φ(x)), in forms that keep their tails.

As typed they round to ±∞ at ordinary values, and a climb takes that for an edge or a pole.
"""

from collections.abc import Callable, Sequence
from functools import partial

from simstudy.compiler.graph import ONE, Node, equal, make, rebuilt, substituted, where

DEEPEST = 10  # levels of an argument that are searched
LOGARITHMS = ("log", "log1p", "xlogy", "xlog1py")
IN_LOGS = {"add": "logaddexp", "multiply": "add", "divide": "subtract"}


def with_tails_kept(root: Node) -> Node:
    (new,) = substituted([root], {}, _rule)
    return new


def _rule(node: Node, args: Sequence[Node]) -> Node:
    *factor, x = args
    if node.op not in LOGARITHMS or not x.parameters or any(own.parameters for own in factor):
        return rebuilt(node, args)
    is_plain = node.op in ("log", "xlogy")
    if is_plain and x.op == "subtract" and x.args[0] is ONE and x.args[1].op == "exp":
        return rebuilt(node, [*factor, -make("expm1", *x.args[1].args)])
    if (log := _log(x if is_plain else 1 - -x, DEEPEST)) is None:
        return rebuilt(node, args)
    return where(equal(factor[0], 0), 0, factor[0] * log) if factor else log


def _log(x: Node, depth: int) -> Node | None:
    """None unless x is made of parts that have such a form, and are never below 0."""
    if x.op == "constant":
        return None if x.detail < 0 else make("log", x)
    if not (x.args and depth):
        return None
    a, b = x.args[0], x.args[-1]
    match x.op:
        case "exp":
            return a
        case "ndtr" | "i0":
            return make(f"log_{x.op}", a)
        case "expit":
            return -make("logaddexp", 0, -a)
        case "subtract" if a is ONE:
            return None if (rest := _complement(b)) is None else _log(rest, depth - 1)
        case "divide" if (other := _other_share(x)) is not None:
            return _from_logs(lambda p, q: -make("logaddexp", 0, q - p), a, other, depth)
        case "add" | "multiply" | "divide":
            return _from_logs(partial(make, IN_LOGS[x.op]), a, b, depth)
        case "where":
            return _from_logs(partial(where, a), x.args[1], b, depth)
    return None


def _from_logs(combine: Callable[[Node, Node], Node], a: Node, b: Node, depth: int) -> Node | None:
    first, second = _log(a, depth - 1), _log(b, depth - 1)
    return None if first is None or second is None else combine(first, second)


def _complement(p: Node) -> Node | None:
    """1 − p, if it can be had without a subtraction from a rounded p."""
    if (other := _other_share(p)) is not None:
        return other / p.args[1]
    match p.op:
        case "ndtr" | "expit":
            return make(p.op, -p.args[0])
        case "subtract" if p.args[0] is ONE:
            return p.args[1]
        case "where":
            return where(p.args[0], *(1 - arg for arg in p.args[1:]))
    return None


def _other_share(p: Node) -> Node | None:
    """b, if p is a / (a + b)."""
    if p.op != "divide" or p.args[1].op != "add" or p.args[0] not in p.args[1].args:
        return None
    first, second = p.args[1].args
    return second if first is p.args[0] else first
