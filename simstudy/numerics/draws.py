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
NORMAL_TAIL, EXPONENTIAL_TAIL = 3.6541528853610088, 7.69711747013105  # past its lowest layer
PER_TAIL = 0.27366123732975828  # 1 / NORMAL_TAIL
SIZE_BITS = 2**52 - 1

Layers = tuple[Array, Array, Array]  # each one's scale, the size that is surely inside, its height


class Generator(np.random.Generator):
    """Any call but a plain one for many numbers is left to NumPy."""

    def random(self, size: Any = None, *more: Any, **named: Any) -> Any:
        if more or named or not self._takes(size):
            return super().random(size, *more, **named)
        return self._filled(size, _uniforms)

    def standard_normal(self, size: Any = None, *more: Any, **named: Any) -> Any:
        if more or named or not (self._takes(size) and (layers := _normal_layers())):
            return super().standard_normal(size, *more, **named)
        return self._filled(size, _normals, *layers)

    def standard_exponential(self, size: Any = None, *more: Any, **named: Any) -> Any:
        if more or named or not (self._takes(size) and (layers := _exponential_layers())):
            return super().standard_exponential(size, *more, **named)
        return self._filled(size, _exponentials, *layers)

    @np.errstate(all="ignore")
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if not (self._takes(size) and _fit(size, loc, scale)) or np.signbit(scale).any():
            return super().normal(loc, scale, size)
        draws = self.standard_normal(size)
        return np.add(loc, np.multiply(scale, draws, out=draws), out=draws)

    @np.errstate(all="ignore")
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        if not (self._takes(size) and _fit(size, scale)) or np.signbit(scale).any():
            return super().exponential(scale, size)
        draws = self.standard_exponential(size)
        return np.multiply(scale, draws, out=draws)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        is_standard = _fit((), low, high) and (low, high) == (0, 1)
        return self.random(size) if is_standard else super().uniform(low, high, size)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """NumPy inverts one uniform number, from the end of the likelier outcome."""
        if not (self._takes(size) and _fit((), n, p) and type(n) is int and n == 1 and 0 < p < 1):
            return super().binomial(n, p, size)
        draws = self.random(size)
        return (draws > 1 - p if p <= 0.5 else draws <= p).astype(int)

    def _takes(self, size: Any) -> bool:
        shape = size if type(size) is tuple else (size,)
        is_many = all(type(n) in (int, np.intp) and n > 0 for n in shape) and prod(shape) >= FEWEST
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
def _normal_layers() -> Layers | None:
    edges = _scales("standard_normal", 1 << 9, 1) * 2**52
    scales, limits, heights = _layers(edges, 2**52, NORMAL_TAIL, np.exp(-(edges**2) / 2))
    return _if_numpys("standard_normal", _normals, (np.r_[scales, -scales], limits, heights))


@cache
def _exponential_layers() -> Layers | None:
    edges = _scales("standard_exponential", 1 << 11, 1 << 3) * 2**53
    layers = _layers(edges, 2**53, EXPONENTIAL_TAIL, np.exp(-edges))
    return _if_numpys("standard_exponential", _exponentials, layers)


def _scales(law: str, size_bit: int, layer_bit: int) -> Array:
    """What NumPy draws in each layer from the bits that stand for a size of 1."""
    draw = getattr(np.random.Generator(generator := np.random.SFC64(0)), law)
    state: Any = generator.state
    scales = np.empty(LAYERS)
    for layer in range(LAYERS):
        state["state"]["state"][:] = size_bit + layer * layer_bit, 0, 0, 0
        generator.state = state
        scales[layer] = draw()
    return scales


def _layers(edges: Array, sizes: int, tail: float, density: Array) -> Layers:
    """Limits and heights are NumPy's up to rounding, which matters to one number in 10¹⁶."""
    limits = (np.r_[tail, 0, edges[1:-1]] / edges * sizes).astype(np.int64)
    return edges / sizes, limits, np.r_[1, density[1:]]


def _if_numpys(law: str, fill: Callable[..., None], layers: Layers) -> Layers | None:
    """A later NumPy may draw in another way."""
    ours = Generator(np.random.SFC64(0))._filled(FEWEST, fill, *layers)
    theirs = getattr(np.random.Generator(np.random.SFC64(0)), law)(FEWEST)
    return layers if (ours == theirs).all() else None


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
            if _height(state, heights, layer) < np.exp(-0.5 * x * x):
                break
        draws[i] = x


@compiled
def _exponentials(state: Array, draws: Array, scales: Array, limits: Array, heights: Array) -> None:
    for i in range(len(draws)):
        while True:
            bits = next_bits(state)
            layer, size = (bits >> 3) % LAYERS, bits >> 11
            x = size * scales[layer]
            if size < limits[layer]:
                break
            if layer == 0:
                x = EXPONENTIAL_TAIL - np.log1p(-_uniform(state))
                break
            if _height(state, heights, layer) < np.exp(-x):
                break
        draws[i] = x


def _height(state: Array, heights: Array, layer: int) -> Any:
    return (heights[layer - 1] - heights[layer]) * _uniform(state) + heights[layer]


def _in_tail(state: Array) -> float:
    while True:
        beyond = -PER_TAIL * np.log1p(-_uniform(state))
        if -2 * np.log1p(-_uniform(state)) > beyond * beyond:
            break
    return float(NORMAL_TAIL + beyond)
