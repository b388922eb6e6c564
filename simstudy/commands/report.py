"""`simstudy report DIR` and `simstudy.load`: a stored study, with no simulation and no code run."""

from typing import TYPE_CHECKING

from simstudy.commands.arguments import Parser, StrPath
from simstudy.errors import InputError
from simstudy.store.folder import StudyFolder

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
    folder = StudyFolder(given.folder)
    folder.refuse_damage()
    from simstudy.commands.conclude import conclude
    from simstudy.study import publish

    return conclude(publish(folder, report=True))
