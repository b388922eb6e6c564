"""joblib's backends: worker processes on this machine, or a Dask cluster."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec

from simstudy.engine.worker import serve
from simstudy.errors import InputError


@dataclass(frozen=True)
class Machines:
    """Where to run. None of it changes a number."""

    jobs: int | None = None  # all cores, if the study is long enough to gain from them
    backend: str = "loky"
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.backend == "dask" and not find_spec("distributed"):
            raise InputError("backend=dask needs Dask: pip install distributed")
        if self.scheduler:
            from simstudy.engine.cluster import check_address

            check_address(self.scheduler)

    @property
    def cores(self) -> int:
        from joblib import cpu_count

        return self.jobs or int(cpu_count())


def pool(machines: Machines) -> AbstractContextManager[object]:
    """Makes the machines joblib's backend inside the block."""
    if machines.backend == "dask":
        from simstudy.engine.cluster import cluster_pool

        return cluster_pool(machines.scheduler, machines.cores)
    from joblib import parallel_config

    local: AbstractContextManager[object] = parallel_config(
        "loky",
        n_jobs=machines.cores,
        inner_max_num_threads=1,
        initializer=serve,
        initargs=(os.getpid(),),
    )
    return local
