"""Normal draws: the quantiles of `rng.random`'s numbers, at a third of the ziggurat's cost."""

import numpy as np
from scipy.special import ndtri

from simstudy.arrays import Array
from simstudy.native.linking import CAN_COMPILE
from simstudy.native.loops import compiled

STEP, HALF_STEP = 2.0**-53, 2.0**-54  # a uniform number stands for the middle of its step
TAIL_BITS = int(0.075 * 2**64)  # a draw is in a tail if its bits are so near to 0 or to 2⁶⁴
FARTHEST = 1.4e-11  # the least tail that `TAIL` serves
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


def standard_normals(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    generator = rng.bit_generator
    if not (CAN_COMPILE and type(generator) is np.random.SFC64):
        return _quantiles(rng.random(size) - 0.5 + HALF_STEP)
    state, draws, count = generator.state, np.empty(size), np.zeros(1, int)
    flat, places, tails = draws.reshape(-1), np.empty(draws.size, int), np.empty(draws.size)
    _draw(state["state"]["state"], flat, places, tails, count, np.empty(RUN, np.uint64))
    generator.state, places, tails = state, places[: count[0]], tails[: count[0]]
    sizes = np.abs(tails)
    _put_tails(flat, places, tails, np.log(sizes))
    if sizes.min(initial=1) < FARTHEST:
        far = sizes < FARTHEST
        flat[places[far]] = np.copysign(ndtri(sizes[far]), tails[far])
    return draws


def _quantiles(centred: Array) -> Array:
    return np.asarray(np.copysign(ndtri(0.5 - np.abs(centred)), centred))


@compiled
def _draw(
    state: Array, draws: Array, places: Array, tails: Array, count: Array, steps: Array
) -> None:
    """Runs NumPy's SFC64, and lists the signed tail areas of the draws that aren't central."""
    a, b, c, counter, listed = state[0], state[1], state[2], state[3], 0
    for start in range(0, len(draws), RUN):
        run, first = draws[start : start + RUN], listed
        for i in range(len(run)):
            bits = a + b + counter
            a, b, c, counter = b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + bits, counter + 1
            steps[i], places[listed] = bits, i
            listed += (bits + TAIL_BITS) >> 1 < TAIL_BITS
        for i in range(len(run)):
            q = _centred(steps[i])
            run[i] = q * _ratio(CENTRE, 0.180625 - q * q)
        for j in range(first, listed):
            q = _centred(steps[places[j]])
            tails[j], places[j] = np.copysign(0.5 - abs(q), q), places[j] + start
    state[0], state[1], state[2], state[3], count[0] = a, b, c, counter, listed


@compiled
def _put_tails(draws: Array, places: Array, tails: Array, logs: Array) -> None:
    for j in range(len(places)):
        logs[j] = np.copysign(_ratio(TAIL, np.sqrt(-logs[j]) - 1.6), tails[j])
    for j in range(len(places)):
        draws[places[j]] = logs[j]


def _centred(bits: int) -> float:
    return (bits >> 11) * STEP - 0.5 + HALF_STEP


def _ratio(polynomials: tuple[tuple[float, ...], ...], x: float) -> float:
    above = below = 0.0
    for coefficient in polynomials[0]:
        above = above * x + coefficient
    for coefficient in polynomials[1]:
        below = below * x + coefficient
    return above / below
