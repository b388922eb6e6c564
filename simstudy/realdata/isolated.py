"""Examining one data set with user code that may crash or hang on it."""

import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from simstudy.engine.cell import Cell
from simstudy.engine.machines import Machines
from simstudy.engine.pools import once_apart
from simstudy.engine.worker import name_of
from simstudy.provenance.recording import recording
from simstudy.realdata.examination import Examination


def examined_apart(
    examine: Callable[[], Examination], cell: Cell, machines: Machines
) -> Examination:
    """What user code prints is shown, as it may be why the fit is looked at."""

    def among_its_files() -> Examination:
        with recording(cell.surroundings):
            return examine()

    if not (machines.isolate and cell.runs_user_code):
        return among_its_files()

    def without_code() -> dict[str, Any] | None:
        found = among_its_files()
        names = (field.name for field in fields(found) if field.name != "cell")
        return None if found.maxima else {name: getattr(found, name) for name in names}

    facts, printed = once_apart(name_of(cell), without_code, machines)
    if facts is None:  # it survived, and its climbs and profiles need the likelihood itself
        return among_its_files()
    print(printed, end="", file=sys.stderr)
    return Examination(cell, **facts)
