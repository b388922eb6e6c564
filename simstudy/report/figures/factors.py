"""For a large study: how much each factor matters for a measure, and the measure along those."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simstudy.analysis.factors import METHOD, ON_LOG_SCALE, Factors, factors_of
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.standings import Standings
from simstudy.phrases import key_text
from simstudy.report.factors import MOST_TOPICS, term_name
from simstudy.report.figures.rivalry import Rivalry
from simstudy.report.figures.style import (
    BLUE,
    COLOURS,
    DPI,
    INK,
    Plate,
    columns_for,
    fitted,
    legend,
    log_ticks,
    size_axis,
)
from simstudy.report.tables import levels_of, measure_title
from simstudy.validation import is_number

MOST_TERMS = 10
CAPTION = (
    "Above, the share of each measure's variation between cells that is due to a factor, or to the "
    "interaction of two (×). Below, its mean along the factors that matter most; shading or bars "
    "span the middle 80% of the cells behind each mean."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    standings = Standings(analysis)
    rivalry = Rivalry(standings)
    topics = grouped(factors_of(standings), lambda factors: factors.topic)
    for number, measures in enumerate(topics[:MOST_TOPICS], 1):
        views = [(own, *pair) for own in measures if own.shares for pair in _pairs(own)]
        if not views:
            continue
        columns, shares = columns_for(len(views)), _shares(measures)
        heights = [0.7 + 0.28 * len(shares), *[3] * ceil(len(views) / columns)]
        figure = Figure(figsize=(11, sum(heights)), dpi=DPI, layout="constrained")
        parts = figure.add_gridspec(2, height_ratios=[heights[0], sum(heights[1:])])
        above, below = figure.add_subfigure(parts[0]), figure.add_subfigure(parts[1])
        _heat_map(above.add_subplot(), shares)
        for at, view in enumerate(views, 1):
            _along(below.add_subplot(len(heights) - 1, columns, at), *view, rivalry)
        legend(figure)
        name = f"factors-{number}" if number > 1 else "factors"
        title = f"What matters for {measures[0].topic}" if topics[1:] else "What matters"
        yield Plate(name, title, CAPTION, figure)


def _shares(measures: Sequence[Factors]) -> pd.DataFrame:
    """A column for each measure, and a row for each of the terms that matter most."""
    shares = pd.DataFrame(
        [{term_name(term): share for term, share in own.shares.items()} for own in measures],
        index=[fitted(measure_title(own.measure), 100 // (len(measures) + 2)) for own in measures],
    )
    return shares[shares.sum().nlargest(MOST_TERMS).index].T


def _heat_map(axes: Axes, shares: pd.DataFrame) -> None:
    import seaborn

    seaborn.heatmap(
        shares,
        cmap=seaborn.light_palette(BLUE, as_cmap=True),
        vmin=0,
        vmax=1,
        annot=True,
        fmt=".0%",
        cbar=False,
        linewidths=1,
        xticklabels=True,
        yticklabels=[fitted(name, 50) for name in shares.index],
        ax=axes,
    )
    axes.tick_params(length=0, labelrotation=0, labeltop=True, labelbottom=False)


def _pairs(factors: Factors) -> list[tuple[str, str]]:
    """For each panel, the factor along x and that of the colours, if any."""
    ranked = factors.ranked
    few = [name for name in ranked if len(levels_of(factors.levels[name])) <= len(COLOURS)]
    hue = METHOD if METHOD in few else next((name for name in few if name != ranked[0]), "")
    keys = [name for name in ranked if name != hue]
    return [(key, hue) for key in keys[:2]] or [(hue, "")]


def _colours(axes: Axes, hue: str, names: Sequence[str], rivalry: Rivalry) -> dict[str, Any]:
    """Methods have the figure's legend, and another factor has one in its panel."""
    if hue == METHOD and set(names) <= set(rivalry.palette):
        rivalry.name_methods(axes, "o")
        return rivalry.palette
    import seaborn

    palette = dict(zip(names, seaborn.color_palette("flare", len(names)), strict=True))
    axes.legend(
        [Line2D([], [], color=colour, marker="o", ls="") for colour in palette.values()],
        [f" {fitted(name, 14)}" for name in names],
        title=fitted(term_name((hue,)), 30),
        title_fontsize="small",
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=ceil(len(names) / ceil(sum(len(name[:14]) + 4 for name in names) / 32)),
        columnspacing=0.3,
        handletextpad=0,
        borderaxespad=0,
        fontsize="small",
    )
    return palette


def _along(axes: Axes, factors: Factors, key: str, hue: str, rivalry: Rivalry) -> None:
    import seaborn

    x, order = factors.levels[key], levels_of(factors.levels[key])
    looks = {"y": factors.values, "errorbar": ("pi", 80), "ax": axes, "color": INK}
    if hue:
        names = levels_of(factors.levels[hue])
        looks |= {"hue": factors.levels[hue].map(key_text).to_numpy(), "hue_order": names}
        looks |= {"palette": _colours(axes, hue, names, rivalry), "legend": False, "color": None}
    if all(map(is_number, x)) and order[2:]:
        seaborn.lineplot(x=x.to_numpy(float), marker="o", err_kws={"alpha": 0.12, "lw": 0}, **looks)
        if key == "n":
            size_axis(axes, sorted(set(x)))
        elif 0 < 10 * min(x) <= max(x):
            axes.set_xscale("log")
            log_ticks(axes.xaxis, min(x), max(x))
    else:
        seaborn.pointplot(
            x=x.map(key_text).to_numpy(),
            order=order,
            ls="",
            ms=4,
            err_kws={"lw": 1.5},
            dodge=0.4 if hue else False,
            **looks,
        )
        axes.set_xticks(range(len(order)), [fitted(name, 14) for name in order])
        axes.set_xlim(-0.5, len(order) - 0.5)
        if sum(map(len, order)) > 24:
            axes.tick_params("x", labelrotation=90 if order[6:] else 30)
    if factors.measure in ON_LOG_SCALE and factors.values.min() > 0:
        axes.set_yscale("log")
        log_ticks(axes.yaxis, *axes.get_ylim())
    elif factors.measure in ("coverage", "size"):
        rivalry.nominal(axes, factors.measure)
    elif factors.measure == "bias":
        axes.axhline(0, color=INK, lw=1, ls="--", zorder=1)
    axes.set(
        xlabel=fitted(term_name((key,)), 30), ylabel=fitted(measure_title(factors.measure), 24)
    )
