"""Making a study's folder, and holding it against other writers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.records import CellRecord
from simstudy.store.files import write_atomically, write_json
from simstudy.store.lock import LEASE, LOCK, locked
from simstudy.store.probes import PROBES_FILE
from simstudy.yamlfile import to_yaml


def refuse_occupied(path: Path) -> None:
    try:
        occupied = path.exists() and any(
            entry.name not in (LOCK, LEASE) for entry in path.iterdir()
        )
    except OSError as error:
        raise InputError(f"Can't use out={path}: {error.strerror}.") from None
    if occupied:
        is_study = (path / "manifest.json").exists()
        advice = f", or go on with it: simstudy resume {path}" if is_study else "."
        raise InputError(f"{path} already holds files. Choose another folder with out={advice}")


@contextmanager
def new_folder(out: Path | None, name: str) -> Iterator[Path]:
    """An empty folder, locked: `out`, or a new one under outputs/."""
    try:
        path = out or _unused_folder(name)
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't make the folder {error.filename}: {error.strerror}.") from None
    refuse_occupied(path)
    with locked(path):
        refuse_occupied(path)  # another run may have come and gone
        yield path.absolute()


def write_plan(
    path: Path,
    config: dict[str, Any],
    cells: Sequence[CellRecord],
    manifest: Mapping[str, Any],
    copies: Mapping[str, bytes],
) -> None:
    """Store all that is needed to run the study. Each file refers only to earlier ones."""
    for name, content in copies.items():
        write_atomically(path / name, content)
    write_json(path / "manifest.json", manifest)
    write_atomically(path / "config.yaml", to_yaml(config).encode())
    write_json(path / "theory.json", {"cells": [asdict(cell) for cell in cells], "config": config})
    (path / "replicates").mkdir(exist_ok=True)


def discard_if_empty(path: Path, copies: Iterable[str]) -> None:
    """Undo `write_plan` if no fit was stored, so that the same `out` can be used again."""
    if not any((path / "replicates").iterdir()):
        for name in ("theory.json", "config.yaml", "manifest.json", *copies):
            (path / name).unlink()
        (path / PROBES_FILE).unlink(missing_ok=True)
        for folder in sorted(path.rglob("*"), reverse=True):
            with suppress(OSError):
                folder.rmdir()


def _unused_folder(name: str) -> Path:
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:40]}"
    Path("outputs").mkdir(exist_ok=True)
    for attempt in count(1):
        path = Path("outputs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path
