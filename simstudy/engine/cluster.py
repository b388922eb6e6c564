"""A Dask cluster as joblib's backend. Importing this needs the `dask` extra."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata
from typing import Any
from uuid import uuid4

import dask.config
from distributed import Client, KilledWorker, LocalCluster, get_worker
from joblib import ParallelBackendBase, parallel_config

from simstudy.engine.machines import Machines
from simstudy.engine.pickling import pickled
from simstudy.engine.progress import say
from simstudy.engine.remote import run_orders
from simstudy.engine.supervisor import Order
from simstudy.engine.worker import Outcomes, Piece, run_pickled, serve
from simstudy.errors import StudyError

_CONNECT_SECONDS = 10


class Cluster:
    """The scheduler at an address or, without one, `jobs` workers started here."""

    pays_seconds = 0.0

    def __init__(self, machines: Machines, has_user_code: bool) -> None:
        self._machines = machines
        self._has_user_code = has_user_code
        self._run = f"simstudy-{uuid4().hex}"

    def alone(self, task: list[Piece]) -> Outcomes:
        raise AssertionError("This machine may be a login node.")

    @contextmanager
    def backend(self) -> Iterator[None]:
        with ExitStack() as stack:
            address = self._machines.scheduler or stack.enter_context(_local(self._machines.cores))
            client = stack.enter_context(_connect(address))
            if not self._machines.scheduler:
                client.run(serve, os.getpid())
            client.subscribe_topic(self._run, lambda event: say(event[1]))
            try:
                with parallel_config(_Backend(client), n_jobs=-1):
                    yield
            except KilledWorker:
                raise StudyError(
                    "Several workers died on one task. They may have run out of memory."
                ) from None
            except (CancelledError, OSError) as error:
                raise StudyError(f"Lost the Dask scheduler: {error}") from None

    def job(self, task: list[Piece]) -> Callable[[], Outcomes]:
        if not self._has_user_code:
            return partial(run_pickled, pickled(task))
        orders = [Order(pickled((p.cell, p.record)), p.record, p.replicates) for p in task]
        return partial(run_orders, self._run, orders, self._machines.timeout)

    def close(self) -> None:
        pass


class _Backend(ParallelBackendBase):  # type: ignore[misc]
    """joblib's own would wait for ever for a task that Dask has given up."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        versions, self._on_like_worker = _version_check()
        self._versions = versions()
        for worker, theirs in client.run(versions).items():
            self._refuse_unlike(worker, theirs)
        if not client.nthreads():
            say("Waiting for the first worker.")

    def effective_n_jobs(self, n_jobs: int) -> int:
        """Told of one worker, joblib would do the work here, perhaps on a login node."""
        return max(2, sum(self._client.nthreads().values()))

    def submit(self, func: Any, callback: Callable[[Any], object]) -> Any:
        future = self._client.submit(
            self._on_like_worker, self._versions, pickled(func), pure=False
        )
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        worker, theirs, result = future.result()
        self._refuse_unlike(worker, theirs)
        return result

    def _refuse_unlike(self, worker: str, theirs: Mapping[str, str]) -> None:
        unlike = {
            f"{name.split()[0]} {theirs[name]} where this machine has {ours}"
            for name, ours in self._versions.items()
            if theirs[name] != ours
        }
        if unlike:
            raise StudyError(
                f"The worker {worker} has {', and '.join(sorted(unlike))}, so its fits might "
                "differ. Give all workers the same versions."
            )


def _version_check() -> tuple[Callable[[], dict[str, str]], Callable[..., Any]]:
    """Local functions travel by value, so they also run where simstudy is another, or missing."""

    def versions() -> dict[str, str]:
        found = {"Python": "{}.{}".format(*sys.version_info)}
        for name in ("simstudy", "numpy", "scipy"):
            installed = next((each.version for each in metadata.distributions(name=name)), "none")
            found[name] = installed
            # A process that is older than an upgrade still runs what it had loaded.
            found[f"{name} as loaded"] = getattr(sys.modules.get(name), "__version__", installed)
        return found

    def on_like_worker(wanted: dict[str, str], job: bytes) -> tuple[str, dict[str, str], Any]:
        found = versions()
        return get_worker().address, found, pickle.loads(job)() if found == wanted else None

    return versions, on_like_worker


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
