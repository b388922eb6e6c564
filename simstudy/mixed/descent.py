"""Newton's method on the deviance, in coordinates that make the boundary an ordinary point.

Δ is ΛΛᵀ, so a variance of 0 or a correlation of ±1 is reached where Λ loses rank, with no
constraint in the way.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import IN_SEARCH, Weighed, fusable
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
    scales: bool = False  # whether φ₀² multiplies that precision

    def at(self, rows: Array, point: Array, contrasts: Array | None = None) -> tuple[Array, ...]:
        """The deviance, its gradient and its Hessian.

        With (R, c, k) `contrasts`, also (R, c, f): the slopes of the logarithms of their variances.
        """
        basis = self.basis[rows]
        weighed = Weighed(self.reduced, _factor(basis, point), rows)
        precision = None if self.precision is None else self.precision[rows]
        place = _in_search if contrasts is None else _at_bottom
        return place(weighed, basis, point, precision, contrasts, self.restricted, self.scales)

    def located(self, rows: Array, point: Array) -> tuple[Array, Array | None]:
        """Λ, and the precision unless that is the best one."""
        factor = _factor(self.basis[rows], point)
        if self.precision is None:
            return factor, None
        return factor, self.precision[rows] * (point[:, 0] ** 2 if self.scales else 1)


def _factor(basis: Array, point: Array) -> Array:
    return dot(np.moveaxis(basis, 1, -1), point[:, None, None])


def _place(
    weighed: Weighed,
    basis: Array,
    point: Array,
    given: Array | None,
    contrasts: Array | None,
    restricted: bool,
    scales: bool,
) -> tuple[Array, ...]:
    given = given * point[:, 0] ** 2 if scales else given
    precision = weighed.best_precision(restricted) if given is None else given
    half = times(basis, weighed.factor.mT[:, None])
    directions, df = half + half.mT, weighed.df(restricted)
    slopes = weighed.slopes(directions, restricted, precision)
    gradient = traces(directions, slopes.by_entry)
    bent = times(flat(basis), flat(times(slopes.by_entry[:, None], basis)).mT)
    hessian, pull = slopes.hessian + 2 * bent, precision[:, None] * slopes.of_squares
    of_scale = 0 * pull  # the slopes of log σ²
    if given is None:
        of_scale = pull / df[:, None]
        hessian -= pull[:, :, None] * of_scale[:, None]
    elif scales:
        rate, squares = 2 / point[:, 0], precision * weighed.fit.squares
        of_scale[:, 0] = -rate
        gradient[:, 0] += rate * (squares - df)
        hessian[:, 0] += rate[:, None] * pull
        hessian[:, :, 0] += rate[:, None] * pull
        hessian[:, 0, 0] += rate**2 * (squares + df) / 2
    found = weighed.deviance(restricted, given), gradient, hessian
    if contrasts is None:
        return found
    return *found, growth(contrasts, weighed.fit.bread, slopes.falls) + of_scale[:, None]


_in_search, _at_bottom = fusable(_place, IN_SEARCH), fusable(_place)


def growth(contrasts: Array, bread: Array, falls: Array) -> Array:
    """(R, c, m): the slopes of the logarithms of the contrasts' variances, at a fixed σ."""
    reach = times(contrasts, bread)
    rises = np.vecdot(times(reach[:, None], falls), reach[:, None]).mT
    slopes: Array = rises / np.vecdot(reach, contrasts)[:, :, None]
    return slopes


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
    (deviance, gradient, hessian), size = surface.at(rows, point), 1 + np.sqrt(dot(point, point))
    inverted, pivot = inverse(hessian)
    step = -dot(inverted, gradient[:, None])
    is_level = dot(hessian.diagonal(0, 1, 2), np.ones(point.shape)) * size**2 < LEVEL
    if len(bent := np.flatnonzero((pivot == 0) | is_level)):
        step[bent] = _off_a_saddle(gradient[bent], hessian[bent], size[bent])
    step *= np.minimum(1, 0.7 * size / np.sqrt(dot(step, step)))[:, None]
    curvature = dot(step, dot(hessian, step[:, None]))
    return Descent(rows, point, deviance, step, -dot(gradient, step) - curvature / 2)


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
