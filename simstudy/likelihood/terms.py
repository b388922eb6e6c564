"""Each observation's log density, with its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array


@dataclass(frozen=True)
class Terms:
    """The derivatives are by m predictors, each of which is linear in the p parameters.

    A regression has few, however many coefficients it has. Observations run along the last axis.
    """

    value: Array  # (R, n)
    by: Sequence[Array]  # (R, m, n), (R, m, m, n), … up to the order asked for
    design: Array | None = None  # (R, m, p, n); None if the predictors are the parameters

    def by_theta(self, order: int) -> Array:
        """(R, p, …, p, n): the derivatives of this order by the parameters."""
        found = self.by[order - 1]
        if self.design is not None:
            for _ in range(order):
                found = np.einsum("ra...n,rajn->r...jn", found, self.design)
        return found
