"""Each estimate against the standard error that its fit reports."""

import numpy as np

from simstudy.report.figures.panels import Panel, PanelFigure, Track
from simstudy.report.figures.style import BLUE, INK, RED, points, thinned, view

MOST_POINTS = 800
CAPTION = (
    f"Up to {MOST_POINTS} fits and the most extreme ones. Where the standard error moves with the "
    "estimate, intervals miss more on one side."
)


def _has_standard_errors(track: Track) -> bool:
    reported = track.cells[-1].measures[track.parameter].get("model_se")
    return bool(reported and reported.used)


def _scatter(panel: Panel) -> None:
    axes, sample = panel.axes, panel.sample
    if sample.se is None or sample.covered is None:
        return
    given = np.isfinite(sample.se)
    estimate, se, covered = sample.estimate[given], sample.se[given], sample.covered[given]
    empirical = sample.variance.root().value
    axes.set_xlim(view(estimate, sample.mean_target))
    low, high = view(se)
    if np.isfinite(empirical) and empirical < 3 * high:
        low, high = view(se, 0.9 * empirical, 1.1 * empirical)
        axes.axhline(empirical, color=INK, lw=1, ls="--", label="empirical SE")
    axes.set_ylim(low, high)
    axes.axvline(sample.mean_target, color=INK, lw=1, label="target")
    shown = thinned(len(se), MOST_POINTS, estimate, se)
    for group, colour, label in ((covered, BLUE, "covers"), (~covered, RED, "misses")):
        chosen = shown[group[shown]]
        points(axes, estimate[chosen], se[chosen], colour, label)


draw = PanelFigure(
    "standard_errors",
    "Estimates and their standard errors",
    CAPTION,
    _scatter,
    suits=_has_standard_errors,
    axis_labels=("estimate", "reported SE"),
)
