"""Running pieces of work, here or on a pool, and handing on each result as it comes."""

import math
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import count
from typing import Any, TypeAlias

from tqdm import tqdm

from simstudy.engine.pools import Machines, pool
from simstudy.engine.schedule import SHORTEST_TASK_SECONDS, Schedule
from simstudy.engine.worker import Outcome, Piece, run_pickled, run_pieces
from simstudy.errors import StudyError
from simstudy.records import Replicates

POOL_PAYS_SECONDS = 2.5  # starting workers takes about one
PILOT_TASK_SECONDS = 0.15
COUNT_WORKERS_SECONDS = 2
MAX_DEATHS = 3  # of workers in a row, with the oldest work still not done

Receiver: TypeAlias = Callable[[list[tuple[Piece, Replicates]], float], None]


def run(pieces: Sequence[Piece], machines: Machines, receive: Receiver) -> None:
    """`receive` gets each finished task, in any order, with the seconds that it took."""
    total = sum(len(piece.replicates) for piece in pieces)
    with tqdm(total=total, unit=" fits", unit_scale=True, disable=None, leave=False) as bar:
        _Run(Schedule(pieces), receive, bar).finish(machines)


class _Run:
    def __init__(self, schedule: Schedule, receive: Receiver, bar: Any) -> None:
        self._schedule = schedule
        self._receive = receive
        self._bar = bar
        self._out: dict[int, list[Piece]] = {}  # tasks with the workers, oldest first
        self._numbers = count()
        self._lock = threading.Lock()  # joblib asks for tasks from a thread of its own

    def finish(self, machines: Machines) -> None:
        if machines.backend == "loky" and machines.jobs is None:
            self._pilot()
        if machines.backend == "loky" and self._schedule and machines.cores == 1:
            while self._schedule:
                self._run_here(math.inf)
        if self._schedule:
            with pool(machines):
                self._run_on_pool()

    def _pilot(self) -> None:
        """Work alone until it is clear that the rest is worth starting workers for."""
        started = time.perf_counter()
        for tasks in count(1):
            if not self._schedule:
                return
            seconds = self._run_here(PILOT_TASK_SECONDS)
            # The first tasks are tiny and pay for imports, so they overstate the rest.
            settled = tasks > 2 and seconds > PILOT_TASK_SECONDS / 2
            if (settled or time.perf_counter() - started > 1.5) and (
                self._schedule.seconds_left() > POOL_PAYS_SECONDS
            ):
                return

    def _run_here(self, seconds: float) -> float:
        task = self._schedule.take(seconds)
        return self._deliver(task, run_pieces(task))

    def _run_on_pool(self) -> None:
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        deaths, stuck_at = 0, None
        while self._schedule:
            try:
                self._run_round()
            except TerminatedWorkerError:
                with self._lock:
                    lost = [piece for task in self._out.values() for piece in task]
                    self._out.clear()
                    self._schedule.put_back(lost)
                oldest = (id(lost[0].cell), lost[0].replicates.start) if lost else None
                deaths, stuck_at = deaths + 1 if oldest == stuck_at else 1, oldest
                if deaths == MAX_DEATHS:
                    raise StudyError(
                        f"A worker died {deaths} times in a row, at or soon after {lost[0]}. It "
                        "may have run out of memory (try fewer jobs) or crashed in compiled code."
                    ) from None

    def _run_round(self) -> None:
        from joblib import Parallel, effective_n_jobs

        parallel = Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
        workers, outgrown = effective_n_jobs(None), threading.Event()
        tasks, counted_at = self._tasks(workers, outgrown), time.monotonic()
        with warnings.catch_warnings(), closing(parallel(tasks)) as results:
            warnings.filterwarnings("ignore", module="joblib")  # about tasks dropped at Ctrl-C
            for number, outcome in results:
                self._deliver(self._out.pop(number), outcome)
                # A round keeps the width that it began with, and a batch queue brings more later.
                if time.monotonic() - counted_at > COUNT_WORKERS_SECONDS:
                    counted_at = time.monotonic()
                    if effective_n_jobs(None) > workers:
                        outgrown.set()

    def _tasks(self, workers: int, outgrown: threading.Event) -> Iterator[Any]:
        import cloudpickle
        from joblib import delayed

        # joblib would let results pile up faster than they are stored, so a round ends then.
        while self._schedule and len(self._out) < 8 * workers and not outgrown.is_set():
            with self._lock:
                # Tasks shrink towards the end, so that all workers finish together.
                share = self._schedule.seconds_left() / (2 * workers)
                number = next(self._numbers)
                task = self._out[number] = self._schedule.take(max(share, SHORTEST_TASK_SECONDS))
            try:
                yield delayed(run_pickled)(number, cloudpickle.dumps(task))
            except (pickle.PicklingError, TypeError) as error:
                raise StudyError(f"Can't send the study to workers: {error}. Use jobs=1.") from None

    def _deliver(self, task: list[Piece], outcome: Outcome) -> float:
        with self._lock:
            for piece, (_, seconds) in zip(task, outcome, strict=True):
                self._schedule.note(piece, seconds)
        total = sum(seconds for _, seconds in outcome)
        self._receive(
            [(piece, fits) for piece, (fits, _) in zip(task, outcome, strict=True)], total
        )
        self._bar.update(sum(len(piece.replicates) for piece in task))
        return total
