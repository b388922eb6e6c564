"""NumPy's shuffles, without the branch on each rejected number that takes most of their time."""

from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.native.linking import CAN_COMPILE
from simstudy.native.loops import compiled
from simstudy.numerics.draws import next_bits

HALF = 2**32 - 1  # NumPy uses the low half of 64 bits, and keeps the high one for later


def shuffles(rng: np.random.Generator, values: Array, size: tuple[int, ...]) -> Array:
    """Each row has the `values` in a random order, as from `rng.permuted`."""
    rows, generator = np.array(np.broadcast_to(values, size), order="C"), rng.bit_generator
    if not (CAN_COMPILE and type(generator) is np.random.SFC64 and rows.size):
        return rng.permuted(rows, axis=-1, out=rows)
    state: Any = generator.state
    spare = np.array([state["has_uint32"], state["uinteger"]], np.int64)
    _shuffle(state["state"]["state"], spare, rows.reshape(-1, size[-1]))
    state["has_uint32"], state["uinteger"] = spare.tolist()
    generator.state = state
    return rows


@compiled
def _shuffle(state: Array, spare: Array, rows: Array) -> None:
    for r in range(len(rows)):
        row, i, mask = rows[r], rows.shape[1] - 1, HALF
        while i > 0:
            while i <= mask >> 1:
                mask >>= 1
            word = spare[1]
            if not spare[0]:
                bits = next_bits(state)
                word, spare[1] = int(bits & HALF), bits >> 32
            spare[0] ^= 1
            j = min(word & mask, i)  # one that is too large changes nothing
            row[i], row[j] = row[j], row[i]
            i -= word & mask <= i
