"""The solutions of a study with `solve`: one for each setting, estimator and parameter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isnan, nan
from typing import Any

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.crossing import Crossing, Ending, Point
from simstudy.analysis.goal import Goal
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.margins import Margins, margins_of
from simstudy.analysis.rows import measure_of
from simstudy.phrases import key_text


@dataclass(frozen=True)
class Solution:
    keys: dict[str, Any]  # the others than that which is solved for
    parameter: str
    cells: Sequence[CellAnalysis]
    crossing: Crossing

    @property
    def is_found(self) -> bool:
        """Whether it has an interval, as have the several solutions of a saw."""
        is_lacking = self.crossing.ending in (Ending.NONE, Ending.UNDECIDED)
        return not (is_lacking or isnan(self.crossing.interval[0]))

    @property
    def interval(self) -> tuple[float, float, float]:
        """The value and its 95% limits, or NaN."""
        return self.crossing.interval if self.is_found else (nan, nan, nan)


@dataclass(frozen=True)
class Tried:
    """A cell at one value of the key."""

    cell: CellAnalysis
    points: dict[str, Point]  # by parameter


def solutions_of(analysis: Analysis, goal: Goal | None) -> list[Solution]:
    return solutions_from(tried_in(analysis, goal), goal) if goal else []


def tried_in(analysis: Analysis, goal: Goal) -> list[Tried]:
    tried = []
    for cell in analysis.cells:
        if (x := cell.record.keys.get(goal.key)) is not None:
            names = goal.parameter or [estimand.name for estimand in cell.record.estimands]
            samples = analysis.samples(cell) if goal.is_share else {}
            points = {
                e.name: Point(
                    *(x, cell.stored, measure_of(cell, e, goal.measure)),
                    margins_of(samples[e.name], goal.measure) if samples else Margins(),
                )
                for e in cell.record.estimands
                if e.name in names
            }
            tried.append(Tried(cell, points))
    return tried


def solutions_from(tried: Iterable[Tried], goal: Goal) -> list[Solution]:
    def others(own: Tried) -> dict[str, Any]:
        return {key: value for key, value in own.cell.record.keys.items() if key != goal.key}

    solutions = []
    for trail in grouped(tried, lambda own: key_text(others(own))):
        cells, found = [own.cell for own in trail], []
        for name in goal.parameter or dict.fromkeys(e.name for cell in cells for e in cell.main):
            points = [own.points[name] for own in trail if name in own.points]
            found.append(Solution(others(trail[0]), name, cells, Crossing(goal, points)))
        # A parameter without the measure, such as an SD without a test, needs no mention.
        solutions += [own for own in found if own.crossing.points] or found[:1]
    return solutions
