"""Which replicates user code is busy with, in memory that a supervising process can read.

A process that crashes or hangs can't say where, so it says so beforehand.
"""

import signal
from collections.abc import Mapping
from mmap import mmap
from typing import NamedTuple

from simstudy.records import Status

BYTES = 32
ROLES = GENERATOR, ESTIMAND, ESTIMATOR = "generator", "estimand", "estimator"

Loss = tuple[Status, str]
Losses = Mapping[tuple[str, int], Loss]  # by role and replicate

lost: Losses = {}  # the calls that are known to crash or hang, and so are not made again

_NUMBERS = {role: number for number, role in enumerate(ROLES)}
_words = memoryview(bytearray(BYTES)).cast("q")  # beats so far; role; first replicate; how many


class Call(NamedTuple):
    role: str
    replicates: range  # none between calls


def share(memory: mmap) -> None:
    global _words
    _words = memoryview(memory).cast("q")


def begin(role: str, replicate: int, count: int = 1) -> None:
    """User code is about to be called for `count` replicates from this one on."""
    _words[0] += 1
    _words[1] = _NUMBERS[role]
    _words[2] = replicate
    _words[3] = count


def end() -> None:
    _words[3] = 0


def restart_clock() -> None:
    _words[0] += 1


def read(memory: mmap) -> tuple[int, Call]:
    """A number that changes with every call of user code, and the call that is under way."""
    with memoryview(memory) as view, view.cast("q") as words:
        beats, role, first, count = words.tolist()
    # Wild writes by compiled code may have reached this memory too.
    return beats, Call(ROLES[role % len(ROLES)], range(first, first + count))


def about(role: str, message: str) -> str:
    return message if role == ESTIMATOR else f"In the {role}, {message}"


def ending(code: int) -> str:
    """Completes 'the process …', given its return code."""
    if code >= 0:
        return f"exited with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"was killed by {name}" + (", as when memory runs out" if name == "SIGKILL" else "")
