"""tables/: a study's chosen tables, with an index by which they are kept up to date."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simstudy.store.files import unless_damaged, write_atomically, write_json

TABLES = "tables"
_INDEX = ".index.json"  # by name: the layout that `table` was given, or null for one of config.yaml
_SUFFIXES = ("tex", "md", "csv")


def read_index(path: Path) -> dict[str, Any]:
    with unless_damaged(index := path / TABLES / _INDEX, "Delete it, and make the tables again."):
        return dict(json.loads(index.read_bytes())) if index.exists() else {}


def write_tables(
    path: Path, tables: Mapping[str, Mapping[str, str]], index: Mapping[str, Any]
) -> None:
    """Each table's texts by suffix. One that was in the index and no longer is would be stale."""
    folder, before = path / TABLES, read_index(path)
    for file in folder.glob("*.*"):
        if file.stem in before.keys() - index.keys() and file.suffix[1:] in _SUFFIXES:
            file.unlink()
    if index != before:
        write_json(folder / _INDEX, index)
    for name, texts in tables.items():
        for suffix, text in texts.items():
            write_atomically(folder / f"{name}.{suffix}", text.encode())
