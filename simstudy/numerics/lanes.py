"""Arithmetic that writes itself down as LLVM instructions on short vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial, log
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

WIDTH = 8
REALS, WHOLES = f"<{WIDTH} x double>", f"<{WIDTH} x i64>"
EXP_REACH = 700.0

_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_LOG_TWO = 0.6931471803691238, 1.9082149292705877e-10  # multiples of the first part are exact
_ROUNDER = 1.5 * 2**52  # a sum with it holds the nearest whole number in its last bits
_FRACTION_BITS = 52


@dataclass(frozen=True, eq=False)
class Lanes(NDArrayOperatorsMixin):
    """Has + − × ÷, and NumPy's `minimum`, `maximum` and `exp`."""

    code: list[str]
    name: str

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Lanes":
        if instruction := _INSTRUCTIONS.get(ufunc.__name__):
            return self._new(f"{instruction} contract {REALS} {', '.join(map(_real, operands))}")
        result: Lanes = getattr(operands[0], f"_{ufunc.__name__}")(*operands[1:])
        return result

    def split(self) -> tuple["Lanes", "Lanes"]:
        """m in [1, 2) and a whole k, for a positive number m·2^k."""
        m = self._bits("and", 2**_FRACTION_BITS - 1)._bits("or", _bits_of(1))
        k = self._bits("lshr", _FRACTION_BITS)._bits("or", _bits_of(_ROUNDER))
        return m, k - (_ROUNDER + 1023)

    def _minimum(self, bound: float) -> "Lanes":
        return self._replaced("ogt", bound)

    def _maximum(self, bound: float) -> "Lanes":
        return self._replaced("olt", bound)

    def _exp(self) -> "Lanes":
        """2^k·exp(r) for a small r, as the C library's takes only one value at a time.

        It is good to a few units in the last place, and constant beyond ±EXP_REACH.
        """
        x = self._maximum(-EXP_REACH)._minimum(EXP_REACH)
        rounded = x * (1 / log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        series = _series(
            x - k * _LOG_TWO[0] - k * _LOG_TWO[1], [1 / factorial(j) for j in range(13)]
        )
        result: Lanes = series * rounded._bits("shl", _FRACTION_BITS)._bits("add", _bits_of(1))
        return result

    def _replaced(self, comparison: str, bound: float) -> "Lanes":
        """NaN stays NaN."""
        past = self._new(f"fcmp {comparison} {REALS} {self.name}, {_real(bound)}").name
        return self._new(
            f"select <{WIDTH} x i1> {past}, {REALS} {_real(bound)}, {REALS} {self.name}"
        )

    def _bits(self, instruction: str, whole: int) -> "Lanes":
        """An integer operation on the numbers' bits."""
        before = self._new(f"bitcast {REALS} {self.name} to {WHOLES}").name
        after = self._new(f"{instruction} {WHOLES} {before}, splat (i64 {whole})").name
        return self._new(f"bitcast {WHOLES} {after} to {REALS}")

    def _new(self, instruction: str) -> "Lanes":
        name = f"%value{len(self.code)}"
        self.code.append(f"{name} = {instruction}")
        return Lanes(self.code, name)


def _series(x: Any, coefficients: Sequence[float]) -> Any:
    """By Estrin's scheme, whose steps don't wait for one another as Horner's do."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [a + b * x for a, b in zip(coefficients[::2], coefficients[1::2], strict=False)]
    return _series(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


def _bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _real(value: Lanes | float) -> str:
    if isinstance(value, Lanes):
        return value.name
    return f"splat (double 0x{np.float64(value).view(np.uint64):016X})"
