"""Generalised least squares at a given Δ, and the deviance with its derivatives by Δ.

Δ changes along *directions* Eⱼ: symmetric matrices, (R, m, q, q).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.fusing import ByCluster, fused, over_clusters
from simstudy.mixed.reduction import Reduced
from simstudy.mixed.small import cross_sums, each_times, flat, paired_traces, times, traces
from simstudy.native.linking import CAN_COMPILE

F = TypeVar("F", bound=Callable[..., tuple[Any, ...]])

# The most columns k, by q, for which all the machine code takes no more than 2 s to make.
ONCE, IN_SEARCH = {1: 6, 2: 4}, {1: 10, 2: 6, 3: 4}


def fusable(function: F, most: Mapping[int, int] = ONCE) -> F:
    """Of a `Weighed`, arrays by data set and plain settings, to a tuple of arrays by data set."""

    @fused
    def at_once(between: ByCluster, within: Array, rows: Array, factor: Array, *rest: Any) -> Any:
        return function(Weighed(Reduced(between.array, within, rows), factor), *rest)

    @wraps(function)
    def call(weighed: "Weighed", *rest: Any) -> Any:
        size, width = weighed.factor.shape[1], weighed.whole.within.shape[1]
        if not (CAN_COMPILE and weighed.whole.recurs and width <= most.get(size, 0)):
            return function(weighed, *rest)
        own = ByCluster(weighed.whole.between), weighed.within, weighed.df(False), weighed.factor
        return at_once(weighed.places, *own, *rest)

    return call  # type: ignore[return-value]


class Regressed(NamedTuple):
    """The last of k columns regressed on the others."""

    products: Array  # (R, k, k): [X y]ᵀV⁻¹[X y]
    bread: Array  # (R, k, k): (XᵀV⁻¹X)⁻¹, with zeros in the place of y
    residual: Array  # (R, k): (−β, 1), which makes the residuals from [X y]
    squares: Array  # (R,) their sum
    log_det_x: Array  # (R,) of XᵀV⁻¹X
    log_det_v: Array


def regressed(products: Array, log_det_v: Any = 0, floor: float = 0.0) -> Regressed:
    """A column with less than `floor` left of it is passed over."""
    work, log_det = np.moveaxis(products, 0, -1).copy(), np.zeros(len(products))
    for j in range(len(work) - 1):
        pivot = np.where(work[j, j] > floor, work[j, j], np.inf)
        row, share = work[j].copy(), 1 / pivot
        log_det = log_det + np.log(pivot)
        work -= row[:, None] * row * share
        work[:, j] = work[j] = row * share
        work[j, j] = -share
    swept = -np.moveaxis(work, -1, 0).copy()
    residual, squares = swept[:, -1].copy(), work[-1, -1].copy()
    residual[:, -1], swept[:, -1], swept[:, :, -1] = 1, 0, 0
    return Regressed(products, swept, residual, squares, log_det, log_det_v)


@dataclass(frozen=True, eq=False)
class Weighed:
    """Data sets at Δ = ΛΛᵀ."""

    whole: Reduced
    factor: Array  # (R, q, q) Λ
    places: Array | None = None  # of the data sets in `whole`, unless they are all, in order

    def _own(self, array: Array) -> Array:
        return array if self.places is None else array.take(self.places, axis=0)

    @property
    def within(self) -> Array:
        return self._own(self.whole.within)

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """By Cholesky's method, in every cluster at once. Also each one's log det V."""
        between = self._own(self.whole.between)
        size = between.shape[1]
        moved = each_times(between[:, :, :size], self.factor[..., None])
        variance = each_times(moved, moved.swapaxes(1, 2))  # of the reduced rows, less I
        whitened, det = between.copy(), 1
        for j in range(size):
            for i in range(j):
                whitened[:, j] -= variance[:, j, i, None] * whitened[:, i]
            det = det * (pivot := variance[:, j, j] + 1)
            whitened[:, j] *= (share := 1 / np.sqrt(pivot)[:, None])
            if j + 1 < size:
                variance[:, j + 1 :, j] = column = variance[:, j + 1 :, j] * share
                variance[:, j + 1 :, j + 1 :] -= column[:, :, None] * column[:, None]
        return whitened, np.log(det)

    @property
    def whitened(self) -> Array:
        """(R, q, k, G): the reduced rows of [X y], with errors that are independent and alike."""
        return self._whitened[0][:, :, self.factor.shape[1] :]

    @cached_property
    def fit(self) -> Regressed:
        return Regressed(*self._regressed())

    @fusable
    def _regressed(self) -> Regressed:
        within = self.within
        for own in self.whitened.swapaxes(0, 1):
            within = within + cross_sums(own, own)
        return regressed(within, over_clusters(self._whitened[1]))

    @cached_property
    def _by_effect(self) -> Array:
        whitened = self._whitened[0]
        return each_times(whitened[:, :, : whitened.shape[1]].swapaxes(1, 2), whitened)

    @property
    def precisions(self) -> Array:
        """(R, q, q, G): each cluster's ZᵀV⁻¹Z."""
        return self._by_effect[:, :, : self.factor.shape[1]]

    @cached_property
    def loadings(self) -> Array:
        """(R, q, k, G): each cluster's ZᵀV⁻¹[X y]."""
        return self._by_effect[:, :, self.factor.shape[1] :].copy()

    def quadratic(self, middle: Array) -> Array:
        """(R, q, q, G): the loadings on both sides of (R, k, k)."""
        return each_times(times(middle[:, None], self.loadings), self.loadings.swapaxes(1, 2))

    def falls(self, directions: Array) -> Array:
        """(R, m, k, k): how fast the fit's `products` fall along each direction."""
        count, size, width, _ = self.loadings.shape
        sums = cross_sums(self.loadings, self.loadings).swapaxes(2, 3).reshape(count, size**2, -1)
        return times(flat(directions), sums).reshape(count, -1, width, width)

    def df(self, restricted: bool) -> Array:
        return self._own(self.whole.rows) - (self.whole.within.shape[1] - 1 if restricted else 0)

    def best_precision(self, restricted: bool) -> Array:
        return np.divide(self.df(restricted), self.fit.squares)

    def deviance(
        self, restricted: bool, precision: Array | None, squares: Array | None = None
    ) -> Array:
        """Up to a constant, at the `precision` 1/σ² or else at the best one."""
        fit, df = self.fit, self.df(restricted)
        squares = fit.squares if squares is None else squares
        log_dets = fit.log_det_v + fit.log_det_x if restricted else fit.log_det_v
        if precision is None:
            deviance: Array = log_dets + df * (1 + np.log(squares / df))
        else:
            deviance = log_dets + precision * squares - df * np.log(precision)
        return deviance

    def slopes(self, directions: Array, restricted: bool, precision: Array) -> "Slopes":
        """At a fixed precision, with the best coefficients for each Δ."""
        bread, residual = self.fit.bread, self.fit.residual
        errors = times(residual[:, None, None], self.loadings)
        pulls = errors * errors.swapaxes(1, 2) * precision[:, None, None, None]
        pulls = pulls + self.quadratic(bread) if restricted else pulls
        gaps, falls = self.precisions - pulls, self.falls(directions)
        hessian = paired_traces(directions, self.precisions, pulls - gaps)
        drifts = np.vecdot(falls, residual[:, None, None])  # of XᵀV⁻¹(y − Xβ)
        hessian = hessian - 2 * precision[:, None, None] * times(drifts, bread, drifts.mT)
        hessian = hessian - _turned(falls, bread) if restricted else hessian
        return Slopes(over_clusters(gaps), hessian, -np.vecdot(drifts, residual[:, None]), falls)

    @fusable
    def information(self, directions: Array) -> tuple[Array, Array]:
        """(R, 1 + m, 1 + m) on log σ² and along the directions: the full, and the restricted."""
        precisions, bread = self.precisions, self.fit.bread

        def halved(restricted: bool, along: Array, pairs: Array) -> Array:
            mixed = traces(directions, over_clusters(along))
            first = np.concatenate([self.df(restricted)[:, None], mixed], axis=1)
            whole: Array = np.concatenate([first[:, None], np.dstack([mixed, pairs])], axis=1) / 2
            return whole

        taken, pairs = self.quadratic(bread), paired_traces(directions, precisions, precisions)
        lost = 2 * paired_traces(directions, precisions, taken)
        lost = lost - _turned(self.falls(directions), bread)
        return halved(False, precisions, pairs), halved(True, precisions - taken, pairs - lost)


@dataclass(frozen=True)
class Slopes:
    by_entry: Array  # (R, q, q) of the deviance, by each entry of Δ
    hessian: Array  # (R, m, m) of the deviance, along the directions
    of_squares: Array  # (R, m) of the residual sum of squares
    falls: Array


def _turned(falls: Array, bread: Array) -> Array:
    """(R, m, m): tr(bread·Pⱼ·bread·Pₖ)."""
    turned = times(bread[:, None], falls)
    return times(flat(turned), flat(turned.mT).mT)
