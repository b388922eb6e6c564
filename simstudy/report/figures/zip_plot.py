"""Zip plots (Morris, White and Crowther, 2019): intervals ranked by how nearly they miss."""

import numpy as np

from simstudy.analysis.wording import percent
from simstudy.report.figures.panels import Panel, PanelFigure, Track
from simstudy.report.figures.style import BLUE, INK, RED, view

MOST_INTERVALS = 400
CAPTION = (
    "Intervals at evenly spaced ranks, those furthest from the target for their width on top. "
    "The colour changes at the dashed line if they cover as claimed, and each title gives the "
    "coverage. Fits without an interval are misses."
)


def _has_intervals(track: Track) -> bool:
    return "coverage" in track.cells[0].measures[track.parameter]


def _zip(panel: Panel) -> None:
    axes, sample = panel.axes, panel.sample
    if sample.interval is None or sample.covered is None:
        return
    low, high = (limit - sample.target for limit in sample.interval)
    count = min(len(low), MOST_INTERVALS)
    ranks = (np.arange(count) + 0.5) / count
    # One key, which is several times as quick to sort: misses lie above 2.
    offset = np.nan_to_num(np.arctan(np.abs(low + high) / (high - low)), nan=1.9)
    order = np.argsort(offset + 2 * ~sample.covered)
    chosen = order[(ranks * len(low)).astype(int)]
    low, high, covered = low[chosen], high[chosen], sample.covered[chosen]
    limits = view(np.r_[low, high], 0, reach=1)
    low, high = np.clip([low, high], *limits)
    for group, colour, label in ((covered, BLUE, "covers"), (~covered, RED, "misses")):
        style = {"color": colour, "lw": max(150 / count, 0.6) ** 0.5, "label": label}
        axes.hlines(100 * ranks[group], low[group], high[group], **style)
    if missing := 100 * np.isnan(sample.interval[0] + sample.interval[1]).mean():
        axes.axhspan(100 - missing, 100, color=RED, alpha=0.25, lw=0, label="no interval")
    axes.axvline(0, color=INK, lw=1)
    axes.axhline(100 * sample.cell.level, color=INK, lw=1, ls="--", label="nominal level")
    axes.set(xlim=limits, ylim=(0, 101))
    coverage = panel.cell.measures[sample.estimand.name]["coverage"]
    axes.set_title(f"{axes.get_title()}: {percent(coverage)}")


draw = PanelFigure(
    "zip",
    "Zip plots",
    CAPTION,
    _zip,
    suits=_has_intervals,
    axis_labels=("interval − target", "rank, %"),
)
