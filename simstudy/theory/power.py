"""The power that the normal law predicts for a joint Wald test."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri, chndtr

from simstudy.arrays import Array
from simstudy.numerics.wald import f_power
from simstudy.theory.law import Law


def joint_power(
    law: Law, places: Sequence[int], nulls: Array, n: int, level: float, df: int | None
) -> float | None:
    """Under a wrong model the statistic is a weighted sum of χ², matched here by three moments.

    Otherwise it is a noncentral χ², or with `df` a noncentral F.
    """
    if law.covariance is None or law.model_covariance is None:
        return None
    block, gap = np.ix_(places, places), law.theta[list(places)] - nulls
    precision = np.linalg.inv(law.model_covariance[block])
    spread = precision @ law.covariance[block]
    # Each cumulant of the statistic, without its constant factor.
    powers = [np.linalg.matrix_power(spread, k) for k in range(4)]
    c1, c2, c3 = (
        np.trace(powers[k]) + k * n * gap @ powers[k - 1] @ precision @ gap for k in (1, 2, 3)
    )
    critical = chdtri(len(places), 1 - level)
    if np.allclose(spread, powers[0], atol=1e-6):
        size, centrality = len(places), max(c1 - np.trace(spread), 0)
        if df is None:
            return float(1 - chndtr(critical, size, centrality))
        return f_power(size, df, centrality, level)
    shape = c2**3 / c3**2
    return float(1 - chndtr(max(shape + (critical - c1) * c2 / c3, 0), shape, 0))
