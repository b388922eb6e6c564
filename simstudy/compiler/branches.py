"""Where a graph's derivatives may fail to be those of the function that it stands for."""

from functools import reduce
from math import isfinite

from simstudy.compiler.graph import COMPARISONS, LOGIC, ZERO, Node, equal, make, ordered
from simstudy.compiler.rules import STEPS
from simstudy.compiler.series import rolled
from simstudy.numerics.space import Space

KINKS = {*STEPS, "absolute", "maximum", "minimum"} - {*LOGIC}
SEAM_WIDTH = 1e-3


def located(root: Node) -> dict[int, tuple[str, int]]:
    """The parameters that are places along a datum, as in `x - knot`, each with that datum."""
    gaps = (node for node in ordered([root]) if node.op in ("subtract", *COMPARISONS))
    pairs = (sorted(node.args, key=lambda arg: arg.has_data) for node in gaps)
    return {a.detail: b.detail for a, b in pairs if (a.op, b.op) == ("parameter", "datum")}


def on_tie(root: Node, space: Space) -> Node:
    """Whether an observation is exactly at a kink.

    Each branch then picks a side of its own, and the slopes don't add up even if the whole is
    smooth, as `maximum(x, 0) + log1p(exp(-abs(x)))` is.
    """
    ties = [
        equal(*node.args) if len(node.args) == 2 else equal(node.args[0], 0)
        for node in _kinks(rolled(root), space)
        if node.op in ("absolute", "sign", "maximum", "minimum", "less", "less_equal")
    ]
    in_any_term = (make("series", tie, detail="maximum") if tie.span else tie for tie in ties)
    return reduce(Node.__or__, in_any_term, ZERO)


def near_seam(root: Node, space: Space) -> Node:
    """Whether a term is at or near a point that the formula treats apart, or should.

    In `where(c == 0, log(y), (y**c - 1) / c)` the first branch has no slope by c, though the
    function has, and close to it the second branch's derivatives are lost in rounding.
    """
    hits, gaps = [], []
    for node in _unheld(root):
        if node.op == "where" and not any(map(_is_impossible, node.args[1:])):
            for test in _tests(node.args[0]):
                if not test.parameters or _is_formality(test, space):
                    continue
                if not test.has_data:
                    gaps.append(test.args[0] - test.args[1])
                elif test.op in ("equal", "not_equal"):
                    hits += [equal(*test.args)] if _has_constant(test) else []
                elif _is_narrow(test):
                    hits.append(make("less_equal", *sorted(test.args, key=_is_constant)))
        elif node.op == "divide":
            divisor = node.args[1].args[0] if node.args[1].op == "negative" else node.args[1]
            if divisor.op == "parameter" and _is_inside(0, divisor, space):
                gaps.append(divisor)
    return reduce(Node.__or__, [*hits, *(abs(gap) < SEAM_WIDTH for gap in gaps)], ZERO)


def seamed_at_zero(seam: Node) -> list[int]:
    """From `near_seam`, the parameters whose seam lies at 0 whatever the data."""
    gaps = (node.args[0] for node in ordered([seam]) if node.op == "absolute")
    return [gap.detail for gap in gaps if gap.op == "parameter"]


def _unheld(root: Node) -> list[Node]:
    return ordered([root], args_of=lambda node: () if node.op == "held" else node.args)


def _kinks(root: Node, space: Space) -> list[Node]:
    moving = (node for node in _unheld(root) if node.op in KINKS and node.parameters)
    return [node for node in moving if not _is_formality(node, space)]


def _is_constant(node: Node) -> bool:
    return node.op == "constant"


def _has_constant(test: Node) -> bool:
    return any(map(_is_constant, test.args))


def _is_narrow(test: Node) -> bool:
    """Such as `abs(x) < 1e-8`, which stands for x == 0."""
    size, bound = sorted(test.args, key=_is_constant)
    return size.op == "absolute" and _is_constant(bound) and bound.detail < SEAM_WIDTH


def _is_impossible(node: Node) -> bool:
    return _is_constant(node) and not isfinite(node.detail)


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
    if other.op in ("multiply", "divide") and any(
        a is ZERO or _is_impossible(a) for a in other.args
    ):
        return True  # as for a first band that starts at 0, over a scale
    return bound is other or _is_impossible(bound)


def _is_inside(value: float, parameter: Node, space: Space) -> bool:
    return bool(space.low[parameter.detail] < value < space.high[parameter.detail])
