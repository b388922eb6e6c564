"""The typical error against n on log axes, where a rate of convergence is a slope."""

from collections.abc import Iterator

from simstudy.analysis.grid import Analysis
from simstudy.report.figures.lines import Lines
from simstudy.report.figures.style import (
    INK,
    Plate,
    columns_for,
    grid,
    legend,
    log_ticks,
    size_axis,
)

CAPTION = (
    "The median absolute error, with its 99% Monte Carlo band. A consistent estimator's line "
    "keeps falling, and at the usual rate of 1/√n its slope is −½."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    lines = Lines(analysis)
    if len(lines.sizes) < 2:
        return
    count = len(lines.groups)
    figure, panels = grid(count, columns_for(count), 4.2, 3.2)
    for axes, group in zip(panels, lines.groups, strict=True):
        heights, predicted = [], False
        for track in group:
            errors = {
                cell.n or 1: error
                for cell in track.cells
                if (error := cell.measures[track.parameter]["median_absolute_error"]).value > 0
            }
            if not errors:
                continue
            sizes, theory = list(errors), [error.theory for error in errors.values()]
            lines.draw(axes, track, sizes, list(errors.values()))
            heights += [error.value for error in errors.values()]
            if theory[0] > 0 and track.cells[0].record.maximises_likelihood:
                colour = lines.colour(track) if len(group) > 1 else INK
                axes.plot(sizes, theory, color=colour, lw=1, ls="--")
                predicted = True
                heights += theory
        if predicted:
            axes.plot([], [], color=INK, lw=1, ls="--", label="limit law")
        size_axis(axes, lines.sizes)
        axes.set(title=lines.title(group), ylabel="Median absolute error")
        if heights:
            axes.set(yscale="log", ylim=(min(heights) / 1.4, max(heights) * 1.4))
            log_ticks(axes.yaxis, *axes.get_ylim())
    legend(figure)
    yield Plate("error_rate", "Error against n", CAPTION + lines.note, figure)
