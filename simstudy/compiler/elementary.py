"""Exponentials, logarithms and powers, in terms of what a processor does to several numbers."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import factorial, inf, nan

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from simstudy.arrays import Array
from simstudy.compiler.graph import ONE, Node, Operand, as_node, equal, make, where

LOG_TWO = 0.6931471803691238, 1.9082149292705877e-10  # multiples of the first part are exact
ROUNDER = 1.5 * 2**52  # a sum with it holds the nearest whole number in its last bits
FRACTION_BITS = 52
RESCALED = 2.0**500  # a running product is divided by it before it overflows


@cache
def has_avx512() -> bool:
    """It splits a number from its exponent, and joins them, in a third of the instructions."""
    from llvmlite import binding as llvm

    return bool(llvm.get_host_cpu_features().get("avx512f"))


def library(name: str, needed: Node, otherwise: Operand, *args: Node) -> Node:
    """Where `needed`, by the C library or SciPy."""
    return where(needed, make("call", needed, *args, detail=name), otherwise)


def fma(a: Operand, b: Operand, c: Operand) -> Node:
    return make("fma", a, b, c)


def odd(x: Node, of_size: Node) -> Node:
    """An odd function of x, from its value at |x|."""
    return where(x < 0, -of_size, of_size)


def _bits(x: Node, instruction: str, whole: int) -> Node:
    """An integer operation on a number's bits."""
    return make("bits", x, detail=(instruction, whole))


def _bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def interpolated(function: Callable[[Array], Array], degree: int) -> list[float]:
    """The coefficients of a polynomial that matches a smooth function on [−1, 1]."""
    return list(Chebyshev.interpolate(function, degree).convert(kind=Polynomial).coef)


def series(x: Node, coefficients: Sequence[Operand]) -> Node:
    """By Estrin's scheme, whose steps don't wait for one another as Horner's do."""
    if len(coefficients) == 1:
        return as_node(coefficients[0])
    pairs = [fma(b, x, a) for a, b in zip(coefficients[::2], coefficients[1::2], strict=False)]
    return series(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


@cache
def economised(taylor: tuple[float, ...], low: float, high: float, terms: int) -> list[float]:
    """Fewer coefficients that do as well between `low` and `high`."""
    short = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev).truncate(terms)
    return list(short.convert(kind=Polynomial).coef)


def _exp_parts(x: Node) -> tuple[Node, Node]:
    """A whole k, plus ROUNDER, and exp(x)/2^k − 1."""
    rounded = fma(x, 1 / math.log(2), ROUNDER)
    k = rounded - ROUNDER
    r = fma(k, -LOG_TWO[1], fma(k, -LOG_TWO[0], x))
    taylor = tuple(1 / factorial(j) for j in range(2, 16))
    return rounded, fma(r * r, series(r, economised(taylor, -0.35, 0.35, 10)), r)


def _two_to(rounded: Node, plus: int = 0) -> Node:
    return _bits(_bits(rounded, "shl", FRACTION_BITS), "add", _bits_of(2.0**plus))


def exp(x: Node) -> Node:
    rounded, rest = _exp_parts(at_least(where(x > 710, 710, x), -746))
    if has_avx512():
        return make("scalef", 1 + rest, rounded - ROUNDER)
    half = fma(rounded - ROUNDER, 0.5, ROUNDER)  # 2^k alone may overflow or be subnormal
    first = _two_to(half)
    return fma(rest, first, first) * _two_to(rounded - (half - ROUNDER))


def decay(x: Node) -> Node:
    """exp(−|x|), which can't overflow."""
    rounded, rest = _exp_parts(at_least(-abs(x), -746))
    if has_avx512():
        return make("scalef", 1 + rest, rounded - ROUNDER)
    raised = _two_to(rounded, plus=60)
    return fma(rest, raised, raised) * 2.0**-60


def at_least(x: Node, bound: float) -> Node:
    return where(x < bound, bound, x)


def expm1(x: Node) -> Node:
    rounded, rest = _exp_parts(at_least(x, -40))
    scale = _two_to(rounded)
    return where(x > 40, exp(x), fma(rest, scale, scale - 1))


def _log_near_one(f: Node, reach: float, terms: int) -> Node:
    """log(1 + f) = 2·artanh(s), where s = f/(2 + f) and s² is at most `reach`."""
    s = f / (2 + f)
    taylor = tuple(2 / (2 * j + 3) for j in range(20))
    return fma(s, fma(s * s, series(s * s, economised(taylor, 0, reach, terms)), -f), f)


def _log_parts(x: Node) -> tuple[Node, Node]:
    """k and m, where x = m·2^k and m is near 1. The logarithm of 0, ∞ or −1 is that k."""
    if has_avx512():
        m = make("getmant", x)
        return make("getexp", x) - make("getexp", m), m
    tiny = x < 2.0**-1022
    moved = _bits(where(tiny, x * 2.0**54, x), "add", _bits_of(1) - _bits_of(0.75))
    exponent = _bits(_bits(moved, "lshr", FRACTION_BITS), "or_", _bits_of(ROUNDER))
    k = exponent - where(tiny, ROUNDER + 1023 + 54, ROUNDER + 1023)
    k = where(x > 0, where(x < inf, k, x), where(equal(x, 0), -inf, nan))
    return k, _bits(_bits(moved, "and_", 2**FRACTION_BITS - 1), "add", _bits_of(0.75))


def log(x: Node, less_one: Node | None = None) -> Node:
    """`less_one` is x − 1, where that is known to more digits."""
    k, m = _log_parts(x)
    f = m - 1 if less_one is None else where(equal(k, 0), less_one, m - 1)
    return fma(k, math.log(2), _log_near_one(f, 0.04, 7))


def log1p(x: Node) -> Node:
    return log(1 + x, x)


def _lesser_odds(a: Node, b: Node) -> Node:
    if any(x.op == "constant" and np.isfinite(x.detail) for x in (a, b)):
        return decay(a - b)
    return where(equal(a, b), 1, decay(a - b))  # two like infinities have no difference


def _logaddexp(a: Node, b: Node) -> Node:
    return where(a > b, a, b) + _log_near_one(_lesser_odds(a, b), 1 / 9, 10)


def _total(x: Node) -> Node:
    if x is ONE:
        return make("count", x)
    return make("across", make("lane_sum", *(x.args if x.op == "multiply" else [x])))


def _total_log1p(x: Node) -> Node:
    """For x in [0, 1], from the product of 1 + x. That is kept less 1, for the sake of tiny x."""
    product = make("lane_product", x)
    return make("across", fma(make("rescalings", product), math.log(RESCALED), log1p(product)))


def _expit(x: Node) -> Node:
    larger = 1 / (1 + decay(x))
    smaller = decay(x) * larger
    return where(-x < 0, larger, smaller) if x.op == "negative" else where(x < 0, smaller, larger)


def _power(x: Node, y: Node, log_x: Node) -> Node:
    """Its relative error grows with the logarithm of the result, to 1e-13 near overflow."""
    positive = exp(where(equal(y, 0) | equal(x, 1), 0, y * log_x))
    is_whole = equal(make("floor", y), y)  # or else a finite negative x gives NaN, as it should
    return library("power", make("less_equal", x, where(is_whole, 0, -inf)), positive, x, y)


def _lowered_power(x: Node, y: Node, log_x: Node, by: int) -> Node:
    """x^(y − by), from the x^y that is at hand."""
    shared = reduce(lambda power, _: power * (1 / x), range(by), _power(x, y, log_x))
    return where(equal(x, 0), where(y > by, 0, where(y < by, inf, 1)), shared)


def _unless_zero(x: Node, y: Node, logarithm: Node) -> Node:
    return where(equal(x, 0) & equal(y, y), 0, x * logarithm)


FORMULAS: dict[str, Callable[..., Node]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "logaddexp": _logaddexp,
    "lesser_odds": _lesser_odds,
    "total": _total,
    "total_log1p": _total_log1p,
    "expit": _expit,
    "power": _power,
    "lowered_power": _lowered_power,
    "xlogy": _unless_zero,
    "xlog1py": lambda x, y: _unless_zero(x, y, log1p(y)),
}
