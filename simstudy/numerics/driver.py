"""The one loop behind every iterative method, and the state that it steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Generic, Self, TypeVar

import numpy as np

from simstudy.arrays import Array, put_rows
from simstudy.records import Status

RUNNING = -1


class Batch:
    """A dataclass whose fields have the same rows. Each is an array or another batch."""

    def take(self, rows: Array) -> Self:
        """A copy of the rows with these numbers."""
        return type(self)(
            *(
                field.take(rows) if isinstance(field, Batch) else field.take(rows, axis=0)
                for field in vars(self).values()
            )
        )

    def put(self, rows: Array, part: Self) -> None:
        """Overwrite the rows with these numbers."""
        for field, values in zip(vars(self).values(), vars(part).values(), strict=True):
            if isinstance(field, Batch):
                field.put(rows, values)
            else:
                put_rows(field, rows, values)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(
            *(f[0].join(f) if isinstance(f[0], Batch) else np.concatenate(f) for f in fields)
        )


State = TypeVar("State", bound=Batch)


@dataclass(frozen=True)
class Outcome(Generic[State]):
    """How each row of an iteration ended."""

    state: State
    status: Array
    iterations: Array


def iterate(
    state: State,
    step: Callable[[State], State],
    judge: Callable[[State], Array],
    max_iterations: Array | int,
    watch: Callable[[Array, State], None] | None = None,
) -> Outcome[State]:
    """Step every row of `state` until `judge` gives it a status other than RUNNING.

    A finished row is frozen and leaves the batch. `watch` is shown the rows still running, and
    their state, at every iteration.
    """
    status = judge(state)
    active = np.arange(len(status))
    statuses, iterations = np.empty(len(active), np.int8), np.empty(len(active), np.int32)
    finished, order = [state.take(active[:0])], [active[:0]]
    limits = np.broadcast_to(max_iterations, len(active))
    least = limits.min(initial=np.iinfo(np.int32).max)
    for iteration in count():
        if watch:
            watch(active, state)
        if iteration >= least:
            status[(status == RUNNING) & (iteration >= limits[active])] = Status.ITERATION_LIMIT
        if len(done := np.flatnonzero(status != RUNNING)):
            rows, going = active[done], np.flatnonzero(status == RUNNING)
            statuses[rows], iterations[rows] = status[done], iteration
            finished.append(state.take(done))
            order.append(rows)
            state, active = state.take(going), active[going]
        if not len(active):
            break
        state = step(state)
        status = judge(state)
    places = np.empty(len(statuses), int)
    places[np.concatenate(order)] = np.arange(len(places))
    return Outcome(state.join(finished).take(places), statuses, iterations)
