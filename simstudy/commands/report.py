"""`simstudy report DIR` and `simstudy.load`: a stored study, with no simulation and no code run."""

import sys
from typing import TYPE_CHECKING

from simstudy.commands.arguments import Parser, StrPath
from simstudy.errors import InputError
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
    if given.overrides:
        raise InputError(
            f"report takes only a folder. To change bands, reference or title: "
            f"simstudy resume {given.folder} {' '.join(given.overrides)}"
        )
    path = load(given.folder).path
    from simstudy.commands.conclude import conclude
    from simstudy.study import publish

    try:
        with locked(path):
            study = publish(StudyFolder(path), report=True)
    except Busy:  # these tables could land on top of the running study's final ones
        print("The study is still running, so no file is written.", file=sys.stderr)
        study = load(path)
    return conclude(study)
