"""Gamma functions, the normal law's tails and Bessel's I, as `elementary` has its functions."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from math import factorial, nan, pi, sqrt

import numpy as np
from scipy import special

from simstudy.arrays import Array
from simstudy.compiler.elementary import (
    decay,
    economised,
    exp,
    fma,
    interpolated,
    library,
    log,
    odd,
    series,
)
from simstudy.compiler.graph import ONE, Node, equal, make, total, where

STIRLING_FROM = 8
MOST_CANCELLED = 500
FAR_GAP = (1, -2, 10, -74, 706, -8162, 110410, -1708394)  # of −1/x, −1/x³, …
BESSEL_FAR = 14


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
    rest = r * series(r * r, _bernoulli_terms(lambda k: 1 / (k * (k - 1))))
    stirling = (z - 0.5) * (log(z) - 1) + (rest + (0.5 * math.log(2 * pi) - 0.5))
    value = stirling - log(where(small, reduce(Node.__mul__, steps), 1))
    return library("gammaln", x < 0, where(equal(x, 1) | equal(x, 2), 0, value), x)


def _betaln(a: Node, b: Node) -> Node:
    """The three terms cancel for a large argument, which is left to the library."""
    plain = _gammaln(a) + _gammaln(b) - _gammaln(a + b)
    awkward = reduce(Node.__or__, ((x > MOST_CANCELLED) | make("less_equal", x, 0) for x in (a, b)))
    return library("betaln", awkward, plain, a, b)


def _polygamma(x: Node, order: int) -> Node:
    """For x ≥ 0, but for the digamma function itself."""
    small, z, steps = _shifted(x)
    r = 1 / z

    def power(base: Node, exponent: int) -> Node:
        return reduce(Node.__mul__, [base] * exponent, ONE)

    terms = _bernoulli_terms(lambda k: factorial(k + order - 1) / factorial(k))
    rest = power(r, order + 1) * (factorial(order) / 2 + r * series(r * r, terms))
    leading = factorial(order - 1) * power(r, order) if order else -log(z)
    passed = where(small, factorial(order) * total(power(1 / s, order + 1) for s in steps), 0)
    value = (-1) ** (order + 1) * (leading + rest + passed)
    return where(x < 0, nan, value) if order else library("psi", x < 0, value, x)


@cache
def _mills_coefficients() -> list[float]:
    def smooth(t: Array) -> Array:
        shifted = 10 / (1 - t)
        return np.asarray(shifted * special.erfcx((shifted - 5) / sqrt(2)) / 2)

    return interpolated(smooth, 23)


def _normal_tail(x: Node) -> tuple[Node, Node, Node]:
    """Φ(−|x|), and its two factors: exp(−x²/2) and the rest."""
    r = 1 / (abs(x) + 5)
    bell, rest = decay(0.5 * (x * x)), r * series(fma(r, -10, 1), _mills_coefficients())
    return bell * rest, bell, rest


def _ndtr(x: Node) -> Node:
    tail = _normal_tail(x)[0]
    return where(x < 0, tail, 1 - tail)


def _log_ndtr(x: Node) -> Node:
    tail, _, rest = _normal_tail(x)
    logarithm = log(where(x < 0, rest, 1 - tail), where(x < 0, rest - 1, -tail))
    return logarithm - where(x < 0, 0.5 * (x * x), 0)


def _log_ndtr_slope(x: Node) -> Node:
    tail, bell, rest = _normal_tail(x)
    return where(x < 0, 1, bell) * (1 / sqrt(2 * pi)) / where(x < 0, rest, 1 - tail)


def _log_ndtr_gap(x: Node) -> Node:
    """x + φ(x)/Φ(x), whose terms cancel far to the left."""
    r = 1 / x
    far = -r * series(r * r, FAR_GAP)
    return where(x < -30, far, x + _log_ndtr_slope(x))


def _log_ndtr_gap_slope(x: Node) -> Node:
    r = 1 / x
    far = r * r * series(r * r, [(2 * j + 1) * term for j, term in enumerate(FAR_GAP)])
    return where(x < -30, far, 1 - _log_ndtr_gap(x) * _log_ndtr_slope(x))


def _erf(x: Node) -> Node:
    taylor = tuple(2 / sqrt(pi) * (-1) ** j / factorial(j) / (2 * j + 1) for j in range(20))
    near = x * series(x * x, economised(taylor, 0, 1, 12))
    far = 1 - 2 * _normal_tail(sqrt(2) * x)[0]
    return where(abs(x) < 1, near, odd(x, far))


def _erfcx(x: Node) -> Node:
    right = 2 * _normal_tail(sqrt(2) * x)[2]
    return library("erfcx", abs(x) > 1e300, where(x < 0, 2 * exp(x * x) - right, right), x)


@cache
def _bessel_coefficients(order: int) -> list[float]:
    def smooth(t: Array) -> Array:
        x = 2 * BESSEL_FAR / (1 + t)
        return np.asarray(np.sqrt(x) * (special.i1e if order else special.i0e)(x))

    return interpolated(smooth, 13)


def _scaled_bessel(x: Node, order: int) -> Node:
    """I(x)·exp(−|x|), of order 0 or 1."""
    taylor = [1 / (factorial(j) * factorial(j + order)) for j in range(28)]
    near = series(0.25 * (x * x), taylor) * decay(x)
    r = 1 / abs(x)
    far = series(fma(r, 2 * BESSEL_FAR, -1), _bessel_coefficients(order)) * make("sqrt", r)
    if order:
        near, far = 0.5 * x * near, odd(x, far)
    return where(abs(x) < BESSEL_FAR, near, far)


FORMULAS: dict[str, Callable[..., Node]] = {
    "gammaln": _gammaln,
    "betaln": _betaln,
    "polygamma": _polygamma,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "log_ndtr_slope": _log_ndtr_slope,
    "log_ndtr_gap": _log_ndtr_gap,
    "log_ndtr_gap_slope": _log_ndtr_gap_slope,
    "erf": _erf,
    "erfcx": _erfcx,
    "i0e": partial(_scaled_bessel, order=0),
    "i1e": partial(_scaled_bessel, order=1),
    "log_i0": lambda x: log(_scaled_bessel(x, 0)) + abs(x),
    "i0": lambda x: _scaled_bessel(x, 0) * exp(abs(x)),
    "i1": lambda x: _scaled_bessel(x, 1) * exp(abs(x)),
}
