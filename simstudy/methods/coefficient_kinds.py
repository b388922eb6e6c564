"""The kinds of inference of `ols` and `cox`. Each serves studies, `fit` and `replay`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy.special import chdtrc, fdtrc

from simstudy.arrays import Array, Named
from simstudy.estimators.least_squares import LeastSquares
from simstudy.estimators.partial_likelihood import PartialMaximum, partial_maximum
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of
from simstudy.formulas.cluster_robust import Leverages, Robust, assembled, from_shifts, jackknifed
from simstudy.formulas.clusters import Clusters
from simstudy.numerics.crossing import limits
from simstudy.numerics.linalg import diagonal, product, transposed
from simstudy.numerics.wald import Limits, critical_value, wald_limits, wald_statistic


class Kind(Protocol):
    """`places` are those of some coefficients, and `nulls` the values to test them against."""

    def single(self, solution: Any, places: Sequence[int], nulls: Array, level: float) -> Limits:
        """Low, high and p-value, each (R, k)."""

    def joint(self, solution: Any, places: Sequence[int], nulls: Array) -> Array:
        """(R,) p-values."""


@dataclass(frozen=True)
class ByCovariance:
    """t and F, or without degrees of freedom z and χ², from some covariance of contrasts."""

    covariance: Callable[[Any, Array], Array]

    def single(
        self, solution: Solution, places: Sequence[int], nulls: Array, level: float
    ) -> Limits:
        if self.covariance is Solution.covariance:
            se = solution.se[:, places]
        else:
            se = np.sqrt(diagonal(self.covariance(solution, solution.coefficients[:, places])))
        estimate = solution.estimate[:, places]
        df = None if solution.df is None else solution.df[:, None]
        return wald_limits(estimate, se, level, nulls, df)

    def joint(self, solution: Solution, places: Sequence[int], nulls: Array) -> Array:
        contrasts, error = _orthonormal(solution, places, nulls)
        statistic = wald_statistic(error, self.covariance(solution, contrasts))
        if solution.df is None:
            return np.asarray(chdtrc(len(places), statistic))
        return np.asarray(fdtrc(len(places), solution.df, statistic / len(places)))


@dataclass(frozen=True)
class ByRestriction:
    """From a χ² statistic at the maximum where the coefficients are held."""

    statistic: int  # its place in `PartialMaximum.restricted`

    def single(
        self, solution: PartialMaximum, places: Sequence[int], nulls: Array, level: float
    ) -> Limits:
        rows, own = np.nonzero(solution.has_estimate[:, places])
        terms = np.array(places)[own]
        contrasts, estimate = solution.coefficients[rows, terms], solution.estimate[rows, terms]

        def statistic(problems: Array, values: Array) -> Array:
            held = solution.restricted(rows[problems], contrasts[problems, None], values[:, None])
            return held[self.statistic]

        def root(tracks: Array, values: Array) -> Array:
            problems = tracks % len(rows)
            size = np.sqrt(statistic(problems, values))
            return np.asarray(np.copysign(size, values - estimate[problems]))

        low, high, p_value = np.full((3, len(solution.status), len(places)), np.nan)
        if len(rows):
            # Where the top is nearly level, Wald's limit is too far out to be a first try.
            se = np.minimum(solution.se[rows, terms], 100 * np.linalg.norm(contrasts, axis=1))
            low[rows, own], high[rows, own] = limits(root, estimate, se, critical_value(level))
            p_value[rows, own] = chdtrc(1, statistic(np.arange(len(rows)), nulls[own]))
        return low, high, p_value

    def joint(self, solution: PartialMaximum, places: Sequence[int], nulls: Array) -> Array:
        p_value = np.full(len(solution.status), np.nan)
        if len(rows := np.flatnonzero(solution.has_estimate[:, places].all(axis=1))):
            held = solution.restricted(rows, solution.coefficients[rows][:, places], nulls)
            p_value[rows] = chdtrc(len(places), held[self.statistic])
        return p_value


@dataclass(frozen=True)
class ByClusters:
    """From a cluster-robust covariance of contrasts, with its degrees of freedom."""

    part: Callable[[Any, Array, Array | slice, Clusters], Robust]

    def single(
        self, solution: Solution, places: Sequence[int], nulls: Array, level: float
    ) -> Limits:
        robust = self._robust(solution, solution.coefficients[:, places])
        return robust.limits(solution.estimate[:, places], nulls, level)

    def joint(self, solution: Solution, places: Sequence[int], nulls: Array) -> Array:
        contrasts, error = _orthonormal(solution, places, nulls)
        return self._robust(solution, contrasts).p_value(error)

    def _robust(self, solution: Solution, contrasts: Array) -> Robust:
        part = partial(self.part, solution, contrasts)
        return assembled(solution.data.cluster, contrasts.shape[1], part)


def _orthonormal(solution: Solution, places: Sequence[int], nulls: Array) -> tuple[Array, Array]:
    """The same hypothesis as contrasts and their errors, as x and x² may be all but collinear."""
    same = basis_of(solution.coefficients[:, places])
    error = product((solution.estimate[:, places] - nulls)[:, None], transposed(same.transform))
    return same.vectors, error[:, 0]


def _cr0(solution: Solution, contrasts: Array, rows: Array | slice, clusters: Clusters) -> Robust:
    return from_shifts(clusters.sums(solution.influence(contrasts)[rows]), 0)


def _cr1(solution: Solution, contrasts: Array, rows: Array | slice, clusters: Clusters) -> Robust:
    factor = 1.0
    if solution.df is not None:
        factor = ((solution.df + solution.basis.rank - 1) / solution.df)[rows]
    return from_shifts(clusters.sums(solution.influence(contrasts)[rows]), 1, factor)


def _cr2(solution: Solution, contrasts: Array, rows: Array | slice, clusters: Clusters) -> Robust:
    leverages = Leverages(solution.basis.vectors[rows], clusters, contrasts[rows])
    return leverages.bell_mccaffrey(clusters.sums(solution.scores[rows]))


def _cr3(solution: Solution, contrasts: Array, rows: Array | slice, clusters: Clusters) -> Robust:
    leverages = Leverages(solution.basis.vectors[rows], clusters, contrasts[rows])
    return from_shifts(leverages.shifts(clusters.sums(solution.scores[rows]), 1), -1)


class Jackknife:
    """Least squares knows what each cluster does to it. Cox's is fitted again without each."""

    def single(
        self, solution: Solution, places: Sequence[int], nulls: Array, level: float
    ) -> Limits:
        if isinstance(solution, LeastSquares):
            return ByClusters(_cr3).single(solution, places, nulls, level)
        return self._refitted(solution, places).limits(solution.estimate[:, places], nulls, level)

    def joint(self, solution: Solution, places: Sequence[int], nulls: Array) -> Array:
        if isinstance(solution, LeastSquares):
            return ByClusters(_cr3).joint(solution, places, nulls)
        return self._refitted(solution, places).p_value(solution.estimate[:, places] - nulls)

    def _refitted(self, solution: Solution, places: Sequence[int]) -> Robust:
        def refit(rest: Named) -> Array:
            return partial_maximum(rest, solution.names).fits.estimate[:, places]

        return jackknifed(solution.data, solution.estimate[:, places], refit)


def _hc1(solution: LeastSquares, contrasts: Array) -> Array:
    assert solution.df is not None
    inflation = (solution.df + solution.basis.rank) / solution.df
    return np.asarray(solution.robust(contrasts, 0) * inflation[:, None, None])


KINDS: Mapping[str, Kind] = {
    "wald": ByCovariance(Solution.covariance),
    "sandwich": ByCovariance(Solution.sandwich),
    "hc0": ByCovariance(lambda solution, contrasts: solution.robust(contrasts, 0)),
    "hc1": ByCovariance(_hc1),
    "hc2": ByCovariance(lambda solution, contrasts: solution.robust(contrasts, 1)),
    "hc3": ByCovariance(lambda solution, contrasts: solution.robust(contrasts, 2)),
    "cr0": ByClusters(_cr0),
    "cr1": ByClusters(_cr1),
    "cr2": ByClusters(_cr2),
    "cr3": Jackknife(),
    "profile": ByRestriction(0),
    "score": ByRestriction(1),
}
