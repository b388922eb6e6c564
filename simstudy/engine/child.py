"""What a sandbox's process does: answer calls until there are no more."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from mmap import mmap
from pathlib import Path
from typing import IO, Any

from simstudy.engine.worker import Outcome, Piece, one_thread, run_piece
from simstudy.errors import InputError, StudyError
from simstudy.generators import pulse

if sys.platform != "win32":
    import resource

_THREADED = ("OMP", "OPENBLAS", "MKL", "BLIS")


def forked(work: Callable[..., Any], pipes: tuple[int, int], output: int, memory: mmap) -> None:
    """Shed what belongs to the process that this is a copy of, then serve."""
    gc.freeze()  # or a collection would copy every page, and finalise the parent's objects
    os.dup2(output, 2)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    faulthandler.disable()
    if joblib := sys.modules.get("joblib"):
        joblib.parallel_config("threading")  # the parent's pool of processes is out of reach
    with os.fdopen(pipes[0], "rb") as requests, os.fdopen(pipes[1], "wb") as replies:
        _serve(work, requests, replies, memory)


def spawned(pulse_file: str) -> None:
    """Serve on the standard streams, which first bring the work."""
    with Path(pulse_file).open("r+b") as file:
        memory = mmap(file.fileno(), pulse.BYTES)
    with suppress(OSError):  # so that a kill leaves nothing behind; Windows won't allow it
        Path(pulse_file).unlink()
    with os.fdopen(os.dup(0), "rb") as requests, os.fdopen(os.dup(1), "wb") as replies:
        _serve(pickle.load(requests), requests, replies, memory)


def run_sent(sent: bytes, replicates: range) -> Outcome:
    """The work of a sandbox that is sent its cells, with their records, as they come up."""
    cell, record = _load_once(sent)
    return run_piece(Piece(cell, record, replicates))


def _load(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise StudyError(f"A worker can't load the study: {error!r}. Try isolate=false.") from None


_load_once = lru_cache(maxsize=64)(_load)


def _serve(
    work: Callable[..., Any] | bytes,
    requests: IO[bytes],
    replies: IO[bytes],
    memory: mmap,
) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inherited = sys.stdout, sys.stderr  # noqa: F841 (dropping them would flush the parent's text)
    output = os.fdopen(2, "w", buffering=1, encoding="utf-8", errors="replace")
    sys.stdout = sys.stderr = output
    _die_quietly()
    pulse.share(memory)
    sys.meta_path.insert(0, warming_up := _WarmingUp())
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in _THREADED})
    one_thread().__enter__()  # for good
    flush_c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush
    loaded = set(sys.modules)
    while True:
        if isinstance(request := pickle.load(requests), bytes):
            work = request
            continue
        pulse.lost, arguments = request
        warming_up.seen.clear()
        arrays: list[pickle.PickleBuffer] = []  # they travel beside the reply, which spares copies
        try:
            work = function = _load(work) if isinstance(work, bytes) else work
            reply = pickle.dumps((function(*arguments), None), 5, buffer_callback=arrays.append)
        except (InputError, StudyError, KeyboardInterrupt) as error:
            reply = pickle.dumps((None, error))
        except BaseException:
            reply = pickle.dumps((None, StudyError(traceback.format_exc())))
        pulse.end()
        output.flush()
        flush_c(None)
        imported = sorted(sys.modules.keys() - loaded)
        loaded.update(imported)
        pickle.dump((reply, arrays, imported), replies, 5)
        replies.flush()


def _die_quietly() -> None:
    """Leave no core file, and be the first to go when memory runs out."""
    if sys.platform != "win32":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


class _WarmingUp:
    """Keeps imports and numba's compiling out of the time of the fit that happens to need them.

    Else every fit might time out, since each would be the first of a new process.
    """

    def __init__(self) -> None:
        self.seen: set[str] = (
            set()
        )  # or a loop that looks for a module in vain would never time out
        self._hears_numba = False
        self._listen_to_numba()

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name not in self.seen:
            self.seen.add(name)
            pulse.restart_clock()
            self._listen_to_numba()

    def _listen_to_numba(self) -> None:
        events: Any = sys.modules.get("numba.core.event")
        if not self._hears_numba and hasattr(events, "install_listener"):
            self._hears_numba = True
            hooks = dict.fromkeys(("on_start", "on_end"), lambda *_: pulse.restart_clock())
            for kind in ("numba:run_pass", "numba:llvm_lock"):
                events.register(kind, type("Listener", (events.Listener,), hooks)())
