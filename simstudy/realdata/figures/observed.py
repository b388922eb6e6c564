"""The data beside the law that was fitted to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from simstudy.arrays import Array, Named, response, widest_like
from simstudy.generators.pilot import pilot
from simstudy.generators.streams import stream
from simstudy.numerics.domains import Interval
from simstudy.realdata.examination import Examination
from simstudy.realdata.regression.survival import kaplan_meier
from simstudy.realdata.sequel import fitted_scenario
from simstudy.report.figures.style import BLUE, ORANGE, Plate, fitted, grid, legend, thinned, view

Panel = Callable[[Axes], None]
DATA, FIT = "data", "fit"
DRAWS = 1 << 16
MOST_COLUMNS, MOST_POINTS, MOST_BARS = 5, 3000, 60


def draw(found: Examination) -> Plate:
    # An assumed model may ignore some of the arrays that were drawn.
    used = {name: vars(found.data)[name] for name in vars(pilot(found.cell.fitted, (1, 2)))}
    panels = _Picture(replace(found, data=Named(**used))).panels()
    figure, axes = grid(len(panels), 2 if len(panels) == 4 else min(len(panels), 3), 4.2, 3.2)
    for panel, own in zip(panels, axes, strict=True):
        panel(own)
    legend(figure)
    return Plate("fit-data", "The data and the fit", "", figure)


class _Picture:
    def __init__(self, found: Examination) -> None:
        self._found, self._columns = found, found.columns
        self._y = response(found.data)[0].astype(float)
        self._role = next(k for k, a in vars(found.data).items() if a is response(found.data))
        # Without its nuisance parameters a fit is no law for the data.
        has_law = not found.cell.fitted.model.offers("without_nuisance")
        self._theta = found.theta if has_law else None

    def panels(self) -> list[Panel]:
        others = {k: a[0] for k, a in vars(self._found.data).items() if k != self._role and a.size}
        if self._y.ndim > 1:
            return self._vector_panels()
        if list(others) == ["event"]:
            return [self._survival]
        covariates: list[Panel] = [
            partial(self._scatter, role, j)
            for role, array in others.items()
            for j in range(array[0].size * (role != "event"))
        ]
        if others:
            return [*covariates[:MOST_COLUMNS], self._cumulative]
        if (values := self._few_values()) is not None:
            return [partial(self._bars, values)]
        return [self._histogram, self._cumulative]

    def _vector_panels(self) -> list[Panel]:
        width = self._y[0].size
        margins: list[Panel] = [partial(self._cumulative, j=j) for j in range(width)]
        if width <= 1:
            return margins
        return [self._pairs] if self._theta is None else [self._pairs, *margins[:MOST_COLUMNS]]

    def _name(self, role: str, j: int = 0) -> str:
        default = role if vars(self._found.data)[role].ndim == 2 else f"{role}{j}"
        return fitted(self._columns[role][j] if role in self._columns else default, 36)

    def _draws(self, design: Named | None = None, count: int = 0) -> Array | None:
        """(count, n, …) responses from the fit: at a design or, by default, like the data."""
        if self._theta is None:
            return None
        scenario, rng = fitted_scenario(self._found, self._theta), stream("picture")
        if design is None:
            n = min(len(self._y), DRAWS) if scenario.design is None else len(self._y)
            is_like_data = scenario.design or not vars(self._found.data).get("x", np.empty(0)).size
            return response(scenario.sample(rng, (DRAWS // n + 1, n))) if is_like_data else None
        scenario = replace(scenario, design=design)
        return response(scenario.sample(rng, (count, len(next(iter(vars(design).values()))))))

    def _density(self, theta: Array, y: Array, **others: Array) -> Array:
        no_columns = np.empty((len(y), 0))  # as x is, in a regression without covariates
        arrays = dict.fromkeys(vars(self._found.data), no_columns) | {self._role: y} | others
        data = Named(**{name: array[None] for name, array in arrays.items()})
        return np.asarray(np.exp(self._found.likelihood.logpdf(data, theta[None])[0]))

    def _is_whole(self, draws: Array | None) -> bool:
        is_typed_so = response(self._found.data).dtype.kind != "f"
        return is_typed_so or (draws is not None and bool((draws % 1 == 0).all()))

    def _few_values(self) -> Array | None:
        """The whole numbers that the data and the fit cover, if each can have a bar."""
        if not self._is_whole(draws := self._draws()):
            return None
        likely = self._y if draws is None else np.quantile(draws.astype(float), [0.002, 0.998])
        ends = np.r_[self._y, likely]
        return np.arange(int(ends.min()), int(ends.max()) + 1) if np.ptp(ends) < MOST_BARS else None

    def _histogram(self, axes: Axes) -> None:
        y, theta, draws = self._y, self._theta, self._draws()
        is_whole = self._is_whole(draws)
        low, high = view(y)
        inside = y[(low <= y) & (y <= high)]
        values, counts = np.unique([] if draws is None or is_whole else draws, return_counts=True)
        atoms = values[counts > 0.002 * DRAWS]  # which have no density, and are left to the CDF
        spread = inside[~np.isin(inside, atoms)]
        if len(spread):
            edges = _edges(spread)
            heights = np.histogram(spread, edges)[0] / np.diff(edges) / len(y)
            axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.45, label=DATA)
            axes.set_ylim(0, 1.05 * heights.max())
        beyond = f" ({len(y) - len(inside):,} beyond the axes)" if len(inside) < len(y) else ""
        axes.set(xlim=(low, high), xlabel=self._name(self._role) + beyond)
        axes.set_ylabel("Density away from atoms" if len(atoms) else "Density")
        if theta is not None and draws is not None:
            support = self._found.likelihood.model.support or Interval(draws.min(), draws.max())
            at = np.linspace(max(low, support.low), min(high, support.high), 802)[1:-1]
            at = widest_like(np.unique(at.round()), draws) if is_whole else at
            density = self._density(theta, at)
            axes.plot(at, density, color=ORANGE, label=FIT)
            top = axes.get_ylim()[1]
            axes.set_ylim(0, np.clip(1.05 * np.nanmax(density, initial=0), top, 3 * top))

    def _bars(self, values: Array, axes: Axes) -> None:
        counts = np.bincount((self._y - values[0]).astype(int), minlength=len(values))
        axes.bar(values, counts, color=BLUE, alpha=0.45, label=DATA)
        if self._theta is not None:
            like = widest_like(values, response(self._found.data))
            expected = len(self._y) * self._density(self._theta, like)
            axes.plot(values, expected, "o", color=ORANGE, label=FIT)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.set(xlabel=self._name(self._role), ylabel="Count")

    def _cumulative(self, axes: Axes, j: int = 0) -> None:
        y, draws = self._y.reshape(len(self._y), -1)[:, j], self._draws()
        low, high = view(y)
        at = np.unique(np.r_[np.linspace(low, high, 400), np.quantile(y, np.linspace(0, 1, 400))])
        curves = [(y, BLUE, DATA)]
        if draws is not None:
            curves.append((draws.reshape(-1, self._y[0].size)[:, j], ORANGE, FIT))
        for values, colour, label in curves:
            shares = np.searchsorted(np.sort(values), at, "right") / len(values)
            axes.step(at, shares, where="post", color=colour, label=label)
        axes.set(xlim=(low, high), ylim=(-0.03, 1.03), ylabel="Share at or below")
        axes.set_xlabel(self._name(self._role, j))

    def _survival(self, axes: Axes) -> None:
        """Kaplan and Meier's estimate, beside what the fit gives a censored observation."""
        y, event = self._y, self._found.data.event[0]
        at, side = np.linspace(*view(y), 300), 1
        tail = None
        if self._theta is not None:
            tail = self._density(self._theta, at, event=np.zeros(len(at), event.dtype))
            known = tail[np.isfinite(tail)]
            side = -1 if len(known) and known[-1] > known[0] else 1  # censored from below
        times, left = kaplan_meier(side * y, event != 0)
        steps = side * np.r_[times[0], times], np.r_[1, left]
        axes.step(*steps, where="post", color=BLUE, label="data (Kaplan–Meier)")
        marks = np.unique(times.searchsorted(side * y[event == 0]))[:MOST_POINTS]
        if len(marks):
            axes.plot(side * times[marks], left[marks], "|", ms=9, color=BLUE, label="censored")
        if tail is not None:
            axes.plot(at, np.where(tail <= 1, tail, np.nan), color=ORANGE, label=FIT)
        axes.set(xlim=(at[0], at[-1]), ylim=(-0.03, 1.03), xlabel=self._name(self._role))
        axes.set_ylabel("Share above" if side > 0 else "Share below")

    def _scatter(self, role: str, j: int, axes: Axes) -> None:
        """The fit is drawn along one covariate, with the others at their medians."""
        found, y = self._found, self._y
        x = vars(found.data)[role][0].reshape(len(y), -1)[:, j]
        shown = thinned(len(y), MOST_POINTS, y)
        seen = vars(found.data).get("event", np.ones((1, len(y))))[0, shown] != 0
        for rows, mark, label in ((shown[seen], "o", DATA), (shown[~seen], "+", "censored")):
            if len(rows):
                axes.plot(x[rows], y[rows], mark, ms=4, alpha=0.6, color=BLUE, label=label)
        axes.set(xlabel=self._name(role, j), ylabel=self._name(self._role))
        design = None if self._theta is None else fitted_scenario(found, self._theta).design
        if design is None or role not in vars(design):
            return
        at = np.unique(x) if len(np.unique(x)) <= 12 else np.linspace(x.min(), x.max(), 15)
        along = {
            name: np.repeat(np.quantile(array, [0.5], axis=0, method="lower"), len(at), axis=0)
            for name, array in vars(design).items()
        }
        along[role].reshape(len(at), -1)[:, j] = at
        draws = self._draws(Named(**along), 20_000 // max(1, along[role][0].size // 5))
        assert draws is not None
        low, high = np.quantile(draws.astype(float), [0.05, 0.95], axis=0)
        axes.plot(at, draws.mean(axis=0), color=ORANGE, label=FIT)
        label = "its middle 90%"
        if sum(array[0].size for array in along.values()) > 1:
            label += ", others at their medians"
        axes.fill_between(at, low, high, color=ORANGE, alpha=0.15, lw=0, label=label)

    def _pairs(self, axes: Axes) -> None:
        pairs = self._y.reshape(len(self._y), -1)[:, :2]
        places, counts = np.unique(pairs, axis=0, return_counts=True)
        if len(places) <= 25 < len(pairs):
            axes.scatter(
                places[:, 0], places[:, 1], 900 * counts / counts.max(), color=BLUE, alpha=0.45
            )
            for place, count in zip(places, counts, strict=True):
                axes.text(place[0], place[1], f"{count:,}", ha="center", va="center")
            axes.margins(0.3)
        else:
            axes.plot(*pairs[:MOST_POINTS].T, "o", ms=4, alpha=0.6, color=BLUE, label=DATA)
        axes.set(xlabel=self._name(self._role, 0), ylabel=self._name(self._role, 1))


def _edges(values: Array) -> Array:
    """Bins of rounded data each hold equally many of its steps, or they would look jagged."""
    distinct = np.unique(values)
    if len(distinct) == 1:
        return np.array(view(distinct))
    step, span = np.diff(distinct).min(), np.ptp(distinct)
    middle = np.ptp(np.quantile(values, [0.25, 0.75])) or span
    bins = int(np.clip(max(2, 0.4 * span / middle) * len(values) ** 0.4, 5, MOST_BARS))
    if span / step > 20 * bins:
        return np.linspace(distinct[0], distinct[-1], bins + 1)
    width = step * max(1, round(span / bins / step))
    return np.asarray(
        distinct[0] - step / 2 + width * np.arange(np.ceil((span + step) / width) + 1)
    )
