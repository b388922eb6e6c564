"""Writing files so that a crash leaves the old version or the new one, never a piece."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from simstudy.errors import InputError, StudyError
from simstudy.store.lock import refuse_lapsed

IN_USE_SECONDS = 600


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    refuse_lapsed(path)
    # The leading dot hides an unfinished file from Parquet readers.
    unfinished = path.with_name(f".{path.name}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(unfinished, path)
    except OSError as error:
        raise StudyError(f"Can't write {path}: {error.strerror}.") from None
    finally:
        if unfinished.is_file():
            unfinished.unlink()


def move(new: Path, path: Path) -> None:
    """Windows refuses while a reader, a virus scanner or a spreadsheet has the old file open."""
    for tenths in range(10 * IN_USE_SECONDS):
        with suppress(PermissionError):
            new.replace(path)
            return
        if tenths == 20:
            print(f"Waiting for another program to close {path} …", file=sys.stderr)
        time.sleep(0.1)
    new.replace(path)


@contextmanager
def unless_damaged(path: Path, advice: str) -> Iterator[None]:
    """For a block that reads one of the folder's documents and takes it apart."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged. {advice}") from None


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, to_json(document))


def to_json(document: Any) -> bytes:
    text = json.dumps(document, indent=1, ensure_ascii=False, default=_plain)
    return f"{text}\n".encode()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
