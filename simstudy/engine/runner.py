"""Running pieces of work, alone or on a pool, and handing on each result as it comes."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path
from typing import Any, TypeAlias

from simstudy.engine.machines import Machines
from simstudy.engine.messages import Messages
from simstudy.engine.pools import Pool, pool_for
from simstudy.engine.progress import Progress, say
from simstudy.engine.sandbox import NO_FORKING
from simstudy.engine.schedule import SHORTEST_TASK_SECONDS, Schedule
from simstudy.engine.worker import Outcome, Outcomes, Piece, numbered
from simstudy.errors import StudyError

PILOT_TASK_SECONDS = 0.15
COUNT_WORKERS_SECONDS = 2
MAX_DEATHS = 3  # of workers in a row, with the oldest work still not done

Receiver: TypeAlias = Callable[[list[tuple[Piece, Outcome]], float], None]


def run(
    pieces: Sequence[Piece], machines: Machines, receive: Receiver, log: Path | None = None
) -> None:
    """`receive` gets each finished task, in any order, with the seconds that it took.

    What user code prints is added to `log`, or else dropped.
    """
    messages = Messages(log) if log else None
    total = sum(len(piece.replicates) for piece in pieces)
    try:
        with closing(pool_for(pieces, machines)) as pool, Progress(total) as progress:

            def deliver(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
                receive(finished, seconds)
                progress.add(sum(len(piece.replicates) for piece, _ in finished))
                for piece, outcome in finished:
                    if messages:
                        messages.add(piece, outcome)

            _Run(Schedule(pieces, machines.timeout), pool, machines, deliver).finish()
    finally:
        if messages and (summary := messages.summary()):
            say(summary)


class _Run:
    def __init__(
        self, schedule: Schedule, pool: Pool, machines: Machines, receive: Receiver
    ) -> None:
        self._schedule = schedule
        self._pool = pool
        self._machines = machines
        self._receive = receive
        self._out: dict[int, list[Piece]] = {}  # tasks with the workers, oldest first
        self._numbers = count()
        self._lock = threading.Lock()  # joblib asks for tasks from a thread of its own

    def finish(self) -> None:
        machines = self._machines
        if machines.backend == "loky" and machines.jobs is None:
            self._pilot()
        if machines.backend == "loky" and self._schedule and machines.cores == 1:
            while self._schedule:
                self._run_alone(math.inf)
        if self._schedule:
            with self._pool.backend():
                self._run_on_pool()

    def _pilot(self) -> None:
        """Work alone until it is clear that the rest is worth starting workers for."""
        started = time.perf_counter()
        for tasks in count(1):
            if not self._schedule:
                return
            seconds = self._run_alone(PILOT_TASK_SECONDS)
            # The first tasks are tiny and pay for imports and compiling, so overstate the rest.
            settled = tasks > 2 and seconds > PILOT_TASK_SECONDS / 2
            settled |= time.perf_counter() - started > (1.5 if tasks > 1 else 4)
            if settled and self._schedule.seconds_left() > self._pool.pays_seconds:
                return

    def _run_alone(self, seconds: float) -> float:
        task = self._schedule.take(seconds)
        return self._deliver(task, self._pool.alone(task))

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
            for number, outcomes in results:
                self._deliver(self._out.pop(number), outcomes)
                # A round keeps the width that it began with, and a batch queue brings more later.
                if time.monotonic() - counted_at > COUNT_WORKERS_SECONDS:
                    counted_at = time.monotonic()
                    if effective_n_jobs(None) > workers:
                        outgrown.set()

    def _tasks(self, workers: int, outgrown: threading.Event) -> Iterator[Any]:
        from joblib import delayed

        # joblib would let results pile up faster than they are stored, so a round ends then.
        while self._schedule and len(self._out) < 8 * workers and not outgrown.is_set():
            with self._lock:
                # Tasks shrink towards the end, so that all workers finish together.
                share = max(self._schedule.seconds_left() / (2 * workers), SHORTEST_TASK_SECONDS)
                number = next(self._numbers)
                task = self._out[number] = self._schedule.take(share)
            yield delayed(numbered)(number, self._pool.job(task))

    def _deliver(self, task: list[Piece], outcomes: Outcomes) -> float:
        finished = []
        with self._lock:
            for piece, own in zip(task, outcomes, strict=True):
                own.sort(key=lambda outcome: outcome.replicates.start)
                finished += [(replace(piece, replicates=o.replicates), o) for o in own]
                self._schedule.put_back(_undone(piece, own))
                if (best := max(own, key=lambda o: o.seconds)).seconds:
                    self._schedule.note(replace(piece, replicates=best.replicates), best.seconds)
        seconds = sum(outcome.seconds for _, outcome in finished)
        with NO_FORKING:
            self._receive(finished, seconds)
        return seconds


def _undone(piece: Piece, outcomes: Sequence[Outcome]) -> list[Piece]:
    whole = piece.replicates
    parts = [range(whole.start), *(o.replicates for o in outcomes), range(whole.stop, whole.stop)]
    gaps = (range(before.stop, after.start) for before, after in pairwise(parts))
    return [replace(piece, replicates=gap) for gap in gaps if gap]
