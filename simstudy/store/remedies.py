"""remedies.json: each cell's attempts, under a mark of the fits that called for them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simstudy.errors import InputError
from simstudy.store.files import write_json

REMEDIES_FILE = "remedies.json"


def write_remedies(path: Path, attempts: Mapping[str, Any]) -> None:
    write_json(path / REMEDIES_FILE, attempts)


def read_remedies(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((path / REMEDIES_FILE).read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, RecursionError):
        raise InputError(
            f"{path / REMEDIES_FILE} is damaged. Delete it, and resume the study."
        ) from None
