"""Which cells get a panel of their own, when a figure can't show them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import severity
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.sample import Sample
from simstudy.analysis.series import Series
from simstudy.phrases import key_text
from simstudy.report.figures.style import Plate, columns_for, fitted, grid, legend

MOST_ROWS = 4
MOST_SIZES = 4


@dataclass(frozen=True)
class Track:
    """One estimand along the sizes of one series."""

    series: Series
    parameter: str

    @property
    def cells(self) -> list[CellAnalysis]:
        """Those that have estimates."""
        return [cell for cell in self.series.cells if cell.has_estimates(self.parameter)]

    @property
    def meets_a_law(self) -> bool:
        """Whether theory speaks of it or, for results from elsewhere, normality is checked."""
        return self.series.cells[-1].check(self.parameter, "normality") is not None

    @property
    def severity(self) -> float:
        checks = (check for cell in self.series.cells for check in cell.checks)
        return severity(check for check in checks if check.parameter == self.parameter)


@dataclass(frozen=True)
class Panel:
    axes: Axes
    cell: CellAnalysis
    sample: Sample


def tracks(analysis: Analysis) -> list[Track]:
    """Those with estimates. Derived quantities are left to the tables."""
    every = (
        Track(series, estimand.name)
        for series in analysis.series
        for estimand in series.cells[-1].main
    )
    return [track for track in every if track.cells]


class Page:
    """A figure with a row for each track and a column for each of a few sizes."""

    def __init__(self, analysis: Analysis, shown: Sequence[Track], by_parameter: bool = True):
        self._analysis = analysis
        self._by_parameter = by_parameter
        rows = [[(cell, track.parameter) for cell in spread(track.cells)] for track in shown]
        self._entries = [entry for row in rows for entry in row]
        count, widths = len(self._entries), {len(row) for row in rows}
        regular = len(widths) == 1 and widths != {1}
        self._columns = widths.pop() if regular else columns_for(count)
        self.figure: Figure
        self.figure, self._axes = grid(count, self._columns, 4.6 if self._columns < 3 else 3.5)

    def fill(self, draw_panel: Callable[[Panel], None]) -> None:
        """Title and draw each panel, with one cell's replicates in memory at a time."""
        places = zip(self._axes, self._entries, strict=True)
        for axes, (cell, parameter) in chain(*grouped(places, lambda place: place[1][0])):
            keys = {name: value for name, value in cell.record.keys.items() if name != "n"}
            size = f"n = {key_text(cell.n)}" if cell.n else ""
            names = [parameter if self._by_parameter else "", size]
            texts = (self._analysis.label(keys), ", ".join(filter(None, names)))
            lines = [fitted(text, 32, 3) for text in texts]
            axes.set_title("\n".join(filter(None, lines)))
            draw_panel(Panel(axes, cell, self._analysis.samples(cell)[parameter]))

    def label(self, x: str, y: str) -> None:
        for axes in self._axes[-self._columns :]:
            axes.set_xlabel(x)
        for axes in self._axes[:: self._columns]:
            axes.set_ylabel(y)


@dataclass(frozen=True)
class PanelFigure:
    """A kind of figure that has a panel for each cell and estimand."""

    name: str
    title: str
    caption: str
    draw_panel: Callable[[Panel], None]
    suits: Callable[[Track], bool] = lambda track: True
    axis_labels: tuple[str, str] | None = None  # unless each panel has its own
    most_pages: int = 1
    by_parameter: bool = True

    def __call__(self, analysis: Analysis) -> Iterator[Plate]:
        suitable = list(filter(self.suits, tracks(analysis)))
        per_page = MOST_ROWS * (3 if all(len(track.cells) == 1 for track in suitable) else 1)
        if len(suitable) > per_page:
            suitable.sort(key=lambda track: -track.severity)
        # Several pages are worth their time only if they show every track of a law.
        most = per_page * (1 if analysis.compares else self.most_pages)
        shown = suitable if len(suitable) <= most else suitable[:per_page]
        total = sum(len(track.cells) for track in suitable)
        drawn = sum(len(spread(track.cells)) for track in shown)
        order = " The rows that differ most come first." if len(suitable) > per_page else ""
        caption = self.caption + order + left_out(drawn, total, "panels")
        for number, start in enumerate(range(0, len(shown), per_page), 1):
            page = Page(analysis, shown[start : start + per_page], self.by_parameter)
            page.fill(self.draw_panel)
            if self.axis_labels:
                page.label(*self.axis_labels)
            legend(page.figure)
            name = f"{self.name}_{number}" if number > 1 else self.name
            yield Plate(name, self.title, caption, page.figure)


def spread(cells: Sequence[CellAnalysis]) -> list[CellAnalysis]:
    """The smallest size, the largest, and a few between."""
    positions = np.linspace(0, len(cells) - 1, min(len(cells), MOST_SIZES)).round()
    return [cells[int(position)] for position in positions]


def left_out(drawn: int, total: int, noun: str) -> str:
    return f" Of {total:,} possible {noun}, {drawn} are drawn." if drawn < total else ""
