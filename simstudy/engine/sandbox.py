"""A process of its own for users' code, which may crash or be killed at no cost to this one."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from mmap import mmap
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from simstudy.engine import child
from simstudy.engine.pickling import pickled
from simstudy.errors import StudyError
from simstudy.generators import pulse

# A copy made while another thread imports or prints would wait for that thread for ever.
NO_FORKING = threading.RLock()
OUTPUT_BYTES = 2**24  # kept of what one call prints

# Their threads or runtimes don't survive a fork, once they have been used.
_UNFORKABLE = (
    *("jax", "tensorflow", "torch", "xgboost", "lightgbm", "polars", "duckdb"),
    *("jpype", "juliacall", "numba.np.ufunc.omppool"),
)
# What one copy had to import of these is imported here before the next is made.
_WORTH_SHARING = ("simstudy", "numpy", "scipy", "pandas", "llvmlite", "formulaic")
_to_share: list[str] = []

_SPAWN = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from simstudy.engine.child import spawned; spawned(sys.argv[1])"
)


class Died(Exception):
    """The process ended during a call. The text completes 'the process …'."""


def can_fork() -> bool:
    """A copy starts in milliseconds, and holds the very code that the caller holds."""
    return sys.platform == "linux" and not any(name in sys.modules for name in _UNFORKABLE)


class Sandbox:
    """Calls `work` in another process, with arguments and results that can be pickled."""

    def __init__(self, work: Callable[..., Any], fork: bool) -> None:
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._replies: SimpleQueue[tuple[bytes, list[bytes], list[str]] | None] = SimpleQueue()
        self._pulse_file: Path | None = None
        self._process: _Copy | subprocess.Popen[bytes]
        self.is_copy = fork
        first = None if fork else pickled(work)
        with NO_FORKING:
            try:
                self._process = self._fork(work) if fork else self._spawn()
                self._watchdog = _watchdog(self._process.pid)
            except OSError as error:
                raise StudyError(f"Can't start a process: {error.strerror}.") from None
        threading.Thread(target=self._listen, daemon=True).start()
        if first:
            self.assign(first)

    def assign(self, work: bytes) -> None:
        """Later calls are of this, which is pickled."""
        self._send(work)

    def call(
        self,
        arguments: tuple[Any, ...],
        lost: pulse.Losses,
        watch: Callable[[], None],
        every: float,
    ) -> Any:
        """`watch` is called `every` so many seconds meanwhile, and may raise."""
        self._send((lost, arguments))
        while True:
            try:
                if message := self._replies.get(timeout=every):
                    break
            except Empty:
                pass
            if (code := self._process.poll()) is not None:
                raise Died(pulse.ending(code))
            if self._output.tell() > OUTPUT_BYTES:
                self._output.truncate(self._output.seek(OUTPUT_BYTES))
            watch()
        reply, arrays, imported = message
        if self.is_copy:
            _to_share.extend(name for name in imported if name.split(".")[0] in _WORTH_SHARING)
        result, error = pickle.loads(reply, buffers=arrays)
        if error:
            raise error
        return result

    def heartbeat(self) -> tuple[int, pulse.Call]:
        return pulse.read(self._memory)

    def printed(self) -> str:
        """What the process has written to either stream since this was last asked."""
        self._output.seek(0)
        text = self._output.read(OUTPUT_BYTES).decode(errors="replace")
        self._output.truncate(self._output.seek(0))
        return text

    def close(self) -> str:
        """End the process and all that it started. Returns its last words."""
        self._watchdog.communicate(b"\n")
        self._process.kill()
        self._process.wait()
        with suppress(OSError), self._memory, self._output:
            last_words = self.printed()
            assert self._process.stdin
            self._process.stdin.close()
        if self._pulse_file:
            self._pulse_file.unlink(missing_ok=True)
        return last_words

    def _fork(self, work: Callable[..., Any]) -> "_Copy":
        while _to_share:
            with suppress(ImportError):
                import_module(_to_share.pop())
        self._memory = mmap(-1, pulse.BYTES)
        return _Copy(lambda pipes: child.forked(work, pipes, self._output.fileno(), self._memory))

    def _spawn(self) -> "subprocess.Popen[bytes]":
        with tempfile.NamedTemporaryFile(prefix="simstudy-", delete=False) as file:
            file.truncate(pulse.BYTES)
            self._memory, self._pulse_file = mmap(file.fileno(), pulse.BYTES), Path(file.name)
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _SPAWN, file.name, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            **_OWN_GROUP,
        )

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        with suppress(OSError):  # the wait for a reply finds out that it died, and how
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))
        self._process.wait()
        self._replies.put(None)


class _Copy:
    """A forked process, with as much of `Popen` as a sandbox needs.

    multiprocessing would refuse to start it from a daemon, and would wait for it at exit.
    """

    def __init__(self, serve: Callable[[tuple[int, int]], None]) -> None:
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.setsid()
                os.close(our_output)
                os.close(our_input)
                serve((its_input, its_output))
            finally:
                os._exit(1)
        os.close(its_input)
        os.close(its_output)
        self.stdin: IO[bytes] = os.fdopen(our_output, "wb")
        self.stdout: IO[bytes] = os.fdopen(our_input, "rb")
        self._code: int | None = None
        self._reaping = threading.Lock()

    def poll(self) -> int | None:
        return self._code if self._reaping.locked() else self.wait(os.WNOHANG)

    def wait(self, options: int = 0) -> int | None:
        with self._reaping:
            if self._code is None and (found := os.waitpid(self.pid, options))[0]:
                self._code = os.waitstatus_to_exitcode(found[1])
        return self._code

    def kill(self) -> None:
        if self._code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


# Ctrl-C is for the main process alone, which then ends the others.
if sys.platform == "win32":
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    _KILL_AFTER_INPUT = "set /p line= & taskkill /f /t /pid {}"
else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}
    _KILL_AFTER_INPUT = "trap '' HUP INT TERM; read line; kill -s KILL -- -{}"


def _watchdog(pid: int) -> "subprocess.Popen[bytes]":
    """A shell that kills a process and its children on a line of input, or when this one ends.

    A thread inside that process couldn't: compiled code that hangs may hold the interpreter.
    """
    return subprocess.Popen(
        _KILL_AFTER_INPUT.format(pid),
        shell=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **_OWN_GROUP,
    )
