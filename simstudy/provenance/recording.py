"""Running users' code among its own files, and noting what it imports and reads meanwhile."""

# Paths stay strings here: the hook runs for every file that every fit opens.
# ruff: noqa: PTH100, PTH111, PTH112, PTH116, PTH117, PTH120

import inspect
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from simstudy.provenance.places import (
    file_digest,
    is_installed,
    is_users,
    is_users_namespace,
    under_marked,
)

UNSTEADY = "changed while it was in use"
_READERS = (__name__, "simstudy.datafiles")  # the rest of simstudy reads only its own caches
_LAUNCHES = ("subprocess.Popen", "os.system")
_OPENINGS = ("open", "import", "ctypes.dlopen", "sqlite3.connect")
_EVENTS = {*_OPENINGS, *_LAUNCHES, "os.rename", "os.listdir", "os.scandir"}
_PROGRAMS = (".r", ".py", ".sh", ".jl", ".m", ".do", ".sas", ".stan", ".so", ".dll", ".dylib")
_CLOCK_TICK = 10**7  # nanoseconds by which a file's time may lag
_CACHES = (".nbi", ".nbc")  # numba's


@dataclass(frozen=True)
class Surroundings:
    """Where a study's code finds its files."""

    directory: str | None = None  # to work in, if not the present one
    first: Sequence[str] = ()  # the folders that its code has put on sys.path
    last: Sequence[str] = ()  # those of its files, and of its projects
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # copies of folders, by their marks
    modules: Mapping[str, ModuleType] = field(default_factory=dict)  # those it has imported
    presumed: Sequence[str] = ()  # files that count as read, since compiled code may do so unseen

    def __or__(self, other: "Surroundings") -> "Surroundings":
        return Surroundings(
            self.directory or other.directory,
            list(dict.fromkeys([*self.first, *other.first])),
            list(dict.fromkeys([*self.last, *other.last])),
            {**self.stand_ins, **other.stand_ins},
            {**self.modules, **other.modules},
            [*self.presumed, *other.presumed],
        )

    def without_paths(self, text: str) -> str:
        """What code raises or warns of may name its files, and so the user."""
        folders = dict.fromkeys(self.last, "") | {os.path.expanduser("~"): f"~{os.sep}"}
        for folder in sorted(folders, key=len, reverse=True):
            if os.path.dirname(folder) != folder:
                text = text.replace(folder + os.sep, folders[folder])
        return text

    def __getstate__(self) -> dict[str, Any]:
        """Another process imports the modules that it needs."""
        return vars(replace(self, modules={}))


@dataclass
class Trace:
    """Files by their full paths, each with its hash, or None if it was looked for in vain."""

    reads: dict[str, str | None] = field(default_factory=dict)
    imports: dict[str, str | None] = field(default_factory=dict)
    readers: dict[str, set[str]] = field(default_factory=dict)  # the functions that were running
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
        own = (frame for frame in _stack() if is_users_namespace(frame.f_globals))
        self._trace.readers.setdefault(path, set()).update(f.f_code.co_qualname for f in own)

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
    """The trace is complete when the block ends. Without surroundings no user's code runs.

    Users' modules that the block imports are forgotten after it: the next may need others of these
    names, and must be seen to import them.
    """
    trace = Trace()
    if surroundings is None:
        yield trace
        return
    _install_hook()
    listener = _Listener(trace, surroundings.presumed)
    with _entered(surroundings):
        ambient = set(sys.path)
        _listeners.append(listener)
        try:
            yield trace
        finally:
            _listeners.remove(listener)
            trace.relative |= not all(map(os.path.isabs, set(sys.path) - ambient))
    listener.finish()


@contextmanager
def _entered(surroundings: Surroundings) -> Iterator[None]:
    path, no_bytecode, before = sys.path[:], sys.dont_write_bytecode, dict(sys.modules)
    # The session may hold these as they were before an edit.
    for name, module in before.items() if surroundings.last else ():
        if name != "__main__" and _is_among(module, surroundings):
            del sys.modules[name]
    sys.modules.update(surroundings.modules)
    sys.path[:] = [*surroundings.first, *path, *surroundings.last]
    sys.dont_write_bytecode = True
    finder = _StandIns(surroundings.stand_ins)
    with ExitStack() as stack:
        if surroundings.stand_ins:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
            stack.callback(sys.meta_path.remove, finder)
        if surroundings.directory and os.path.isdir(surroundings.directory):
            stack.enter_context(chdir(surroundings.directory))
        try:
            yield
        finally:
            sys.path[:], sys.dont_write_bytecode = path, no_bytecode
            for name in sys.modules.keys() - before.keys():
                if is_users(sys.modules[name]):
                    _forget(name, before.keys() | surroundings.modules.keys(), surroundings)
            sys.modules.update(before)
            for folder in [*sys.path_importer_cache]:  # each remembers which files there were
                if not is_installed(folder + os.sep):
                    del sys.path_importer_cache[folder]


def _forget(name: str, lasting: set[str], surroundings: Surroundings) -> None:
    module = sys.modules.pop(name)
    parent, _, child = name.rpartition(".")
    if parent in lasting and name not in lasting:
        own = vars(surroundings.modules.get(parent) or sys.modules.get(parent) or module)
        if own.get(child) is module:
            del own[child]


def _is_among(module: ModuleType, surroundings: Surroundings) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or is_installed(file) or not file.endswith(".py"):
        return False
    folders = (*surroundings.first, *surroundings.last)
    is_inside = file.startswith(tuple(folder + os.sep for folder in folders))
    return is_inside or bool(under_marked(Path(file), surroundings.stand_ins))


@dataclass(frozen=True, eq=False)
class _StandIns:
    """Imports a project's modules from their copies, however the project came onto sys.path."""

    folders: Mapping[str, str]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [*map(self._stand_in, path or sys.path)], target)

    def _stand_in(self, entry: str) -> str:
        full = os.path.abspath(entry)
        copy = None if is_installed(full + os.sep) else under_marked(Path(full), self.folders)
        return str(copy or entry)


@cache
def _install_hook() -> None:
    """A hook can't be removed, so there is one for all recordings."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event in _EVENTS:
            with suppress(ValueError, TypeError, OSError):  # as for a file given by number
                for listener in _listeners:
                    listener.hear(event, arguments)

    sys.addaudithook(hook)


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
