"""Distribution functions, and their derivatives by shapes, for which there is no closed form."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

from simstudy.compiler.elementary import library, series
from simstudy.compiler.graph import ONE, ZERO, Node, make, total, where

STEP = 2.0**-10  # as a share of the shape
# By order: the weights of the values so many steps away. The first two are good to 1e-11 and 1e-9.
STENCILS: Sequence[dict[int, float]] = (
    {0: 1},
    {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12},
    {-2: -1 / 12, -1: 16 / 12, 0: -30 / 12, 1: 16 / 12, 2: -1 / 12},
    {-2: -0.5, -1: 1, 1: -1, 2: 0.5},
)
# Where so many terms of its series, or of its continued fraction, give the incomplete gamma.
TERMS, LEVELS, FRACTION_FROM = 48, 22, 4
SHAPES, FARTHEST = (0.05, 16), 1e6


def by_differences(name: str, orders: Sequence[int], needed: Node, *args: Node) -> Node:
    """From the library's values. The last of `args` is no shape."""
    *shapes, x = args

    def at(steps: Sequence[int]) -> Node:
        moved = (shape * (1 + k * STEP) for shape, k in zip(shapes, steps, strict=True))
        return library(name, needed, 0, *moved, x)

    points = [zip(*each, strict=True) for each in product(*(STENCILS[k].items() for k in orders))]
    if not any(orders):
        return at(orders)
    # Less the value itself, so that a level function has no slope, however the weights round.
    rise = total((at(steps) - at([0] * len(orders))) * prod(weights) for steps, weights in points)
    widths = (STEP * shape for shape, k in zip(shapes, orders, strict=True) for _ in range(k))
    return rise / prod(widths, start=ONE)


def has_formula(a: Node, x: Node) -> Node:
    return (a > SHAPES[0]) & (a < SHAPES[1]) & (x > 0) & (x < FARTHEST)


def _gamma_tails(a: Node, x: Node) -> tuple[Node, Node]:
    front = make("exp", a * make("log", x) - x - make("gammaln", a))
    coefficients = [make("quotient", 1, a)]
    for k in range(1, TERMS):
        coefficients.append(make("quotient", coefficients[-1], a + k))
    lower = front * series(x, coefficients)
    top, bottom = ZERO, ONE  # from the last level up, which needs no division
    for k in range(LEVELS, -1, -1):
        top, bottom = bottom * (k * (a - k) if k else 1), bottom * (x - a + (2 * k + 1)) + top
    upper, is_near = front * make("quotient", top, bottom), (x < FRACTION_FROM) | (x < a + 1)
    return where(is_near, lower, 1 - upper), where(is_near, 1 - lower, upper)


# They hold where `has_formula`, in operations that have derivatives.
EXPANSIONS: dict[str, Callable[[Node, Node], Node]] = {
    "gammainc": lambda a, x: _gamma_tails(a, x)[0],
    "gammaincc": lambda a, x: _gamma_tails(a, x)[1],
}
