"""For a large study: how much each factor matters for a measure, and the measure along those."""

from collections.abc import Iterator, Sequence

import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from simstudy.analysis.factors import METHOD, ON_LOG_SCALE, Factors, factors_of
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.standings import Standings
from simstudy.analysis.wording import key_text
from simstudy.report.factors import TITLES, term_name, title
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.rivalry import Rivalry
from simstudy.report.figures.style import (
    COLOURS,
    GREY,
    INK,
    Plate,
    fitted,
    grid,
    log_ticks,
    size_axis,
)
from simstudy.validation import is_number

MOST_TOPICS = 3
MOST_BARS = 5
CAPTION = (
    "On the left, the share of a measure's variation between cells that is due to a factor, or to "
    "the interaction of two (×). On the right, its mean along the factors that matter most; "
    "shading or bars span the middle 80% of the cells behind each mean."
)


def draw(analysis: Analysis) -> Iterator[Plate]:
    every = [own for own in factors_of(Standings(analysis)) if own.shares]
    topics, rivalry = grouped(every, lambda factors: factors.topic), Rivalry(analysis)
    for number, rows in enumerate(topics[:MOST_TOPICS], 1):
        figure, panels = grid(3 * len(rows), 3, 4.1, 2.7)
        for at, factors in enumerate(rows):
            bars, *views = panels[3 * at : 3 * at + 3]
            _shares(bars, factors)
            bars.set_title(fitted(title(factors, every), 30), loc="left", fontweight="bold")
            pairs = _pairs(factors)
            for axes, (key, hue) in zip(views, pairs, strict=False):
                _along(axes, factors, key, hue, rivalry)
            for axes in views[len(pairs) :]:
                axes.set_axis_off()
        caption = CAPTION + left_out(min(len(topics), MOST_TOPICS), len(topics), "parameters")
        yield Plate(
            f"factors-{number}" if number > 1 else "factors", "What matters", caption, figure
        )


def _shares(axes: Axes, factors: Factors) -> None:
    terms = list(factors.shares)[:MOST_BARS]
    seaborn.barplot(
        x=[factors.shares[t] for t in terms], y=range(len(terms)), orient="y", color=GREY, ax=axes
    )
    axes.set_yticks(range(len(terms)), [fitted(term_name(term), 18) for term in terms])
    axes.set(xlim=(0, 1), ylim=(MOST_BARS - 0.5, -0.5), xlabel="share of the variation")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _pairs(factors: Factors) -> list[tuple[str, str]]:
    """For each panel, the factor along x and that of the colours, if any."""
    ranked = factors.ranked
    few = [name for name in ranked if len(_order(factors.levels[name])) <= len(COLOURS)]
    hue = METHOD if METHOD in few else next((name for name in few if name != ranked[0]), "")
    keys = [name for name in ranked if name != hue]
    return [(key, hue) for key in keys[:2]] or [(hue, "")]


def _order(levels: pd.Series) -> Sequence[str]:
    return list(
        dict.fromkeys(map(key_text, sorted(levels) if all(map(is_number, levels)) else levels))
    )


def _along(axes: Axes, factors: Factors, key: str, hue: str, rivalry: Rivalry) -> None:
    x, order = factors.levels[key], _order(factors.levels[key])
    looks = {"y": factors.values, "errorbar": ("pi", 80), "ax": axes, "color": INK}
    if hue:
        names = _order(factors.levels[hue])
        colours = COLOURS if hue == METHOD else seaborn.color_palette("viridis", len(names))
        palette = dict(zip(names, colours, strict=False))
        palette = rivalry.palette if set(names) <= set(rivalry.palette) else palette
        looks |= {"hue": factors.levels[hue].map(key_text).to_numpy(), "hue_order": names}
        looks |= {"palette": palette, "legend": False, "color": None}
        for name in names:
            axes.plot([], [], "o", color=palette[name], label=f" {fitted(name, 14)}")
        axes.legend(
            title=fitted(term_name((hue,)), 14),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            handletextpad=0,
            borderaxespad=0,
            fontsize="small",
        )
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
    axes.set(xlabel=fitted(term_name((key,)), 30), ylabel=TITLES[factors.measure])
