"""Watching user code in a sandbox, so that a crash or a hang costs the fit that caused it."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from simstudy.engine.sandbox import Died, Sandbox
from simstudy.engine.spares import Spares
from simstudy.engine.worker import Outcome, Outcomes, name_of
from simstudy.errors import StudyError
from simstudy.generators.pulse import GENERATOR, Call, Loss, about
from simstudy.records import CellRecord, Replicates, Status

LOOK_SECONDS = 0.1
SLOW_SECONDS = 10  # no fit is called slow sooner
SLOW_FACTOR = 20  # times the slowest of its peers
PEERLESS_SECONDS = 30
HAND_BACK_SECONDS = 5  # a task that trouble has drawn out ends early, so that its fits get saved
BATCH_PARTS = 8
MOST_FALSE_STARTS = 8  # in a row; enough to close in on one replicate of a task


@dataclass(frozen=True)
class Order:
    """A piece as a supervisor sees it. Only the sandbox knows which cell `handle` stands for."""

    handle: int | bytes
    record: CellRecord
    replicates: range


class Dismissed(Exception):
    """The run is over, and nobody waits for this call."""


@dataclass
class _Cut(Exception):
    """A call that didn't return."""

    call: Call
    status: Status
    how: str

    @property
    def message(self) -> str:
        return about(self.call.role, self.how) if self.call.replicates else self.how


@dataclass
class _Evidence:
    """What the calls for one cell have shown."""

    lost: dict[tuple[str, int], Loss] = field(default_factory=dict)
    suspects: set[Call] = field(default_factory=set)

    def learn(self, cut: _Cut) -> bool:
        """Whether the same call may now end otherwise."""
        # One death proves nothing: another program, or a leak, may have taken the memory.
        if cut.status is Status.ERROR and cut.call not in self.suspects:
            self.suspects.add(cut.call)
            return True
        role, at = cut.call
        # A block of data can't be drawn in parts, so its first replicate takes the blame.
        if (len(at) == 1 or (at and role == GENERATOR)) and (role, at.start) not in self.lost:
            self.lost[role, at.start] = cut.status, cut.message
            return True
        return False


class _Stopwatch:
    """Times the fits of one call, by looking at the pulse again and again."""

    def __init__(self, sandbox: Sandbox, first: int, slowest: float | None) -> None:
        self.seconds = 0.0  # of the fit that is under way
        self.slowest = slowest  # of the cell's finished fits, if there are any
        self._sandbox, self._first = sandbox, first
        self._beats, self.call = sandbox.heartbeat()
        self._looked_at, self._is_named = time.monotonic(), False

    @property
    def at(self) -> range:
        return self.call.replicates

    def look(self) -> None:
        before, looked_at = (self._beats, self.call), self._looked_at
        (self._beats, self.call), self._looked_at = self._sandbox.heartbeat(), time.monotonic()
        if self.at and before == (self._beats, self.call):
            # A long gap means that the job was suspended, which is no fault of the fit.
            self.seconds += min(self._looked_at - looked_at, 1)
            return
        if self.at.start > self._first or (self.seconds and not self.at):
            self.slowest = max(self.slowest or 0, self.seconds)
        self.seconds, self._is_named = 0, False

    def is_newly_slow(self) -> bool:
        peers = self.slowest
        patience = PEERLESS_SECONDS if peers is None else max(SLOW_SECONDS, SLOW_FACTOR * peers)
        was_named, self._is_named = self._is_named, self.seconds > patience
        return self._is_named and not was_named

    def notice(self) -> str:
        at, seconds = self.at, math.ceil(self.seconds - LOOK_SECONDS)
        which = f"replicate {at[0]}" if len(at) == 1 else f"the batch {at[0]} to {at[-1]}"
        peers = "" if self.slowest is None else f", and others under {int(self.slowest) + 1} s"
        return (
            f"{which} has run for {seconds} s{peers}. If it hangs, press Ctrl-C and go on with "
            f"timeout={seconds}, which gives up on any fit that takes so long."
        )


@dataclass(eq=False)
class Supervisor:
    """Calls `work` in a sandbox, which it starts when needed and replaces when lost."""

    work: Callable[..., Any]
    timeout: float | None
    say: Callable[[str], None]
    fork: bool
    is_wanted: Callable[[], bool] = lambda: True
    spares: Spares | None = None

    def __post_init__(self) -> None:
        self._sandbox: Sandbox | None = None
        self._printed = ""
        self._slowest: dict[str, float] = {}  # seconds of a finished fit, by cell
        self._false_starts = 0
        self._closed = False
        self._busy = threading.Lock()

    def call(self, name: str, *arguments: Any) -> Any:
        """The result, in which the replicates that crash or hang have failed."""
        evidence, self._printed = _Evidence(), ""
        while True:
            try:
                return self._attempt(name, arguments, evidence)
            except _Cut as cut:
                if not evidence.learn(cut):
                    raise self._stopped(name, cut.message) from None

    def run(self, orders: Sequence[Order]) -> Outcomes:
        """For `work(handle, replicates)`: the outcomes of each order, or of some of its parts."""
        outcomes: Outcomes = [[] for _ in orders]
        deadline = None
        for order, found in zip(orders, outcomes, strict=True):
            name, evidence, parts = name_of(order.record), _Evidence(), [order.replicates]
            while parts:
                part = parts.pop()
                is_overdue = deadline and time.monotonic() > deadline and found
                if is_overdue and not any(replicate in part for _, replicate in evidence.lost):
                    continue
                started = time.monotonic()
                try:
                    outcome = self._attempt(name, (order.handle, part), evidence, part.start)
                except _Cut as cut:
                    deadline = deadline or started + HAND_BACK_SECONDS
                    if evidence.learn(cut) or len(part) > 1:
                        parts += _around(cut.call.replicates, part)
                        continue
                    outcome = _failed(order.record, part, cut)
                found.append(replace(outcome, printed=self.printed()))
        return outcomes

    def printed(self) -> str:
        """What user code has printed since this was last asked."""
        text, self._printed = self._printed, ""
        return text

    def close(self) -> None:
        """Another thread may be in a call, which then raises `Dismissed`."""
        self._closed = True
        with self._busy:
            if self.spares and self._sandbox:
                self.spares.idle.append(self._sandbox)
                self._sandbox = None
            self._discard()

    def _attempt(
        self, name: str, arguments: tuple[Any, ...], evidence: _Evidence, first: int = 0
    ) -> Any:
        with self._busy:
            self._refuse_dismissed()
            sandbox = self._sandbox or (self.spares.take(self.work) if self.spares else None)
            sandbox = self._sandbox = sandbox or Sandbox(self.work, self.fork)
            every = min(LOOK_SECONDS, (self.timeout or math.inf) / 10)
            watch = _Stopwatch(sandbox, first, self._slowest.get(name))
            look = partial(self._look, name, watch)
            try:
                result = sandbox.call(arguments, evidence.lost, look, every)
            except Died as death:
                _, call = sandbox.heartbeat()
                self._discard()
                raise self._blamed(name, call, str(death)) from None
            except (_Cut, Dismissed, KeyboardInterrupt):
                self._discard()
                raise
            self._printed += sandbox.printed()
            self._slowest[name] = max(watch.slowest or 0, watch.seconds)
            self._false_starts = 0
            return result

    def _blamed(self, name: str, call: Call, how: str) -> Exception:
        """Deaths that no user's function is to blame for would come again for every replicate."""
        self._false_starts = 0 if call.replicates else self._false_starts + 1
        if self._false_starts > MOST_FALSE_STARTS:
            return self._stopped(name, f"every process that took it on {how}")
        return _Cut(call, Status.ERROR, f"the process {how}")

    def _stopped(self, name: str, why: str) -> StudyError:
        return StudyError("\n".join([f"{name}: {why}.", *self.printed().splitlines()[-10:]]))

    def _look(self, name: str, watch: _Stopwatch) -> None:
        self._refuse_dismissed()
        watch.look()
        if self.timeout:
            # A batch of fits can be tried again in parts, but a block of data can't.
            shares = len(watch.at) if watch.call.role == GENERATOR else 1
            if watch.at and watch.seconds >= shares * self.timeout:
                how = f"the call was stopped after timeout={self.timeout:g} seconds"
                raise _Cut(watch.call, Status.TIMEOUT, how)
        elif watch.is_newly_slow():
            self.say(f"{name}: {watch.notice()}")

    def _refuse_dismissed(self) -> None:
        if self._closed or not self.is_wanted():
            raise Dismissed

    def _discard(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            self._printed += sandbox.close()


class Crew:
    """As many supervisors as there are tasks at a time."""

    def __init__(self, hire: Callable[[], Supervisor]) -> None:
        self._hire = hire
        self._all: list[Supervisor] = []
        self._idle: list[Supervisor] = []
        self._closed = False
        self._lock = threading.Lock()

    def run(self, orders: Sequence[Order]) -> Outcomes:
        with self._lock:
            if self._closed:
                raise Dismissed
            if not self._idle:
                self._all.append(self._hire())
                self._idle.append(self._all[-1])
            supervisor = self._idle.pop()
        try:
            return supervisor.run(orders)
        finally:
            self._idle.append(supervisor)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for supervisor in self._all:
            supervisor.close()


def _around(at: range, part: range) -> list[range]:
    """`part`, cut so as to close in on `at`. What is to be tried first comes last."""
    inside = range(max(at.start, part.start), min(at.stop, part.stop)) or part
    step = -(-len(inside) // BATCH_PARTS)
    inner = [range(*ends) for ends in pairwise([*inside[::step], inside.stop])]
    outer = [range(inside.stop, part.stop), range(part.start, inside.start)]
    return [*filter(None, outer), *reversed(inner)]


def _failed(record: CellRecord, replicates: range, cut: _Cut) -> Outcome:
    fits = Replicates(
        replicate=np.array(replicates),
        status=np.array([cut.status], np.int8),
        estimate=np.full((1, len(record.estimands)), np.nan),
        message=np.array([cut.message], object),
    )
    return Outcome(replicates, fits, 0)
