"""A Dask cluster as joblib's backend. Importing this needs the `dask` extra."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from importlib import metadata
from typing import Any

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm.addressing import get_address_host_port
from joblib import parallel_config
from joblib._dask import DaskDistributedBackend

from simstudy.errors import InputError, StudyError

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 24 * 3600  # a batch queue can take that long


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    def effective_n_jobs(self, n_jobs: int) -> int:
        """Told of one worker, joblib would do the work here, perhaps on a login node."""
        return max(2, int(super().effective_n_jobs(n_jobs)))

    def submit(self, func: Any, callback: Callable[[Any], object]) -> Future[Any]:
        """joblib would wait for ever for a task that Dask has given up."""
        future: Future[Any] = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future


def check_address(scheduler: str) -> None:
    try:
        get_address_host_port(scheduler, strict=True)
    except ValueError:
        raise InputError(f"scheduler={scheduler} is no address such as tcp://HOST:8786.") from None


@contextmanager
def cluster_pool(scheduler: str | None, workers: int) -> Iterator[None]:
    """Use the scheduler at an address or, without one, start so many workers here."""
    with ExitStack() as stack:
        client = stack.enter_context(_connect(scheduler or stack.enter_context(_local(workers))))
        ours = metadata.version("simstudy")
        theirs = client.run(metadata.version, "simstudy", on_error="return")
        if unlike := [worker for worker, version in theirs.items() if version != ours]:
            raise StudyError(f"These workers don't have simstudy {ours}: {', '.join(unlike)}.")
        backend = _Backend(client=client, wait_for_workers_timeout=_WAIT_FOR_WORKERS_SECONDS)
        try:
            with parallel_config(backend, n_jobs=-1):
                yield
        except KilledWorker:
            raise StudyError(
                "Several workers died on one task. They may have run out of memory or crashed in "
                "compiled code."
            ) from None
        except (CancelledError, OSError) as error:
            raise StudyError(f"Lost the Dask scheduler: {error}") from None


def _connect(address: Any) -> Any:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise StudyError(f"Can't reach the Dask scheduler at {address}: {error}") from None


@contextmanager
def _local(workers: int) -> Iterator[Any]:
    # Dask's own way to start a worker would run the user's script again in each.
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "loky"}),
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=None,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster
