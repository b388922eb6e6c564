"""Machine code on disk, by its content. A cache that can't be read or written only costs time."""

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gave for this key before, or gives now."""
    folder = Path(os.environ.get("SIMSTUDY_CACHE") or user_cache_path("simstudy"))
    path = folder / f"{key}.kernel"

    def sealed(code: bytes) -> bytes:
        return sha256(key.encode() + code).digest() + code

    with suppress(OSError):
        stored = path.read_bytes()
        if stored == sealed(code := stored[sha256().digest_size :]):
            return code
    code = build()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid4().hex}")  # so that no process reads half a file
        try:
            draft.write_bytes(sealed(code))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return code
