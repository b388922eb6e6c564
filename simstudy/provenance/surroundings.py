"""The working directory, import path and modules among which a study's code runs."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.provenance.places import is_installed, is_users, under_marked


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
        folders = dict.fromkeys(self.last, "") | {str(Path.home()): f"~{os.sep}"}
        for folder in sorted(folders, key=len, reverse=True):
            if Path(folder).name:
                text = text.replace(folder + os.sep, folders[folder])
        return text

    def __getstate__(self) -> dict[str, Any]:
        """Another process imports the modules that it needs."""
        return vars(replace(self, modules={}))


@contextmanager
def entered(surroundings: Surroundings) -> Iterator[None]:
    """Users' modules that the block imports are forgotten after it.

    The next block may need others of these names, and must be seen to import them.
    """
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
        if surroundings.directory and Path(surroundings.directory).is_dir():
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
        full = str(Path(entry).resolve())
        copy = None if is_installed(full + os.sep) else under_marked(Path(full), self.folders)
        return str(copy or entry)
