"""The likelihood of one or two parameters as a whole, and the estimator's way up it."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import chdtri

from simstudy.arrays import Array
from simstudy.likelihood.starts import observation_scale, starts
from simstudy.report.figures.style import BLUE, GREEN, GREY, INK, ORANGE, Plate, grid, legend
from simstudy.single.examination import Examination, response

EVALUATIONS = 3e7  # of one observation's density, for a curve or a surface
MOST_PATHS = 30
WON, LOST = "the climb that won", "other climbs"


def draw(found: Examination) -> Plate | None:
    if found.message or not found.cell.estimator.maximises_likelihood:
        return None
    whole = {1: [_curve], 2: [_surface]}.get(found.likelihood.space.size, [])
    kinds: list[Callable[[Axes, Examination], None]] = [*whole, *[_progress] * bool(found.paths)]
    if not kinds:
        return None
    figure, panels = grid(len(kinds), len(kinds), 4.8, 3.8)
    for kind, axes in zip(kinds, panels, strict=True):
        kind(axes, found)
    legend(figure)
    return Plate("fit-likelihood", "The likelihood and the climbs", "", figure)


def _curve(axes: Axes, found: Examination) -> None:
    [at] = _grid_lines(found, 1500)
    y = response(found.data).ravel()
    if not found.likelihood.regular and len(y) <= len(at):  # peaks may sit on observations
        at = np.union1d(at, y[(at[0] <= y) & (y <= at[-1])])
    at = np.union1d(at, _landmarks(found)[:, 0])
    loglik = _loglik(found, at[:, None])
    axes.plot(at, np.where(np.isfinite(loglik), loglik, np.nan), color=INK, lw=1.2)
    _mark(axes, found, lambda theta: (theta[:, 0], _loglik(found, theta)))
    axes.set(xlabel=found.likelihood.space.names[0], ylabel="Log-likelihood")
    heights = _loglik(found, _landmarks(found))
    if np.isfinite(loglik).any() and np.isfinite(heights).any():
        top = loglik[np.isfinite(loglik)].max()
        depth = max(8, 1.3 * (top - heights[np.isfinite(heights)].min()))
        depth = min(depth, top - loglik[np.isfinite(loglik)].min()) or 1
        axes.set_ylim(top - 1.04 * depth, top + 0.06 * depth)
    axes.ticklabel_format(axis="y", useOffset=False)


def _surface(axes: Axes, found: Examination) -> None:
    across, up = _grid_lines(found, 90)
    points = np.stack(np.meshgrid(across, up), axis=-1)
    loglik = _loglik(found, points.reshape(-1, 2)).reshape(points.shape[:2])
    if np.isfinite(loglik).any():
        top = np.fmax(loglik[np.isfinite(loglik)].max(), found.loglik)
        fall = np.nan_to_num(top - loglik, nan=1e9, posinf=1e9, neginf=0)
        edge = chdtri(2, 1 - found.cell.level) / 2
        levels = np.r_[-1, edge * 2.0 ** np.arange(-2, 7)]
        shades = [(0.0, 0.45, 0.7, 0.55 * 0.72**index) for index in range(len(levels) - 1)]
        axes.contourf(across, up, fall, levels, colors=shades)
        if found.theta is not None and fall.min() < edge < fall.max():
            axes.contour(across, up, fall, [edge], colors=INK, linewidths=1)
            axes.plot([], [], color=INK, lw=1, label=f"{100 * found.cell.level:g}% region")
    _mark(axes, found, lambda theta: (theta[:, 0], theta[:, 1]))
    xlabel, ylabel = found.likelihood.space.names
    axes.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel=xlabel, ylabel=ylabel)


def _progress(axes: Axes, found: Examination) -> None:
    heights = np.concatenate([path.loglik for path in found.paths])
    top = found.loglik
    if found.theta is None:
        top = heights[np.isfinite(heights)].max(initial=-1e300)
    for index, path in list(enumerate(found.paths[:MOST_PATHS]))[::-1]:
        # A climb into a pole passes the maximum, and leaves the picture there.
        gap = np.where(path.loglik < top + 1e-6, np.maximum(top - path.loglik, 1e-10), np.nan)
        axes.plot(gap, ".-", lw=1.2, color=GREY if index else ORANGE, label=LOST if index else WON)
    axes.set(xlabel="Iterate", ylabel="Log-likelihood still to gain", yscale="log")
    ticks = range(-9, 19, 3)
    limits = axes.get_ylim()
    shown = [power for power in ticks if limits[0] <= 10.0**power <= limits[1]]
    axes.set_yticks([10.0**power for power in shown], [f"{10.0**power:g}" for power in shown])
    axes.minorticks_off()
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _mark(axes: Axes, found: Examination, placed: Callable[[Array], tuple[Array, Array]]) -> None:
    for index, path in list(enumerate(found.paths[:MOST_PATHS]))[::-1]:
        colour, label = (GREY, LOST) if index else (ORANGE, WON)
        line = ".-" if path.theta.shape[1] > 1 else "o"
        axes.plot(*placed(path.theta), line, lw=1.2, ms=5, color=colour, label=label, scalex=False)
    marks = (
        ([mode for mode, _ in found.other_modes], "D", 5, BLUE, "other maxima"),
        ([found.theta], "*", 11, INK, "estimate"),
        ([found.target], "X", 8, GREEN, "target"),
    )
    for points, shape, size, colour, label in marks:
        if len(points) and points[0] is not None:
            axes.plot(*placed(np.array(points)), shape, ms=size, color=colour, label=label)


def _landmarks(found: Examination) -> Array:
    """(m, p): the points that the picture must hold."""
    points = [found.theta, found.target, *(mode for mode, _ in found.other_modes)]
    points += [path.theta[0] for path in found.paths[:1]]
    known = [point for point in points if point is not None and np.isfinite(point).all()]
    if known:
        return np.array(known)
    return found.likelihood.space.constrain(starts(found.likelihood, found.data, 1)[0])


def _grid_lines(found: Examination, most: int) -> list[Array]:
    """For each parameter, evenly spaced values around the landmarks and the intervals."""
    space, points = found.likelihood.space, _landmarks(found)
    u = space.unconstrain(points[:1])
    scale = observation_scale(found.likelihood, found.data, u)
    scale = np.nan_to_num(scale, nan=1, posinf=1)
    if found.theta is not None:
        scale *= 3 / np.sqrt(found.cell.n)
    points = np.vstack([points, space.constrain(u - scale), space.constrain(u + scale)])
    values = sum(array.size for array in vars(found.data).values())
    count = int(np.clip((EVALUATIONS / values) ** (1 / space.size), 15, most))
    lines = []
    for j, name in enumerate(space.names):
        profile = found.profiles.get(name)
        marks = np.r_[points[:, j], [profile.low, profile.high] if profile else []]
        marks = marks[np.isfinite(marks)]
        margin = 0.3 * (np.ptp(marks) or abs(marks[0]) or 1)
        low, high = (
            max(marks.min() - margin, space.low[j]),
            min(marks.max() + margin, space.high[j]),
        )
        inset = 1e-6 * (high - low)
        lines.append(np.linspace(low + inset, high - inset, count))
    return lines


def _loglik(found: Examination, theta: Array) -> Array:
    return found.likelihood.loglik(found.data, theta, np.zeros(len(theta), int))
