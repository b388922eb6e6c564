"""The kinds of inference of `ols` and `cox`. Each serves studies, `fit` and `replay`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import chdtrc, fdtrc

from simstudy.arrays import Array
from simstudy.estimators.least_squares import LeastSquares
from simstudy.estimators.partial_likelihood import PartialMaximum
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of
from simstudy.numerics.crossing import limits
from simstudy.numerics.linalg import diagonal, product, transposed
from simstudy.numerics.wald import critical_value, wald_interval, wald_p_value, wald_statistic


class Kind(Protocol):
    """`places` are those of some coefficients, and `nulls` the values to test them against."""

    def single(
        self, solution: Any, places: Sequence[int], nulls: Array, level: float
    ) -> tuple[Array, Array, Array]:
        """Low, high and p-value, each (R, k)."""

    def joint(self, solution: Any, places: Sequence[int], nulls: Array) -> Array:
        """(R,) p-values."""


@dataclass(frozen=True)
class ByCovariance:
    """t and F, or without degrees of freedom z and χ², from some covariance of contrasts."""

    covariance: Callable[[Any, Array], Array]

    def single(
        self, solution: Solution, places: Sequence[int], nulls: Array, level: float
    ) -> tuple[Array, Array, Array]:
        se = np.sqrt(diagonal(self.covariance(solution, solution.coefficients[:, places])))
        estimate = solution.estimate[:, places]
        df = None if solution.df is None else solution.df[:, None]
        return *wald_interval(estimate, se, level, df), wald_p_value(estimate, se, nulls, df)

    def joint(self, solution: Solution, places: Sequence[int], nulls: Array) -> Array:
        # The same hypothesis in orthonormal form, since x and x² may be all but collinear.
        same = basis_of(solution.coefficients[:, places])
        error = product((solution.estimate[:, places] - nulls)[:, None], transposed(same.transform))
        statistic = wald_statistic(error[:, 0], self.covariance(solution, same.vectors))
        if solution.df is None:
            return np.asarray(chdtrc(len(places), statistic))
        return np.asarray(fdtrc(len(places), solution.df, statistic / len(places)))


@dataclass(frozen=True)
class ByRestriction:
    """From a χ² statistic at the maximum where the coefficients are held."""

    statistic: int  # its place in `PartialMaximum.restricted`

    def single(
        self, solution: PartialMaximum, places: Sequence[int], nulls: Array, level: float
    ) -> tuple[Array, Array, Array]:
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
            se = solution.se[rows, terms]
            low[rows, own], high[rows, own] = limits(root, estimate, se, critical_value(level))
            p_value[rows, own] = chdtrc(1, statistic(np.arange(len(rows)), nulls[own]))
        return low, high, p_value

    def joint(self, solution: PartialMaximum, places: Sequence[int], nulls: Array) -> Array:
        p_value = np.full(len(solution.status), np.nan)
        if len(rows := np.flatnonzero(solution.has_estimate[:, places].all(axis=1))):
            held = solution.restricted(rows, solution.coefficients[rows][:, places], nulls)
            p_value[rows] = chdtrc(len(places), held[self.statistic])
        return p_value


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
    "profile": ByRestriction(0),
    "score": ByRestriction(1),
}
