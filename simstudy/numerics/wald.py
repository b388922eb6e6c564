"""Inference from an estimate and its standard error: by z or, with degrees of freedom, by t."""

from typing import Any

import numpy as np
from scipy import special

from simstudy.arrays import Array
from simstudy.native.loops import Size, compiled
from simstudy.numerics.linalg import FLAT, copy_matrix, in_rows, invert
from simstudy.numerics.student import quantile, two_tails

Numbers = Array | float
Limits = tuple[Array, Array, Array]  # low, high and the two-sided p-value


def alpha_of(level: float) -> float:
    """The size of the tests that go with intervals at `level`: 0.05, not 0.05000000000000004."""
    return round(1 - level, 12)


def critical_value(level: float, df: Numbers | None = None) -> Any:
    share = (1 + level) / 2
    return special.ndtri(share) if df is None else quantile(share, df)


def wald_interval(
    estimate: Array, se: Array, level: float, df: Numbers | None = None
) -> tuple[Array, Array]:
    reach = critical_value(level, df) * se
    return estimate - reach, estimate + reach


def wald_p_value(estimate: Array, se: Array, null: Numbers, df: Numbers | None = None) -> Array:
    """Two-sided."""
    with np.errstate(divide="ignore", invalid="ignore"):
        below = -np.abs(estimate - null) / se
    return np.asarray(2 * special.ndtr(below) if df is None else two_tails(below, df))


def wald_limits(
    estimate: Array, se: Array, level: float, null: Numbers, df: Numbers | None = None
) -> Limits:
    if np.isnan(null).all():  # as in most studies
        return *wald_interval(estimate, se, level, df), np.full(np.shape(estimate), np.nan)
    return *wald_interval(estimate, se, level, df), wald_p_value(estimate, se, null, df)


def f_power(size: int, df: int, centrality: float, level: float, factor: float = 1) -> float:
    """Of the F test of `size` terms, or the t test of one, with SEs `factor` times too large."""
    critical = factor**2 * special.fdtri(size, df, level)
    # SciPy errs where the noncentrality is all but 0, and gives NaN for a chance that underflows.
    accepted = special.ncfdtr(size, df, max(round(centrality, 12), 0), float(critical))
    return 1 - float(np.nan_to_num(accepted))


def wald_statistic(error: Array, covariance: Array) -> Array:
    """(R,) from (R, p) and (R, p, p). NaN where the covariance is missing or singular."""
    statistic = np.empty(len(error))
    covariance = np.broadcast_to(in_rows(covariance), (*error.shape, error.shape[1]))
    _eliminate(Size(error.shape[1] + 1), in_rows(error), covariance, statistic)
    return statistic


@compiled
def _eliminate(size: int, error: Array, covariance: Array, statistic: Array) -> None:
    """An inverse would lose twice as many digits to a covariate far from 0."""
    bordered, work, pivots = np.empty((size, size)), np.empty((2, size)), np.empty(size)
    for r in range(len(error)):
        copy_matrix(size - 1, 1.0, covariance[r], bordered)
        for j in range(size):
            bordered[j, size - 1] = bordered[size - 1, j] = error[r, j] if j < size - 1 else 0.0
        invert(bordered, FLAT, pivots, work)
        statistic[r] = abs(pivots[size - 1])
        for j in range(size - 1):
            if not (covariance[r, j, j] > 0 and pivots[j] > FLAT * covariance[r, j, j]):
                statistic[r] = np.nan
