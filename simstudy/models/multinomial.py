"""Cell j has probability p[j]. The MLE is the cells' shares, and I⁻¹ = diag(p) − ppᵀ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Values
from simstudy.models.categorical import Categorical
from simstudy.numerics.domains import Interval, Simplex


@dataclass(frozen=True)
class Multinomial(Categorical):
    """Draws from a few cells with unknown probabilities."""

    categories: Annotated[int, Interval(2, 200)] | None = None  # by default the length of p

    formula = r"P(Y = j) = p_j"
    parameters = {"p": Simplex(length="categories")}
    guarantees = ("regular", "checked", "identified")

    @classmethod
    def settings_from(cls, data: Named) -> Values:
        return {"categories": int(np.clip(data.y.max() + 1, 2, 200))}

    @property
    def cells(self) -> int:
        return self.categories or 0

    def probabilities(self, theta: Named) -> Sequence[Array]:
        return list(np.moveaxis(theta.p, -1, 0))

    def slopes(self, theta: Named) -> Matrix:
        return [[*row, -1.0] for row in np.eye(self.cells - 1)]

    def mle(self, data: Named) -> Values:
        return {"p": np.concatenate(self.shares(data), axis=1)}
