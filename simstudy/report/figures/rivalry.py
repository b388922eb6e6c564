"""What the figures of a comparison share: methods in colours, along the key that matters most."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from simstudy.analysis.contests import Contest, Entry
from simstudy.analysis.grid import grouped
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.standings import Standings
from simstudy.phrases import key_text
from simstudy.report.figures.panels import left_out
from simstudy.report.figures.style import BAND, COLOURS, INK, MARKERS, fitted, size_axis
from simstudy.report.tables import levels_of
from simstudy.validation import is_number

BARS = "Bars are 99% Monte Carlo intervals."
Value = Callable[[Entry], Measured | None]


class Rivalry:
    def __init__(self, whole: Standings, about: Standings | None = None) -> None:
        """A method has one colour in all figures, whatever part of the study each is `about`."""
        self.standings = about or whole.of_estimates
        self.analysis = whole.analysis
        entries = [*whole.of_estimates.entries, *whole.of_tests.entries]
        every = list(dict.fromkeys(map(whole.method, entries)))
        self.methods = every[: len(COLOURS)]
        self.note = left_out(len(self.methods), len(every), "methods")
        self.markers = dict(zip(self.methods, MARKERS, strict=False))
        self.palette = dict(zip(self.methods, COLOURS, strict=False))
        for entry in entries:  # an estimator has the colour of its first kind
            if colour := self.palette.get(whole.method(entry)):
                self.palette.setdefault(entry.estimator, colour)

    def table(self, contests: Sequence[Contest], value: Value, key: str = "") -> pd.DataFrame:
        """A row for each method and contest that has the value."""
        rows = [
            (at, contest.keys.get(key), method, measured.value, measured.low, measured.high)
            for at, contest in enumerate(contests)
            for entry in contest.entries
            if (method := self.standings.method(entry)) in self.markers
            and (measured := value(entry))
            and np.isfinite(measured.value)
        ]
        return pd.DataFrame(rows, columns=["contest", "x", "method", "value", "low", "high"])

    def having(self, value: Value) -> list[Contest]:
        contests = self.standings.contests
        return [c for c in contests if any((m := value(e)) and m.used for e in c.entries)]

    def best_key(self, contests: Sequence[Contest], first: Callable[[str], bool] = bool) -> str:
        """Of the keys that vary: one that comes `first`, a numeric one, and that of most values."""

        def rank(key: str) -> tuple[bool, bool, int]:
            values = [contest.keys.get(key) for contest in contests]
            return first(key), all(map(is_number, values)), len(set(map(key_text, values)))

        ranks = {key: rank(key) for key in contests[0].keys}
        return max((key for key in ranks if ranks[key][2] > 1), key=ranks.__getitem__, default="")

    def along(self, contests: Sequence[Contest], key: str) -> list[tuple[str, list[Contest]]]:
        """The contests that differ only in a key, with a title."""

        def title(contest: Contest) -> str:
            topic = contest.topic if self.standings.has_many_topics else ""
            return ", ".join(
                filter(None, [topic, self.analysis.label({**contest.keys, key: None})])
            )

        return [(title(group[0]), group) for group in grouped(contests, title)]

    def draw(self, axes: Axes, table: pd.DataFrame, key: str) -> None:
        """Lines along three or more numbers, and otherwise points side by side."""
        values = list(dict.fromkeys(table["x"]))
        is_numeric = bool(key) and all(map(is_number, values))
        order = table["method"].map(self.methods.index) - (len(self.methods) - 1) / 2
        if is_numeric and len(values) > 2:
            # Methods that agree would hide each other, so each is moved a hair's breadth.
            ends, nudge = np.array([min(values), max(values)]), 0.012 * order
            x = table["x"] + nudge * np.ptp(ends)
            if key == "n":
                x = table["x"] * (ends[1] / ends[0]) ** nudge
            self._plot(axes, table.assign(x=x).sort_values("x"), "x", "value", markersize=6)
            if key == "n":
                size_axis(axes, sorted(values))
        else:
            names = levels_of(values)
            places = [names.index(key_text(value)) for value in table["x"]]
            x = places + order * min(0.7 / len(self.methods), 0.15)
            self.points(axes, table.assign(x=x))
            labels = [fitted(name, max(36 // len(names), 6)) if key else "" for name in names]
            axes.set_xticks(range(len(names)), labels)
            axes.set_xlim(-0.5, len(names) - 0.5)
        axes.vlines(x, table["low"], table["high"], color=table["method"].map(self.palette), lw=1.2)
        axes.set_xlabel(key.removeprefix("model."))

    def points(self, axes: Axes, table: pd.DataFrame, x: str = "x", y: str = "value") -> None:
        self._plot(axes, table, x, y, markersize=7 if len(table) < 200 else 3.5, ls="", zorder=3)

    def _plot(self, axes: Axes, table: pd.DataFrame, x: str, y: str, **looks: Any) -> None:
        for method in filter(set(table["method"]).__contains__, self.methods):
            own, colour = table[table["method"] == method], self.palette[method]
            axes.plot(own[x], own[y], color=colour, marker=self.markers[method], mew=0, **looks)

    def name_methods(self, axes: Axes, marker: str = "") -> None:
        """For the legend. A leading space puts them first, and shows a name that begins with _."""
        present = set(map(self.standings.method, self.standings.entries))
        for method in filter(present.__contains__, self.methods):
            shape = marker or self.markers[method]
            axes.plot([], [], shape, label=f" {method}", color=self.palette[method])

    def nominal(self, axes: Axes, name: str, upright: bool = False) -> None:
        """The line of a nominal coverage or rejection rate, in its tolerance band."""
        miss = 1 - self.analysis.cells[0].record.level
        shares = miss * np.array([1, *self.analysis.bands["coverage"]])
        ideal, low, high = 1 - shares if name == "coverage" else shares
        line, span = (axes.axvline, axes.axvspan) if upright else (axes.axhline, axes.axhspan)
        line(ideal, color=INK, lw=1, ls="--", zorder=1, label="nominal")
        band: dict[str, Any] = {"color": BAND, "lw": 0, "zorder": 0, "label": "tolerance"}
        span(low, high, **band)
