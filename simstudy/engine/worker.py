"""What runs in a worker. It imports NumPy and the study's models, and nothing heavier."""

import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from threadpoolctl import threadpool_limits

from simstudy.engine.cell import Cell
from simstudy.engine.replicates import simulate
from simstudy.errors import InputError, StudyError
from simstudy.records import CellRecord, Replicates


@dataclass(frozen=True, eq=False)
class Piece:
    """A run of replicates of one cell. How work is cut into pieces changes no number."""

    cell: Cell
    record: CellRecord
    replicates: range

    def __str__(self) -> str:
        return f"{name_of(self.record)}, replicates {self.replicates[0]} to {self.replicates[-1]}"


Outcome: TypeAlias = list[tuple[Replicates, float]]  # each piece's fits, and its seconds


def name_of(cell: Cell | CellRecord) -> str:
    return " ".join(f"{key}={value}" for key, value in cell.keys.items() if value is not None)


def run_pieces(pieces: Sequence[Piece]) -> Outcome:
    outcome = []
    # The last bits of a matrix product depend on the number of threads.
    with threadpool_limits(1):
        for piece in pieces:
            started = time.perf_counter()
            try:
                fits = simulate(
                    piece.cell, piece.record, piece.replicates.start, piece.replicates.stop
                )
            except InputError:
                raise
            except Exception as error:
                raise StudyError(f"{traceback.format_exc()}\nStopped at {piece}.") from error
            outcome.append((fits, time.perf_counter() - started))
    return outcome


def run_pickled(number: int, pieces: bytes) -> tuple[int, Outcome]:
    """Pieces travel as cloudpickle's bytes, so that users' classes do on every backend."""
    try:
        task = pickle.loads(pieces)
    except Exception as error:
        raise StudyError(f"A worker can't load the study: {error!r}. Try jobs=1.") from error
    return number, run_pieces(task)


def serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, however that happens."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
