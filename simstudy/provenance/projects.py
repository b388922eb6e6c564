"""The user's folders of code and data, and the copies of them that a study's folder keeps.

A file is known by a name that outlives a move: its place in the study's folder, as `code/k.csv`,
or, outside every project, its full path, which is stored as `./../k.csv` or `~/k.csv`.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.provenance.places import (
    from_portable,
    mark_of,
    portable,
    temporary_folder,
    under_marked,
)
from simstudy.provenance.surroundings import Surroundings

_PLACE = re.compile(r"code(-\d+)?")
_DEFINITION = re.compile(rb"^(?:(?:def|class) +\w+|[\w.]+(?= *(?:<-|=) *function))", re.MULTILINE)


@dataclass
class Project:
    place: str  # of its copies, in the study's folder
    root: Path  # where its originals are or, unless it is `attached`, would be
    marks: list[str]  # of every root that it has had
    attached: bool = True
    shipped: bool = False  # it comes with simstudy
    stored: list[str] = field(default_factory=list)  # its copies, by their paths from the root
    stand_in: Path | None = None  # where it runs, if not at its root

    @property
    def running(self) -> Path:
        return self.stand_in or self.root


class Projects:
    def __init__(
        self,
        shipped: Path,
        folder: Path | None = None,
        manifest: Mapping[str, Any] | None = None,
        originals: bool = True,
        trusted: bool = False,
    ) -> None:
        """Without `originals`, a stored study runs its folder's copies wherever it has one.

        Unless the folder is `trusted`, nothing in it comes within reach of the code that runs.
        """
        self.all: list[Project] = []
        self.folder = folder and folder.resolve()
        self.directory: str | None = None  # where relative paths start, once that has mattered
        self._shipped = shipped
        self._manifest = manifest or {}
        self._originals = originals
        self._trusted = trusted or not folder
        self._opened: set[str] = set()  # the places of the projects whose code runs
        self._old_origins: dict[Path, Path] = {}
        self.has_moved = False
        if self.folder and "projects" in self._manifest:
            self._read(self.folder)
        elif self.folder:
            self._read_format_1(self.folder)

    def source_of(self, path: Path) -> Path:
        """The file that a study means by naming this one: for a copy, perhaps its original."""
        if project := self._of_copy(path):
            original = project.root / path.relative_to(self._copies_of(project))
            return original if self._follows(project) and original.is_file() else path
        return self._old_origins.get(path, path)

    def named_again(self, path: Path) -> None:
        """Take a file for the original of a copy that has lost track of its own."""
        for project in [] if self._containing(path) or not self.folder else self.all:
            for name in project.stored:
                is_lost = not (project.attached and (project.root / name).is_file())
                copy = self._copies_of(project) / name
                if is_lost and path.match(name) and _definitions(path) & _definitions(copy):
                    project.root = path.parents[name.count("/")]
                    project.attached, project.stand_in = True, None
                    project.marks = [*dict.fromkeys([*project.marks, mark_of(project.root)])]
                    return

    def open(self, path: Path) -> tuple[Project, Path]:
        """The project of a named file, and where that file is to be run."""
        if project := self._of_copy(path):
            inner = path.relative_to(self._copies_of(project))
        else:
            project = self._containing(path) or self._new(self._root_of(path))
            inner = path.relative_to(project.root)
        if not self._ready(project):
            raise InputError(
                f"This study needs its own copies of files, in {self._copies_of(project)}.",
                "If you trust them, add --trust-code.",
            )
        self._opened.add(project.place)
        return project, project.running / inner

    def surroundings(self) -> Surroundings:
        is_safe = self._trusted or self.directory in self._opened
        directory = self.directory and is_safe and self.path_of(self.directory)
        stand_ins = {m: str(p.stand_in) for p in self.all if p.stand_in for m in p.marks}
        return Surroundings(str(directory) if directory else None, stand_ins=stand_ins)

    def notices(self) -> Iterator[str]:
        """On the copies that stand in for originals."""
        for project in (own for own in self.all if own.stand_in and not own.shipped):
            if not project.attached:
                why = "The folder has moved" if self.has_moved else "The originals are not known"
                yield (
                    f"{why}, so its own copies in {project.place}/ are used. To use files "
                    "elsewhere, name them again, as in estimator=FILE.py:NAME."
                )
            else:
                gone = [name for name in project.stored if not (project.root / name).is_file()]
                yield f"Gone, so the folder's copy is used: {', '.join(gone[:5])}."

    def name_of(self, path: Path) -> str:
        """Until the study has a folder, a file outside its projects goes by its full path."""
        places = {mark: project.place for project in self.all[::-1] for mark in project.marks}
        places |= {mark_of(project.running): project.place for project in self.all[::-1]}
        if inside := under_marked(path, places):
            return inside.as_posix()
        if "_stage" in vars(self) and path.is_relative_to(self._stage):
            path = Path(path.anchor, *path.relative_to(self._stage).parts[1:])
            return self.name_of(path)
        return str(path)

    def path_of(self, name: str) -> Path:
        """Where the study's code would find the file now."""
        place, _, inner = name.partition("/")
        for project in self.all:
            if project.place == place:
                return (
                    project.running if self._ready(project) else self._copies_of(project)
                ) / inner
        return Path(name)

    def shown(self, name: str) -> str:
        return name.partition("/")[2] if _PLACE.match(name) else name

    def may_copy(self, name: str, is_code: bool) -> bool:
        """Hidden files hold passwords, and a home folder holds much besides the project."""
        place, *steps = name.split("/")
        project = next((project for project in self.all if project.place == place), None)
        if not project or any(step.startswith(".") for step in steps):
            return False
        if "/".join(steps) in project.stored:
            return True
        is_within = self.path_of(name).resolve().is_relative_to(project.root) or is_code
        return is_within and (is_code or len(steps) == 1 or not _is_shared(project.root))

    def origin_of(self, name: str, folder: Path) -> str | None:
        place, _, inner = name.partition("/")
        project = next((project for project in self.all if project.place == place), None)
        return portable(project.root / inner, folder) if project and not project.shipped else None

    def document(self, folder: Path) -> dict[str, Any]:
        """For the manifest."""
        return {
            "location": mark_of(folder),
            "directory": self.directory and stored_name(self.directory, folder),
            "projects": {
                project.place: {
                    "origin": None if project.shipped else portable(project.root, folder),
                    "attached": project.attached and not project.shipped,
                    "marks": project.marks,
                }
                for project in self.all
            },
        }

    def _read(self, folder: Path) -> None:
        self.has_moved = self._manifest["location"] != mark_of(folder)
        for place, entry in self._manifest["projects"].items():
            if not _PLACE.fullmatch(place):
                raise InputError(f"{folder / 'manifest.json'} is damaged: it lists '{place}'.")
            root = from_portable(entry["origin"] or place, folder)
            attached = entry["attached"] and not self.has_moved
            shipped = not entry["origin"]
            self.all.append(
                Project(place, root, entry["marks"], attached, shipped, self._in(place))
            )
        if directory := self._manifest["directory"]:
            self.directory = read_name(directory, folder)

    def _read_format_1(self, folder: Path) -> None:
        """It has each copy's origin as a full path, and no sign of having moved."""
        origins = {
            folder / name: Path(origin)
            for name, origin in self._manifest.get("code_origins", {}).items()
            if Path(origin).is_absolute() and Path(origin).is_file()
        }
        if not (stored := self._in("code")):
            return
        if self._originals and len(origins) == len(stored):
            self._old_origins = origins
            return
        beside = [
            origin.parent for copy, origin in origins.items() if copy.parent == folder / "code"
        ]
        root, shipped = next(iter(beside), folder / "code"), not self._manifest["code_origins"]
        is_one = len(set(beside)) == 1
        self.all.append(Project("code", root, [mark_of(root)], is_one, shipped, stored))

    def _in(self, place: str) -> list[str]:
        names = (name.partition("/") for name in self._manifest.get("code", ()))
        return [inner for own, _, inner in names if own == place]

    def _follows(self, project: Project) -> bool:
        return self._originals and project.attached

    def _copies_of(self, project: Project) -> Path:
        assert self.folder
        return self.folder / project.place

    def _of_copy(self, path: Path) -> Project | None:
        copied = (project for project in self.all if project.stored)
        return next((p for p in copied if path.is_relative_to(self._copies_of(p))), None)

    def _containing(self, path: Path) -> Project | None:
        def holds(project: Project) -> bool:
            if _is_shared(project.root):
                return path.parent == project.root
            return path.is_relative_to(project.root)

        found = [project for project in self.all if project.attached and holds(project)]
        return max(found, key=lambda project: len(project.root.parts), default=None)

    def _root_of(self, path: Path) -> Path:
        """The working directory, if the file lies within it; or the copies of another study."""
        for folder in path.parents:
            manifest = folder.parent / "manifest.json"
            if _PLACE.fullmatch(folder.name) and manifest.is_file():
                with suppress(ValueError, KeyError, TypeError):
                    directory = json.loads(manifest.read_bytes())["directory"]
                    if Path(directory).parts[0] == folder.name:
                        self.directory = str(folder.parent / directory)
                return folder
        here = Path.cwd().resolve()
        is_project = path.is_relative_to(here) and not _is_shared(here)
        return here if is_project and path.parent != self._shipped else path.parent

    def _new(self, root: Path) -> Project:
        places = (f"code-{number}".removesuffix("-1") for number in count(1))
        place = next(own for own in places if all(own != other.place for other in self.all))
        self.all.append(Project(place, root, [mark_of(root)], shipped=root == self._shipped))
        return self.all[-1]

    def _ready(self, project: Project) -> bool:
        """Whether it can be run, after making a stand-in for it if its copies are needed."""
        follows = self._follows(project) or (project.attached and project.shipped)
        kept = {name for name in project.stored if follows and (project.root / name).is_file()}
        if project.stand_in or len(kept) == len(project.stored):
            return True
        if self._trusted:
            self._stand_in_for(project, kept)
        return self._trusted

    def _stand_in_for(self, project: Project, kept: set[str]) -> None:
        """A temporary likeness of the project, so that the folder stays as it is."""
        stage = self._stage / project.place
        project.stand_in = _staged(project.root, stage)
        for name in project.stored:
            (project.stand_in / name).parent.mkdir(parents=True, exist_ok=True)
            (project.stand_in / name).unlink(missing_ok=True)
            source = project.root if name in kept else self._copies_of(project)
            shutil.copyfile(source / name, project.stand_in / name)
        assert self.folder
        for name in self._manifest.get("inputs", ()):
            place, _, inner = name.partition("/")
            if place == project.place or not _PLACE.fullmatch(place):
                own = project.root / inner if place == project.place else name
                original = from_portable(str(own), self.folder)
                _link(_staged(original, stage), original)
        if project.attached:
            self._link_the_rest(project, project.stand_in)

    def _link_the_rest(self, project: Project, stand_in: Path) -> None:
        """Compiled code may read files that no recording has seen."""
        listings = () if self._originals else self._manifest.get("inputs", ())
        for inner in [Path(copies).relative_to(stand_in) for copies, _, _ in os.walk(stand_in)]:
            for entry in (project.root / inner).glob("*"):
                if Path(project.place, inner, f"*{entry.suffix}").as_posix() not in listings:
                    _link(stand_in / inner / entry.name, entry)

    @cached_property
    def _stage(self) -> Path:
        return temporary_folder()


def stored_name(name: str, folder: Path) -> str:
    return portable(Path(name), folder) if Path(name).is_absolute() else name


def read_name(name: str, folder: Path) -> str:
    return name if _PLACE.fullmatch(name.partition("/")[0]) else str(from_portable(name, folder))


def _is_shared(folder: Path) -> bool:
    return (
        Path.home().resolve().is_relative_to(folder)
        or folder == Path(tempfile.gettempdir()).resolve()
    )


def _definitions(path: Path) -> set[bytes]:
    return set(_DEFINITION.findall(path.read_bytes()))


def _staged(path: Path, stage: Path) -> Path:
    return stage / path.relative_to(path.anchor)


def _link(link: Path, original: Path) -> None:
    if original.exists() and not link.exists():
        with suppress(OSError):  # not everyone may make links on Windows
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(original, original.is_dir())
