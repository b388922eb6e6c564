"""One figure from a few plots, each with a panel for every setting."""

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.axes import Axes

from simstudy.analysis.rows import Rows
from simstudy.analysis.vocabulary import Figure
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.plots import curves, matrices, surfaces
from simstudy.report.figures.plots.facets import Facet, facets_of
from simstudy.report.figures.style import Plate, fitted, grid, legend

MOST_PANELS = 12
MOST_SHARED_LABELS = 7


def draw_plots(described: Figure, rows: Rows) -> Plate:
    by_plot = [
        facets_of(plot, found) if (found := rows.select(plot.selection)) else [Facet(plot, [], "")]
        for plot in described.plots
    ]
    most = MOST_PANELS // len(by_plot)
    note = left_out(sum(len(own[:most]) for own in by_plot), sum(map(len, by_plot)), "panels")
    by_plot = [own[:most] for own in by_plot]
    facets = [facet for own in by_plot for facet in own]
    columns = _columns(by_plot)
    width, height = {1: (7.5, 4.3), 2: (5.2, 3.9)}.get(columns, (3.9, 3.2))
    if len(facets) > columns:
        height = 2.1 if described.plots[0].kind == "matrices" else min(height, 3.2)
    figure, panels = grid(len(facets), columns, width, height)

    lines = [facet for facet in facets if facet.plot.kind == "lines"]
    hues = curves.hues(lines)
    shared = len(hues) <= MOST_SHARED_LABELS
    for axes, facet in zip(panels, facets, strict=True):
        axes.set_title(fitted(facet.title, int(width * 9)))
        if not facet.rows:
            _empty(axes, rows.gap(facet.plot.selection))
        elif facet.plot.kind == "matrices":
            matrices.draw(axes, facet, facets)
        elif facet.plot.kind == "surface":
            surfaces.draw(axes, facet)
        else:
            curves.draw(axes, facet, hues if shared else curves.hues([facet]), rows.analysis)
            if not shared:
                _own_legend(axes)
    _share_scales(panels, facets)
    legend(figure)
    plate = Plate(described.name, described.title, described.caption + note, figure)
    return plate if plate.title else replace(plate, title=described.name.replace("_", " "))


def _columns(by_plot: Sequence[Sequence[Facet]]) -> int:
    """A row for each plot if they are equally wide, and for each setting's matrices."""
    widths, count = {len(own) for own in by_plot}, sum(map(len, by_plot))
    plot = by_plot[0][0].plot
    if plot.kind == "matrices" and 1 < len(plot.selection.names) <= 4:
        return min(len(plot.selection.names), count)
    if by_plot[1:] and len(widths) == 1 and 1 < max(widths) <= 4:
        return max(widths)
    return {4: 2, 7: 4, 8: 4}.get(count, min(count, 3 if count < 10 else 4))


def _share_scales(panels: Sequence[Axes], facets: Sequence[Facet]) -> None:
    """Quantities that stand side by side are there to be compared."""
    alike = [axes for axes, f in zip(panels, facets, strict=True) if "quantity" in f.plot.panels]
    ends = [end for axes in alike for end in axes.get_ylim()]
    for axes in alike:
        axes.set_ylim(min(ends), max(ends))


def _own_legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        axes.legend(handles, [fitted(label.strip(), 25) for label in labels], fontsize=10)
    for handle in handles:  # or the figure's legend would repeat them
        handle.set_label("")


def _empty(axes: Axes, reason: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, fitted(f"Nothing to draw. {reason}", 45), ha="center", va="center")
