"""Functions in terms of what a processor does to several numbers at once.

C libraries take one number at a time, which would cost several times the rest of a likelihood.
Each function here is good to a few units in the last place, unless it says otherwise, and treats
zeros, subnormal numbers, infinities and NaN as NumPy does. The others call their library.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import factorial, inf, log, nan, pi, sqrt

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from simstudy.compiler.graph import (
    COMPARISONS,
    LOGIC,
    ONE,
    STEP,
    Node,
    Operand,
    as_node,
    equal,
    is_doubled,
    make,
    total,
    where,
)

NATIVE = (
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt"),
    *("floor", "rint", "trunc", "where", *COMPARISONS, *LOGIC),
)
LOG_TWO = 0.6931471803691238, 1.9082149292705877e-10  # multiples of the first part are exact
ROUNDER = 1.5 * 2**52  # a sum with it holds the nearest whole number in its last bits
FRACTION_BITS = 52
STIRLING_FROM = 8
MOST_CANCELLED = 500
FOR_AWKWARD_ARGUMENTS = {"gammaln": 1, "psi": 1, "betaln": 2}  # SciPy's, with their arity
FAR_GAP = (1, -2, 10, -74, 706, -8162, 110410, -1708394)  # of −1/x, −1/x³, …
RESCALED = 2.0**500  # a running product is divided by it before it overflows


@cache
def has_avx512() -> bool:
    """It splits a number from its exponent, and joins them, in a third of the instructions."""
    from llvmlite import binding as llvm

    return bool(llvm.get_host_cpu_features().get("avx512f"))


def lowered(node: Node, args: Sequence[Node], careful: bool) -> Node:
    """The node's operation on `args`. If `careful`, zero times anything is zero."""
    if careful and node.op in ("multiply", "divide", "quotient"):
        a, b = args
        if node.op == "multiply":
            return where(equal(a, 0) | equal(b, 0), 0, a * b)
        return where(equal(a, 0), 0, a / b)
    if node.op in ("add", "subtract") and is_doubled(args[1]):  # rounds as the two steps do
        return _fma(args[1].args[0], args[1].args[1] * (1 if node.op == "add" else -1), args[0])
    if node.op in NATIVE:
        return make(node.op, *args)
    if node.op in FORMULAS:
        return FORMULAS[node.op](*args, *(() if node.detail is None else (node.detail,)))
    return _library(node.op, ONE, nan, *args)


def _library(name: str, needed: Node, otherwise: Operand, *args: Node) -> Node:
    return where(needed, make("call", needed, *args, detail=name), otherwise)


def _fma(a: Operand, b: Operand, c: Operand) -> Node:
    return make("fma", a, b, c)


def _bits(x: Node, instruction: str, whole: int) -> Node:
    """An integer operation on a number's bits."""
    return make("bits", x, detail=(instruction, whole))


def _bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _series(x: Node, coefficients: Sequence[Operand]) -> Node:
    """By Estrin's scheme, whose steps don't wait for one another as Horner's do."""
    if len(coefficients) == 1:
        return as_node(coefficients[0])
    pairs = [_fma(b, x, a) for a, b in zip(coefficients[::2], coefficients[1::2], strict=False)]
    return _series(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


@cache
def _economised(taylor: tuple[float, ...], low: float, high: float, terms: int) -> list[float]:
    """Fewer coefficients that do as well between `low` and `high`."""
    short = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev).truncate(terms)
    return list(short.convert(kind=Polynomial).coef)


def _exp_parts(x: Node) -> tuple[Node, Node]:
    """A whole k, plus ROUNDER, and exp(x)/2^k − 1."""
    rounded = _fma(x, 1 / log(2), ROUNDER)
    k = rounded - ROUNDER
    r = _fma(k, -LOG_TWO[1], _fma(k, -LOG_TWO[0], x))
    taylor = tuple(1 / factorial(j) for j in range(2, 16))
    return rounded, _fma(r * r, _series(r, _economised(taylor, -0.35, 0.35, 10)), r)


def _two_to(rounded: Node, plus: int = 0) -> Node:
    return _bits(_bits(rounded, "shl", FRACTION_BITS), "add", _bits_of(2.0**plus))


def _exp(x: Node) -> Node:
    rounded, rest = _exp_parts(_at_least(where(x > 710, 710, x), -746))
    if has_avx512():
        return make("scalef", 1 + rest, rounded - ROUNDER)
    half = _fma(rounded - ROUNDER, 0.5, ROUNDER)  # 2^k alone may overflow or be subnormal
    first = _two_to(half)
    return _fma(rest, first, first) * _two_to(rounded - (half - ROUNDER))


def _decay(x: Node) -> Node:
    """exp(−|x|), which can't overflow."""
    rounded, rest = _exp_parts(_at_least(-abs(x), -746))
    if has_avx512():
        return make("scalef", 1 + rest, rounded - ROUNDER)
    raised = _two_to(rounded, plus=60)
    return _fma(rest, raised, raised) * 2.0**-60


def _at_least(x: Node, bound: float) -> Node:
    return where(x < bound, bound, x)


def _expm1(x: Node) -> Node:
    rounded, rest = _exp_parts(_at_least(x, -40))
    scale = _two_to(rounded)
    return where(x > 40, _exp(x), _fma(rest, scale, scale - 1))


def _log_near_one(f: Node, reach: float, terms: int) -> Node:
    """log(1 + f) = 2·artanh(s), where s = f/(2 + f) and s² is at most `reach`."""
    s = f / (2 + f)
    taylor = tuple(2 / (2 * j + 3) for j in range(20))
    return _fma(s, _fma(s * s, _series(s * s, _economised(taylor, 0, reach, terms)), -f), f)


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


def _log(x: Node, less_one: Node | None = None) -> Node:
    """`less_one` is x − 1, where that is known to more digits."""
    k, m = _log_parts(x)
    f = m - 1 if less_one is None else where(equal(k, 0), less_one, m - 1)
    return _fma(k, log(2), _log_near_one(f, 0.04, 7))


def _log1p(x: Node) -> Node:
    return _log(1 + x, x)


def _lesser_odds(a: Node, b: Node) -> Node:
    if any(x.op == "constant" and np.isfinite(x.detail) for x in (a, b)):
        return _decay(a - b)
    return where(equal(a, b), 1, _decay(a - b))  # two like infinities have no difference


def _logaddexp(a: Node, b: Node) -> Node:
    return where(a > b, a, b) + _log_near_one(_lesser_odds(a, b), 1 / 9, 10)


def _total(x: Node) -> Node:
    if x is ONE:
        return make("count", x)
    return make("across", make("lane_sum", *(x.args if x.op == "multiply" else [x])))


def _total_log1p(x: Node) -> Node:
    """For x in [0, 1], from the product of 1 + x. That is kept less 1, for the sake of tiny x."""
    product = make("lane_product", x)
    return make("across", _fma(make("rescalings", product), log(RESCALED), _log1p(product)))


def _expit(x: Node) -> Node:
    larger = 1 / (1 + _decay(x))
    smaller = _decay(x) * larger
    return where(-x < 0, larger, smaller) if x.op == "negative" else where(x < 0, smaller, larger)


def _power(x: Node, y: Node) -> Node:
    """Its relative error grows with the logarithm of the result, to 1e-13 near overflow."""
    positive = _exp(where(equal(y, 0) | equal(x, 1), 0, y * _log(x)))
    is_negative = _bits(_bits(x, "and_", _bits_of(-0.0)), "or_", _bits_of(1)) < 0  # −0.0 too
    return _library("power", is_negative, positive, x, y)


def _lowered_power(x: Node, y: Node, by: int) -> Node:
    """x^(y − by), from the x^y that is at hand."""
    shared = reduce(lambda power, _: power * (1 / x), range(by), _power(x, y))
    return where(equal(x, 0), where(y > by, 0, where(y < by, inf, 1)), shared)


def _shifted(x: Node) -> tuple[Node, Node, list[Node]]:
    """Whether x is too small for Stirling's series, a point that isn't, and the steps between."""
    small = x < STIRLING_FROM
    return small, where(small, x + STIRLING_FROM, x), [x + j for j in range(STIRLING_FROM)]


def _bernoulli_terms(weight: Callable[[int], float]) -> list[float]:
    numbers = (
        1 / 6,
        -1 / 30,
        1 / 42,
        -1 / 30,
        5 / 66,
        -691 / 2730,
        7 / 6,
        -3617 / 510,
        43867 / 798,
    )
    return [number * weight(2 * j) for j, number in enumerate(numbers, 1)]


def _gammaln(x: Node) -> Node:
    """Near its zeros at 1 and 2 the error is about 1e-14, and not relative."""
    small, z, steps = _shifted(x)
    r = 1 / z
    series = r * _series(r * r, _bernoulli_terms(lambda k: 1 / (k * (k - 1))))
    stirling = (z - 0.5) * (_log(z) - 1) + (series + (0.5 * log(2 * pi) - 0.5))
    value = stirling - _log(where(small, reduce(Node.__mul__, steps), 1))
    return _library("gammaln", x < 0, where(equal(x, 1) | equal(x, 2), 0, value), x)


def _betaln(a: Node, b: Node) -> Node:
    """The three terms cancel for a large argument, which is left to the library."""
    plain = _gammaln(a) + _gammaln(b) - _gammaln(a + b)
    awkward = reduce(Node.__or__, ((x > MOST_CANCELLED) | make("less_equal", x, 0) for x in (a, b)))
    return _library("betaln", awkward, plain, a, b)


def _polygamma(x: Node, order: int) -> Node:
    """For x ≥ 0, but for the digamma function itself."""
    small, z, steps = _shifted(x)
    r = 1 / z

    def power(base: Node, exponent: int) -> Node:
        return reduce(Node.__mul__, [base] * exponent, ONE)

    terms = _bernoulli_terms(lambda k: factorial(k + order - 1) / factorial(k))
    series = power(r, order + 1) * (factorial(order) / 2 + r * _series(r * r, terms))
    leading = factorial(order - 1) * power(r, order) if order else -_log(z)
    passed = where(small, factorial(order) * total(power(1 / s, order + 1) for s in steps), 0)
    value = (-1) ** (order + 1) * (leading + series + passed)
    return where(x < 0, nan, value) if order else _library("psi", x < 0, value, x)


@cache
def _mills_coefficients() -> list[float]:
    def smooth(t: np.ndarray) -> np.ndarray:
        shifted = 10 / (1 - t)
        return np.asarray(shifted * special.erfcx((shifted - 5) / sqrt(2)) / 2)

    return list(Chebyshev.interpolate(smooth, 23).convert(kind=Polynomial).coef)


def _normal_tail(x: Node) -> tuple[Node, Node, Node]:
    """Φ(−|x|), and its two factors: exp(−x²/2) and the rest."""
    r = 1 / (abs(x) + 5)
    bell, rest = _decay(0.5 * (x * x)), r * _series(_fma(r, -10, 1), _mills_coefficients())
    return bell * rest, bell, rest


def _ndtr(x: Node) -> Node:
    tail = _normal_tail(x)[0]
    return where(x < 0, tail, 1 - tail)


def _log_ndtr(x: Node) -> Node:
    tail, _, rest = _normal_tail(x)
    logarithm = _log(where(x < 0, rest, 1 - tail), where(x < 0, rest - 1, -tail))
    return logarithm - where(x < 0, 0.5 * (x * x), 0)


def _log_ndtr_slope(x: Node) -> Node:
    tail, bell, rest = _normal_tail(x)
    return where(x < 0, 1, bell) * (1 / sqrt(2 * pi)) / where(x < 0, rest, 1 - tail)


def _log_ndtr_gap(x: Node) -> Node:
    """x + φ(x)/Φ(x), whose terms cancel far to the left."""
    r = 1 / x
    far = -r * _series(r * r, FAR_GAP)
    return where(x < -30, far, x + _log_ndtr_slope(x))


def _log_ndtr_gap_slope(x: Node) -> Node:
    r = 1 / x
    far = r * r * _series(r * r, [(2 * j + 1) * term for j, term in enumerate(FAR_GAP)])
    return where(x < -30, far, 1 - _log_ndtr_gap(x) * _log_ndtr_slope(x))


def _replaced(a: Node, condition: Node, b: Node) -> Node:
    """NaN wins, from either side."""
    return where(condition if b.op == "setting" else condition | make("not_equal", b, b), b, a)


def _unless_zero(x: Node, y: Node, logarithm: Node) -> Node:
    return where(equal(x, 0) & equal(y, y), 0, x * logarithm)


FORMULAS: dict[str, Callable[..., Node]] = {
    "held": lambda x: x,
    "predictor": lambda x: x,
    "stepped": lambda x, steps: x * (1 + steps * STEP),
    "nonnegative": lambda x: _at_least(x, 0),
    "quotient": lambda a, b: a * (1 / b),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "maximum": lambda a, b: _replaced(a, a < b, b),
    "minimum": lambda a, b: _replaced(a, a > b, b),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "lesser_odds": _lesser_odds,
    "total": _total,
    "total_log1p": _total_log1p,
    "expit": _expit,
    "power": _power,
    "lowered_power": _lowered_power,
    "xlogy": lambda x, y: _unless_zero(x, y, _log(y)),
    "xlog1py": lambda x, y: _unless_zero(x, y, _log1p(y)),
    "gammaln": _gammaln,
    "betaln": _betaln,
    "polygamma": _polygamma,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "log_ndtr_slope": _log_ndtr_slope,
    "log_ndtr_gap": _log_ndtr_gap,
    "log_ndtr_gap_slope": _log_ndtr_gap_slope,
}
