"""What each method's intervals cost in width, against what they give in coverage."""

from collections.abc import Iterator, Sequence

import pandas as pd

from simstudy.analysis.contests import Contest
from simstudy.analysis.grid import Analysis
from simstudy.report.figures.rivalry import Rivalry, columns_for
from simstudy.report.figures.style import Plate, fitted, grid, legend

MOST_PANELS = 9
CAPTION = (
    "The best intervals are the lowest of those in or right of the grey band. Bars are 99% Monte "
    "Carlo intervals."
)
POOLED = " Each point is one setting, with widths over their mean among its methods."


def draw(analysis: Analysis) -> Iterator[Plate]:
    rivalry = Rivalry(analysis)
    rankings = rivalry.standings.rankings("width")
    # Two routes to one likelihood's maximum give the same intervals.
    if not any(r.behind or r.barred or not analysis.has_theory for r in rankings):
        return
    tables = {rivalry.standings.place(r.contest): _table(rivalry, r.contest) for r in rankings}
    if pooled := len(tables) > MOST_PANELS:
        tables = {"": pd.concat(map(_relative, tables.values()), ignore_index=True)}
    figure, panels = grid(len(tables), columns_for(len(tables)), 4.0, 3.1)
    for axes, (place, table) in zip(panels, tables.items(), strict=True):
        if not table.empty:
            rivalry.points(axes, table, "value", "value_width")
        if not pooled:
            colours: Sequence[str] = list(table["method"].map(rivalry.palette))
            axes.hlines(table["value_width"], table["low"], table["high"], colours, lw=1.2)
            axes.vlines(table["value"], table["low_width"], table["high_width"], colours, lw=1.2)
        rivalry.name_methods(axes, list(table["method"]))
        rivalry.nominal(axes, "coverage", upright=True)
        axes.margins(y=0.12)
        ylabel = "Relative width" if pooled else "Width"
        axes.set(title=fitted(place, 32), xlabel="Coverage", ylabel=ylabel)
    legend(figure)
    caption = CAPTION.partition(" Bars")[0] + POOLED if pooled else CAPTION
    yield Plate("width", "Width against coverage", caption + rivalry.note, figure)


def _table(rivalry: Rivalry, contest: Contest) -> pd.DataFrame:
    coverage = rivalry.table([contest], lambda entry: entry.of_kind("coverage"))
    width = rivalry.table([contest], lambda entry: entry.of_kind("width"))
    return coverage.merge(width, on="method", suffixes=("", "_width"))


def _relative(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(value_width=table["value_width"] / table["value_width"].mean())
