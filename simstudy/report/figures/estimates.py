"""The errors of each estimator as box plots, where there is no law to draw them against."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.arrays import Array
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.rivalry import Rivalry
from simstudy.report.figures.style import (
    INK,
    Plate,
    columns_for,
    fitted,
    grid,
    legend,
    thinned,
    view,
)

MOST_PANELS = 9
MOST_FITS = 5000
CAPTION = (
    f"Letter-value plots of up to {MOST_FITS:,} fits: the widest box holds the middle half, and "
    "each next one half of what is left. The diamond is the mean of all fits."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    rivalry = Rivalry(Standings(analysis))
    contests = rivalry.having(lambda entry: entry.of_estimates("bias"))
    if analysis.has_theory or not (contests and (analysis.is_simulated or analysis.compares)):
        return

    shown = contests[:MOST_PANELS]
    most = min(max(len(contest.entries) for contest in shown), len(rivalry.methods))
    figure, panels = grid(len(shown), columns_for(len(shown)), 4.2, 1.2 + 0.5 * most)
    for axes, contest in zip(panels, shown, strict=True):
        errors, means, colours = {}, [], []
        for entry in contest.entries:
            colour = rivalry.palette.get(rivalry.standings.method(entry))
            if colour and (bias := entry.of_estimates("bias")) and bias.used:
                error = analysis.samples(entry.cell)[entry.estimand.name].error
                errors[entry.estimator] = error[thinned(len(error), MOST_FITS)]
                means.append(bias.value)
                colours.append(colour)
        if not errors:
            continue
        limits = view(np.concatenate(list(errors.values())), 0, reach=1)
        for row, (error, colour) in enumerate(zip(errors.values(), colours, strict=False)):
            _letter_values(axes, row, np.clip(error, *limits), colour)  # outliers pile at the edge
        axes.use_sticky_edges = False
        axes.set_ylim(len(errors) - 0.5, -0.5)
        axes.plot(
            np.clip(means, *limits), range(len(means)), "D", color="white", mec=INK, label="mean"
        )
        axes.axvline(0, color=INK, lw=1, ls="--", label="target")
        axes.set_yticks(range(len(errors)), [fitted(name, 14) for name in errors])
        axes.set(title=fitted(rivalry.standings.place(contest), 32, 3), xlabel="estimate − target")
    legend(figure)
    caption = CAPTION + left_out(len(shown), len(contests), "panels") + rivalry.note
    yield Plate("estimates", "Errors of the estimates", caption, figure)


def _letter_values(axes: Axes, row: int, values: Array, colour: str) -> None:
    """Nested boxes, down to tails of at most eight values, which are drawn one by one."""
    depths = np.arange(max(int(np.log2(len(values))) - 4, 0), -1, -1)  # the outermost is first
    low, high = np.quantile(values, [tails := 0.25 / 2**depths, 1 - tails])
    shades = 1 - np.outer(1 - 0.7 * depths / len(depths), 1 - np.array(to_rgb(colour)))
    axes.barh(row, high - low, 0.8 * 0.6**depths, low, color=shades, edgecolor=INK, lw=0.6)
    axes.vlines(np.median(values), row - 0.4, row + 0.4, color=INK, lw=1)
    beyond = values[(values < low[0]) | (values > high[0])]
    axes.plot(beyond, np.full(len(beyond), row), "o", ms=3, mfc="none", color="0.45")
