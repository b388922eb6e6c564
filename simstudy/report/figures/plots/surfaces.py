"""The kind `surface`: a log-likelihood over one or two parameters, with what lies on it.

The first quantity is the height. Others are marks, but `basin` is shaded and `path` is followed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from simstudy.analysis.grid import grouped
from simstudy.analysis.rows import Row
from simstudy.arrays import Array
from simstudy.report.figures.plots.facets import Facet, column, of_quantity, phrase, scale_y, words
from simstudy.report.figures.style import BLUE, COLOURS, GREY, INK, RED

DROPS = (512, 256, 128, 64, 32, 16, 8, 4, 2, 0.5)  # below the highest point
MARKS: dict[str, dict[str, Any]] = {
    "truth": {"marker": "+", "color": INK, "ms": 13, "mew": 2},
    "maximum": {"marker": "*", "color": RED, "ms": 15, "mec": "white", "mew": 0.7, "zorder": 4},
}


def draw(axes: Axes, facet: Facet) -> None:
    plot, first = facet.plot, facet.rows[0]
    height, *others = (name for _, name in plot.selection.names)
    y_key = "value" if first.get("at2") is None else "at2"
    surface, basins = of_quantity(facet.rows, height), of_quantity(facet.rows, "basin")
    if y_key == "value":
        axes.plot(column(surface, "at"), column(surface, "value"), color=GREY if basins else BLUE)
        axes.set_ylabel(plot.ylabel or phrase(plot, "quantity", height))
        scale_y(axes, plot.yscale)
    else:
        _contours(axes, surface, filled=not basins)
        axes.set_ylabel(plot.ylabel or words(plot, first.get("parameter2")))
    axes.set_xlabel(plot.xlabel or words(plot, first.get("parameter") or "at"))
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}

    paths = of_quantity(facet.rows, "path")
    ends = sorted({str(row.get("limit")) for row in [*basins, *paths]})
    colours = dict(zip(ends, COLOURS, strict=False))
    for rows in grouped(basins, lambda row: row.get("limit")):
        _basin(axes, rows, basins, colours.get(str(rows[0].get("limit")), GREY))
    for rows in grouped(paths, lambda row: row.get("start")):
        end, x, y = str(rows[0].get("limit")), column(rows, "at"), column(rows, y_key)
        colour = colours.get(end, GREY)
        axes.plot(x, y, ".-", color=colour, lw=1.8, ms=6, label=f" {words(plot, end)}")
        axes.plot(x[0], y[0], "o", color=colour, mfc="white", ms=7, mew=1.5)
    for name in others:
        if name not in ("basin", "path") and (rows := of_quantity(facet.rows, name)):
            look = MARKS.get(name, {"marker": "D", "color": COLOURS[3]})
            label = f" {phrase(plot, 'quantity', name)}"
            axes.plot(column(rows, "at"), column(rows, y_key), ls="", label=label, **look)
    axes.set(**limits)


def _gridded(rows: Sequence[Row], grid: Sequence[Row], values: Any) -> tuple[Array, Array, Array]:
    """The rows' values on the grid that `grid` spans, and NaN elsewhere."""
    x, y = (np.unique(np.nan_to_num(column(grid, key))) for key in ("at", "at2"))
    z = np.full((len(y), len(x)), np.nan)
    places = (
        np.searchsorted(a, np.nan_to_num(column(rows, k))) for a, k in ((y, "at2"), (x, "at"))
    )
    z[tuple(places)] = values
    return x, y, z


def _contours(axes: Axes, rows: Sequence[Row], filled: bool) -> None:
    x, y, z = _gridded(rows, rows, column(rows, "value"))
    if min(z.shape) < 2 or not np.isfinite(z).any():
        return
    z = np.ma.masked_invalid(z)
    levels = z.max() - np.array(DROPS)
    if filled:
        shades = [(BLUE, alpha) for alpha in np.linspace(0.03, 0.9, len(DROPS)) ** 1.5]
        axes.contourf(x, y, z, [*levels, z.max() + 1], colors=shades)
    axes.contour(
        x, y, z, levels, colors=BLUE if filled else "#777777", linewidths=0.6, linestyles="-"
    )


def _basin(axes: Axes, rows: Sequence[Row], grid: Sequence[Row], colour: str) -> None:
    x, y, z = _gridded(rows, grid, 1)
    if len(x) < 2:
        return
    look: dict[str, Any] = {"cmap": ListedColormap([colour]), "alpha": 0.22, "lw": 0, "zorder": 0}
    if len(y) == 1:
        y, z, look["transform"] = (
            np.array([0.25, 0.75]),
            np.vstack([z, z]),
            axes.get_xaxis_transform(),
        )
    axes.pcolormesh(x, y, np.ma.masked_invalid(z), shading="nearest", rasterized=True, **look)
