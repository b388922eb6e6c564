"""Writing a study's tables and report, with the figures shared among the cores."""

from collections.abc import Callable, Sequence

from simstudy import study
from simstudy.engine.machines import Machines
from simstudy.report.picture import Picture


def publish(folder: study.Folder, report: bool, machines: Machines | None = None) -> study.Study:
    def share(finishes: Sequence[Callable[[], Picture]]) -> list[Picture]:
        from simstudy.engine.pools import each_in_a_copy  # slow to import

        return each_in_a_copy("A figure", machines or Machines(), finishes)

    return study.publish(folder, report, share)
