"""Marks of an installation. Under other marks the same code may give other fits."""

import platform
import sys
from functools import cache
from pathlib import Path

from simstudy.provenance.places import digest


@cache
def environment() -> dict[str, str]:
    """A version number can stay while the code changes, as in a checkout."""
    ours = sorted(
        own for own in Path(__file__).parents[1].rglob("*") if own.suffix in (".py", ".R")
    )
    folders = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    libraries = sorted({path.name for folder in folders for path in folder.glob("*-info")})
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "simstudy": digest(b"".join(map(Path.read_bytes, ours)))[:16],
        "libraries": digest(" ".join(libraries).encode())[:16],
    }
