"""Bias, variance ratio and coverage as n grows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simstudy.analysis.grid import Analysis
from simstudy.analysis.measures import sharpest_bias
from simstudy.analysis.montecarlo import Measured
from simstudy.report.figures import methods
from simstudy.report.figures.lines import Lines
from simstudy.report.figures.panels import Track
from simstudy.report.figures.style import BAND, INK, Plate, grid, legend, log_ticks, size_axis
from simstudy.report.tables import MAIN_MEASURES, main_measures

CAPTION = (
    "Coloured bands and bars are 99% Monte Carlo intervals; a check agrees when they lie within "
    "the grey tolerance band. Where it is sharper, the bias is estimated with the score as a "
    "control variate."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    lines, measured = Lines(analysis), main_measures(analysis)
    if not lines.groups or (methods.suits(analysis) and not analysis.has_theory):
        return
    spread = "variance_ratio" if "variance_ratio" in measured else "emp_se"
    names = [name for name in ("bias", spread, "coverage") if name in measured]
    figure, panels = grid(len(lines.groups) * len(names), len(names))
    for index, axes in enumerate(panels):
        group, name = lines.groups[index // len(names)], names[index % len(names)]
        _measure(axes, lines, group, name)
        if axes.lines:
            _tolerance(axes, analysis, group, name)
        else:
            axes.text(0.5, 0.5, "not applicable", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        axes.set(title=lines.title(group), ylabel=MAIN_MEASURES[name])
    legend(figure)
    title = "Performance along n" if len(lines.sizes) > 1 else "Performance"
    yield Plate("performance", title, CAPTION + lines.note, figure)


def _measure(axes: Axes, lines: Lines, group: Sequence[Track], name: str) -> None:
    drawn: list[float] = []
    for position, track in enumerate(group):
        x = [(cell.n or 1) if len(lines.sizes) > 1 else position for cell in track.cells]
        measures = [cell.measures[track.parameter] for cell in track.cells]
        y = [sharpest_bias(m) if name == "bias" else m.get(name, Measured()) for m in measures]
        lines.draw(axes, track, x, y)
        drawn += [point.value for point in y if point.value > 0]
        if name == "bias":
            _second_order(axes, lines, track, x)
        if name == "coverage" and track.cells[0].record.misspecified:
            sandwich = [m.get("sandwich_coverage", Measured()) for m in measures]
            lines.draw(axes, track, x, sandwich, "sandwich")
    if len(lines.sizes) > 1:
        sizes = sorted({cell.n or 1 for track in group for cell in track.cells})
        axes.update_datalim([(n, 0) for n in sizes], updatey=False)
        size_axis(axes, sizes)
    else:
        axes.set(xticks=[], xlim=(-0.7, len(group) - 0.3))
    if name in ("variance_ratio", "emp_se") and drawn and max(drawn) > 10 * min(drawn):
        axes.set_yscale("log")
        log_ticks(axes.yaxis, min(drawn), max(drawn))


def _second_order(axes: Axes, lines: Lines, track: Track, x: Sequence[float]) -> None:
    """Cox and Snell's prediction: a curve like 1/n, or a dash where there is one size."""
    estimands = (e for c in track.cells for e in c.record.estimands if e.name == track.parameter)
    biases = np.array([estimand.second_order for estimand in estimands], float)
    if not (np.isfinite(biases).all() and biases.any()):
        return
    style: dict[str, Any] = {"color": lines.colour(track), "lw": 1, "ls": (0, (1, 1))}
    if len(x) > 1:
        sizes = np.geomspace(x[0], x[-1], 60)
        axes.plot(sizes, np.interp(sizes, x, biases * x) / sizes, **style)
    else:
        axes.plot(x, biases, marker="_", markersize=16, **style)
    style["color"] = INK
    axes.plot([], [], label="second-order bias", **style)


def _tolerance(axes: Axes, analysis: Analysis, group: Sequence[Track], name: str) -> None:
    level = group[0].cells[0].record.level
    ideal = {"bias": 0, "variance_ratio": 1, "coverage": level}
    if name not in ideal:
        return
    axes.axhline(ideal[name], color=INK, lw=1, ls="--", zorder=1, label="ideal")
    style: dict[str, Any] = {"color": BAND, "lw": 0, "zorder": 0, "label": "tolerance"}
    if name == "variance_ratio":
        axes.axhspan(*analysis.bands["variance"], **style)
    elif name == "coverage":
        axes.axhspan(*(1 - (1 - level) * np.array(analysis.bands["coverage"])), **style)
    elif len(group) == 1 and group[0].cells[0].record.maximises_likelihood:
        # The band is in SEs, so lines that have different SEs can't share one.
        cells, parameter = group[0].cells, group[0].parameter
        se = [cell.measures[parameter]["emp_se"].theory for cell in cells]
        low, high = np.outer(analysis.bands["bias"], se)
        if not np.isfinite(se).any():
            return
        if len(cells) > 1:
            axes.fill_between([cell.n or 1 for cell in cells], low, high, **style)
        else:
            axes.axhspan(low[0], high[0], **style)
