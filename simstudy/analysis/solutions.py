"""The solutions of a study with `solve`: one for each setting, estimator and parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.crossing import Crossing, Ending, Point
from simstudy.analysis.goal import Goal
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.rows import measure_of
from simstudy.analysis.wording import key_text


@dataclass(frozen=True)
class Solution:
    keys: dict[str, Any]  # the others than that which is solved for
    parameter: str
    cells: Sequence[CellAnalysis]
    crossing: Crossing

    @property
    def is_found(self) -> bool:
        return self.crossing.ending in (Ending.SOLVED, Ending.IMPRECISE)

    @property
    def interval(self) -> tuple[float, float, float]:
        """The value and its 95% limits; NaN unless there is one solution in the range."""
        return self.crossing.interval if self.is_found else (nan, nan, nan)

    @property
    def is_monotone(self) -> bool:
        return not (self.crossing.rises and self.crossing.falls)


def solutions_of(analysis: Analysis, goal: Goal | None) -> list[Solution]:
    if goal is None:
        return []

    def others(cell: CellAnalysis) -> dict[str, Any]:
        return {key: value for key, value in cell.record.keys.items() if key != goal.key}

    solutions = []
    varied = (cell for cell in analysis.cells if cell.record.keys.get(goal.key) is not None)
    for cells in grouped(varied, lambda cell: key_text(others(cell))):
        names = goal.parameter or dict.fromkeys(e.name for cell in cells for e in cell.main)
        found = []
        for name in names:
            points = [
                Point(cell.record.keys[goal.key], cell.stored, measure_of(cell, e, goal.measure))
                for cell in cells
                for e in cell.record.estimands
                if e.name == name
            ]
            found.append(Solution(others(cells[0]), name, cells, Crossing(goal, points)))
        # A parameter without the measure, such as an SD without a test, needs no mention.
        solutions += [own for own in found if own.crossing.points] or found[:1]
    return solutions
