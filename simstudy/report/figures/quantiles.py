"""Q-Q plots against the limit law."""

import numpy as np

from simstudy.report.figures.panels import Panel, PanelFigure, Track
from simstudy.report.figures.reference import reference_of
from simstudy.report.figures.style import BLUE, INK, points, view

CAPTION = (
    "Quantiles of the errors, scaled as in the histograms, against those of the limit law. "
    "Points follow the line where the law holds, and the ends show the tails."
)


def _has_law(track: Track) -> bool:
    checks = (track.cells[-1].check(track.parameter, name) for name in ("normality", "limit"))
    return any(check and check.measured.used for check in checks)


def _quantiles(panel: Panel) -> None:
    axes, reference = panel.axes, reference_of(panel.sample)
    if reference.law is None:
        return
    count = len(reference.ordered)
    tail = np.geomspace(1, (count + 1) / 2, 150).astype(int) - 1  # every point at the ends
    ranks = np.unique(np.r_[tail, count - 1 - tail])
    expected, found = reference.law.ppf((ranks + 0.5) / count), reference.ordered[ranks]
    ends = expected[[0, -1]]
    axes.set(xlim=view(ends), ylim=view(reference.ordered, *ends))
    axes.plot(ends, ends, color=INK, lw=1.2, label=reference.name)
    points(axes, expected, found, BLUE, "simulated")


draw = PanelFigure(
    "quantiles",
    "Q-Q plots",
    CAPTION,
    _quantiles,
    suits=_has_law,
    axis_labels=("quantile of the limit law", "simulated quantile"),
)
