"""Trying remedies where a study's cells differ, and confirming each choice on fresh replicates."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import MOST_FAILURES, Verdict
from simstudy.analysis.grid import Analysis, analyse_results
from simstudy.analysis.measures import sharpest_bias
from simstudy.analysis.remedies import USUAL, Attempt, differing, mark_of
from simstudy.design.describe import described
from simstudy.design.planned import Plan
from simstudy.design.remedies import remedies_for, with_remedy
from simstudy.engine import runner
from simstudy.engine.cell import Cell
from simstudy.engine.machines import Machines
from simstudy.engine.pools import apart
from simstudy.engine.refusals import refusal_of
from simstudy.engine.worker import Outcome, Piece
from simstudy.errors import InputError
from simstudy.records import CellRecord, Replicates
from simstudy.store.folder import StudyFolder
from simstudy.store.ranges import cell_id
from simstudy.store.remedies import read_remedies, write_remedies
from simstudy.study import Study

FRESH = (1, 2, 4)  # times the study's replicates, while a confirmation is undecided


def try_remedies(
    path: Path, plan: Plan, machines: Machines, only: Callable[[Cell], bool] = lambda cell: True
) -> None:
    """Each cell's outcome is saved as it comes, and one that is saved is not tried again."""
    wanted, analysis = plan.config.keys["remedies"], Study(StudyFolder(path)).analysis
    stored, cells = read_remedies(path), {cell_id(cell.keys): cell for cell in plan.cells}
    for found in analysis.cells:
        cell = cells[cell_id(found.record.keys)]
        if not (only(cell) and any(differing(found, check) for check in USUAL)):
            continue
        if (mark := mark_of(analysis, found, wanted)) not in stored:
            attempts = []
            for check in USUAL:
                names = remedies_for(cell, check, wanted, next(iter(found.record.kinds), ""))
                attempts += _search(cell, check, differing(found, check), names, analysis, machines)
            stored[mark] = list(map(asdict, attempts))
            write_remedies(path, stored)


def _search(
    cell: Cell,
    check: str,
    parameters: Sequence[str],
    remedies: Sequence[str],
    analysis: Analysis,
    machines: Machines,
) -> list[Attempt]:
    """Remedy after remedy, until each parameter has one that is confirmed."""
    attempts: list[Attempt] = []
    for remedy in remedies:
        settled = {attempt.parameter for attempt in attempts if attempt.is_confirmed}
        if not (blank := [Attempt(p, check, remedy) for p in parameters if p not in settled]):
            break
        try:
            attempts += _Trial.of(with_remedy(cell, remedy), analysis, machines).attempts(blank)
        except InputError as error:
            attempts += [replace(attempt, reason=str(error)) for attempt in blank]
    return attempts


@dataclass
class _Trial:
    """One remedy's fits, which are judged as a study's are, and then let go."""

    cell: Cell
    cells: Sequence[CellRecord]
    analysis: Analysis
    machines: Machines
    fits: Replicates | None = None

    @classmethod
    def of(cls, cell: Cell, analysis: Analysis, machines: Machines) -> "_Trial":
        with apart(_record_of, [cell], machines) as call:
            return cls(cell, [call(cell)], analysis, machines)

    def read(self, cell: CellRecord) -> Replicates:
        assert self.fits is not None
        return self.fits

    def attempts(self, blank: Sequence[Attempt]) -> list[Attempt]:
        count = self.cell.replicates
        found = self._judged(range(count))
        attempts = [_filled(attempt, found) for attempt in blank]
        # The first remedy that looks right was picked for looking so, which flatters it.
        hopeful = [_may_agree(attempt, found) for attempt in attempts]
        self.fits, start = None, count
        for times in FRESH:
            if not any(hopeful):
                break
            found, start = self._judged(range(start, (1 + times) * count)), (1 + times) * count
            for place, attempt in enumerate(attempts):
                if hopeful[place]:
                    own = attempts[place] = replace(_filled(attempt, found), fresh=True)
                    hopeful[place] = _may_agree(own, found) and not own.is_confirmed
        return attempts

    def _judged(self, replicates: range) -> CellAnalysis:
        """These replicates, with those that the trial still holds."""
        parts = [] if self.fits is None else [self.fits]

        def keep(finished: list[tuple[Piece, Outcome]], seconds: float) -> None:
            parts.extend(outcome.fits for _, outcome in finished)

        runner.run([Piece(self.cell, self.cells[0], replicates)], self.machines, keep)
        self.fits = Replicates.join(sorted(parts, key=lambda part: int(part.replicate[0])))
        return analyse_results(self, bands=self.analysis.bands).cells[0]


def _record_of(cell: Cell) -> CellRecord:
    if reason := refusal_of(cell):
        raise InputError(reason)
    return replace(described(cell)[0], coverage_only=True)


def _filled(attempt: Attempt, found: CellAnalysis) -> Attempt:
    check = found.check(attempt.parameter, attempt.check)
    if check is None or check.verdict is Verdict.NOT_APPLICABLE:
        return replace(attempt, reason=check.reason if check else "It gives nothing for this.")
    measures = found.measures[attempt.parameter]
    if attempt.check == "coverage" and f"{attempt.remedy}_coverage" not in measures:
        return replace(attempt, reason="It gives no interval for this.")  # and Wald's stands in
    measured = sharpest_bias(measures) if attempt.check == "bias" else measures[attempt.check]
    return replace(
        attempt,
        value=measured.value,
        mcse=measured.mcse,
        verdict=check.verdict.value,
        used=measured.used,
        reason=check.reason,
    )


def _may_agree(attempt: Attempt, found: CellAnalysis) -> bool:
    is_open = attempt.verdict in (Verdict.AGREES, Verdict.UNDECIDED)
    return is_open and found.failure_share <= MOST_FAILURES
