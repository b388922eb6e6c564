"""remedies.json: each cell's attempts, under a mark of the fits that called for them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simstudy.store.files import unless_damaged, write_json

REMEDIES_FILE = "remedies.json"


def write_remedies(path: Path, attempts: Mapping[str, Any]) -> None:
    write_json(path / REMEDIES_FILE, attempts)


def read_remedies(path: Path) -> dict[str, Any]:
    with unless_damaged(file := path / REMEDIES_FILE, "Delete it, and resume the study."):
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
