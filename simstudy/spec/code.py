"""Users' code: which files may run, loading them, and the copies that a folder keeps."""

import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from simstudy.errors import InputError, unknown_name
from simstudy.provenance.fingerprint import fingerprint
from simstudy.provenance.ledger import Code, Ledger, Recipe
from simstudy.provenance.modules import modules_digest
from simstudy.provenance.places import is_users, mark_of
from simstudy.provenance.projects import Project, Projects
from simstudy.provenance.recording import recording
from simstudy.provenance.surroundings import Surroundings
from simstudy.spec.locations import EXPERIMENTS

if TYPE_CHECKING:
    from simstudy.rlang.definitions import Definitions

OBJECT = "object:"  # names what was passed from Python, and is in no file
_REFERENCE = re.compile(r"(.+\.(?:py|R|r)):(.*)")
_MAX_BYTES = 2**24


def is_code(name: str) -> bool:
    return name.startswith(OBJECT) or bool(_REFERENCE.fullmatch(name))


def short_name(name: str) -> str:
    return name.rpartition(":")[2]


class UserCode:
    """The files and objects that one study names."""

    def __init__(self, trust_all: bool, projects: Projects | None = None) -> None:
        """`projects` are those of a stored study."""
        self.objects: dict[str, Any] = {}
        self.ledger = Ledger(projects or Projects(EXPERIMENTS))
        self._projects = self.ledger.projects
        self._trust_all = trust_all
        self._trusted: set[Path] = set()
        self._sources: dict[Path, bytes] = {}
        self._files: dict[Path, _File] = {}
        for path in EXPERIMENTS.glob("*.py"):
            self._admit_file(path, trusted=True)

    @property
    def copies(self) -> dict[str, bytes]:
        return self.ledger.copies

    @property
    def needs_trust(self) -> bool:
        return any(not file.project.shipped for file in self._files.values())

    def locate(self, name: str, bases: Sequence[Path], trusted: bool) -> str:
        """Give file.py:Class its full path, under the first of `bases` that has the file."""
        match = _REFERENCE.fullmatch(name)
        if not match:
            return name
        paths = [(base / Path(match[1]).expanduser()).resolve() for base in bases]
        if not (path := next((path for path in paths if path.is_file()), None)):
            return f"{paths[0]}:{match[2]}"
        if trusted:
            self._projects.named_again(path)
        source = self._projects.source_of(path)
        return f"{self._admit_file(source, trusted)}:{match[2]}"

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
                    "again from Python, in the `objects` of simstudy.resume or simstudy.replay."
                )
            return self._enrolled(self.objects[name], name)
        file, attribute = self._file(Path(match[1])), match[2]
        module = file.module
        if not isinstance(module, ModuleType):
            return self._of_r(module, attribute, file)
        if not hasattr(module, attribute):
            own = [
                key
                for key, value in vars(module).items()
                if getattr(value, "__module__", None) == module.__name__
            ]
            raise InputError(f"{match[1]}: {unknown_name('class or function', attribute, own)}")
        return self._enrolled(getattr(module, attribute), attribute, file)

    def stored_name(self, name: str) -> str:
        """What `name` is called inside the study's folder."""
        match = _REFERENCE.fullmatch(name)
        return f"{self._file(Path(match[1])).place}:{match[2]}" if match else name

    def fingerprints(self) -> dict[str, str]:
        """Of the objects that the study uses."""
        used = {name: self.ledger.code_of(thing) for name, thing in self.objects.items()}
        return {name: code.fingerprint.digest for name, code in used.items() if code}

    @contextmanager
    def running(self, recipe: Recipe | None = None) -> Iterator[None]:
        """Let the code that is loaded find its files in this process, and note what it uses."""
        with recording(self.ledger.surroundings()) as trace:
            yield
        self.ledger.note(trace, recipe)

    def _enrolled(self, thing: Any, name: str, file: "_File | None" = None) -> Any:
        """Its fingerprint is taken before it first runs, which may fill its caches."""
        if not self.ledger.code_of(thing):
            own, marks, opaque = Surroundings(), {}, None
            if file:
                own, project, opaque = file.surroundings, file.project, file.digest
                marks = _marks(project)
            with recording(own):
                self.ledger.enrol(
                    thing, Code(name, fingerprint(thing, marks, opaque), own, not file)
                )
        return thing

    def _of_r(self, definitions: "Definitions", name: str, file: "_File") -> Any:
        if not (function := definitions.functions.get(name)):
            hint = unknown_name("function", name, definitions.functions)
            raise InputError(f"{self._projects.shown(file.place)}: {hint}")
        if not self.ledger.code_of(function):
            own = name, definitions.fingerprints[name], file.surroundings
            self.ledger.enrol(
                function, Code(*own, False, definitions.fingerprints, definitions.installation)
            )
        return function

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
                        self._projects.named_again(twin)
                        return twin
            self._sources[path] = source
        if trusted:
            self._trusted.add(path)
        return path

    def _file(self, path: Path) -> "_File":
        if path not in self._files:
            if path not in self._sources:
                raise InputError(f"There is no file {path}.")
            if not (self._trust_all or path in self._trusted):
                files = [f"  {file}" for file in self._sources if file not in self._trusted]
                raise InputError(
                    "This study runs code from:",
                    *files,
                    "If you trust it, add --trust-code.",
                )
            project, running = self._projects.open(path)
            place = f"{project.place}/{running.relative_to(project.running).as_posix()}"
            own = Surroundings(last=[str(running.parent), str(project.running)])
            source, among = self._sources[path], self._projects.surroundings() | own
            module: ModuleType | Definitions
            if path.suffix.lower() == ".r":
                from simstudy.rlang.definitions import load  # it imports NumPy

                module, trace = load(path, source, among, _marks(project))
            else:
                with recording(among) as trace:
                    module, own = _execute(running, source, own, shown=path)
                _publish(module, own)
            self.ledger.copies[place] = source
            self.ledger.keep_files(trace)
            used = sorted(map(str, (trace.reads | trace.imports).values()))
            whole = " ".join([modules_digest([source]), *used])
            self._files[path] = _File(module, place, project, own, whole)
        return self._files[path]


@dataclass(frozen=True)
class _File:
    module: "ModuleType | Definitions"
    place: str  # of its copy
    project: Project
    surroundings: Surroundings
    digest: str  # of the whole file, and of all that it used while it was loaded


def _marks(project: Project) -> dict[str, str]:
    return dict.fromkeys([*project.marks, mark_of(project.running)], "<project>")


def _execute(
    path: Path, source: bytes, surroundings: Surroundings, shown: Path
) -> tuple[ModuleType, Surroundings]:
    """Run a file as a module, and add to its surroundings what it brings in."""
    spec = spec_from_file_location(f"simstudy_user_{path.stem.replace('.', '_')}", path)
    if spec is None:  # a link may lead to any name
        raise InputError(f"{shown} is not a Python file.")
    module, modules, folders = module_from_spec(spec), dict(sys.modules), set(sys.path)
    sys.modules[module.__name__] = module  # dataclasses and type hints look it up there
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{shown}, line {lines[-1]}" if lines else shown
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    return module, replace(
        surroundings,
        first=[str(Path(folder).resolve()) for folder in sys.path if folder not in folders],
        modules={
            name: new
            for name, new in [*sys.modules.items()]
            if new is not modules.get(name) and is_users(new)
        },
    )


def _publish(module: ModuleType, surroundings: Surroundings) -> None:
    """The file and its neighbours travel to workers by value, and other packages by name."""
    import cloudpickle

    sys.modules[module.__name__] = module
    cloudpickle.register_pickle_by_value(module)
    folders = [*surroundings.first, *surroundings.last]
    for name, own in surroundings.modules.items():
        top = Path(getattr(surroundings.modules.get(name.partition(".")[0]), "__file__", "") or "")
        if top.name == "__init__.py" and not any(map(top.is_relative_to, folders)):
            sys.modules[name] = own
