"""The likelihood of one or two parameters as a whole, and the estimator's way up it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import chdtri

from simstudy.arrays import Array, Named, response
from simstudy.likelihood.maxima import SAME_HEIGHT
from simstudy.likelihood.starts import observation_scale, starts
from simstudy.realdata.examination import Examination
from simstudy.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    Plate,
    grid,
    legend,
    log_ticks,
    view,
)

EVALUATIONS = 3e7  # of one observation's density, for a curve or a surface
MOST_PATHS = 30
FIRST_ITERATES, FARTHEST_START = 3, 50  # the latter in log-likelihood


def draw(found: Examination) -> Plate | None:
    if found.message or not found.cell.estimator.maximises_likelihood:
        return None
    kinds = {1: [_curve], 2: [_surface]}.get(found.likelihood.space.size, [])
    if found.paths:
        kinds.append(_progress)
    is_as_profile = kinds == [_curve] and found.profiles and found.likelihood.regular
    if not kinds or is_as_profile:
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
    axes.set_xlim(view(at))
    heights = _loglik(found, _landmarks(found))
    if found.likelihood.smooth and np.isfinite(loglik).any() and np.isfinite(heights).any():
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
    """Towards a maximum the gap left shows the rate of convergence. Without one there is no gap."""
    for path, style in _styled(found):
        heights = path.loglik
        if found.theta is not None:  # a climb into a pole passes the maximum, and leaves there
            gap = found.loglik - heights
            heights = np.where(gap > -SAME_HEIGHT, np.maximum(gap, 1e-10), np.nan)
        axes.plot(heights, ".-", **style)
    axes.set(xlabel="Iterate", ylabel="Log-likelihood")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if found.theta is not None:
        axes.set(ylabel="Log-likelihood still to gain", yscale="log")
        axes.set_ylim(3e-11, max(axes.get_ylim()[1], 3))
        log_ticks(axes.yaxis, *axes.get_ylim())


def _styled(found: Examination) -> Iterator[tuple[Named, dict[str, Any]]]:
    """The climb reported comes last, to lie on top."""
    for path in found.paths[1:MOST_PATHS]:
        yield path, {"color": GREY, "lw": 1.2, "label": "other climbs"}
    for path in found.paths[:1]:
        yield path, {"color": ORANGE, "lw": 1.2, "label": "the climb reported"}


def _mark(axes: Axes, found: Examination, placed: Callable[[Array], tuple[Array, Array]]) -> None:
    for path, style in _styled(found):
        axes.plot(*placed(path.theta), ".-" if path.theta.shape[1] > 1 else "o", ms=5, **style)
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
    for path in found.paths[:1]:  # a start far below the top would flatten the picture
        is_near = ~(path.loglik < found.loglik - FARTHEST_START)
        points += list(path.theta[is_near][:FIRST_ITERATES])
    known = [point for point in points if point is not None and np.isfinite(point).all()]
    if known:
        return np.array(known)
    return found.likelihood.space.constrain(starts(found.likelihood, found.data, 1)[0])


def _grid_lines(found: Examination, most: int) -> list[Array]:
    """For each parameter, evenly spaced values around the landmarks and the intervals."""
    space, points = found.likelihood.space, _landmarks(found)
    limits = np.array([(profile.low, profile.high) for profile in found.profiles.values()]).T
    if not found.likelihood.smooth and np.isfinite(space.high - space.low).all():
        limits = np.array([space.low, space.high])
    points = np.vstack([points, *limits])
    if not (limits.size and np.isfinite(limits).all()):
        u = space.unconstrain(points[:1])
        scale = observation_scale(found.likelihood, found.data, u)
        if not found.likelihood.fixed_support:  # at a cliff, differences tell no scale
            scale = np.where(space.bounded, 0.5, response(found.data).std())
        scale = np.nan_to_num(scale, nan=1, posinf=1)
        scale *= 1 if found.theta is None else 2 / np.sqrt(found.cell.n)
        points = np.vstack([points, space.constrain(u - scale), space.constrain(u + scale)])
    values = sum(array.size for array in vars(found.data).values())
    count = int(np.clip((EVALUATIONS / values) ** (1 / space.size), 15, most))
    lines = []
    for j, column in enumerate(points.T):
        marks = column[np.isfinite(column)]
        margin = 0.4 * (np.ptp(marks) or abs(marks[0]) or 1)
        low, high = (
            max(marks.min() - margin, space.low[j]),
            min(marks.max() + margin, space.high[j]),
        )
        inset = 1e-6 * (high - low)
        lines.append(np.linspace(low + inset, high - inset, count))
    return lines


def _loglik(found: Examination, theta: Array) -> Array:
    """−∞ outside the space, as where the elements of a simplex add up to over 1."""
    space = found.likelihood.space
    loglik = found.likelihood.loglik(found.data, theta, np.zeros(len(theta), int))
    inside = np.isclose(space.constrain(space.unconstrain(theta)), theta).all(axis=1)
    return np.where(inside, loglik, -np.inf)
