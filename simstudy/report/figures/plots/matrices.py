"""The kind `matrices`: rows with the keys `row` and `column`, as tables of coloured cells."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from simstudy.analysis.wording import key_text, rounded, short
from simstudy.report.figures.plots.facets import Facet, column, words
from simstudy.report.figures.style import BLUE, INK, ORANGE

MOST_WRITTEN = 6
SHADES = LinearSegmentedColormap.from_list("signed", [ORANGE, "#f4f4f4", BLUE])


def draw(axes: Axes, facet: Facet, every: Sequence[Facet]) -> None:
    """The matrices of one setting share their colour scale."""
    names = [list(dict.fromkeys(key_text(r.get(k)) for r in facet.rows)) for k in ("row", "column")]
    matrix = np.full([len(own) for own in names], np.nan)
    for row in facet.rows:
        i, j = (
            own.index(key_text(row.get(k))) for own, k in zip(names, ("row", "column"), strict=True)
        )
        value, mcse = row.measured.value, row.measured.mcse
        matrix[i, j] = value
        if max(matrix.shape) <= MOST_WRITTEN:
            scale = np.nanmax(np.abs(column(facet.rows, "value")))
            text = short(round(value, 12), 3)
            if mcse > 1e-4 * scale:
                text = f"{rounded(value, mcse)}\n({rounded(mcse, mcse)})"
            size = {1: 18, 2: 14, 3: 11}.get(max(matrix.shape), 8)
            axes.text(j, i, text, ha="center", va="center", color=INK, fontsize=size)
    setting = facet.title.rpartition(", ")[0]
    alike = [
        row for other in every if other.title.rpartition(", ")[0] == setting for row in other.rows
    ]
    reach = 1.8 * np.nanmax(np.abs(column(alike, "value")), initial=1e-300)
    places = [np.arange(len(own) + 1) - 0.5 for own in reversed(names)]
    axes.pcolormesh(*places, matrix, cmap=SHADES, vmin=-reach, vmax=reach, edgecolors="white", lw=2)
    axes.invert_yaxis()
    for axis, own in zip((axes.yaxis, axes.xaxis), names, strict=True):
        axis.set_ticks(range(len(own)), [words(facet.plot, name) for name in own])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
