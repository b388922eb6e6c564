"""Pairs of estimates, with the ellipse that the information predicts."""

import numpy as np

from simstudy.analysis.wording import short
from simstudy.report.figures.panels import Panel, PanelFigure, Track
from simstudy.report.figures.style import BLUE, INK, RED, fitted, points, thinned, view

MOST_POINTS = 1500
CAPTION = (
    f"The first two parameters in up to {MOST_POINTS:,} fits and in the most extreme ones. The "
    "ellipse holds the nominal share of the limit law."
)


def _leads_a_pair(track: Track) -> bool:
    main = [e for e in track.cells[-1].main if e.estimated and not e.derived]
    return len(main) > 1 and main[0].name == track.parameter and track.meets_a_law


def _joint(panel: Panel) -> None:
    axes, record, fits = panel.axes, panel.cell.record, panel.sample.fits
    columns = [
        i
        for i, estimand in enumerate(record.estimands)
        if estimand.estimated and not estimand.derived
    ][:2]
    first, second = (record.estimands[column] for column in columns)
    both = fits.has_estimate[:, columns].all(axis=1)
    x, y = fits.estimate[:, columns][both].T
    targets = [panel.cell.targets[estimand.name] for estimand in (first, second)]
    outline = np.array(targets)[:, None]
    if record.covariance is not None and first.variance and second.variance:
        outline = outline + [[panel.cell.measures[e.name]["bias"].theory] for e in (first, second)]
        variances, directions = np.linalg.eigh(np.array(record.covariance)[:2, :2])
        angles = np.linspace(0, 2 * np.pi, 120)
        radii = np.sqrt(-2 * np.log1p(-record.level) * np.abs(variances))
        outline = outline + (directions * radii) @ np.array([np.cos(angles), np.sin(angles)])
        whose, dashes = ("the", "-") if record.maximises_likelihood else ("the MLE's", "--")
        label = f"{short(100 * record.level)}% of {whose} limit law"
        axes.plot(*outline, color=INK, ls=dashes, zorder=3, label=label)
    axes.plot(*targets, "+", color=INK, ms=11, mew=2, zorder=3, label="target")
    axes.set(xlim=view(x, targets[0], *outline[0]), xlabel=fitted(first.name, 30))
    axes.set(ylim=view(y, targets[1], *outline[1]), ylabel=fitted(second.name, 25))
    shown = thinned(len(x), MOST_POINTS, x, y)
    other = np.zeros(len(x), bool) if fits.on_other_mode is None else fits.on_other_mode[both]
    for group, colour, label in ((~other, BLUE, "fits"), (other, RED, "fits on another mode")):
        chosen = shown[group[shown]]
        points(axes, x[chosen], y[chosen], colour, label)


draw = PanelFigure(
    "joint", "Joint estimates", CAPTION, _joint, suits=_leads_a_pair, by_parameter=False
)
