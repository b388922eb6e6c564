"""What was tried where a cell's coverage or bias differs, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import nan
from typing import Any

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import Verdict
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Measured

# In the order in which they are tried: the simpler first.
USUAL = {"coverage": ("profile", "bartlett", "rstar"), "bias": ("cox_snell", "firth")}


@dataclass(frozen=True)
class Attempt:
    """One remedy for one check of one parameter. `value` is the coverage or the bias."""

    parameter: str
    check: str
    remedy: str
    value: float = nan
    mcse: float = nan
    verdict: str = Verdict.NOT_APPLICABLE.value
    used: int = 0
    fresh: bool = False  # on replicates that had no part in choosing it
    reason: str = ""

    @property
    def measured(self) -> Measured:
        return Measured(self.value, self.mcse, used=self.used)

    @property
    def is_confirmed(self) -> bool:
        return self.fresh and self.verdict == Verdict.AGREES


@dataclass(frozen=True)
class Remedied:
    cell: CellAnalysis
    label: str  # of its series
    attempts: Sequence[Attempt]

    def chosen(self, check: str) -> dict[str, str]:
        """The remedy for each parameter that has one."""
        return {a.parameter: a.remedy for a in self.attempts if a.check == check and a.is_confirmed}


def differing(cell: CellAnalysis, check: str) -> list[str]:
    """The parameters that need a remedy. Under a wrong model a better approximation is none."""
    checks = () if cell.record.misspecified else cell.main_checks
    return [c.parameter for c in checks if c.name == check and c.verdict is Verdict.DIFFERS]


def mark_of(analysis: Analysis, cell: CellAnalysis, wanted: Any) -> str:
    """Changes with all that a cell's remedies rest on, so that none is shown when stale."""
    fits = analysis.results.read(cell.record)
    about = repr((cell.record, wanted, [analysis.bands[check] for check in USUAL]))
    return sha256(about.encode() + fits.estimate.tobytes() + fits.status.tobytes()).hexdigest()


def remedied(analysis: Analysis, stored: Mapping[str, Any], wanted: Any) -> list[Remedied]:
    found = []
    for cell in analysis.cells_by_series if stored and wanted else ():
        is_off = any(differing(cell, check) for check in USUAL)
        if is_off and (rows := stored.get(mark_of(analysis, cell, wanted))):
            label = analysis.label({**cell.record.keys, "n": None})
            found.append(Remedied(cell, label, [Attempt(**row) for row in rows]))
    return found
