"""Users' code: which files may run, loading them, and the copies that a folder keeps."""

import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.errors import InputError, unknown_name
from simstudy.spec.locations import EXPERIMENTS

OBJECT = "object:"  # names what was passed from Python, and is in no file
_REFERENCE = re.compile(r"(.+\.py):(.*)")
_MAX_BYTES = 2**24


def is_code(name: str) -> bool:
    return name.startswith(OBJECT) or bool(_REFERENCE.fullmatch(name))


def short_name(name: str) -> str:
    return name.rpartition(":")[2]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class UserCode:
    """The files and objects that one study names."""

    def __init__(self, trust_all: bool, stored: Mapping[str, str] | None = None) -> None:
        """`stored` has the hash of each copy that the study's folder already holds."""
        self.copies: dict[str, bytes] = {}  # by place in the folder
        self.origins: dict[str, str] = {}
        self.objects: dict[str, Any] = {}
        self._trust_all = trust_all
        self._stored = dict(stored or {})
        self._trusted: set[Path] = set()
        self._sources: dict[Path, bytes] = {}
        self._modules: dict[Path, tuple[ModuleType, str]] = {}
        for path in EXPERIMENTS.glob("*.py"):
            self._admit_file(path, trusted=True)

    def locate(self, name: str, bases: Sequence[Path], trusted: bool) -> str:
        """Give file.py:Class its full path, under the first of `bases` that has the file."""
        match = _REFERENCE.fullmatch(name)
        if not match:
            return name
        paths = [(base / Path(match[1]).expanduser()).resolve() for base in bases]
        path = next((path for path in paths if path.is_file()), None)
        return f"{self._admit_file(path, trusted) if path else paths[0]}:{match[2]}"

    def admit_object(self, thing: Any) -> str:
        base = OBJECT + getattr(thing, "__name__", type(thing).__name__).strip("<>")
        name, number = base, 1
        while self.objects.setdefault(name, thing) is not thing:
            number += 1
            name = f"{base}_{number}"
        return name

    def load(self, name: str) -> Any:
        match = _REFERENCE.fullmatch(name)
        if not match:
            if name not in self.objects:
                raise InputError(
                    f"'{short_name(name)}' was a Python object, which no folder holds. Pass it "
                    "again from Python, as in simstudy.resume(DIR, objects=[...])."
                )
            return self.objects[name]
        module, attribute = self._module(Path(match[1]))[0], match[2]
        if not hasattr(module, attribute):
            own = [
                key
                for key, value in vars(module).items()
                if getattr(value, "__module__", None) == module.__name__
            ]
            raise InputError(f"{match[1]}: {unknown_name('class or function', attribute, own)}")
        return getattr(module, attribute)

    def stored_name(self, name: str) -> str:
        """What `name` is called inside the study's folder."""
        match = _REFERENCE.fullmatch(name)
        return f"{self._module(Path(match[1]))[1]}:{match[2]}" if match else name

    def fingerprints(self) -> dict[str, str]:
        """A hash of each object's bytecode, which is comparable within one version of Python."""
        return {
            name: digest(repr(_bytecode(thing)).encode()) for name, thing in self.objects.items()
        }

    def _admit_file(self, path: Path, trusted: bool) -> Path:
        if path not in self._sources:
            try:
                with path.open("rb") as file:
                    source = file.read(_MAX_BYTES + 1)
            except OSError as error:
                raise InputError(f"Can't read {path}: {error.strerror}.") from None
            if len(source) > _MAX_BYTES:
                raise InputError(f"{path} is larger than {_MAX_BYTES >> 20} MB.")
            if not trusted:
                # A trusted twin runs in its place, with its own neighbours to import.
                for twin in self._trusted:
                    if twin.name == path.name and self._sources[twin] == source:
                        return twin
            self._sources[path] = source
        if trusted:
            self._trusted.add(path)
        return path

    def _module(self, path: Path) -> tuple[ModuleType, str]:
        if path not in self._modules:
            if path not in self._sources:
                raise InputError(f"There is no file {path}.")
            if not (self._trust_all or path in self._trusted):
                files = [f"  {file}" for file in self._sources if file not in self._trusted]
                raise InputError(
                    "This study runs Python code from:",
                    *files,
                    "If you trust it, add --trust-code.",
                )
            module, neighbours = _execute(path, self._sources[path])
            self._modules[path] = module, self._keep(path, neighbours)
        return self._modules[path]

    def _keep(self, path: Path, neighbours: list[Path]) -> str:
        """Note copies of a file and of what it imported from beside it; return the file's place."""
        files = {file: file.read_bytes() for file in neighbours} | {path: self._sources[path]}
        for folder in ("code", f"code/{digest(b''.join(files.values()))[:8]}"):
            places = {
                file: f"{folder}/{file.relative_to(path.parent).as_posix()}" for file in files
            }
            hashes = {places[file]: digest(content) for file, content in files.items()}
            if all(self._stored.get(place, hash_) == hash_ for place, hash_ in hashes.items()):
                break
        self._stored |= hashes
        for file, place in places.items():
            self.copies[place] = files[file]
            if file.parent != EXPERIMENTS:
                self.origins[place] = str(file)
        return places[path]


def _execute(path: Path, source: bytes) -> tuple[ModuleType, list[Path]]:
    """Run a file as a module that travels to workers by value, as do its neighbours."""
    import cloudpickle

    spec = spec_from_file_location(f"simstudy_user_{digest(source)[:16]}", path)
    if spec is None:  # a link may lead to any name
        raise InputError(f"{path} is not a Python file.")
    module = module_from_spec(spec)
    sys.modules[module.__name__] = module  # dataclasses and type hints look it up there
    cloudpickle.register_pickle_by_value(module)
    before, no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.append(str(path.parent))
    sys.dont_write_bytecode = True
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.pop(len(sys.path) - 1 - sys.path[::-1].index(str(path.parent)))
        sys.dont_write_bytecode = no_bytecode
        neighbours = _forget_neighbours(set(sys.modules) - before, path.parent)
    return module, neighbours


def _forget_neighbours(imported: set[str], folder: Path) -> list[Path]:
    """Another study may have other files of these names, so they can't stay in sys.modules."""
    files = []
    for name in sorted(imported):
        stem = folder.joinpath(*name.split("."))
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        is_beside = file in (stem.with_suffix(".py"), stem / "__init__.py")
        if is_beside and not name.startswith("simstudy."):
            files.append(file)
            del sys.modules[name]
    return files


def _bytecode(thing: Any) -> Any:
    thing = getattr(thing, "__func__", thing)
    if inspect.isclass(thing):
        methods = [(name, getattr(value, "__func__", value)) for name, value in vars(thing).items()]
        return [
            (name, _bytecode(method))
            for name, method in methods
            if inspect.isfunction(method) and not name.startswith("__")
        ]
    if inspect.isfunction(thing):
        return _bytecode(thing.__code__)
    if inspect.iscode(thing):
        return thing.co_code, thing.co_names, [_bytecode(value) for value in thing.co_consts]
    return thing if isinstance(thing, int | float | str | None) else type(thing).__name__
