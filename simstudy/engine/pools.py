"""What carries out tasks: joblib's workers, sandboxes on this machine, or a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from threading import local
from time import monotonic
from typing import Any, Protocol, TypeVar

from simstudy.engine import spares
from simstudy.engine.cell import Cell
from simstudy.engine.machines import Machines
from simstudy.engine.pickling import pickled
from simstudy.engine.progress import say
from simstudy.engine.sandbox import can_fork
from simstudy.engine.supervisor import Crew, Order, Supervisor
from simstudy.engine.worker import (
    Outcome,
    Outcomes,
    Piece,
    name_of,
    run_pickled,
    run_piece,
    run_pieces,
    serve,
)

SPAWN_PAYS_SECONDS = 2.5  # starting a new interpreter takes about one
FORK_PAYS_SECONDS = 0.6  # importing joblib takes a part of that

T = TypeVar("T")


class Pool(Protocol):
    @property
    def pays_seconds(self) -> float:
        """The work for one core that makes it worth starting the others."""

    def alone(self, task: list[Piece]) -> Outcomes:
        """Carry out a task without joblib."""

    def backend(self) -> AbstractContextManager[object]:
        """Makes the pool joblib's backend inside the block."""

    def job(self, task: list[Piece]) -> Callable[[], Outcomes]:
        """What joblib is to call."""

    def close(self) -> None: ...


def pool_for(pieces: Sequence[Piece], machines: Machines) -> Pool:
    has_user_code = any(piece.cell.runs_user_code for piece in pieces)
    if machines.backend == "dask":
        from simstudy.engine.cluster import Cluster

        return Cluster(machines, has_user_code)
    return _Sandboxes(pieces, machines) if has_user_code and machines.isolate else _Loky(machines)


@contextmanager
def apart(
    function: Callable[[Cell], T], cells: Sequence[Cell], machines: Machines
) -> Iterator[Callable[[Cell], T]]:
    """`function` for these cells, run in a sandbox for those with user code."""
    places = {cell: place for place, cell in enumerate(cells)}
    supervisor = _hiring(lambda at: function(cells[at]), machines)()

    def call(cell: Cell) -> T:
        if not (machines.isolate and cell.runs_user_code):
            return function(cell)
        result: T = supervisor.call(name_of(cell), places[cell])
        return result

    try:
        yield call
    finally:
        supervisor.close()


def once_apart(name: str, function: Callable[[], T], machines: Machines) -> tuple[T, str]:
    """The result of user code that runs in a sandbox, and what it printed."""
    if not machines.isolate:
        return function(), ""
    with closing(Supervisor(function, machines.timeout, say, can_fork())) as supervisor:
        return supervisor.call(name), supervisor.printed()


def each_apart(
    name: str, functions: Sequence[Callable[[], T]], machines: Machines, is_users: bool
) -> list[T]:
    """Their results. Once they prove slow, or if `jobs` is given, several sandboxes share them."""
    hire, own = partial(Supervisor, lambda at: functions[at](), None, say, can_fork()), local()
    hired: list[Supervisor] = []

    def call(at: int) -> T:
        if not hasattr(own, "supervisor"):
            own.supervisor = hire()
            hired.append(own.supervisor)
        result: T = own.supervisor.call(name, at)
        return result

    patience = 0 if machines.jobs else FORK_PAYS_SECONDS if can_fork() else SPAWN_PAYS_SECONDS
    found: list[T] = []
    started, threads = monotonic(), None
    try:
        for at, function in enumerate(functions):
            if monotonic() - started >= patience and at + 1 < len(functions) and machines.cores > 1:
                threads = ThreadPoolExecutor(machines.cores)
                return [*found, *threads.map(call, range(at, len(functions)))]
            found.append(call(at) if is_users and machines.isolate else function())
        return found
    finally:
        if threads:
            threads.shutdown(wait=False, cancel_futures=True)
        for supervisor in hired:
            supervisor.close()


def each_in_a_copy(name: str, machines: Machines, functions: Sequence[Callable[[], T]]) -> list[T]:
    """As `each_apart`, for work of our own that is too short to pay for new interpreters."""
    return each_apart(name, functions, machines if can_fork() else Machines(jobs=1), is_users=False)


def _hiring(work: Callable[..., Any], machines: Machines) -> Callable[[], Supervisor]:
    return partial(Supervisor, work, machines.timeout, say, can_fork(), spares=spares.current.get())


class _Loky:
    """Its workers outlive the study, so they never get user code, which may be edited meanwhile."""

    pays_seconds = SPAWN_PAYS_SECONDS

    def __init__(self, machines: Machines) -> None:
        self._machines = machines

    def alone(self, task: list[Piece]) -> Outcomes:
        return run_pieces(task)

    def backend(self) -> AbstractContextManager[object]:
        from joblib import parallel_config

        config: AbstractContextManager[object] = parallel_config(
            "loky",
            n_jobs=self._machines.cores,
            inner_max_num_threads=1,
            initializer=serve,
            initargs=(os.getpid(),),
        )
        return config

    def job(self, task: list[Piece]) -> Callable[[], Outcomes]:
        return partial(run_pickled, pickled(task))

    def close(self) -> None:
        pass


class _Sandboxes:
    """Each of joblib's threads watches one process, which can be killed without the others."""

    def __init__(self, pieces: Sequence[Piece], machines: Machines) -> None:
        cells = list({piece.cell: piece.record for piece in pieces}.items())

        def work(place: int, replicates: range) -> Outcome:
            return run_piece(Piece(*cells[place], replicates))

        self.pays_seconds = FORK_PAYS_SECONDS if can_fork() else SPAWN_PAYS_SECONDS
        self._machines = machines
        self._places = {cell: place for place, (cell, _) in enumerate(cells)}
        self._crew = Crew(_hiring(work, machines))

    def alone(self, task: list[Piece]) -> Outcomes:
        return self.job(task)()

    def backend(self) -> AbstractContextManager[object]:
        from joblib import parallel_config

        config: AbstractContextManager[object] = parallel_config(
            "threading", n_jobs=self._machines.cores
        )
        return config

    def job(self, task: list[Piece]) -> Callable[[], Outcomes]:
        orders = [Order(self._places[p.cell], p.record, p.replicates) for p in task]
        return partial(self._crew.run, orders)

    def close(self) -> None:
        self._crew.close()
