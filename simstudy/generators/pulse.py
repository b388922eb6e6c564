"""Which replicates user code is busy with, in memory that a supervising process can read.

A process that crashes or hangs can't say where, so it says so beforehand.
"""

from collections.abc import Mapping
from mmap import mmap

from simstudy.records import Status

BYTES = 24

Loss = tuple[Status, str]

# Replicates on which user code is known to crash or hang, so that it isn't called again.
lost: Mapping[int, Loss] = {}

_words = memoryview(bytearray(BYTES)).cast("q")  # beats so far; first replicate; how many


def share(memory: mmap) -> None:
    global _words
    _words = memoryview(memory).cast("q")


def begin(replicate: int, count: int = 1) -> None:
    """User code is about to be called for `count` replicates from this one on."""
    _words[0] += 1
    _words[1] = replicate
    _words[2] = count


def end() -> None:
    _words[2] = 0


def restart_clock() -> None:
    _words[0] += 1


def read(memory: mmap) -> tuple[int, range]:
    """A number that changes with every call of user code, and the replicates of this call."""
    with memoryview(memory) as view, view.cast("q") as words:
        beats, first, count = words.tolist()
    return beats, range(first, first + count)
