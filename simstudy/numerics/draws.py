"""NumPy's generator, whose commonest laws give the same numbers several times as quickly.

NumPy calls through two pointers for each number, and branches on a normal number's sign.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.native.linking import CAN_COMPILE
from simstudy.native.loops import compiled

FEWEST = 4096  # numbers that pay for taking the state out and putting it back
STEP = 2.0**-53
LAYERS = 256  # of Marsaglia and Tsang's ziggurat
TAIL = 3.6541528853610088  # where its lowest layer begins
PER_TAIL = 0.27366123732975828
SIZE_BITS = 2**52 - 1


class Generator(np.random.Generator):
    """Any call but a plain one for many numbers is left to NumPy."""

    def random(self, size: Any = None, *more: Any, **named: Any) -> Any:
        if more or named or not self._takes(size):
            return super().random(size, *more, **named)
        return self._filled(size, _uniforms)

    def standard_normal(self, size: Any = None, *more: Any, **named: Any) -> Any:
        if more or named or not (self._takes(size) and (ziggurat := _ziggurat())):
            return super().standard_normal(size, *more, **named)
        return self._filled(size, _normals, *ziggurat)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if not (self._takes(size) and _fit(size, loc, scale)) or np.signbit(scale).any():
            return super().normal(loc, scale, size)
        draws = self.standard_normal(size)
        with np.errstate(all="ignore"):
            return np.add(loc, np.multiply(scale, draws, out=draws), out=draws)

    def _takes(self, size: Any) -> bool:
        shape = size if type(size) is tuple else (size,)
        is_many = all(type(n) is int and n > 0 for n in shape) and prod(shape) >= FEWEST
        return is_many and CAN_COMPILE and type(self.bit_generator) is np.random.SFC64

    def _filled(self, size: Any, fill: Callable[..., None], *tables: Array) -> Array:
        generator, draws = self.bit_generator, np.empty(size)
        with generator.lock:
            state: Any = generator.state
            fill(state["state"]["state"], draws.reshape(-1), *tables)
            generator.state = state
        return draws


def _fit(size: Any, *parameters: Any) -> bool:
    """Whether they are plain numbers, or arrays of them that spread over `size`."""
    shape = (size if type(size) is tuple else (size,))[::-1]
    return all(
        type(x) in (float, int, np.float64)
        or (
            type(x) is np.ndarray
            and x.dtype == float
            and x.ndim <= len(shape)
            and all(own in (1, n) for own, n in zip(x.shape[::-1], shape, strict=False))
        )
        for x in parameters
    )


@cache
def _ziggurat() -> tuple[Array, Array, Array] | None:
    """Each layer's scale, inner limit and height; None for a NumPy that draws in another way.

    The scales are NumPy's. The rest agrees to rounding, which matters for one number in 10¹⁶.
    """
    numpys = np.random.Generator(bits := np.random.SFC64(0))
    state: Any = bits.state
    scales = np.empty(LAYERS)
    for layer in range(LAYERS):
        state["state"]["state"] = np.array([1 << 9 | layer, 0, 0, 0], np.uint64)
        bits.state = state  # whose first output is that layer, a plus sign and a size of 1
        scales[layer] = numpys.standard_normal()
    edges = scales * 2**52
    limits = np.r_[TAIL / scales[0], 0, edges[1:-1] / scales[2:]].astype(np.int64)
    tables = np.r_[scales, -scales], limits, np.r_[1, np.exp(-(edges[1:] ** 2) / 2)]
    ours = Generator(np.random.SFC64(0))._filled(FEWEST, _normals, *tables)
    theirs = np.random.Generator(np.random.SFC64(0)).standard_normal(FEWEST)
    return tables if (ours == theirs).all() else None


def next_bits(state: Array) -> Any:
    """A step of SFC64."""
    a, b, c, counter = state[0], state[1], state[2], state[3]
    bits = a + b + counter
    state[0], state[1], state[3] = b ^ b >> 11, c + (c << 3), counter + 1
    state[2] = (c << 24 | c >> 40) + bits
    return bits


def _uniform(state: Array) -> Any:
    return (next_bits(state) >> 11) * STEP


@compiled
def _uniforms(state: Array, draws: Array) -> None:
    for i in range(len(draws)):
        draws[i] = _uniform(state)


@compiled
def _normals(state: Array, draws: Array, scales: Array, limits: Array, heights: Array) -> None:
    for i in range(len(draws)):
        while True:
            bits = next_bits(state)
            layer, size = bits % LAYERS, bits >> 9 & SIZE_BITS
            x = size * scales[bits % (2 * LAYERS)]
            if size < limits[layer]:
                break
            if layer == 0:
                x = -_in_tail(state) if size >> 8 & 1 else _in_tail(state)
                break
            rise = (heights[layer - 1] - heights[layer]) * _uniform(state)
            if rise + heights[layer] < np.exp(-0.5 * x * x):
                break
        draws[i] = x


def _in_tail(state: Array) -> float:
    while True:
        beyond = -PER_TAIL * np.log1p(-_uniform(state))
        if -2 * np.log1p(-_uniform(state)) > beyond * beyond:
            break
    return float(TAIL + beyond)
