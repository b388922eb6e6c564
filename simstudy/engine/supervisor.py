"""Watching user code in a sandbox, so that a crash or a hang costs the fit that caused it."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from simstudy.engine.sandbox import Died, Sandbox
from simstudy.engine.worker import Outcome, Outcomes, name_of
from simstudy.errors import StudyError
from simstudy.generators.pulse import Loss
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

    at: range  # the replicates that user code was busy with, if any
    status: Status
    message: str


@dataclass
class _Evidence:
    """What the calls for one cell have shown."""

    lost: dict[int, Loss] = field(default_factory=dict)
    suspects: set[range] = field(default_factory=set)

    def learn(self, cut: _Cut) -> bool:
        """Whether the same call may now end otherwise."""
        # One death proves nothing: another program, or a leak, may have taken the memory.
        if cut.status is Status.ERROR and cut.at not in self.suspects:
            self.suspects.add(cut.at)
            return True
        if len(cut.at) == 1 and cut.at.start not in self.lost:
            self.lost[cut.at.start] = cut.status, cut.message
            return True
        return False


@dataclass(eq=False)
class Supervisor:
    """Calls `work` in a sandbox, which it starts when needed and replaces when lost."""

    work: Callable[..., Any]
    timeout: float | None
    say: Callable[[str], None]
    fork: bool
    is_wanted: Callable[[], bool] = lambda: True

    def __post_init__(self) -> None:
        self._sandbox: Sandbox | None = None
        self._printed = ""
        self._slowest: dict[str, float] = {}  # seconds of a finished fit, by cell
        self._false_starts = 0
        self._closed = False
        self._busy = threading.Lock()

    def call(self, name: str, *arguments: Any) -> Any:
        """The result, in which the replicates that crash or hang have failed."""
        evidence = _Evidence()
        while True:
            self._printed = ""
            try:
                return self._attempt(name, arguments, evidence)
            except _Cut as cut:
                if not evidence.learn(cut):
                    raise StudyError(f"{name}: {cut.message}") from None

    def run(self, orders: Sequence[Order]) -> Outcomes:
        """For `work(handle, replicates)`: the outcomes of each order, or of some of its parts."""
        outcomes: Outcomes = [[] for _ in orders]
        deadline = None
        for order, found in zip(orders, outcomes, strict=True):
            evidence, parts = _Evidence(), [order.replicates]
            while parts:
                part = parts.pop()
                is_overdue = deadline and time.monotonic() > deadline and found
                if is_overdue and not any(replicate in part for replicate in evidence.lost):
                    continue
                started = time.monotonic()
                try:
                    outcome = self._attempt(name_of(order.record), (order.handle, part), evidence)
                except _Cut as cut:
                    deadline = deadline or started + HAND_BACK_SECONDS
                    if evidence.learn(cut) or len(part) > 1:
                        parts += _around(cut.at, part)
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
            self._discard()

    def _attempt(self, name: str, arguments: tuple[Any, ...], evidence: _Evidence) -> Any:
        with self._busy:
            self._refuse_dismissed()
            sandbox = self._sandbox = self._sandbox or Sandbox(self.work, self.fork)
            every = min(LOOK_SECONDS, (self.timeout or np.inf) / 10)
            try:
                result = sandbox.call(arguments, evidence.lost, self._watch(name, sandbox), every)
            except Died as death:
                _, at = sandbox.pulse()
                self._discard()
                raise self._blamed(name, at, str(death)) from None
            except (_Cut, Dismissed, KeyboardInterrupt):
                self._discard()
                raise
            self._printed += sandbox.printed()
            self._slowest.setdefault(name, 0)
            self._false_starts = 0
            return result

    def _blamed(self, name: str, at: range, how: str) -> Exception:
        """Deaths that no user's function is to blame for would come again for every replicate."""
        self._false_starts = 0 if at else self._false_starts + 1
        if self._false_starts > MOST_FALSE_STARTS:
            return StudyError(f"{name}: every process that takes it on {how}.\n{self.printed()}")
        return _Cut(at, Status.ERROR, f"Its process {how}.")

    def _watch(self, name: str, sandbox: Sandbox) -> Callable[[], None]:
        """A look at the sandbox's pulse, to be taken again and again during one call."""
        seen, looked_at, seconds, is_named = sandbox.pulse(), time.monotonic(), 0.0, False

        def look() -> None:
            nonlocal seen, looked_at, seconds, is_named
            self._refuse_dismissed()
            before, seen = seen, sandbox.pulse()
            # A long gap means that the job was suspended, which is no fault of the fit.
            step, looked_at = min(time.monotonic() - looked_at, 1), time.monotonic()
            at = seen[1]
            if seen != before or not at:
                if before[1] and before[1] != at:
                    self._slowest[name] = max(self._slowest.get(name, 0), seconds)
                seconds, is_named = 0, False
                return
            seconds += step
            if self.timeout and seconds >= self.timeout:
                raise _Cut(at, Status.TIMEOUT, f"Stopped after timeout={self.timeout:g} seconds.")
            if not (self.timeout or is_named) and seconds > self._patience(name, at):
                is_named = True
                self.say(self._too_slow(name, at, seconds))

        return look

    def _peers_seconds(self, name: str, at: range) -> float | None:
        """Replicates run in order, so those before this one are done, if too quick to be seen."""
        return self._slowest.get(name, 0 if at.start > 1 and len(at) == 1 else None)

    def _patience(self, name: str, at: range) -> float:
        peers = self._peers_seconds(name, at)
        return PEERLESS_SECONDS if peers is None else max(SLOW_SECONDS, SLOW_FACTOR * peers)

    def _too_slow(self, name: str, at: range, seconds: float) -> str:
        which = f"replicate {at[0]}" if len(at) == 1 else f"the batch {at[0]} to {at[-1]}"
        peers = self._slowest.get(name)
        others = "" if peers is None else f", where others took under {int(peers) + 1} s"
        return (
            f"{name}: {which} has run for {seconds:.0f} s{others}. If it hangs, press Ctrl-C and "
            f"go on with timeout={seconds:.0f}, which gives up on fits that take so many seconds."
        )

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
