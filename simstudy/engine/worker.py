"""What runs in a worker. It imports NumPy and the study's models, and nothing heavier."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from threadpoolctl import ThreadpoolController

from simstudy.engine.cell import Cell
from simstudy.engine.replicates import simulate
from simstudy.errors import InputError, StudyError
from simstudy.provenance.recording import Trace, recording
from simstudy.records import CellRecord, Replicates


@dataclass(frozen=True, eq=False)
class Piece:
    """A run of replicates of one cell. How work is cut into pieces changes no number."""

    cell: Cell
    record: CellRecord
    replicates: range

    def __str__(self) -> str:
        return f"{name_of(self.record)}, replicates {self.replicates[0]} to {self.replicates[-1]}"


@dataclass(frozen=True)
class Outcome:
    """What came of a piece, or of a part of one."""

    replicates: range
    fits: Replicates
    seconds: float
    printed: str = ""  # by user code
    trace: Trace = field(default_factory=Trace)  # the files that it used


Outcomes: TypeAlias = list[list[Outcome]]  # for each piece of a task


def name_of(cell: Cell | CellRecord) -> str:
    return " ".join(f"{key}={value}" for key, value in cell.keys.items() if value is not None)


def run_piece(piece: Piece) -> Outcome:
    started = time.perf_counter()
    try:
        with recording(piece.cell.surroundings) as trace:
            fits = simulate(piece.cell, piece.record, piece.replicates.start, piece.replicates.stop)
    except InputError:
        raise
    except Exception as error:
        raise StudyError(f"{traceback.format_exc()}\nStopped at {piece}.") from error
    if surroundings := piece.cell.surroundings:
        for texts in (own for own in (fits.message, fits.warning) if own is not None):
            for row in texts.nonzero()[0]:
                texts[row] = surroundings.without_paths(texts[row])
    return Outcome(piece.replicates, fits, time.perf_counter() - started, trace=trace)


def run_pieces(pieces: Sequence[Piece]) -> Outcomes:
    with one_thread():
        return [[run_piece(piece)] for piece in pieces]


def one_thread() -> AbstractContextManager[object]:
    """The last bits of a matrix product depend on the number of threads."""
    pools = _thread_pools(len(sys.modules))
    # After a fork, even a limit that changes nothing has OpenBLAS start its threads, which spin.
    several = [pool.filepath for pool in pools.lib_controllers if pool.num_threads != 1]
    limit: AbstractContextManager[object] = pools.select(filepath=several).limit(limits=1)
    return limit


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import brings new ones."""
    return ThreadpoolController()


def run_pickled(pieces: bytes) -> Outcomes:
    return run_pieces(pickle.loads(pieces))


def numbered(number: int, job: Callable[[], Outcomes]) -> tuple[int, Outcomes]:
    return number, job()


def serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, however that happens."""

    def watch() -> None:
        # On Windows an orphan keeps its parent's number, but has a handle to wait on.
        if sys.platform == "win32" and (handle := multiprocessing.parent_process()):
            handle.join()
        else:
            while os.getppid() == parent:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
