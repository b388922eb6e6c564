"""Each parameter's profile log-likelihood, beside the parabola that Wald's interval assumes."""

import numpy as np
from matplotlib.axes import Axes

from simstudy.analysis.wording import short
from simstudy.realdata.examination import Examination, as_in_a_worker
from simstudy.report.figures.style import BLUE, GREEN, GREY, ORANGE, Plate, fitted, grid, legend

MOST_PANELS = 12
POINTS = 40
DEPTH = 2.3  # of the picture, in heights of the cut-off


def draw(found: Examination) -> Plate | None:
    names = list(found.profiles)[:MOST_PANELS]
    if not names:
        return None
    meanings = found.meanings
    figure, panels = grid(len(names), 2 if len(names) == 4 else min(len(names), 3))
    for j, (name, axes) in enumerate(zip(names, panels, strict=True)):
        _panel(axes, found, j)
        axes.set_xlabel(fitted(f"{name} ({meanings[name]})" if name in meanings else name, 34))
    figure.supylabel("Relative log-likelihood", fontsize="medium")
    legend(figure)
    return Plate("fit-profiles", "Profile likelihoods", "", figure)


def _panel(axes: Axes, found: Examination, j: int) -> None:
    space, cut = found.likelihood.space, -(found.z**2) / 2
    interval, estimate, se = found.profiles[space.names[j]], found.estimate[j], found.se[j]
    target = [] if found.target is None else [found.target[j]]
    marks = np.array([interval.low, interval.high, estimate, *target])
    marks = np.r_[marks, estimate + found.z * se * np.array([-1, 1])]
    if np.isinf(marks).any():  # show that the profile levels off
        marks = np.r_[marks, estimate + 4 * se * np.sign(marks[np.isinf(marks)])]
    marks = marks[np.isfinite(marks)]
    margin = 0.22 * (np.ptp(marks) or abs(estimate) or 1)
    low, high = marks.min() - margin, marks.max() + margin
    count = POINTS * (5 if space.size == 1 else 1)  # with nothing to maximise, detail is cheap
    places = np.linspace(max(low, space.low[j]), min(high, space.high[j]), count)
    places[[0, -1]] += 1e-6 * (high - low) * np.array([1, -1])  # an edge itself can't be held
    values = np.unique(np.r_[places, marks[(places[0] < marks) & (marks < places[-1])]])
    assert found.maxima is not None
    with as_in_a_worker():
        deviances = found.maxima.profiles.curve(0, j, found.z, values)
    axes.plot(values, -deviances / 2, color=BLUE, label="profile")
    top = max(0, -np.fmin.reduce(deviances) / 2)
    if se > 0:
        at = np.linspace(low, high, 200)
        axes.plot(at, -(((at - estimate) / se) ** 2) / 2, "--", color=ORANGE, label="Wald")
    level = f"{short(100 * found.cell.level)}% cut-off"
    axes.axhline(cut, color=GREY, lw=1, label=level)
    limits = [end for end in (interval.low, interval.high) if space.low[j] < end < space.high[j]]
    axes.plot(limits, [cut] * len(limits), "o", ms=5, color=BLUE)
    for value in target:
        axes.axvline(value, color=GREEN, lw=1.2, label="target")
    axes.set(xlim=(low, high), ylim=(DEPTH * cut, min(top, -cut) - 0.1 * cut))
