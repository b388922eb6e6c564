"""Generalised least squares at a given Δ, and the deviance with its derivatives by Δ.

Δ changes along *directions* Eⱼ: symmetric matrices, (R, m, q, q).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.reduction import Reduced
from simstudy.mixed.small import cross_sums, each_times, flat, paired_traces, times, traces


@dataclass(frozen=True)
class Regressed:
    """The last of k columns regressed on the others."""

    bread: Array  # (R, k, k): (XᵀV⁻¹X)⁻¹, with zeros in the place of y
    residual: Array  # (R, k): (−β, 1), which makes the residuals from [X y]
    squares: Array  # (R,) their sum
    log_det: Array  # (R,) of XᵀV⁻¹X


def regressed(products: Array, floor: float = 0.0) -> Regressed:
    """From cross-products (R, k, k). A column with less than `floor` left of it is passed over."""
    work, log_det = np.moveaxis(products, 0, -1).copy(), np.zeros(len(products))
    for j in range(len(work) - 1):
        pivot = np.where(work[j, j] > floor, work[j, j], np.inf)
        column = work[j] / pivot
        log_det += np.log(pivot)
        work -= column[:, None] * work[j].copy()
        work[:, j] = work[j] = column
        work[j, j] = -1 / pivot
    swept = np.negative(np.moveaxis(work, -1, 0), order="C")
    residual, squares = swept[:, -1].copy(), work[-1, -1].copy()
    residual[:, -1], swept[:, -1], swept[:, :, -1] = 1, 0, 0
    return Regressed(swept, residual, squares, log_det)


class Weighed:
    """Data sets at Δ = ΛΛᵀ, for a `factor` Λ of shape (R, q, q)."""

    def __init__(self, reduced: Reduced, factor: Array) -> None:
        self.reduced, self.factor = reduced, factor
        count, size, _, clusters = reduced.between.shape
        moved = each_times(reduced.between[:, :, :size], factor[..., None])
        variance = each_times(moved, moved.swapaxes(1, 2))  # of the reduced rows, less I
        self.whitened: Array = np.empty(reduced.between.shape)
        pivots = np.empty((count, size, clusters))
        for j in range(size):  # Cholesky's method, in every cluster at once
            row = reduced.between[:, j]
            for i in range(j):
                row = row - variance[:, j, i, None] * self.whitened[:, i]
            root = np.sqrt(np.add(variance[:, j, j], 1, out=pivots[:, j]))[:, None]
            np.divide(row, root, out=self.whitened[:, j])
            if j + 1 < size:
                variance[:, j + 1 :, j] = column = variance[:, j + 1 :, j] / root
                variance[:, j + 1 :, j + 1 :] -= column[:, :, None] * column[:, None]
        self.log_det = np.log(flat(pivots)).sum(axis=1)  # of V
        own = flat(self.whitened[:, :, size:].swapaxes(1, 2))
        self.products = reduced.within + own @ own.mT  # [X y]ᵀV⁻¹[X y]
        self.fit = regressed(self.products)

    @cached_property
    def _by_effect(self) -> tuple[Array, Array]:
        size = self.whitened.shape[1]
        effects = self.whitened[:, :, :size].swapaxes(1, 2)
        parts = self.whitened[:, :, :size], self.whitened[:, :, size:]
        return each_times(effects, parts[0]), each_times(effects, parts[1])

    @property
    def precisions(self) -> Array:
        """(R, q, q, G): each cluster's ZᵀV⁻¹Z."""
        return self._by_effect[0]

    @property
    def loadings(self) -> Array:
        """(R, q, k, G): each cluster's ZᵀV⁻¹[X y]."""
        return self._by_effect[1]

    def quadratic(self, middle: Array) -> Array:
        """(R, q, q, G): the loadings on both sides of (R, k, k)."""
        left = times(middle[:, None], self.loadings)
        return np.asarray(np.einsum("rakg,rbkg->rabg", left, self.loadings))

    def falls(self, directions: Array) -> Array:
        """(R, m, k, k): how fast `products` falls along each direction."""
        count, size, width, _ = self.loadings.shape
        sums = cross_sums(self.loadings, self.loadings).swapaxes(2, 3).reshape(count, size**2, -1)
        return times(flat(directions), sums).reshape(count, -1, width, width)

    def df(self, restricted: bool) -> Array:
        return np.asarray(self.reduced.rows - (self.products.shape[1] - 1 if restricted else 0))

    def log_dets(self, restricted: bool) -> Array:
        """The part of the deviance that only grows with Δ."""
        return np.asarray(self.log_det + self.fit.log_det if restricted else self.log_det)

    def best_precision(self, restricted: bool) -> Array:
        return np.asarray(self.df(restricted) / self.fit.squares)

    def deviance(self, restricted: bool, precision: Array | None) -> Array:
        """Up to a constant, at the `precision` 1/σ² or else at the best one."""
        df = self.df(restricted)
        return np.asarray(self.log_dets(restricted) + misfit(self.fit.squares, df, precision))

    def slopes(self, directions: Array, restricted: bool, precision: Array) -> "Slopes":
        """At a fixed precision, with the best coefficients for each Δ."""
        bread, residual = self.fit.bread, self.fit.residual
        outer = (precision[:, None] * residual)[:, :, None] * residual[:, None]
        middle = outer + bread if restricted else outer
        pulls = self.quadratic(middle)
        gaps, falls = self.precisions - pulls, self.falls(directions)
        hessian = paired_traces(directions, self.precisions, pulls - gaps)
        hessian -= _turned(falls, middle + outer, bread)
        squares = -np.vecdot(flat(falls), flat(outer)[:, None]) / precision[:, None]
        return Slopes(gaps.sum(axis=-1), hessian, squares, falls)

    def information(self, directions: Array, restricted: bool) -> Array:
        """(R, 1 + m, 1 + m): the expected information on log σ², and then along the directions."""
        count, size = directions.shape[:2]
        precisions, bread = self.precisions, self.fit.bread
        taken = self.quadratic(bread) if restricted else 0
        doubled = np.empty((count, size + 1, size + 1))
        doubled[:, 0, 0] = self.df(restricted)
        doubled[:, 0, 1:] = doubled[:, 1:, 0] = traces(directions, (precisions - taken).sum(-1))
        doubled[:, 1:, 1:] = paired_traces(directions, precisions, precisions - 2 * taken)
        if restricted:
            doubled[:, 1:, 1:] += _turned(self.falls(directions), bread, bread)
        return doubled / 2


@dataclass(frozen=True)
class Slopes:
    by_entry: Array  # (R, q, q) of the deviance, by each entry of Δ
    hessian: Array  # (R, m, m) of the deviance, along the directions
    of_squares: Array  # (R, m) of the residual sum of squares
    falls: Array


def misfit(squares: Array, df: Array, precision: Array | None) -> Array:
    """The part of the deviance that holds σ²."""
    if precision is None:
        return np.asarray(df * (1 + np.log(squares / df)))
    return np.asarray(precision * squares - df * np.log(precision))


def _turned(falls: Array, first: Array, second: Array) -> Array:
    """(R, m, m): tr(first·Pⱼ·second·Pₖ)."""
    return times(flat(times(first[:, None], falls)), flat(times(falls, second[:, None])).mT)
