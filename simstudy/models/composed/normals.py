"""Normal draws: the quantiles of `rng.random`'s numbers, at a third of the ziggurat's cost."""

from typing import Any

import numpy as np
from scipy.special import ndtri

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


def standard_normals(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    generator, draws, steps = rng.bit_generator, np.empty(size), np.empty(RUN, np.uint64)
    if not CAN_COMPILE:
        centred = rng.random(size) - 0.5 + HALF_STEP
        return np.asarray(np.copysign(ndtri(0.5 - np.abs(centred)), centred))
    if type(generator) is not np.random.SFC64:
        _draw(np.empty(0, np.uint64), (draws := rng.random(size)).reshape(-1), steps)
        return draws
    state = generator.state
    _draw(state["state"]["state"], draws.reshape(-1), steps)
    generator.state = state
    return draws


@compiled
def _draw(state: Array, draws: Array, steps: Array) -> None:
    """Without a state, `draws` has the uniform numbers. Those in the tails are mended last."""
    places, tails, logs = np.empty(RUN, int), np.empty(RUN), np.empty(RUN)
    for start in range(0, len(draws), RUN):
        run, count = draws[start : start + RUN], 0
        if len(state):  # outside the loop, so that the state stays in registers
            for i in range(len(run)):
                count = _noted(next_bits(state), i, steps, places, count)
        else:
            for i in range(len(run)):
                count = _noted(int(run[i] / STEP) << 11, i, steps, places, count)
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


def _noted(bits: Any, i: int, steps: Array, places: Array, count: int) -> int:
    """Stores the bits, and gives the number of draws in the tails so far."""
    steps[i], places[count] = bits, i
    return count + int((steps[i] + TAIL_BITS) >> 1 < TAIL_BITS)


def _centred(bits: int) -> float:
    return (bits >> 11) * STEP - 0.5 + HALF_STEP


def _ratio(polynomials: tuple[tuple[float, ...], ...], x: float) -> float:
    above = below = 0.0
    for coefficient in polynomials[0]:
        above = above * x + coefficient
    for coefficient in polynomials[1]:
        below = below * x + coefficient
    return above / below
