"""Changing several of a folder's files as one step, which a kill can only delay."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from simstudy.errors import StudyError
from simstudy.store.files import move, write_atomically

_PENDING = ".update"
# config.yaml goes first, before anyone edits it, and theory.json last: it says which fits count.
_ORDER = {"config.yaml": -1, "manifest.json": 1, "theory.json": 2}


def update_files(folder: Path, files: Mapping[str, bytes]) -> None:
    draft = folder / f"{_PENDING}.tmp"
    shutil.rmtree(draft, ignore_errors=True)
    for name, content in files.items():
        write_atomically(draft / name, content)
    _move(draft, folder / _PENDING)
    finish_update(folder)


def is_half_updated(folder: Path) -> bool:
    return (folder / _PENDING).is_dir()


def finish_update(folder: Path) -> None:
    if is_half_updated(folder):
        pending = folder / _PENDING
        names = [path.relative_to(pending) for path in pending.rglob("*") if path.is_file()]
        for name in sorted(names, key=lambda name: _ORDER.get(str(name), 0)):
            if not (folder / name).parent.resolve().is_relative_to(folder.resolve()):
                raise StudyError(f"{(folder / name).parent} is a link out of the study's folder.")
            _move(pending / name, folder / name)
        shutil.rmtree(pending)


def _move(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        move(source, target)
    except OSError as error:
        raise StudyError(f"Can't write {target}: {error.strerror}.") from None
