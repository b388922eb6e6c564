"""How every command that ends in a study ends."""

from simstudy.report.terminal import show
from simstudy.study import Study


def conclude(study: Study) -> int:
    """Show the study in the terminal, and give the exit code."""
    show(study)
    return 0 if study.findings.all_met else 1
