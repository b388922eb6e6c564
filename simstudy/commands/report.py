"""`simstudy report DIR` and `simstudy.load`: a stored study, with no simulation and no code run."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from simstudy.commands.arguments import Parser, StrPath
from simstudy.errors import InputError
from simstudy.store.files import write_atomically
from simstudy.store.folder import StudyFolder
from simstudy.store.lock import Busy, locked

if TYPE_CHECKING:
    from simstudy.study import Study


def load(path: StrPath) -> "Study":
    """Open a stored study, finished or not. Nothing is written."""
    folder = StudyFolder(path)
    folder.refuse_damage()
    from simstudy.study import Study

    return Study(folder)


def main(arguments: list[str], trust_code: bool) -> int:
    given = Parser(folder=True).parse_intermixed_args(arguments)
    changes = dict(override.partition("=")[::2] for override in given.overrides)
    stored = load(given.folder)
    path = stored.path
    if set(changes) - {"failures"} or (changes and stored.folder.config.get("solve")):
        command = replace(stored.reopening, folder=given.folder).line("resume", given.overrides)
        raise InputError(
            f"report can change only `failures`, and not with `solve`. For bands, reference or "
            f"title: {command}"
        )
    from simstudy.commands.conclude import conclude
    from simstudy.commands.publishing import publish
    from simstudy.spec.keys import checked

    rule = checked("failures", changes.get("failures"))
    try:
        with locked(path):
            if changes:
                _store_rule(path / "config.yaml", rule)
            study = publish(StudyFolder(path), report=True)
    except Busy:  # these tables could land on top of the running study's final ones
        if changes:
            raise
        print("The study is still running, so no file is written.", file=sys.stderr)
        study = load(path)
    return conclude(study)


def _store_rule(config: Path, rule: str) -> None:
    """So that `load` and `resume` agree with the new tables. The file's other lines stay."""
    others = re.sub(r"^failures *:.*\n?", "", config.read_text("utf-8"), flags=re.MULTILINE)
    write_atomically(config, f"{others.rstrip()}\nfailures: {rule}\n".encode())
