"""Measures as lines along n, with their Monte Carlo bands."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.montecarlo import Measured
from simstudy.phrases import key_text
from simstudy.report.figures.panels import Track, left_out, tracks
from simstudy.report.figures.style import COLOURS, MARKERS, fitted

MOST_GROUPS = 6
DASHES = ("-", "--", "-.")


class Lines:
    """Tracks in groups that share a model and a parameter, and so a scale and a panel."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        every = tracks(analysis)
        groups = grouped(every, lambda t: (key_text(t.series.keys.get("model")), t.parameter))
        self._labels: list[str] = []
        self.groups = [kept for group in groups[:MOST_GROUPS] if (kept := self._coloured(group))]
        self.note = left_out(sum(map(len, self.groups)), len(every), "lines")
        self.sizes = sorted({c.n for group in self.groups for t in group for c in t.cells if c.n})

    def title(self, group: Sequence[Track]) -> str:
        model = self._analysis.label({"model": group[0].series.keys.get("model")})
        return fitted(f"{model}: {group[0].parameter}" if model else group[0].parameter, 28)

    def label(self, track: Track) -> str:
        keys = {name: value for name, value in track.series.keys.items() if name != "model"}
        return self._analysis.label(keys) or "simulated"

    def colour(self, track: Track) -> str:
        return str(COLOURS[self._look(track)[0]])

    def draw(
        self, axes: Axes, track: Track, x: Sequence[float], y: Sequence[Measured], variant: str = ""
    ) -> None:
        """A line with its band. A variant of the measure is dotted, with open markers."""
        value, low, high = np.array([(m.value, m.low, m.high) for m in y]).T
        if not np.isfinite(value).any():
            return
        colour, label, (_, shape, dashes) = self.colour(track), self.label(track), self._look(track)
        axes.plot(
            x,
            value,
            color=colour,
            marker=MARKERS[shape],
            markersize=6 if len(x) < 15 else 2.5,
            markerfacecolor="white" if variant else colour,
            linestyle=":" if variant else DASHES[dashes],
            label=f" {label}, {variant}" if variant else f" {label}",  # a leading _ would hide it
        )
        if len(x) > 1 and len(self._labels) <= 3:  # more bands would hide one another
            axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
        else:
            axes.vlines(x, low, high, color=colour)

    def _look(self, track: Track) -> tuple[int, int, int]:
        """Colour, marker and dashes. A setting keeps its colour, and an estimator its line."""
        settings, estimators = self._crossed
        if len(settings) > 1 and 1 < len(estimators) <= len(DASHES):
            which = estimators.index(track.series.keys["estimator"])
            return settings.index(self._setting(track)), which, which
        place = self._labels.index(self.label(track))
        return place, place, 0

    @cached_property
    def _crossed(self) -> tuple[list[str], list[str]]:
        drawn = [track for group in self.groups for track in group]
        estimators = (track.series.keys["estimator"] for track in drawn)
        return list(dict.fromkeys(map(self._setting, drawn))), list(dict.fromkeys(estimators))

    def _setting(self, track: Track) -> str:
        return self._analysis.label({**track.series.keys, "model": None, "estimator": None})

    def _coloured(self, group: Sequence[Track]) -> list[Track]:
        """The tracks for which a colour is left."""
        self._labels = list(dict.fromkeys([*self._labels, *map(self.label, group)]))[: len(COLOURS)]
        return [track for track in group if self.label(track) in self._labels]
