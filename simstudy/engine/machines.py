"""Where and how a study runs."""

from dataclasses import dataclass
from importlib.util import find_spec

from simstudy.errors import InputError


@dataclass(frozen=True)
class Machines:
    """None of it changes a fit that finishes."""

    jobs: int | None = None  # all cores, if the study is long enough to gain from them
    backend: str = "loky"
    scheduler: str | None = None
    timeout: float | None = None  # seconds for one call of user code
    isolate: bool = True  # if not, everything runs in this process, for a debugger

    def __post_init__(self) -> None:
        if self.backend == "dask" and not find_spec("distributed"):
            raise InputError("backend=dask needs Dask: pip install distributed")
        if self.scheduler:
            _check_address(self.scheduler)
        if not self.isolate and ((self.jobs or 1) > 1 or self.backend == "dask"):
            raise InputError("isolate=false runs in this process alone. Drop jobs and backend.")

    @property
    def cores(self) -> int:
        if self.jobs or not self.isolate:
            return self.jobs or 1
        from joblib import cpu_count

        return int(cpu_count())


def _check_address(scheduler: str) -> None:
    from distributed.comm.addressing import get_address_host_port

    try:
        get_address_host_port(scheduler, strict=True)
    except ValueError:
        raise InputError(f"scheduler={scheduler} is no address such as tcp://HOST:8786.") from None
