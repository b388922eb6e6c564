"""joblib's backends: worker processes on this machine, or a Dask cluster."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from simstudy.errors import InputError, StudyError
from simstudy.running.worker import serve

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 24 * 3600  # a batch queue can take that long


@dataclass(frozen=True)
class Machines:
    """Where to run. None of it changes a number."""

    jobs: int | None = None  # all cores, if the study is long enough to gain from them
    backend: str = "loky"
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.backend == "dask" and not find_spec("distributed"):
            raise InputError('backend=dask needs Dask: pip install "distributed"')
        if self.scheduler:
            from distributed.comm.addressing import get_address_host_port

            try:
                get_address_host_port(self.scheduler, strict=True)
            except ValueError:
                raise InputError(
                    f"scheduler={self.scheduler} is no address such as tcp://10.0.0.5:8786."
                ) from None

    @property
    def cores(self) -> int:
        from joblib import cpu_count

        return self.jobs or int(cpu_count())


@contextmanager
def pool(machines: Machines) -> Iterator[None]:
    """Make the machines joblib's backend inside the block."""
    from joblib import parallel_config

    if machines.backend == "loky":
        with parallel_config(
            "loky",
            n_jobs=machines.cores,
            inner_max_num_threads=1,
            initializer=serve,
            initargs=(os.getpid(),),
        ):
            yield
        return
    with (
        _dask_client(machines) as client,
        parallel_config(
            "dask", n_jobs=-1, client=client, wait_for_workers_timeout=_WAIT_FOR_WORKERS_SECONDS
        ),
    ):
        yield


@contextmanager
def _dask_client(machines: Machines) -> Iterator[Any]:
    from distributed import Client

    with ExitStack() as stack:
        address: Any = machines.scheduler or stack.enter_context(_local_cluster(machines.cores))
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise StudyError(f"Can't reach the Dask scheduler at {address}: {error}") from None
        stack.enter_context(client)
        ours = metadata.version("simstudy")
        theirs = client.run(metadata.version, "simstudy", on_error="return")
        if unlike := [worker for worker, version in theirs.items() if version != ours]:
            raise StudyError(f"These workers don't have simstudy {ours}: {', '.join(unlike)}.")
        yield client


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    import dask.config
    from distributed import LocalCluster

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
