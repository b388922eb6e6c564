"""One colour-blind-safe style, and what every figure needs to become files.

It is seaborn's look. seaborn takes most of a second to import, so only figures that it draws do so.
"""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import ceil

import matplotlib.backends.backend_pdf  # once, and not in each process that finishes figures
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from simstudy.analysis.wording import short
from simstudy.arrays import Array
from simstudy.report.picture import Picture

BLUE, ORANGE, GREEN, RED, GREY = "#0173b2", "#de8f05", "#029e73", "#d55e00", "#949494"
COLOURS = [BLUE, ORANGE, GREEN, "#cc78bc", RED, "#56b4e9", "#ca9161", GREY, "#fbafe4", "#5e3c99"]
MARKERS = "osD^vPX*<>"
INK = "#222222"
BAND = "#e6e8ea"
DPI = 150


@dataclass(frozen=True)
class Plate:
    """A figure with its words."""

    name: str  # of its files
    title: str
    caption: str
    figure: Figure


@contextmanager
def house_style() -> Iterator[None]:
    """Whatever the user's matplotlib settings are, they are neither used nor changed."""
    settings = {
        **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], ".15"),
        **dict.fromkeys(["xtick.color", "ytick.color"], ".15"),
        **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width"], 1.25),
        **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 6),
        **dict.fromkeys(["font.size", "axes.titlesize"], 12),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 11),
        "axes.axisbelow": True,
        "lines.solid_capstyle": "round",
        "patch.edgecolor": "white",
        "patch.force_edgecolor": True,
        "font.family": "DejaVu Sans",  # comes with matplotlib, so every machine draws alike
        "text.parse_math": False,  # a $ in a user's name stays a $
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.limits": (-4, 5),
        "axes.titley": 1.0,
        "legend.frameon": False,
        "legend.columnspacing": 1.3,
        "figure.constrained_layout.h_pad": 0.08,
        "figure.constrained_layout.w_pad": 0.1,
    }
    with (
        matplotlib.style.context(["default", settings]),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def grid(
    count: int, columns: int, width: float = 3.7, height: float = 2.8
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of the given size in inches."""
    rows = ceil(count / columns)
    size = (max(width * columns, 7), max(height * rows + 0.3, 3.6))
    figure = Figure(figsize=size, dpi=DPI, layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
    return figure, panels


def columns_for(count: int) -> int:
    return 2 if count == 4 else min(count, 3)


def legend(figure: Figure) -> None:
    """One legend above the panels, with each label once."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not handles:
        return
    # The labels of users' lines begin with a space, and come before those of guides.
    ordered = sorted(handles, key=lambda label: not label.startswith(" "))
    marks, labels = [handles[label] for label in ordered], [fitted(x.strip(), 45) for x in ordered]
    for rows in range(1, len(labels) + 1):
        columns = ceil(len(labels) / rows)
        box = figure.legend(marks, labels, loc="outside upper center", ncols=columns)
        extent = box.get_window_extent()
        if extent.width < 0.98 * figure.bbox.width or columns == 1:
            break
        box.remove()
    figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)


def fitted(text: str, width: int, most: int = 2) -> str:
    """At most so many lines of the given width. Labels differ at their ends, so the middle goes."""
    lines = [line.replace("\0", " ") for line in textwrap.wrap(text.replace(" = ", "\0=\0"), width)]
    if len(lines) > most:
        lines = [*lines[: most - 1], "…" + " ".join(text.split())[1 - width :]]
    return "\n".join(lines)


def log_ticks(axis: Axis, low: float, high: float) -> None:
    """Plain numbers on a log axis."""
    if high > 6 * low:
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=8))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))


def size_axis(axes: Axes, sizes: Sequence[float]) -> None:
    """n along x on a log scale, with a tick at each size if there is room."""
    axes.set_xscale("log")
    axes.set_xlabel("n")
    log_ticks(axes.xaxis, sizes[0], sizes[-1])
    gaps = np.diff(np.log(sizes))
    if len(sizes) <= 5 and all(gaps > 0.15 * gaps.sum()):
        axes.set_xticks(sizes)


def view(values: Array, *shown: float, reach: float = 3) -> tuple[float, float]:
    """Axis limits that hold `shown` and all values but those so far out as to flatten the rest."""
    values = np.sort(values[np.isfinite(values)])
    ends = list(shown)
    if len(values):
        ranks = np.round(np.array([0.025, 0.25, 0.75, 0.975]) * (len(values) - 1))
        low, lower, upper, high = values[ranks.astype(int)]
        if upper > lower:
            low, high = np.clip([low, high], *(lower + (upper - lower) * np.array([-6, 7])))
        margin = reach * (high - low or np.ptp(values))
        ends += [max(values[0], low - margin), min(values[-1], high + margin)]
    first, last = min(ends, default=0), max(ends, default=0)
    padding = 0.04 * (last - first) or 0.1 * abs(first) or 1
    return float(first - padding), float(last + padding)


def points(
    axes: Axes, x: Array, y: Array, colour: str, label: str | None = None, size: float = 3.5
) -> None:
    """A scatter within the axes' present limits. What lies beyond is marked on the edge."""
    near_x, near_y = np.clip(x, *axes.get_xlim()), np.clip(y, *axes.get_ylim())
    beyond = (near_x != x) | (near_y != y)
    if not beyond.all():
        axes.plot(x[~beyond], y[~beyond], "o", ms=size, mew=0, alpha=0.6, color=colour, label=label)
    if beyond.any():
        marks = (near_x[beyond], near_y[beyond], "x")
        axes.plot(*marks, ms=5, color=INK, clip_on=False, in_layout=False, label="beyond the axes")


def thinned(count: int, most: int, *extremes_of: Array) -> Array:
    """Indices of the first `most` fits, which are a random sample, and of the most extreme."""
    chosen = [np.arange(min(count, most))]
    for values in extremes_of if count > most else ():
        chosen += [np.argpartition(sign * values, 5)[:5] for sign in (1, -1)]
    return np.unique(np.concatenate(chosen))


@house_style()
def finish(plate: Plate) -> Picture:
    """Files without dates or versions in them, so that they are the same every time."""
    figure, png, pdf = plate.figure, BytesIO(), BytesIO()
    canvas = FigureCanvasAgg(figure)  # which remembers the sizes of texts from the layout
    if layout := figure.get_layout_engine():  # lay it out once, not once for each file
        layout.execute(figure)
        figure.set_layout_engine(None)
    pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
    # Without alpha, light compression gives as small a file as savefig's, in 60% of its time.
    image = Image.frombytes("RGB", size, pixels, "raw", "RGBX")
    image.save(png, "png", compress_level=3, dpi=(DPI, DPI))
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(plate.name, plate.title, plate.caption, png.getvalue(), pdf.getvalue())
