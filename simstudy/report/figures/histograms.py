"""Standardised estimates against their limit law."""

import numpy as np
from matplotlib.axes import Axes

from simstudy.analysis.checks import Verdict
from simstudy.analysis.wording import short
from simstudy.arrays import Array
from simstudy.phrases import counted
from simstudy.report.figures.panels import Panel, PanelFigure
from simstudy.report.figures.reference import reference_of
from simstudy.report.figures.style import BLUE, GREEN, INK, RED, view

CAPTION = (
    "The errors of all fits, on the scale of their limit law. A panel names the checks that "
    "differ. Estimates beyond an axis are piled up in the bar at its end."
)


def _histogram(panel: Panel) -> None:
    axes, reference = panel.axes, reference_of(panel.sample)
    values, law = reference.ordered, reference.law
    low, high = view(values, *(law.ppf([1e-5, 1 - 1e-5]) if law else [0]), reach=0.4)
    inside = values[(low <= values) & (values <= high)]
    edges = _edges(inside, (high - low) / 200)
    density = np.histogram(inside, edges)[0] / np.diff(edges) / len(values)
    axes.stairs(density, edges, fill=True, color=BLUE, alpha=0.55, lw=0, label="simulated")
    top = density.max()
    if law:
        x = np.linspace(low, high, 400)
        axes.plot(x, law.pdf(x), color=INK, label=reference.name)
        top = max(top, law.pdf(x).max())
    else:
        axes.axvline(0, color=INK, ls="--", ymax=0.8, label="target")
    width = (high - low) / 40
    for edge, beyond in ((low, values[values < low]), (high, values[values > high])):
        if len(beyond):
            _pile(axes, edge, beyond, width, len(beyond) / len(values) / width)
    axes.set(xlim=(low - width, high + width), ylim=(0, 1.25 * top), xlabel=reference.axis)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    _verdict(panel)


def _edges(values: Array, finest: float) -> Array:
    """Bin edges. For discrete estimates they fall between values, or bars would alternate."""
    span = values[-1] - values[0]
    steps = np.flatnonzero(np.diff(values) > 1e-6 * span)
    if not len(steps):
        return np.array([values[0] - finest, values[0] + finest])
    bins = int(np.clip(min(np.sqrt(len(values)), span / finest), 3, 45))
    if len(steps) > len(values) / 10:
        return np.linspace(values[0], values[-1], bins + 1)
    between = (values[steps] + values[steps + 1]) / 2
    edges = np.r_[2 * values[0] - between[0], between, 2 * values[-1] - between[-1]]
    return np.append(edges[: -1 : int(np.ceil(len(between) / bins))], edges[-1])


def _pile(axes: Axes, edge: float, beyond: Array, width: float, height: float) -> None:
    axes.bar(edge, height, width, color=RED, lw=0, label="beyond the axis")
    right = beyond[0] > edge
    axes.annotate(
        f"{counted(len(beyond), 'fit')}\nto {short(beyond[-1 if right else 0], 2)}",
        (edge + (width if right else -width) / 2, min(height, 0.25)),
        xytext=(0, 5),
        textcoords="offset points",
        ha="right" if right else "left",
        color=RED,
        fontsize=10,
        in_layout=False,
    )


def _verdict(panel: Panel) -> None:
    name = panel.sample.estimand.name
    checks = [c for c in panel.cell.checks if c.parameter == name and panel.cell.decides(c)]
    differing = [c.name.partition("_")[0] for c in checks if c.verdict is Verdict.DIFFERS]
    verdicts = {check.verdict for check in checks}
    if differing:
        text, colour = ", ".join(differing) + (" differ" if differing[1:] else " differs"), RED
    elif Verdict.UNDECIDED in verdicts:
        text, colour = "undecided", INK
    else:
        text = "the checks that apply agree" if panel.cell.record.no_law else "all checks agree"
        text, colour = text if Verdict.AGREES in verdicts else "", GREEN
    axes = panel.axes
    note = axes.text(0.5, 0.99, text, color=colour, ha="center", va="top", in_layout=False)
    note.set(transform=axes.transAxes, fontsize=11 if len(text) < 36 else 9.5)


draw = PanelFigure(
    "histograms",
    "Estimates against their law",
    CAPTION,
    _histogram,
    lambda track: track.meets_a_law,
    most_pages=3,
)
