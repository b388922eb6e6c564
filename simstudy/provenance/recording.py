"""Noting what users' code imports and reads while it runs, by Python's audit hooks."""

# Paths stay strings here: the hook runs for every file that every fit opens.
# ruff: noqa: PTH100, PTH112, PTH116, PTH117, PTH120

import inspect
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from simstudy.provenance.places import file_digest, is_installed, is_users_namespace
from simstudy.provenance.surroundings import Surroundings, entered

UNSTEADY = "changed while it was in use"
_READERS = (__name__, "simstudy.datafiles")  # the rest of simstudy reads only its own caches
_GO_BETWEENS = (__name__, "os", "collections.abc", "posixpath", "ntpath")
_LAUNCHES = ("subprocess.Popen", "os.system")
_OPENINGS = ("open", "import", "ctypes.dlopen", "sqlite3.connect")
_EVENTS = {*_OPENINGS, *_LAUNCHES, "os.rename", "os.listdir", "os.scandir"}
_PROGRAMS = (".r", ".py", ".sh", ".jl", ".m", ".do", ".sas", ".stan", ".so", ".dll", ".dylib")
_CLOCK_TICK = 10**7  # nanoseconds by which a file's time may lag
_CACHES = (".nbi", ".nbc")  # numba's


@dataclass
class Trace:
    """Files by their full paths, each with its hash, or None if it was looked for in vain."""

    reads: dict[str, str | None] = field(default_factory=dict)
    imports: dict[str, str | None] = field(default_factory=dict)
    readers: dict[str, set[str]] = field(default_factory=dict)  # the functions that were running
    variables: dict[str, set[str]] = field(default_factory=dict)  # of the environment, likewise
    written: set[str] = field(default_factory=set)
    relative: bool = False  # whether the working directory mattered


_Stamp = tuple[int, int, int] | None


class _Listener:
    def __init__(self, trace: Trace, presumed: Sequence[str]) -> None:
        self._trace = trace
        self._stamps = {path: _stamp(path) for path in presumed}  # as when first read
        self._imported: set[str] = set()
        self._listed: set[str] = set()
        self._written: set[str] = set()
        self._may_write: set[str] = set()  # a change to one of these is the code's own doing
        self._first_launch: int | None = None
        self._copying: set[str] = set()  # variables that are about to be read only to be passed on

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.rename":
            self._written.add(_full(arguments[1]))
        elif event in ("os.listdir", "os.scandir"):
            if _opener(_stack()) == "user":
                self._listed.add(_full(arguments[0] or "."))
        elif event == "import":  # it names a file only if that is compiled
            self._read(arguments[1], opener="user")
        elif event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
                self._written.add(_full(arguments[0]))
            else:
                self._read(arguments[0], may_write=bool(arguments[2] & os.O_RDWR))
        else:
            if event in _LAUNCHES and not self._first_launch:
                self._first_launch = time.time_ns() - _CLOCK_TICK
            for word in filter(os.path.isfile, _words(arguments[event == "subprocess.Popen"])):
                self._read(word, may_write=not word.lower().endswith(_PROGRAMS))

    def hear_of(self, use: str, name: str, readers: Iterable[str]) -> None:
        path = _full(name)
        if use == "variable":
            self._trace.variables.setdefault(name, set()).update(readers)
        elif use == "write":
            self._written.add(path)
        elif use == "list":
            self._listed.add(path)
        elif use == "changed":
            self._stamps[path] = 0, 0, 0
        elif not is_installed(path):
            self._read(name, may_write=use == "open", opener="user")
            self._trace.relative |= not os.path.isabs(name)
            self._trace.readers.setdefault(path, set()).update(readers)

    def hear_variable(self, name: str, reader: FrameType) -> None:
        """`reader` is the user's: libraries look at many variables that no fit depends on."""
        if name in self._copying and name not in reader.f_code.co_consts:
            self._copying.remove(name)
        elif name not in self._trace.variables:
            self._trace.variables[name] = _users_functions()

    def hear_copying(self, names: Iterable[str]) -> None:
        self._copying = set(names)

    def _read(self, name: Any, may_write: bool = False, opener: str = "") -> None:
        path = _full(name)
        if may_write:
            self._may_write.add(path)
        if path in self._stamps or is_installed(path) or path.endswith(_CACHES):
            return
        opener = opener or _opener(_stack())
        if opener == "import" and path.endswith((".py", ".pyc")):
            path = source_from_cache(path) if "__pycache__" in path else path
            self._imported.add(path)
        elif opener != "user":
            return
        stamp = self._stamps.setdefault(path, _stamp(path))
        if stamp and self._first_launch and stamp[0] > self._first_launch and not may_write:
            self._written.add(path)  # by the program that was launched
        self._trace.relative |= not os.path.isabs(name)
        self._trace.readers.setdefault(path, set()).update(_users_functions())

    def finish(self) -> None:
        """What the code itself writes or removes is its output, and no input."""
        for path, before in self._stamps.items():
            now = _stamp(path)
            if now != before and path in self._may_write:
                self._written.add(path)
            if not (path in self._written or (before and not now) or os.path.isdir(path)):
                files = self._trace.imports if path in self._imported else self._trace.reads
                files[path] = _digest_at(path, now) if now == before else UNSTEADY
        # Code that lists a folder and reads from it would read a new file of that kind too.
        outputs = set(map(_like, self._written))
        for path in [path for path in self._trace.reads if os.path.dirname(path) in self._listed]:
            if (pattern := _like(path)) not in outputs and pattern not in self._trace.reads:
                self._trace.reads[pattern] = file_digest(Path(pattern))
                self._trace.readers[pattern] = self._trace.readers.get(path, set())
        self._trace.written = set(filter(os.path.isfile, self._written))


_listeners: list[_Listener] = []


@contextmanager
def recording(surroundings: Surroundings | None) -> Iterator[Trace]:
    """The trace is complete when the block ends. Without surroundings no user's code runs."""
    trace = Trace()
    if surroundings is None:
        yield trace
        return
    _install_hook()
    listener = _Listener(trace, surroundings.presumed)
    with entered(surroundings):
        ambient = set(sys.path)
        _listeners.append(listener)
        try:
            yield trace
        finally:
            _listeners.remove(listener)
            trace.relative |= not all(map(os.path.isabs, set(sys.path) - ambient))
    listener.finish()


def report(use: str, name: str, readers: Iterable[str] = ()) -> None:
    """What code in another language has done, on behalf of its functions `readers`.

    The uses of a file are read, write, open (for either), list, and changed (since it was loaded).
    An environment variable's is variable.
    """
    for listener in _listeners:
        listener.hear_of(use, name, readers)


@cache
def _install_hook() -> None:
    """A hook can't be removed, so there is one for all recordings."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event in _EVENTS:
            with suppress(ValueError, TypeError, OSError):  # as for a file given by number
                for listener in _listeners:
                    listener.hear(event, arguments)

    is_installed(__file__)  # its first call lists a folder, which the hook would ask it about
    sys.addaudithook(hook)
    _watch_variables()


def _watch_variables() -> None:
    """Reading `os.environ` raises no audit event, but every way to do so ends in these two."""
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__

    def get_heard(mapping: Any, name: Any) -> Any:
        if _listeners and isinstance(name, str | bytes):
            frames = (own for own in _stack() if own.f_globals.get("__name__") not in _GO_BETWEENS)
            if (reader := next(frames, None)) and is_users_namespace(reader.f_globals):
                for listener in _listeners:
                    listener.hear_variable(os.fsdecode(name), reader)
        return get(mapping, name)

    def iterate_heard(mapping: Any) -> Any:
        for listener in _listeners:
            listener.hear_copying(map(os.fsdecode, iterate(mapping)))
        return iterate(mapping)

    kind.__getitem__, kind.__iter__ = get_heard, iterate_heard


def _users_functions() -> set[str]:
    """Those that are running."""
    return {own.f_code.co_qualname for own in _stack() if is_users_namespace(own.f_globals)}


def _stack() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def _opener(stack: Iterator[FrameType]) -> str:
    """On whose behalf a file is opened. A traceback's look at the source is nobody's."""
    for frame in stack:
        name = str(frame.f_globals.get("__name__"))
        if name == "linecache":
            break
        if name.startswith(("importlib._bootstrap", "_frozen_importlib")):
            return "import"
        if is_users_namespace(frame.f_globals):
            return "user"
        if name.startswith("simstudy.") and not name.startswith(_READERS):
            break
    return ""


def _words(command: Any) -> list[str]:
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    texts = [os.fsdecode(part) for part in parts]
    return [*texts, *(word for text in texts for word in re.findall(r"[^\s'\"<>|;]+", text))]


def _full(name: Any) -> str:
    return os.path.abspath(os.fsdecode(name))


def _like(path: str) -> str:
    return str(Path(path).with_stem("*"))


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


@lru_cache(maxsize=1024)
def _digest_at(path: str, stamp: _Stamp) -> str | None:
    return file_digest(Path(path))
