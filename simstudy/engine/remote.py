"""Users' code on a Dask worker, which only passes it on to a sandbox."""

import threading
from collections.abc import Sequence
from functools import partial

from distributed import Status, get_worker

from simstudy.engine.child import run_sent
from simstudy.engine.supervisor import Order, Supervisor
from simstudy.engine.worker import Outcomes

IDLE_SECONDS = 2  # nobody tells a worker that a run is over, if its client is killed

_ENDING = (Status.closing, Status.closed, Status.failed)
_idle: dict[str, dict[Supervisor, threading.Timer]] = {}  # by run: the next may have other code
_lock = threading.Lock()


def run_orders(run: str, orders: Sequence[Order], timeout: float | None) -> Outcomes:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with _lock:
        if _idle.get(run):
            supervisor, timer = _idle[run].popitem()
            timer.cancel()
        else:
            # A worker's other threads may hold any lock, so it can't be forked.
            supervisor = Supervisor(run_sent, timeout, partial(worker.log_event, run), fork=False)
    supervisor.is_wanted = lambda: task.state != "cancelled" and worker.status not in _ENDING
    try:
        return supervisor.run(orders)
    finally:
        timer = threading.Timer(IDLE_SECONDS, _dismiss, (run, supervisor))
        timer.daemon = True
        with _lock:
            _idle.setdefault(run, {})[supervisor] = timer
            timer.start()


def _dismiss(run: str, supervisor: Supervisor) -> None:
    with _lock:
        is_idle = _idle[run].pop(supervisor, None)
    if is_idle:
        supervisor.close()
