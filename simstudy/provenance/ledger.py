"""What each cell's fits were made from: its recipe, and the files that its code has used."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from simstudy.errors import StudyError
from simstudy.provenance.environment import environment
from simstudy.provenance.fingerprint import Fingerprint, fingerprint
from simstudy.provenance.modules import modules_digest
from simstudy.provenance.places import digest, file_digest, variable_digest
from simstudy.provenance.projects import Projects, read_name, stored_name
from simstudy.provenance.recording import UNSTEADY, Trace
from simstudy.provenance.surroundings import Surroundings

SMALL_BYTES = 2**20  # of a data file that is copied
COPIES_BYTES = 2**25  # of all of them
# These open files from compiled code, where no audit hook sees it.
_SILENT_READERS = {"pyarrow", "polars", "duckdb", "h5py", "tables", "netCDF4", "xarray", "rpy2"}
_SILENT_READERS |= {"R"}  # whose packages may


@dataclass(frozen=True)
class Code:
    """A class or function of the user's."""

    name: str
    fingerprint: Fingerprint
    surroundings: Surroundings
    is_object: bool  # passed from Python, so that no folder has a copy
    nameable: Mapping[str, Fingerprint] = field(default_factory=dict)  # functions, by a setting
    installation: str = ""  # a hash of its own libraries, if they are not Python's


@dataclass(frozen=True)
class Recipe:
    """All that is known of a cell's fits before they are made."""

    settings: Fingerprint
    code: Sequence[Code]

    @cached_property
    def key(self) -> str:
        digests = [self.settings.digest, *(code.fingerprint.digest for code in self.code)]
        return digest(" ".join(digests).encode())[:32]

    @property
    def installation(self) -> str:
        return "".join(dict.fromkeys(code.installation for code in self.code))

    @property
    def names(self) -> set[str]:
        names = {name for code in self.code for name in code.fingerprint.names}
        return names | self.texts

    @cached_property
    def remembering(self) -> set[str]:
        """The functions that could carry what they read from one call to the next."""
        prints = (code.fingerprint for code in self.code if code.fingerprint.remembers)
        return {function for own in prints for function in own.functions}

    @property
    def texts(self) -> set[str]:
        return {*self.settings.texts, *(t for code in self.code for t in code.fingerprint.texts)}


@dataclass
class Sources:
    """What the fits of one recipe came from. Files go by the names that `Projects` gives them."""

    code: dict[str, str]  # the fingerprint of each class and function
    environment: dict[str, str]  # of the first fits
    reads: dict[str, str | None] = field(default_factory=dict)
    imports: dict[str, str | None] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)  # hashes, and never values
    installation: str = ""  # of R
    imported: str = ""  # a hash of what counts in `imports`
    checked: str = ""  # the last simstudy that was found to give these fits too

    @property
    def files(self) -> dict[str, str | None]:
        return self.reads | self.imports

    @property
    def changed_variables(self) -> list[str]:
        return [f"${name}" for name, own in self.variables.items() if variable_digest(name) != own]

    def is_from_here(self, recipe: Recipe) -> bool:
        return (self.environment, self.installation) == (environment(), recipe.installation)

    @property
    def is_of_format_1(self) -> bool:
        return not self.environment

    def document(self, folder: Path) -> dict[str, Any]:
        entries = asdict(self._renamed(stored_name, folder))
        return {key: value for key, value in entries.items() if value}

    @classmethod
    def read(cls, document: Mapping[str, Any], folder: Path) -> Self:
        return cls(**{"code": {}, "environment": {}, **document})._renamed(read_name, folder)

    def _renamed(self, rename: Any, folder: Path) -> Self:
        reads, imports = (
            {rename(name, folder): hash_ for name, hash_ in files.items()}
            for files in (self.reads, self.imports)
        )
        return replace(self, reads=reads, imports=imports)


class Ledger:
    def __init__(self, projects: Projects) -> None:
        self.projects = projects
        self.sources: dict[str, Sources] = {}  # by the key of each recipe
        self.copies: dict[str, bytes] = {}  # by place in the folder
        self.uncopied: dict[str, str] = {}  # the hashes of the other files that were used
        self.is_saved = True
        self._code: dict[int, tuple[Any, Code]] = {}
        self._written: set[str] = set()
        self._seen = Trace()  # all that this process and its workers have used, by name
        self._digests: dict[str, str | None] = {}

    def enrol(self, thing: Any, code: Code) -> None:
        self._code.setdefault(id(thing), (thing, code))

    def code_of(self, thing: Any) -> Code | None:
        return self._code[id(thing)][1] if id(thing) in self._code else None

    def recipe(self, settings: Mapping[str, Any], things: Iterable[Any]) -> Recipe:
        """What was never enrolled is simstudy's own, or a file, and counts among the settings."""
        things = list(things)
        code = [code for thing in things if (code := self.code_of(thing))]
        others = [fingerprint(thing).digest for thing in things if not self.code_of(thing)]
        given = fingerprint((_frozen(settings), tuple(others)))
        words = {word for text in given.texts for word in re.findall(r"[\w.]+", text)}
        code += [
            replace(own, name=name, fingerprint=own.nameable[name])
            for own in code
            for name in sorted(words & own.nameable.keys())
        ]
        return Recipe(given, code)

    def surroundings(self, recipe: Recipe | None = None) -> Surroundings | None:
        """For one recipe's code, or for all; None if the user has no part in it."""
        code = recipe.code if recipe else [code for _, code in self._code.values()]
        if not code:
            return None
        whole = self.projects.surroundings()
        for each in code:
            whole |= each.surroundings
        if recipe and any(name.partition(".")[0] in _SILENT_READERS for name in recipe.names):
            folders = [whole.directory or Path.cwd(), *whole.last]
            paths = (Path(folder, text) for text in recipe.texts for folder in folders)
            presumed = [str(path) for path in paths if _is_data_file(path)]
            whole = replace(whole, presumed=presumed)
        return whole

    def sources_of(self, recipe: Recipe) -> Sources:
        if recipe.key not in self.sources:
            code = {code.name: code.fingerprint.digest for code in recipe.code}
            self.sources[recipe.key] = Sources(
                code, environment(), installation=recipe.installation
            )
        return self.sources[recipe.key]

    def keep_files(self, trace: Trace) -> None:
        """Copy or hash the files of a trace, without holding any fit to them."""
        if trace.relative and not self.projects.directory:
            self.projects.directory, self.is_saved = self.projects.name_of(Path.cwd()), False
        for files, is_code in ((trace.reads, False), (trace.imports, True)):
            for path, hash_ in files.items():
                if hash_ and hash_ != UNSTEADY:
                    self._keep(self.projects.name_of(Path(path)), is_code)

    def note(self, trace: Trace, recipe: Recipe | None = None) -> None:
        """Hold a recipe's fits to the files of a trace. It raises rather than mix two versions."""
        name_of = self.projects.name_of
        self._written |= {name_of(Path(path)) for path in trace.written}
        used = Trace()
        for kind in ("reads", "imports"):
            for path, hash_ in getattr(trace, kind).items():
                if (name := name_of(Path(path))) not in self._written:
                    getattr(used, kind)[name] = getattr(self._seen, kind)[name] = hash_
                    self._seen.readers.setdefault(name, set()).update(trace.readers.get(path, ()))
        for name, readers in trace.variables.items():
            self._seen.variables.setdefault(name, set()).update(readers)
        if recipe:
            self._hold_to_variables(recipe, trace)
            self._hold(recipe, self._remembered(recipe, "reads") | used.reads, is_code=False)
            self._hold(recipe, self._remembered(recipe, "imports") | used.imports, is_code=True)
        self.keep_files(trace if not recipe else Trace(relative=trace.relative))

    def changed(self, sources: Sources, recipe: Recipe) -> list[str]:
        """The files that are there and the variables that would now give the recipe other fits."""

        def differing(files: Mapping[str, str | None]) -> list[str]:
            return [name for name in files if self.digest_of(name) not in (files[name], None)]

        modules = differing(sources.imports)
        if modules and self._imported(sources.imports, recipe) == sources.imported:
            modules = []
        return [*differing(sources.reads), *modules, *sources.changed_variables]

    def gone(self, sources: Sources) -> list[str]:
        return [name for name, hash_ in sources.files.items() if hash_ and not self.digest_of(name)]

    def adopt(self, sources: Sources, recipe: Recipe) -> None:
        """Go on from stored sources, none of whose files has `changed`."""
        fresh = self.sources_of(recipe)
        own = replace(sources, code=fresh.code)
        own.reads = fresh.reads | sources.reads
        own.variables = fresh.variables | sources.variables
        own.imports = fresh.imports | {
            n: self.digest_of(n) or h for n, h in sources.imports.items()
        }
        if fresh.imports:
            own.imported = self._imported(own.imports, recipe)
        self.sources[recipe.key] = own
        for name, hash_ in own.files.items():
            if self.digest_of(name):
                self._keep(name, is_code=name in own.imports)
            elif hash_:
                self.uncopied[name] = hash_

    def forget(self, recipe: Recipe, lost: str) -> None:
        """Take back an `adopt`."""
        self.sources.pop(recipe.key, None)
        self.uncopied.pop(lost, None)

    def digest_of(self, name: str) -> str | None:
        """As the file was when this was first asked."""
        if name not in self._digests:
            self._digests[name] = file_digest(self.projects.path_of(name))
        return self._digests[name]

    def _remembered(self, recipe: Recipe, kind: str) -> dict[str, str | None]:
        """A function with a cache reads a file for one cell, and serves the others from memory."""
        return {
            name: hash_
            for name, hash_ in getattr(self._seen, kind).items()
            if recipe.remembering & self._seen.readers[name] and name not in self._written
        }

    def _hold_to_variables(self, recipe: Recipe, trace: Trace) -> None:
        held = self.sources_of(recipe).variables
        for name, readers in self._seen.variables.items():
            if name not in held and (name in trace.variables or recipe.remembering & readers):
                held[name], self.is_saved = variable_digest(name), False

    def _hold(self, recipe: Recipe, files: Mapping[str, str | None], is_code: bool) -> None:
        sources = self.sources_of(recipe)
        held = sources.imports if is_code else sources.reads
        for name in held.keys() & self._written:
            del held[name]
            self.is_saved = False
        for name, hash_ in files.items():
            if hash_ == held.get(name, UNSTEADY) != UNSTEADY:
                continue
            if name in held or hash_ != self.digest_of(name):
                raise StudyError(self._two_versions(name))
            held[name], self.is_saved = hash_, False
            if hash_:
                self._keep(name, is_code)
            if is_code:
                sources.imported = self._imported(held, recipe)

    def _two_versions(self, name: str) -> str:
        shown = self.projects.shown(name)
        is_steady = file_digest(self.projects.path_of(name)) == self.digest_of(name)
        if is_steady and any(project.stand_in for project in self.projects.all):
            return (
                f"The code reads {shown} by its full path, where it is not as in the folder's "
                "copy. Put it back, or name the code's file again to use the originals."
            )
        return f"{shown} changed while the study ran. No fit of its new version was stored."

    def _keep(self, name: str, is_code: bool) -> None:
        if name in self.copies or name in self.uncopied or not (hash_ := self.digest_of(name)):
            return
        path, self.is_saved = self.projects.path_of(name), False
        if not path.is_file():  # a listing
            self.uncopied[name] = hash_
            return
        size, taken = path.stat().st_size, sum(map(len, self.copies.values()))
        is_small = is_code or (size <= SMALL_BYTES and taken + size <= COPIES_BYTES)
        if not (is_small and self.projects.may_copy(name, is_code)):
            self.uncopied[name] = hash_
        elif digest(content := path.read_bytes()) == hash_:
            self.copies[name] = content
        else:
            raise StudyError(self._two_versions(name))

    def _imported(self, names: Iterable[str], recipe: Recipe) -> str:
        return modules_digest(self._contents(names), recipe.names)

    def _contents(self, names: Iterable[str]) -> Iterator[bytes]:
        for name in names:
            if name in self.copies:
                yield self.copies[name]
            elif self.digest_of(name):
                yield self.projects.path_of(name).read_bytes()


def _frozen(value: Any) -> Any:
    """Equal settings needn't be the same objects."""
    if isinstance(value, Mapping):
        return ("mapping", *((key, _frozen(item)) for key, item in value.items()))
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _is_data_file(path: Path) -> bool:
    try:
        return path.suffix not in ("", ".py") and path.is_file()
    except (OSError, ValueError):
        return False
