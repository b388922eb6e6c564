"""Whose a file is, and how to speak of it without giving away where it lies."""

import atexit
import hashlib
import os
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/lib", "/usr/share")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str | None:
    """None if there is no such file to read. For `*.csv`, a hash of the names that match."""
    try:
        if path.stem == "*":
            names = sorted(match.name for match in path.parent.glob(path.name))
            return digest(ascii(names).encode()) if names else None
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass
    return None


def variable_digest(name: str) -> str | None:
    """Of an environment variable. It may be a password, so the hash is slow to guess from."""
    return _slow_digest(name, os.environ[name]) if name in os.environ else None


@cache
def _slow_digest(name: str, value: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), 10**5).hex()[:12]


def temporary_folder() -> Path:
    """It lasts as long as this process."""
    folder, owner = Path(tempfile.mkdtemp(prefix="simstudy-")).resolve(), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a worker that was forked from it
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def mark_of(path: Path) -> str:
    """Recognises a path without holding it."""
    return digest(os.fsencode(path))[:16]


def under_marked(path: Path, folders: Mapping[str, str]) -> Path | None:
    """The path with its nearest marked folder replaced by what `folders` has for that mark."""
    for folder in (path, *path.parents):
        if (mark := mark_of(folder)) in folders:
            return Path(folders[mark], path.relative_to(folder))
    return None


def portable(path: Path, folder: Path) -> str:
    """As seen from `folder`, or from the home folder where that would spell out its name."""
    home = Path.home().resolve()
    if path.is_relative_to(home) and not folder.is_relative_to(home):
        return Path("~", path.relative_to(home)).as_posix()
    if path.anchor != folder.anchor:  # on another drive
        return path.as_posix()
    return f"./{Path(os.path.relpath(path, folder)).as_posix()}"


def from_portable(name: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / (Path.home() / name[2:] if name[:1] == "~" else name)))


@cache
def is_installed(file: str) -> bool:
    """Whether it belongs to Python, a library or the system, which versions account for."""
    return file.startswith(_installed_folders()) or not {
        "site-packages",
        "dist-packages",
    }.isdisjoint(Path(file).parts)


def is_users(module: ModuleType) -> bool:
    return is_users_namespace(getattr(module, "__dict__", {}))


def is_users_namespace(names: Mapping[str, object]) -> bool:
    """A module that was never imported, as a notebook's, is the user's."""
    if isinstance(file := names.get("__file__"), str):
        return not is_installed(file)
    if (spec := names.get("__spec__")) is None:
        return (name := str(names.get("__name__"))) == "__main__" or name not in sys.modules
    folders = getattr(spec, "submodule_search_locations", None) or ()
    return any(not is_installed(folder + os.sep) for folder in getattr(folders, "_path", folders))


@cache
def _installed_folders() -> tuple[str, ...]:
    package = Path(__file__).parents[1]
    ours = [path for path in package.iterdir() if path.name != "experiments"]
    python = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders = [
        *python,
        site.getusersitepackages(),
        *_SYSTEM,
        *(str(path) for path in ours if path.is_dir()),
    ]
    starts = [folder + os.sep for folder in (*folders, *map(os.path.realpath, folders))]
    return (*starts, *map(str, filter(Path.is_file, ours)))
