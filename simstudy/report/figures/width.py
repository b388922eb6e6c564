"""What each method's intervals cost in width, against what they give in coverage."""

from collections.abc import Iterator, Sequence

from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.report.figures.rivalry import BARS, Rivalry
from simstudy.report.figures.style import Plate, columns_for, fitted, grid, legend

MOST_PANELS = 9
CAPTION = "The best intervals are the lowest of those in or right of the grey band."
POOLED = "Each point is one setting, with widths over their mean among its methods."


def draw(analysis: Analysis) -> Iterator[Plate]:
    rivalry = Rivalry(Standings(analysis))
    rankings = rivalry.standings.rankings("width")
    # Two routes to one likelihood's maximum give the same intervals.
    if not any(r.behind or r.barred or not analysis.has_theory for r in rankings):
        return
    contests = [ranking.contest for ranking in rankings]
    coverage = rivalry.table(contests, lambda entry: entry.of_kind("coverage"))
    width = rivalry.table(contests, lambda entry: entry.of_kind("width"))
    every = coverage.merge(width, on=["contest", "method"], suffixes=("", "_width"))
    if pooled := len(contests) > MOST_PANELS:
        every["value_width"] /= every.groupby("contest")["value_width"].transform("mean")
    count = 1 if pooled else len(contests)
    figure, panels = grid(count, columns_for(count), 4.0, 3.1)
    for at, axes in enumerate(panels):
        table = every if pooled else every[every["contest"] == at]
        if not table.empty:
            rivalry.points(axes, table, "value", "value_width")
        if not pooled:
            colours: Sequence[str] = list(table["method"].map(rivalry.palette))
            axes.hlines(table["value_width"], table["low"], table["high"], colours, lw=1.2)
            axes.vlines(table["value"], table["low_width"], table["high_width"], colours, lw=1.2)
            axes.set_title(fitted(rivalry.standings.place(contests[at]), 32, 3))
        rivalry.nominal(axes, "coverage", upright=True)
        axes.margins(y=0.12)
        axes.set(xlabel="Coverage", ylabel="Relative width" if pooled else "Width")
    rivalry.name_methods(panels[0])
    legend(figure)
    caption = f"{CAPTION} {POOLED if pooled else BARS}{rivalry.note}"
    yield Plate("width", "Width against coverage", caption, figure)
