"""probes.json: the rows of a study's probes, with a mark of the plan that they belong to."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simstudy.invocation import Reopening
from simstudy.records import PROBE_NUMBERS, ProbeRecord
from simstudy.store.files import unless_damaged, write_atomically

PROBES_FILE = "probes.json"


def write_probes(path: Path, mark: str, records: Sequence[ProbeRecord]) -> None:
    document = {"plan": mark, "probes": [vars(record) for record in records]}
    write_atomically(path / PROBES_FILE, json.dumps(document, default=str).encode())


def read_probes(path: Path, manifest: Mapping[str, Any]) -> list[ProbeRecord] | None:
    """None if the plan has probes whose rows are not stored, or belong to an earlier plan."""
    if not manifest.get("probes"):
        return []
    if not (file := path / PROBES_FILE).exists():
        return None
    resume = Reopening.of(path, manifest).line("resume")
    with unless_damaged(file, f"Delete it, and run: {resume}"):
        document = json.loads(file.read_bytes())
        records = [ProbeRecord(**record) for record in document["probes"]]
        for row in (row for record in records for row in record.rows):
            row.update({name: float(row[name]) for name in PROBE_NUMBERS})
        return records if document["plan"] == manifest["probes"] else None
