"""Examining one data set with a user's code, which may crash or hang on it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from simstudy.engine.cell import Cell
from simstudy.engine.machines import Machines
from simstudy.engine.progress import say
from simstudy.engine.sandbox import can_fork
from simstudy.engine.supervisor import Supervisor
from simstudy.engine.worker import name_of
from simstudy.provenance.recording import recording
from simstudy.realdata.examination import Examination

S = TypeVar("S")
T = TypeVar("T")


@dataclass(eq=False)
class _Respondent(Generic[S]):
    subject: S
    examine: Callable[[S], Examination]
    cell: Cell

    @cached_property
    def _found(self) -> Examination:
        return self.examine(self.subject)

    def __call__(self, question: Callable[[S, Examination], T]) -> T:
        with recording(self.cell.surroundings):
            return question(self.subject, self._found)


class Examiner(Generic[S]):
    """An examination holds a likelihood, and so stays in the sandbox. Only answers come out."""

    def __init__(
        self, subject: S, examine: Callable[[S], Examination], cell: Cell, machines: Machines
    ) -> None:
        self._respondent = _Respondent(subject, examine, cell)
        self._machines = machines
        self._supervisor: Supervisor | None = None

    def __enter__(self) -> Self:
        if self._machines.isolate and self._respondent.cell.runs_user_code:
            self._supervisor = Supervisor(self._respondent, self._machines.timeout, say, can_fork())
        return self

    def __exit__(self, *_: Any) -> None:
        supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            supervisor.close()

    def ask(self, question: Callable[[S, Examination], T]) -> T:
        """The question and its answer must pickle. What the code prints is shown."""
        if not self._supervisor:
            return self._respondent(question)
        try:
            answer: T = self._supervisor.call(name_of(self._respondent.cell), question)
        finally:
            print(self._supervisor.printed(), end="", file=sys.stderr)
        return answer
