"""Circular and hyperbolic functions, as `elementary` has its functions."""

from collections.abc import Callable
from math import factorial, pi, tan

from simstudy.compiler.elementary import economised, expm1, fma, library, log1p, odd, series
from simstudy.compiler.graph import Node, equal, make, where

# Multiples of the first two parts are exact, up to the widest angle.
QUARTER_TURN = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
WIDEST_ANGLE = 1e6
LARGEST_SQUARED, LARGEST_RAISED = 1e150, 700


def _sine(x: Node, quarters: int) -> Node:
    """Of x plus so many quarter turns."""
    turns, r = make("rint", x * (2 / pi)), x
    for part in QUARTER_TURN:
        r = fma(turns, -part, r)
    sines, cosines = (
        economised(tuple((-1) ** j / factorial(2 * j + first) for j in range(1, 12)), 0, 0.62, 7)
        for first in (1, 0)
    )
    sine, cosine = fma(r * (r * r), series(r * r, sines), r), fma(r * r, series(r * r, cosines), 1)
    halves = 0.5 * (turns + quarters)
    value = where(equal(make("floor", halves), halves), sine, cosine)
    return where(halves - 2 * make("floor", 0.5 * halves) < 1, value, -value)


def _circular(name: str, formula: Callable[[Node], Node]) -> Callable[[Node], Node]:
    return lambda x: library(name, abs(x) > WIDEST_ANGLE, formula(x), x)


def _arctan(x: Node) -> Node:
    """From the nearest of 0, π/4 and π/2."""
    size = abs(x)
    is_small, is_large = size < tan(pi / 8), size > tan(3 * pi / 8)

    def by_size(small: Node | float, middle: Node | float, large: Node | float) -> Node:
        return where(is_small, small, where(is_large, large, middle))

    t = by_size(size, size - 1, -1) / by_size(1, size + 1, size)
    taylor = tuple((-1) ** j / (2 * j + 1) for j in range(1, 26))
    rest = fma(t * (t * t), series(t * t, economised(taylor, 0, 0.172, 11)), t)
    return odd(x, by_size(0, pi / 4, pi / 2) + rest)


def _sinh(x: Node) -> Node:
    rise = expm1(abs(x))
    value = odd(x, 0.5 * fma(rise, 1 / (1 + rise), rise))
    return library("sinh", abs(x) > LARGEST_RAISED, value, x)


def _cosh(x: Node) -> Node:
    raised = 1 + expm1(abs(x))
    return library("cosh", abs(x) > LARGEST_RAISED, 0.5 * (raised + 1 / raised), x)


def _tanh(x: Node) -> Node:
    fall = expm1(-2 * abs(x))
    return odd(x, -fall / (2 + fall))


def _arcsinh(x: Node) -> Node:
    value = odd(x, log1p(abs(x) + x * x / (1 + make("sqrt", fma(x, x, 1)))))
    return library("arcsinh", abs(x) > LARGEST_SQUARED, value, x)


def _hypot(a: Node, b: Node) -> Node:
    value = make("sqrt", fma(a, a, b * b))
    is_safe = (value < LARGEST_SQUARED) & (value > 1 / LARGEST_SQUARED)
    return library("hypot", make("logical_not", is_safe), value, a, b)


FORMULAS: dict[str, Callable[..., Node]] = {
    "sin": _circular("sin", lambda x: _sine(x, 0)),
    "cos": _circular("cos", lambda x: _sine(x, 1)),
    "tan": _circular("tan", lambda x: _sine(x, 0) / _sine(x, 1)),
    "arctan": _arctan,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "arcsinh": _arcsinh,
    "arctanh": lambda x: odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x)))),
    "hypot": _hypot,
}
