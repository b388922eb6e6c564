"""Making a study's folder, and holding it against other writers."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.invocation import Reopening
from simstudy.records import CellRecord
from simstudy.store.files import to_json, write_atomically
from simstudy.store.lock import LEASE, LOCK, locked
from simstudy.store.manifest import SOURCES_FILE
from simstudy.store.probes import PROBES_FILE
from simstudy.store.update import update_files
from simstudy.yamlfile import to_yaml


def refuse_occupied(path: Path) -> None:
    try:
        occupied = path.exists() and any(
            entry.name not in (LOCK, LEASE) for entry in path.iterdir()
        )
    except OSError as error:
        raise InputError(f"Can't use out={path}: {error.strerror}.") from None
    if occupied:
        advice = "."
        with suppress(OSError, ValueError, AttributeError, TypeError):  # it is no study
            manifest = json.loads((path / "manifest.json").read_bytes())
            if "resumed" in manifest:
                advice = f", or go on with it: {Reopening.of(path, manifest).line('resume')}"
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


def plan_files(
    config: Mapping[str, Any],
    cells: Sequence[CellRecord],
    manifest: Mapping[str, Any],
    copies: Mapping[str, bytes],
    sources: Mapping[str, Any] | None = None,
    **by_cell: Mapping[str, str],
) -> dict[str, bytes]:
    """All that is needed to run a study. `by_cell` has the `ids` and `recipes` of theory.json."""
    theory = {"cells": [asdict(cell) for cell in cells], "config": config, **by_cell}
    return {
        **copies,
        SOURCES_FILE: to_json({"sources": sources or {}}),
        "manifest.json": to_json(manifest),
        "config.yaml": to_yaml(dict(config)).encode(),
        "theory.json": to_json(theory),
    }


def write_plan(path: Path, files: Mapping[str, bytes]) -> None:
    if (path / "theory.json").exists():
        update_files(path, files)
    else:
        for name, content in files.items():
            write_atomically(path / name, content)
    (path / "replicates").mkdir(exist_ok=True)


def discard_if_empty(path: Path, copies: Iterable[str]) -> None:
    """Undo `write_plan` if no fit was stored, so that the same `out` can be used again."""
    if not any((path / "replicates").iterdir()):
        own = ("theory.json", "config.yaml", "manifest.json", SOURCES_FILE, PROBES_FILE)
        for name in (*own, "output.log", *copies):
            (path / name).unlink(missing_ok=True)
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
