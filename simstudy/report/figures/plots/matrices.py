"""The kind `matrices`: rows with the keys `row` and `column`, as tables of coloured cells."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.wording import short, with_mcse
from simstudy.phrases import key_text
from simstudy.report.figures.plots.facets import Facet, column, words
from simstudy.report.figures.style import BLUE, INK, ORANGE

MOST_WRITTEN = 6
SHADES = LinearSegmentedColormap.from_list("signed", [ORANGE, "#f4f4f4", BLUE])


def draw(axes: Axes, facet: Facet, every: Sequence[Facet]) -> None:
    """The matrices of one setting share their colour scale."""
    import seaborn

    scale = np.nanmax(np.abs(column(facet.rows, "value")))
    cells = {
        tuple(key_text(row.get(key)) for key in ("row", "column")): row.measured
        for row in facet.rows
    }
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    matrix = [[cells.get((i, j), Measured()) for j in columns] for i in rows]
    setting = facet.title.rpartition(", ")[0]
    alike = [
        row for other in every if other.title.rpartition(", ")[0] == setting for row in other.rows
    ]
    reach = 1.8 * np.nanmax(np.abs(column(alike, "value")), initial=1e-300)
    size = max(len(rows), len(columns))
    seaborn.heatmap(
        [[measured.value for measured in line] for line in matrix],
        annot=size <= MOST_WRITTEN and [[_text(own, scale) for own in line] for line in matrix],
        annot_kws={"color": INK, "fontsize": {1: 18, 2: 14, 3: 11}.get(size, 8)},
        fmt="",
        cmap=SHADES,
        vmin=-reach,
        vmax=reach,
        cbar=False,
        linewidths=2,
        xticklabels=[words(facet.plot, name) for name in columns],
        yticklabels=[words(facet.plot, name) for name in rows],
        ax=axes,
    )
    axes.tick_params(length=0, labelrotation=0)


def _text(measured: Measured, scale: float) -> str:
    if measured.mcse > 1e-4 * scale:
        return with_mcse(measured).replace(" ", "\n")
    return short(round(measured.value, 12), 3)
