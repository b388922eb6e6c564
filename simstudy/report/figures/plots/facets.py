"""A plot's rows split into panels, and the words for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from simstudy.analysis.grid import NAMING_KEYS
from simstudy.analysis.rows import Row, keys_of, split, telling_keys
from simstudy.analysis.vocabulary import Plot
from simstudy.analysis.wording import short
from simstudy.arrays import Array
from simstudy.phrases import key_text
from simstudy.report.figures.style import log_ticks

# Rows that differ in one of these never share a panel, unless it is their x or their colour.
SEPARATING = ("scenario", "model", "assume", "estimator", "parameter", "n")
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Facet:
    plot: Plot
    rows: Sequence[Row]
    title: str


def facets_of(plot: Plot, rows: Sequence[Row]) -> list[Facet]:
    used = [plot.x, plot.colour] if plot.kind == "lines" else []
    keys = [key for key in keys_of(rows) if key.partition(".")[0] in SEPARATING and key not in used]
    # Where only some rows have a key, as with a probe's beside those of fits, it splits nothing.
    keys = [k for k in keys if "." in k or all(row.get(k) is not None for row in rows)]
    own = [*plot.panels, *(["quantity"] if plot.kind == "matrices" else [])]
    keys = [*telling_keys(rows, keys, [k for k in used if k in SEPARATING[:2]]), *own]
    # The axis of a parameter's values already names it.
    along_parameter = plot.kind == "surface" or (plot.x == "at" and not plot.xlabel)
    named = [key for key in dict.fromkeys(keys) if not (along_parameter and key == "parameter")]
    groups = split(rows, keys)
    if plot.kind == "matrices":  # each setting's matrices side by side
        firsts = [[key_text(group[0].get(key)) for key in keys[:-1]] for group in groups]
        groups = [
            groups[i] for i in sorted(range(len(groups)), key=lambda i: firsts.index(firsts[i]))
        ]

    def title(row: Row) -> str:
        # A key is named only where it varies among the panels of the same scenario or model.
        kin = [group[0] for group in groups if _family(group[0]) == _family(row)]
        varying = [k for k in named if k in SEPARATING[:2] or k in own or _varies(kin, k)]
        return ", ".join(phrase(plot, k, row.get(k)) for k in varying if row.get(k) is not None)

    return [Facet(plot, group, title(group[0])) for group in groups]


def _family(row: Row) -> tuple[Any, Any]:
    return row.get("scenario"), row.get("model")


def _varies(rows: Sequence[Row], key: str) -> bool:
    return len({key_text(row.get(key)) for row in rows}) > 1


def words(plot: Plot, name: Any) -> str:
    """The figure's own words for a name, or else the name."""
    return plot.labels.get(key_text(name), key_text(name).removeprefix("model."))


def phrase(plot: Plot, key: str, value: Any) -> str:
    if key == "quantity":
        return plot.labels.get(value, value.replace("_", " "))
    if isinstance(value, str) and (key in NAMING_KEYS or "." not in key):
        return words(plot, value)
    text = short(value) if isinstance(value, int | float) else key_text(value)
    return plot.labels.get(f"{key}={key_text(value)}", f"{words(plot, key)} = {text}")


def column(rows: Sequence[Row], key: str) -> Array:
    """The numbers under a key; NaN where a row has none."""
    values = (row.get(key) for row in rows)
    return np.array(
        [value if isinstance(value, int | float) else np.nan for value in values], float
    )


def scale_y(axes: Axes, scale: str) -> None:
    """Ticks are plain text, since the house style sets no mathematics."""

    def tick(value: float, _: int) -> str:
        power = np.log10(abs(value)) if value else 0
        if abs(power) < 4 or abs(power - round(power)) > 1e-9:
            return short(value)
        return f"{'−' if value < 0 else ''}10{str(round(power)).translate(SUPERSCRIPTS)}"

    if scale != "linear":
        axes.set_yscale(scale, **({"linthresh": 10} if scale == "symlog" else {}))
        low, high = axes.get_ylim()
        if scale == "log" and high < 100 * low:
            log_ticks(axes.yaxis, low, high)
        axes.yaxis.set_major_formatter(FuncFormatter(tick))
        axes.yaxis.set_minor_locator(NullLocator())


def of_quantity(rows: Sequence[Row], name: str) -> list[Row]:
    return [row for row in rows if row.keys["quantity"] == name]
