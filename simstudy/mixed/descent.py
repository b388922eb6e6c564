"""Newton's method on the deviance, in coordinates that make the boundary an ordinary point.

Δ is ΛΛᵀ, so a variance of 0 or a correlation of ±1 is reached where Λ loses rank, with no
constraint in the way.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Slopes, Weighed
from simstudy.mixed.reduction import Reduced
from simstudy.mixed.small import flat, symmetric_eigen, times, traces
from simstudy.numerics.driver import RUNNING, Batch, iterate
from simstudy.numerics.linalg import dot, inverse
from simstudy.records import Status

MOST_ITERATIONS = 200
LARGEST = 1e9  # of Λ, where the residuals are lost in rounding
LEVEL = 1e-9  # a curvature, in steps of the size of Λ


@dataclass(frozen=True)
class Surface:
    """The deviance over f coordinates φ, with Λ = Σ φⱼ·Bⱼ. Its arrays are by data set."""

    reduced: Reduced
    restricted: bool
    basis: Array  # (R, f, q, q)
    precision: Array | None = None  # (R,) 1/σ², if it isn't the best for each Δ
    scale: Literal["free", "given"] | None = None  # if so, φ₀² multiplies that precision
    squared: int = 0  # so many of the first coordinates enter Λ as squares, and so keep their sign

    def at(self, rows: Array, point: Array) -> "Place":
        entries = point.copy()
        entries[:, : self.squared] **= 2
        factor = times(entries[:, None], flat(self.basis[rows])).reshape(-1, *self.basis.shape[2:])
        return self.seen(Weighed(self.reduced.take(rows), factor), point, rows)

    def seen(self, weighed: Weighed, point: Array, rows: Array | slice = slice(None)) -> "Place":
        basis, factor = self.basis[rows], weighed.factor
        given = None if self.precision is None else self.precision[rows]
        given = given * point[:, 0] ** 2 if self.scale else given
        precision = weighed.best_precision(self.restricted) if given is None else given

        half = times(basis, factor.mT[:, None])
        directions = half + half.mT
        slopes = weighed.slopes(directions, self.restricted, precision)
        gradient = traces(directions, slopes.by_entry)
        bent = times(flat(basis), flat(times(slopes.by_entry[:, None], basis)).mT)
        hessian, df = slopes.hessian + 2 * bent, weighed.df(self.restricted)
        pull = precision[:, None] * slopes.of_squares
        if given is None:
            hessian -= pull[:, :, None] * (pull / df[:, None])[:, None]
        elif self.scale == "given":
            gradient[:, 0], hessian[:, 0], hessian[:, :, 0], hessian[:, 0, 0] = 0, 0, 0, 1
        elif self.scale == "free":
            scale, squares = point[:, 0], precision * weighed.fit.squares
            gradient[:, 0] += 2 * (squares - df) / scale
            hessian[:, 0] += 2 * pull / scale[:, None]
            hessian[:, :, 0] += 2 * pull / scale[:, None]
            hessian[:, 0, 0] += 2 * (squares + df) / scale**2
        for j in range(self.squared):
            hessian[:, j] *= 2 * point[:, j, None]
            hessian[:, :, j] *= 2 * point[:, j, None]
            hessian[:, j, j] += 2 * gradient[:, j]
            gradient[:, j] *= 2 * point[:, j]
        return Place(slopes, weighed.deviance(self.restricted, given), gradient, hessian)


@dataclass(frozen=True)
class Place:
    slopes: Slopes
    deviance: Array
    gradient: Array
    hessian: Array


@dataclass
class Descent(Batch):
    row: Array
    point: Array
    deviance: Array
    step: Array  # to be tried next
    gain: Array  # what that step promises


@dataclass
class Bottoms(Batch):
    point: Array
    deviance: Array
    status: Array
    iterations: Array


def descend(surface: Surface, rows: Array, start: Array, most: int = MOST_ITERATIONS) -> Bottoms:
    """One descent for each of `rows`. The last step is too small to need a look."""
    first = _planned(surface, rows, start)
    outcome = iterate(first, partial(_stepped, surface), _judged, most)
    end = outcome.state
    last = outcome.status == Status.CONVERGED
    point, deviance = end.point + end.step * last[:, None], end.deviance - end.gain * last
    return Bottoms(point, deviance, outcome.status, outcome.iterations)


def _planned(surface: Surface, rows: Array, point: Array) -> Descent:
    place, size = surface.at(rows, point), 1 + np.sqrt(dot(point, point))
    inverted, pivot = inverse(place.hessian)
    step = -dot(inverted, place.gradient[:, None])
    is_level = dot(place.hessian.diagonal(0, 1, 2), np.ones(point.shape)) * size**2 < LEVEL
    if len(bent := np.flatnonzero((pivot == 0) | is_level)):
        step[bent] = _off_a_saddle(place.gradient[bent], place.hessian[bent], size[bent])
    step *= np.minimum(1, 0.7 * size / np.sqrt(dot(step, step)))[:, None]
    curvature = dot(step, dot(place.hessian, step[:, None]))
    return Descent(rows, point, place.deviance, step, -dot(place.gradient, step) - curvature / 2)


def _off_a_saddle(gradient: Array, hessian: Array, size: Array) -> Array:
    """Downhill along each axis that curves down, even where it is level; not along a ridge."""
    curvatures, axes = symmetric_eigen(hessian)
    slopes, size = dot(axes.mT, gradient[:, None]), size[:, None]
    floor = LEVEL / size**2 + 1e-14 * np.abs(curvatures).max(axis=1, keepdims=True)
    lengths = np.where(np.abs(slopes) > floor * size, np.abs(slopes), 0)
    lengths = np.minimum(lengths / np.maximum(np.abs(curvatures), floor), size)
    least = np.minimum(size / 4, 1 / np.sqrt(np.abs(curvatures)))
    lengths = np.where(curvatures < -floor, np.maximum(lengths, least), lengths)
    return dot(axes, np.copysign(lengths, -slopes)[:, None])


def _stepped(surface: Surface, old: Descent) -> Descent:
    new = _planned(surface, old.row, old.point + old.step)
    rounding = 1e-14 * (np.abs(old.deviance) + surface.reduced.rows[old.row])
    if len(worse := np.flatnonzero(~(new.deviance + 0 * new.gain <= old.deviance + rounding))):
        shorter = old.take(worse)
        shorter.step, shorter.gain = shorter.step / 3, shorter.gain / 3
        new.put(worse, shorter)
    return new


def _judged(state: Descent) -> Array:
    size, stride = 1 + dot(state.point, state.point), dot(state.step, state.step)
    is_close = (state.gain < 1e-13) | ((state.gain < 1e-8) & (stride < 1e-9 * size))
    is_lost = ~np.isfinite(state.deviance + state.gain) | (size > LARGEST**2)
    return np.where(is_lost, Status.NO_MAXIMUM, np.where(is_close, Status.CONVERGED, RUNNING))
