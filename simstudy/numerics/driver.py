"""The one loop behind every iterative method."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Array, Named, put, take
from simstudy.records import Status

RUNNING = -1

# For each iteration: the rows still running, and their state.
History = list[tuple[Array, Named]]


def iterate(
    state: Named,
    step: Callable[[Named], Named],
    judge: Callable[[Named], Array],
    max_iterations: int,
    keep: tuple[str, ...],
    history: History | None = None,
) -> Named:
    """Step every row of `state` until `judge` gives it a status other than RUNNING.

    A finished row is frozen and leaves the batch. Returns the last values of the arrays named in
    `keep`, with `status` and `iterations`.
    """

    def kept(state: Named) -> Named:
        return Named(**{name: vars(state)[name] for name in keep})

    active = np.arange(len(vars(state)[keep[0]]))
    final = take(kept(state), active)
    final.status = np.empty(len(active), np.int8)
    final.iterations = np.empty(len(active), np.int32)
    for iteration in range(max_iterations + 1):
        if history is not None:
            history.append((active, take(kept(state), np.arange(len(active)))))
        status = judge(state)
        if iteration == max_iterations:
            status[status == RUNNING] = Status.ITERATION_LIMIT
        done = np.flatnonzero(status != RUNNING)
        if len(done):
            put(final, active[done], take(kept(state), done))
            final.status[active[done]] = status[done]
            final.iterations[active[done]] = iteration
            going = np.flatnonzero(status == RUNNING)
            state, active = take(state, going), active[going]
        if not len(active):
            break
        state = step(state)
    return final
