"""Each operation in terms of what a processor does to several numbers at once.

C libraries take one number at a time, which would cost several times the rest of a likelihood.
Each formula is good to a few units in the last place, unless it says otherwise, and treats zeros,
subnormal numbers, infinities and NaN as NumPy does. Other functions call their library.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import nan

from simstudy.compiler import elementary, special, trigonometric
from simstudy.compiler.elementary import at_least, fma, library
from simstudy.compiler.graph import (
    COMPARISONS,
    LOGIC,
    ONE,
    Node,
    equal,
    is_doubled,
    make,
    rebuilt,
    substituted,
    where,
)
from simstudy.compiler.rules import derivative_of
from simstudy.compiler.shapes import EXPANSIONS, by_differences, has_formula

NATIVE = (
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt"),
    *("floor", "rint", "trunc", "where", *COMPARISONS, *LOGIC),
)
# The functions of SciPy's that a formula calls for awkward arguments, with their arities.
FOR_AWKWARD_ARGUMENTS = {
    "gammaln": {"gammaln": 1},
    "betaln": {"gammaln": 1, "betaln": 2},
    "polygamma": {"psi": 1},
    "erfcx": {"erfcx": 1},
    **{name: {"gammaln": 1, "psi": 1} for name in EXPANSIONS},
}


def lowered(roots: Sequence[Node], leaves: Mapping[Node, Node], careful: bool) -> list[Node]:
    """With others in place of some leaves. If `careful`, zero times anything is zero."""
    return substituted(roots, leaves, partial(_lowered, careful=careful))


def _lowered(node: Node, args: Sequence[Node], careful: bool) -> Node:
    if careful and node.op in ("multiply", "divide", "quotient"):
        a, b = args
        if node.op == "multiply":
            return where(equal(a, 0) | equal(b, 0), 0, a * b)
        return where(equal(a, 0), 0, a / b)
    if node.op in ("add", "subtract") and is_doubled(args[1]):  # rounds as the two steps do
        return fma(args[1].args[0], args[1].args[1] * (1 if node.op == "add" else -1), args[0])
    if node.op in (*NATIVE, "fma", "series"):
        return rebuilt(node, args)
    if node.op == "by_shapes" or node.op in EXPANSIONS:
        return _by_shapes(args, *node.detail or (node.op, [0]))
    if node.op in FORMULAS:
        return FORMULAS[node.op](*args, *(() if node.detail is None else (node.detail,)))
    return library(node.op, ONE, nan, *args)


def _by_shapes(args: Sequence[Node], name: str, orders: Sequence[int]) -> Node:
    if name not in EXPANSIONS:
        return by_differences(name, orders, ONE, *args)
    formula, variables = derivative_of(EXPANSIONS[name], (*orders, 0))
    (value,) = lowered([formula], dict(zip(variables, args, strict=True)), careful=False)
    needed = make("logical_not", has_formula(*args))
    return where(needed, by_differences(name, orders, needed, *args), value)


def _replaced(a: Node, condition: Node, b: Node) -> Node:
    """NaN wins, from either side."""
    return where(condition if b.op == "setting" else condition | make("not_equal", b, b), b, a)


FORMULAS: dict[str, Callable[..., Node]] = {
    "held": lambda x: x,
    "predictor": lambda x: x,
    "nonnegative": lambda x: at_least(x, 0),
    "quotient": lambda a, b: a * (1 / b),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "maximum": lambda a, b: _replaced(a, a < b, b),
    "minimum": lambda a, b: _replaced(a, a > b, b),
    **elementary.FORMULAS,
    **trigonometric.FORMULAS,
    **special.FORMULAS,
}
