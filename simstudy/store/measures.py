"""measures.json: the values of users' measures, with a mark of the code that gave them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simstudy.invocation import Reopening
from simstudy.store.files import unless_damaged, write_atomically

MEASURES_FILE = "measures.json"
Settings = Mapping[str, Any]


def write_measures(path: Path, config: Settings, manifest: Settings, values: Settings) -> None:
    document = {"made_by": _made_by(config, manifest), "values": values}
    write_atomically(path / MEASURES_FILE, json.dumps(document).encode())


def read_measures(path: Path, config: Settings, manifest: Settings) -> dict[str, Any] | None:
    """None if the study has no such measures; empty if those stored come from other code."""
    if not config.get("measures"):
        return None
    if not (file := path / MEASURES_FILE).exists():
        return {}
    resume = Reopening.of(path, manifest).line("resume")
    with unless_damaged(file, f"To replace it, run: {resume}"):
        document = json.loads(file.read_bytes())
        return dict(document["values"]) if document["made_by"] == _made_by(config, manifest) else {}


def _made_by(config: Settings, manifest: Settings) -> list[Any]:
    return [config["measures"], *(manifest.get(key) for key in ("code", "inputs", "objects"))]
