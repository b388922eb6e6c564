"""How every command that ends in a study ends."""

import sys

from simstudy.phrases import counted, listed
from simstudy.records import Status
from simstudy.report.terminal import show
from simstudy.study import Study


def conclude(study: Study) -> int:
    """Show the study in the terminal, and give the exit code."""
    show(study)
    return exit_code(study)


def exit_code(study: Study) -> int:
    """Fits that fail numerically are a finding, but a cell of nothing but errors is a fault."""
    analysis = study.analysis
    broken = [
        analysis.label(cell.record.keys)
        for cell in analysis.cells
        if 0 < cell.stored == cell.statuses[Status.ERROR] + cell.statuses[Status.TIMEOUT]
    ]
    if broken:
        place = f" in {counted(len(broken), 'cell')}: {listed(map(repr, broken), 3)}"
        print(f"Every fit ended in an error{place if any(broken) else ''}.", file=sys.stderr)
    return 0 if study.findings.all_met and not (broken or study.findings.own.problems) else 1
