"""Normal draws: the quantiles of `rng.random`'s numbers, at a third of the ziggurat's cost."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.native.linking import CAN_COMPILE
from simstudy.native.loops import compiled
from simstudy.numerics.draws import STEP, next_bits

HALF_STEP = STEP / 2  # a uniform number stands for the middle of its step
TAIL_BITS = int(0.075 * 2**64)  # a draw is in a tail if its bits are so near to 0 or to 2⁶⁴
RUN = 512  # draws that are made together, in the nearest cache

# Wichura's algorithm AS 241: a numerator and a denominator for each range, highest power first.
CENTRE = (
    (
        2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
        13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665,
    ),
    (
        5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
        5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0,
    ),
)  # fmt: skip
TAIL = (
    (
        0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
        3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835,
    ),
    (
        1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
        0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0,
    ),
)  # fmt: skip
FAR_TAIL = (
    (
        2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
        0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103,
    ),
    (
        2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
        0.0007868691311456133, 0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0,
    ),
)  # fmt: skip
LOG_TWO = 0.6931471805599453
ARTANH = (
    0.6666666666666669, 0.39999999999897684, 0.2857142862677037, 0.22222211008834308,
    0.18182898079840504, 0.15331430055741962, 0.1461998992141016,
)  # fmt: skip


class Pinned(np.random.Generator):
    """For draws whose last bits must never change, because a stream is named after them."""


def standard_normals(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    generator = rng.bit_generator
    if isinstance(rng, Pinned) or not (CAN_COMPILE and type(generator) is np.random.SFC64):
        return _quantiles(rng.random(size), _pinned_log if isinstance(rng, Pinned) else np.log)
    state: Any = generator.state
    draws = np.empty(size)
    _draw(state["state"]["state"], draws.reshape(-1), np.empty(RUN, np.uint64))
    generator.state = state
    return draws


def _quantiles(u: Array, log: Callable[[Array], Array]) -> Array:
    q = u - 0.5 + HALF_STEP
    r, is_central = np.sqrt(-log(0.5 - np.abs(q))), np.abs(q) <= 0.425
    ranges = (CENTRE, 0.180625 - q * q), (TAIL, r - 1.6), (FAR_TAIL, r - 5)

    def polynomial(side: int) -> Any:
        centre, tail, far = (_polynomial(own[side], x) for own, x in ranges)
        return np.where(is_central, centre, np.where(r <= 5, tail, far))

    return np.asarray(np.where(is_central, q, np.sign(q)) * polynomial(0) / polynomial(1))


def _pinned_log(x: Array) -> Array:
    """The last bit of NumPy's depends on its version and on the processor."""
    fractions, powers = np.frexp(x.ravel())
    is_low = fractions < np.sqrt(0.5)
    _add_logs(np.ldexp(fractions, is_low) - 1, logs := (powers - is_low).astype(float))
    return np.asarray(logs.reshape(x.shape))


@compiled
def _add_logs(rests: Array, powers: Array) -> None:
    """Each power k becomes log(2^k·(1 + rest)), by the series of artanh."""
    c = ARTANH
    for i in range(len(rests)):
        f = rests[i]
        s = f / (2 + f)
        y = s * s
        square = y * y
        low = (c[3] * y + c[2]) * square + (c[1] * y + c[0])
        series = (c[6] * square + (c[5] * y + c[4])) * (square * square) + low
        powers[i] = powers[i] * LOG_TWO + (s * (y * series + -f) + f)


@compiled
def _draw(state: Array, draws: Array, steps: Array) -> None:
    """As `_quantiles`, up to rounding. The draws in the tails are mended last."""
    places, tails, logs = np.empty(RUN, int), np.empty(RUN), np.empty(RUN)
    for start in range(0, len(draws), RUN):
        run, count = draws[start : start + RUN], 0
        for i in range(len(run)):
            steps[i], places[count] = next_bits(state), i
            count += int((steps[i] + TAIL_BITS) >> 1 < TAIL_BITS)
        for i in range(len(run)):
            q = _centred(steps[i])
            run[i] = q * _ratio(CENTRE, 0.180625 - q * q)
        for j in range(count):
            tails[j] = _centred(steps[places[j]])
        logs[:count], far = 0.5 - abs(tails[:count]), 0
        np.log(logs[:count], out=logs[:count])
        for j in range(count):
            tails[j] = np.copysign(_ratio(TAIL, np.sqrt(-logs[j]) - 1.6), tails[j])
            far += logs[j] < -25
        for j in range(count if far else 0):
            if logs[j] < -25:
                tails[j] = np.copysign(_ratio(FAR_TAIL, np.sqrt(-logs[j]) - 5), tails[j])
        for j in range(count):
            run[places[j]] = tails[j]


def _centred(bits: int) -> float:
    return (bits >> 11) * STEP - 0.5 + HALF_STEP


def _ratio(polynomials: tuple[tuple[float, ...], ...], x: float) -> float:
    return float(_polynomial(polynomials[0], x) / _polynomial(polynomials[1], x))


def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total
