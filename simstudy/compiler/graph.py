"""Formulas for one observation, as graphs in which equal parts are one object.

An operation has the name of its ufunc in NumPy or `scipy.special`, or is one of `OWN`.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import reduce
from operator import attrgetter, or_
from typing import Any, TypeVar
from weakref import WeakValueDictionary
from zlib import crc32

import numpy as np
from scipy import special

COMPARISONS = ("less", "less_equal", "equal", "not_equal")
LOGIC = ("logical_and", "logical_or", "logical_not")
COMMUTATIVE = ("add", "multiply", "logical_and", "logical_or")
TOTALS = ("total", "total_log1p", "lane_sum", "lane_product")  # over a data set's observations
OWN: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "lesser_odds": lambda a, b: np.where(a == b, 1, np.exp(-np.abs(a - b))),
    "quotient": np.divide,  # may multiply by the reciprocal, which many can share
    "held": lambda x: x,  # counts as a constant in derivatives
    "nonnegative": lambda x: np.maximum(x, 0),  # mends rounding only, so its slope is 1
    "lowered_power": lambda x, y, by: np.power(x, y - by),
    "log_i0": lambda x: np.log(special.i0e(x)) + np.abs(x),
    "polygamma": lambda x, order: special.polygamma(order, x),
}


class Untraceable(BaseException):
    """Why a formula has no graph. It is no `Exception`, lest the formula itself catch it."""


class Node:
    """An operation on other nodes, or a leaf: a constant, a parameter or a datum."""

    __slots__ = ("__weakref__", "args", "detail", "has_data", "op", "parameters", "rank", "span")

    def __init__(self, op: str, args: tuple["Node", ...], detail: Any) -> None:
        self.op, self.detail = op, detail
        self.args: tuple[Node, ...] = args
        self.has_data: bool = op == "datum" or (op not in TOTALS and any(a.has_data for a in args))
        own = 1 << detail if op == "parameter" else 0
        self.parameters: int = reduce(or_, (arg.parameters for arg in args), own)  # a bit for each
        # Inside a series, the number of terms through which its value runs; otherwise 0.
        spans = [len(detail)] if op == "entries" else [arg.span for arg in args]
        self.span: int = max(spans) if spans and op != "series" else 0
        # Orders operands alike in every process and for any constants, so that a kernel is reused.
        name = op if op in ("constant", "entries") else f"{op}{detail}"
        self.rank: int = hash((crc32(name.encode()), *(arg.rank for arg in args)))

    def __add__(self, other: "Operand") -> "Node":
        return make("add", self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return make("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return make("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return make("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Node":
        return make("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Node":
        return make("divide", other, self)

    def __neg__(self) -> "Node":
        return make("negative", self)

    def __abs__(self) -> "Node":
        return make("absolute", self)

    def __lt__(self, other: "Operand") -> "Node":
        return make("less", self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return make("less", other, self)

    def __and__(self, other: "Node") -> "Node":
        return make("logical_and", self, other)

    def __or__(self, other: "Node") -> "Node":
        return make("logical_or", self, other)

    def __bool__(self) -> bool:
        raise Untraceable("a Python branch depends on the data or the parameters")

    def conjugate(self) -> "Node":
        return self

    __radd__, __rmul__ = __add__, __mul__


Operand = Node | float
Vertex = TypeVar("Vertex")
_nodes: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def _unique(op: str, args: tuple[Node, ...] = (), detail: Any = None) -> Node:
    key = (op, args, repr(detail))  # NaN equals no number, and −0.0 equals 0.0
    node = _nodes.get(key)
    if node is None:
        node = _nodes[key] = Node(op, args, detail)
    return node


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else _unique("constant", detail=float(value))


def parameter(place: int) -> Node:
    return _unique("parameter", detail=place)


def datum(array: str, place: int) -> Node:
    """An entry of an observation. `place` counts along the array's axes after (R, n)."""
    return _unique("datum", detail=(array, place))


def entries(values: Iterable[float]) -> Node:
    """A constant that has another value in each term of a `series`."""
    return _unique("entries", detail=tuple(values))


ZERO, ONE, MINUS_ONE = as_node(0), as_node(1), as_node(-1)
ELSEWHERE = _unique("elsewhere")  # whatever belongs to another observation or data set


def make(op: str, *operands: Operand, detail: Any = None) -> Node:
    """The node for an operation, simplified only in ways that change no value."""
    args = tuple(map(as_node, operands))
    if any(arg.op in ("elsewhere", "part") for arg in args):
        return _with_others(op, args)
    if all(arg.op == "constant" for arg in args) and (function := numpy_function(op, detail)):
        with np.errstate(all="ignore"):
            return as_node(function(*(np.float64(arg.detail) for arg in args)))
    if op in COMMUTATIVE:
        args = tuple(sorted(args, key=lambda arg: (arg.op == "constant", arg.rank)))
    simpler = _simplified(op, *args[:3])
    return _unique(op, args, detail) if simpler is None else simpler


def _with_others(op: str, args: tuple[Node, ...]) -> Node:
    """A trace has three observations, and so a total is the followed one plus two others."""
    own = [arg for arg in args if arg.has_data]
    if not own:
        return ELSEWHERE
    if op != "add" or ELSEWHERE not in args:
        raise Untraceable("it combines several observations")
    return _unique("total", own[0].args) if own[0].op == "part" else _unique("part", (own[0],))


def _simplified(op: str, a: Node, b: Node = ELSEWHERE, c: Node = ELSEWHERE) -> Node | None:
    """Signs and powers of two move outwards, where they cancel, so that more parts are shared."""
    a_negated, b_negated = a.op == "negative", b.op == "negative"
    match op:
        case "add" | "subtract" if b is ZERO:
            return a
        case "subtract" if a is ZERO:
            return -b
        case "add" | "subtract" if b_negated:
            return a - b.args[0] if op == "add" else a + b.args[0]
        case "add" | "subtract" if a_negated:
            return b - a.args[0] if op == "add" else -(a.args[0] + b)
        case "multiply" | "divide" | "quotient" if b is ONE or b is MINUS_ONE:
            return a if b is ONE else -a
        case "multiply" | "divide" | "quotient" if a_negated or b_negated:
            return -(make(op, -a, b) if a_negated else make(op, a, -b))
        case "add" if a is b:
            return 2 * a
        case "divide" | "quotient" if _is_power_of_two(b):
            return a * (1 / float(b.detail))
        case "multiply" if b.op == "constant" and b.detail < 0:
            return -(a * -float(b.detail))
        case "multiply" if is_doubled(a) and (b.op == "constant" or a.has_data >= b.has_data):
            inner, factor = a.args
            return inner * (factor * b) if b.op == "constant" else (inner * b) * factor
        case "multiply" if is_doubled(b) and b.has_data >= a.has_data:
            return (a * b.args[0]) * b.args[1]
        case "logaddexp" if a.op == "constant" and a.detail == -np.inf:
            return b
        case "negative" if a_negated:
            return a.args[0]
        case "absolute" if a_negated:
            return abs(a.args[0])
        case "where" if a.op == "constant" or b is c:
            return c if a.detail == 0 else b
        case "less_equal" if a is as_node(-np.inf) or b is as_node(np.inf):  # all but NaN are
            return equal(*[a if b is as_node(np.inf) else b] * 2)
        case "logical_and" if a is b and a.op in COMPARISONS + LOGIC:
            return a
        case "logical_or" if b is ZERO and a.op in COMPARISONS + LOGIC:
            return a
        case "logical_and" if b is ONE and a.op in COMPARISONS + LOGIC:
            return a
    return None


def _is_power_of_two(node: Node) -> bool:
    return node.op == "constant" and abs(node.detail) in (0.125, 0.25, 0.5, 2, 4, 8)


def is_doubled(node: Node) -> bool:
    """Or halved: either is exact."""
    return node.op == "multiply" and _is_power_of_two(node.args[1])


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Node:
    return make("where", condition, chosen, otherwise)


def equal(a: Operand, b: Operand) -> Node:
    return make("equal", a, b)


def total(terms: Iterable[Node]) -> Node:
    return sum(terms, ZERO)


def numpy_function(op: str, detail: Any = None) -> Callable[..., Any] | None:
    """What computes an operation on arrays. None for the machine's own operations."""
    function = OWN.get(op) or vars(np).get(op) or vars(special).get(op)
    if function is None or detail is None:
        return function
    return lambda *args: function(*args, detail)


def ordered(
    roots: Iterable[Vertex],
    known: Container[Vertex] = (),
    args_of: Callable[[Vertex], Sequence[Vertex]] = attrgetter("args"),
) -> list[Vertex]:
    """The nodes under `roots`, each after its arguments, down to those that are `known`."""
    found: dict[Vertex, None] = {}
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if node in found or node in known:
            stack.pop()
        elif waiting := [arg for arg in args_of(node) if arg not in found and arg not in known]:
            stack += waiting[::-1]
        else:
            found[stack.pop()] = None
    return list(found)


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments."""
    return make(node.op, *args, detail=node.detail)


def substituted(
    roots: Sequence[Node],
    replacements: Mapping[Node, Node],
    rule: Callable[[Node, Sequence[Node]], Node] = rebuilt,
) -> list[Node]:
    """With other nodes in place of some. `rule` makes each operation anew, on its new arguments."""
    new = dict(replacements)
    for node in ordered(roots, replacements):
        new[node] = rule(node, [new[arg] for arg in node.args]) if node.args else node
    return [new[root] for root in roots]
