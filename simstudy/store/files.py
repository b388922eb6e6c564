"""Writing files so that a crash leaves the old version or the new one, never a piece."""

import json
import os
from pathlib import Path
from typing import Any

from simstudy.errors import StudyError


def write_atomically(path: Path, content: bytes | bytearray) -> None:
    # The leading dot hides an unfinished file from Parquet readers.
    unfinished = path.with_name(f".{path.name}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise StudyError(f"Can't write {path}: {error.strerror}.") from None
    finally:
        if unfinished.is_file():
            unfinished.unlink()


def write_json(path: Path, document: Any) -> None:
    text = json.dumps(document, indent=1, ensure_ascii=False, default=_plain)
    write_atomically(path, f"{text}\n".encode())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
