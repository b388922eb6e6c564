"""Where a graph's derivatives may fail to be those of the function that it stands for."""

from functools import reduce
from math import isfinite

from simstudy.compiler.graph import COMPARISONS, LOGIC, ZERO, Node, ordered
from simstudy.compiler.rules import STEPS
from simstudy.numerics.space import Space

KINKS = {*STEPS, "absolute", "maximum", "minimum"} - {*LOGIC}
SEAM_WIDTH = 1e-3


def branching_parameters(root: Node, space: Space) -> int:
    """A bit for each parameter that moves a kink, a jump or an end of the support, if any does."""
    held = {node for node in ordered([root]) if node.op == "held"}
    found = 0
    for node in ordered([root], held):
        if node.op in KINKS and not _is_formality(node, space):
            found |= node.parameters
    return found


def near_seam(root: Node, space: Space) -> Node:
    """Whether the parameters are near a point that the formula treats apart, or should.

    In `where(c == 0, log(y), (y**c - 1) / c)` the first branch has no slope by c, though the
    function has, and close to it the second branch's derivatives are lost in rounding.
    """
    gaps = []
    for node in ordered([root]):
        if node.op == "where" and not any(map(_is_impossible, node.args[1:])):
            tests = (test for test in _tests(node.args[0]) if not _is_formality(test, space))
            gaps += [test.args[0] - test.args[1] for test in tests]
        elif node.op == "divide":
            divisor = node.args[1].args[0] if node.args[1].op == "negative" else node.args[1]
            if divisor.op == "parameter" and _is_inside(0, divisor, space):
                gaps.append(divisor)
    near = (abs(gap) < SEAM_WIDTH for gap in gaps if gap.parameters and not gap.has_data)
    return reduce(Node.__or__, near, ZERO)


def _is_impossible(node: Node) -> bool:
    return node.op == "constant" and not isfinite(node.detail)


def _tests(condition: Node) -> list[Node]:
    if condition.op in LOGIC:
        return [test for arg in condition.args for test in _tests(arg)]
    return [condition] if condition.op in COMPARISONS else []


def _is_formality(node: Node, space: Space) -> bool:
    """A test for NaN or infinity, or of a parameter against a number outside its domain."""
    if node.op not in COMPARISONS:
        return False
    bound, other = sorted(node.args, key=lambda arg: arg.op != "constant")
    if bound.op == "constant" and other.op == "parameter":
        return not _is_inside(bound.detail, other, space)
    return bound is other or _is_impossible(bound)


def _is_inside(value: float, parameter: Node, space: Space) -> bool:
    return bool(space.low[parameter.detail] < value < space.high[parameter.detail])
