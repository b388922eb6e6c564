"""A nested-loop plot (Rücker and Schwarzer, 2014): every setting of a large grid on one axis."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simstudy.analysis.cells import CellAnalysis
from simstudy.analysis.checks import SHARED_BANDS, Verdict
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.wording import key_text, listed
from simstudy.arrays import Array
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.style import (
    BAND,
    COLOURS,
    DPI,
    GREY,
    INK,
    Plate,
    fitted,
    legend,
    points,
    view,
)

QUANTITIES = {
    "bias": "Bias / SE",
    "variance": "Variance ratio",
    "coverage": "Miss rate /\nnominal",
    "size": "Type I error /\nnominal",
    "normality": "Kolmogorov\ndistance",
}
CAPTION = (
    "The quantity behind each check in every setting, with its tolerance band in grey. Dots mark "
    "the checks that differ; elsewhere a value outside the band may be Monte Carlo error. The "
    "steps at the bottom show the value of each swept key, rising in the order listed."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    """Only for grids that the other figures can't show whole."""
    swept = [name for name in analysis.varying_keys if name.partition(".")[0] != "estimator"]
    if len(analysis.series) <= (3 if len(swept) > 1 else len(COLOURS)) or not swept:
        return
    swept.sort(key=lambda name: name == "n")
    levels = {name: _levels(analysis.cells, name) for name in swept}

    def setting(cell: CellAnalysis) -> tuple[int, ...]:
        return tuple(levels[name][key_text(cell.record.keys.get(name))] for name in swept)

    settings = sorted(set(map(setting, analysis.cells)))
    position = {each: index for index, each in enumerate(settings)}
    values: dict[str, dict[str, Array]] = {name: {} for name in QUANTITIES}
    for cell in analysis.cells:
        for check in cell.main_checks:
            measured = check.measured
            if check.name == "variance":  # also where it is an inefficiency, and has no verdict
                measured = cell.measures[check.parameter].get("variance_ratio", measured)
            if check.of_tails:
                measured = cell.measures[check.parameter].get("ks_distance", Measured())
            if check.name in values and np.isfinite(measured.value):
                lines, label = values[check.name], _label(analysis, cell, check.parameter)
                if label not in lines:
                    lines[label] = np.full((2, len(settings)), np.nan)
                differs = check.verdict is Verdict.DIFFERS
                lines[label][:, position[setting(cell)]] = measured.value, differs
    values = {name: lines for name, lines in values.items() if lines}
    if not values:
        return
    labels = list(dict.fromkeys(label for lines in values.values() for label in lines))
    heights = [1.6] * len(values) + [0.6 * len(swept)]
    figure = Figure(figsize=(11, sum(heights) + 0.5), dpi=DPI, layout="constrained")
    *panels, ladder = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    ladder.set(xlim=(0, len(settings)), xticks=[], yticks=[])
    for axes, (name, lines) in zip(panels, values.items(), strict=True):
        _steps(axes, lines, labels, analysis.bands[SHARED_BANDS.get(name, name)])
        axes.set_ylabel(QUANTITIES[name])
    _ladder(ladder, levels, np.array(settings))
    legend(figure)
    note = left_out(len(COLOURS), len(labels), "lines")
    yield Plate("nested_loop", "All settings", CAPTION + note, figure)


def _levels(cells: Sequence[CellAnalysis], name: str) -> dict[str, int]:
    """The rank of each value of a key: by size for numbers, else as they come."""
    groups = grouped((cell.record.keys.get(name) for cell in cells), key_text)
    values: list[Any] = [group[0] for group in groups]
    if all(isinstance(value, int | float) for value in values):
        values.sort()
    return {key_text(value): rank for rank, value in enumerate(values)}


def _label(analysis: Analysis, cell: CellAnalysis, parameter: str) -> str:
    estimator = analysis.label({"estimator": cell.record.keys["estimator"]})
    if len(cell.main) == 1:
        return estimator or "simulated"
    return f"{estimator}: {parameter}" if estimator else parameter


def _steps(axes: Axes, lines: dict[str, Array], labels: list[str], band: Sequence[float]) -> None:
    """Each line has a row of values, and a row that is 1 where the check differs."""
    axes.axhspan(*band, color=BAND, lw=0, label="tolerance")
    axes.set_ylim(view(np.concatenate([y for y, _ in lines.values()]), *band, reach=1))
    low, high = axes.get_ylim()
    for label, colour in zip(labels, COLOURS, strict=False):
        if label in lines:
            y, differs = lines[label]
            x = np.arange(len(y) + 1)
            style = {"color": colour, "lw": 1.4 if len(y) < 300 else 0.5, "label": f" {label}"}
            axes.plot(x.repeat(2)[1:-1], y.repeat(2), **style)
            marked = (y < low) | (y > high) | (differs == 1)
            points(axes, x[:-1][marked] + 0.5, y[marked], colour, size=7 if len(y) < 50 else 3.5)


def _ladder(axes: Axes, levels: dict[str, dict[str, int]], settings: Array) -> None:
    x = np.arange(len(settings) + 1).repeat(2)[1:-1]
    for row, (name, values) in enumerate(levels.items()):
        rise = 0.4 * settings[:, row] / (len(values) - 1)
        axes.plot(x, rise.repeat(2) - row, color=GREY, lw=1.2)
        text = fitted(f"{name}: {listed(values, most=10)}", 120).replace("\n", " ")
        axes.text(0, 0.55 - row, text, color=INK, fontsize=10, in_layout=False)
    axes.set_ylim(0.9 - len(levels), 0.9)
    axes.spines[:].set_visible(False)
