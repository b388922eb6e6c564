"""The measure that `solve` followed, at each value that it tried."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from simstudy.analysis.grid import Analysis
from simstudy.analysis.solutions import Solution
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Plate,
    fitted,
    grid,
    legend,
    log_ticks,
)
from simstudy.report.solutions import labels
from simstudy.report.tables import measure_title

MOST_ROWS = 6
CAPTION = (
    "Each value tried, with its 99% Monte Carlo interval: over the whole range on the left, and "
    "near the solution on the right."
)


def draw(solutions: Sequence[Solution], analysis: Analysis) -> Iterator[Plate]:
    every = [
        own
        for own in zip(solutions, labels(solutions, analysis), strict=True)
        if own[0].crossing.points
    ]
    every.sort(key=lambda own: not own[0].is_found)
    if not (shown := every[:MOST_ROWS]):
        return
    columns = 2 if any(solution.is_found for solution, _ in shown) else 1
    figure, panels = grid(columns * len(shown), columns, 4.6)
    for row, (solution, label) in enumerate(shown):
        whole, *near = panels[row * columns : (row + 1) * columns]
        _panel(whole, solution, *solution.crossing.goal.between)
        whole.set_title(fitted(label, 40))
        if solution.is_found:
            value, low, high = solution.interval
            places = np.array([point.x for point in solution.crossing.points])
            reach = max(3 * (high - low), 1.01 * np.sort(np.abs(places - value))[:4][-1])
            _panel(near[0], solution, value - reach, value + reach)
        elif near:
            near[0].set_axis_off()
    legend(figure)
    caption = CAPTION if columns == 2 else f"{CAPTION.partition(':')[0]}."
    yield Plate(
        "solutions", "The search", caption + left_out(len(shown), len(every), "searches"), figure
    )


def _panel(axes: Axes, solution: Solution, first: float, last: float) -> None:
    crossing, goal = solution.crossing, solution.crossing.goal
    points = [(p.x, p.measured) for p in crossing.points if first <= p.x <= last]
    x, y, low, high, theory = np.array([(x, m.value, m.low, m.high, m.theory) for x, m in points]).T
    axes.axhline(goal.equals, color=INK, lw=1, ls="--", label="goal")
    axes.vlines(x, low, high, color=BLUE, lw=1.2)
    axes.plot(x, y, "o", ms=4, color=BLUE, label=" simulated")
    if np.isfinite(theory).any():
        axes.plot(x, theory, color=GREY, lw=1.2, zorder=1, label="theory")
    if solution.is_found:
        value, start, end = solution.interval
        axes.axvspan(start, end, color=ORANGE, alpha=0.25, lw=0)
        axes.axvline(value, color=ORANGE, label="solution, with its 95% interval")
    if crossing.is_log and x[-1] > 4 * x[0]:
        axes.set_xscale("log")
        log_ticks(axes.xaxis, x[0], x[-1])
    axes.set(xlabel=goal.key.removeprefix("model."), ylabel=fitted(measure_title(goal.measure), 24))
