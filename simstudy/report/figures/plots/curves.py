"""The kind `lines`: quantities along a key, with their Monte Carlo intervals."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.rows import Row, keys_of, matches, split, telling_keys
from simstudy.analysis.vocabulary import Plot
from simstudy.arrays import Array
from simstudy.phrases import key_text
from simstudy.report.figures.plots.facets import Facet, column, phrase, scale_y, words
from simstudy.report.figures.style import COLOURS, GREY, INK, MARKERS, size_axis

MOST_LINES = 100
MOST_MARKED = 25
DASHES = {"dashed": "--", "dotted": ":", "points": ""}


class Line(NamedTuple):
    rows: Sequence[Row]  # by rising x
    x: Array


def hues(facets: Sequence[Facet]) -> list[str]:
    """The labels that each get a colour."""
    every = (
        _hue(f.plot, row) for f in facets for row in f.rows if _style(f.plot, row) != "vertical"
    )
    return list(dict.fromkeys(every))


def draw(axes: Axes, facet: Facet, hues: Sequence[str], analysis: Analysis) -> None:
    plot, rows = facet.plot, facet.rows
    names = _names_along(rows, plot.x)
    lines = list(islice(_lines(facet, names), MOST_LINES))
    if names and all(_style(plot, row) == "points" for row in rows):  # side by side
        step = min(0.5 / len(lines), 0.12)
        shifts = step * (np.arange(len(lines)) - (len(lines) - 1) / 2)
        lines = [line._replace(x=line.x + at) for line, at in zip(lines, shifts, strict=True)]
    for line in lines:
        _draw_line(axes, plot, line, hues)
    if plot.guide == "theory":
        _theory(axes, plot, lines, hues)
    _scales(axes, facet, names)
    if plot.guide == "diagonal":
        ends = [
            max(axes.get_xlim()[0], axes.get_ylim()[0]),
            min(axes.get_xlim()[1], axes.get_ylim()[1]),
        ]
        axes.plot(ends, ends, color=INK, lw=1, ls="--", zorder=1)
    elif isinstance(plot.guide, int | float):
        axes.axhline(plot.guide, color=INK, lw=1, ls="--", zorder=1)
    if plot.estimates:
        _estimates(axes, rows[0], analysis)
    along = rows[0].get("parameter") if plot.x == "at" else None
    quantities = " and ".join(phrase(plot, "quantity", name) for _, name in plot.selection.names)
    axes.set_xlabel(plot.xlabel or words(plot, along or plot.x))
    axes.set_ylabel(plot.ylabel or quantities)


def _hue(plot: Plot, row: Row) -> str:
    key = plot.colour if row.get(plot.colour) is not None else "quantity"
    return phrase(plot, key, row.get(key))


def _style(plot: Plot, row: Row) -> str:
    by_colour = plot.styles.get(f"{plot.colour}={key_text(row.get(plot.colour))}", "")
    return plot.styles.get(row.keys["quantity"], by_colour)


def _names_along(rows: Sequence[Row], x: str) -> list[str]:
    """The places along x, if they are not numbers."""
    if all(isinstance(row.get(x), int | float | None) for row in rows):
        return []
    return list(dict.fromkeys(key_text(row.get(x)) for row in rows))


def _colour(plot: Plot, row: Row, hues: Sequence[str]) -> str:
    hue = _hue(plot, row)
    return str(COLOURS[hues.index(hue) % len(COLOURS)]) if hue in hues else INK


def _lines(facet: Facet, names: Sequence[str]) -> Iterator[Line]:
    """A line for each quantity and colour, and for each value of any key that shares an x."""
    plot = facet.plot
    for alike in grouped(facet.rows, lambda row: (row.keys["quantity"], _hue(plot, row))):
        for rows in split(alike, telling_keys(alike, keys_of(alike), [plot.x])):
            places = [names.index(key_text(row.get(plot.x))) for row in rows if names]
            x = np.array(places) if names else column(rows, plot.x)
            order = np.argsort(x, kind="stable")
            yield Line([rows[index] for index in order], x[order])


def _label(plot: Plot, row: Row, hues: Sequence[str]) -> str:
    """It begins with a space, since a leading _ would hide it."""
    hue, own = _hue(plot, row), phrase(plot, "quantity", row.keys["quantity"])
    if _style(plot, row) == "vertical":
        return f" {own}"
    if hue != own and _sharing_a_colour(plot)[1:]:
        return f" {hue}, {own}"
    return f" {hue}" if hues[1:] or plot.selection.names[1:] else ""


def _sharing_a_colour(plot: Plot) -> list[str]:
    """The quantities that only their dashes and labels can tell apart."""
    names = [name for _, name in plot.selection.names if name not in plot.styles]
    return names if plot.colour and "quantity" not in (plot.colour, plot.x, *plot.panels) else []


def _draw_line(axes: Axes, plot: Plot, line: Line, hues: Sequence[str]) -> None:
    x, first = line.x, line.rows[0]
    y, low, high = np.array(
        [(r.measured.value, r.measured.low, r.measured.high) for r in line.rows]
    ).T
    colour, uncertain = _colour(plot, first, hues), bool((high > low).any())
    few = len(x) <= MOST_MARKED and (uncertain or len(x) < 5)
    second = first.keys["quantity"] in _sharing_a_colour(plot)[1:]
    style = _style(plot, first) or ("dashed" if second else "marked" if few else "line")
    look: dict[str, Any] = {"color": colour, "label": _label(plot, first, hues)}
    if style == "vertical":
        axes.axvline(x[0], lw=1, ls=":", color=INK, label=look["label"])
    elif style == "bars":
        axes.bar(x, y, np.diff(x).min() if len(x) > 1 else 0.8, alpha=0.7, lw=0, **look)
    elif style == "stems":
        axes.vlines(x, 0, y, color=colour, lw=3)
        axes.plot(x, y, "o", ms=8, **look)
    else:
        marked = style in ("marked", "points") or len(x) == 1
        marker = MARKERS[COLOURS.index(colour)] if marked else ""
        axes.plot(x, y, marker=marker, ms=6, ls=DASHES.get(style, "-"), lw=2, **look)
        if uncertain and (style == "points" or len(x) == 1):
            axes.vlines(x, low, high, color=colour, lw=1)
        elif uncertain:
            axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)


def _theory(axes: Axes, plot: Plot, lines: Sequence[Line], hues: Sequence[str]) -> None:
    """Dashed: in ink if the lines share it, and else in the colour of each."""
    guides = [(line, np.array([row.measured.theory for row in line.rows])) for line in lines]
    guides = [(line, theory) for line, theory in guides if np.isfinite(theory).any()]
    shared = len({theory[0] for _, theory in guides}) == 1
    for line, theory in guides:
        colour = INK if shared else _colour(plot, line.rows[0], hues)
        dash = 30 if len(theory) == 1 else 0
        axes.plot(line.x, theory, "--_", color=colour, lw=1, ms=dash, zorder=1)
    if guides:
        axes.plot([], [], "--", color=INK, lw=1, label=f" {words(plot, 'theory')}")


def _scales(axes: Axes, facet: Facet, names: Sequence[str]) -> None:
    plot, x, y = facet.plot, column(facet.rows, facet.plot.x), column(facet.rows, "value")
    x, y = np.unique(x[np.isfinite(x)]), y[np.isfinite(y)]
    if names:
        axes.set_xticks(range(len(names)), [words(plot, name) for name in names])
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif (plot.xscale or ("log" if plot.x == "n" else "")) == "log" and len(x) and x[0] > 0:
        size_axis(axes, x.tolist())
    elif len(x) > 1 and not (x % 1).any():
        axes.locator_params("x", integer=True)
    if plot.yscale != "log" or (y > 0).any():
        scale_y(axes, plot.yscale)


def _estimates(axes: Axes, row: Row, analysis: Analysis) -> None:
    """Histograms of the first estimator's estimates at each n, on a scale of their own."""
    setting = {key: [value] for key, value in row.keys.items() if key in analysis.keys}
    name, limits = row.get("parameter"), axes.get_xlim()
    series = [s for s in analysis.series if matches(s.cells[0].record.keys, setting)]
    cells = [cell for s in series[:1] for cell in s.cells if name in cell.measures][-3:]
    behind: Any = axes.twinx()
    for cell, colour in zip(cells, (GREY, *COLOURS[1:3]), strict=False):
        estimates = analysis.samples(cell)[name].estimate
        shown = estimates[(limits[0] <= estimates) & (estimates <= limits[1])]
        if len(shown):
            counts, edges = np.histogram(shown, 40)
            density = counts / np.diff(edges) / len(estimates)
            label = f" estimates, n = {key_text(cell.n)}"
            behind.stairs(density, edges, fill=True, color=colour, alpha=0.5, lw=0, label=label)
    behind.set_axis_off()
    axes.set(xlim=limits, zorder=behind.get_zorder() + 1, facecolor="none")
