"""What made a study: the command, and the versions of everything that touches its numbers."""

import platform
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from typing import Any

FORMAT = 2
SOURCES_FILE = "sources.json"
SUPERSEDED = "superseded"
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "hydra-core", "joblib")


@cache
def versions() -> dict[str, str]:
    return {
        "simstudy": metadata.version("simstudy"),
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
        # It has no wheels for a few platforms, which do without it.
        **({"llvmlite": metadata.version("llvmlite")} if find_spec("llvmlite") else {}),
    }


def this_run(command: str) -> dict[str, Any]:
    return {
        "command": command,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": dict(versions()),
    }


def first_manifest(command: str) -> dict[str, Any]:
    return {"format": FORMAT, **this_run(command), "resumed": []}
