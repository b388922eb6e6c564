"""Genotypes AA, Aa and aa have probabilities p², 2p(1−p) and (1−p)².

The MLE is the share of A among the 2n alleles, and I = 2/(p(1−p)).
"""

from collections.abc import Sequence

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Values
from simstudy.models.categorical import Categorical
from simstudy.numerics.domains import Interval


class HardyWeinberg(Categorical):
    """Genotypes in Hardy-Weinberg equilibrium, with an unknown allele frequency."""

    formula = r"\pi = \left(p^2,\ 2p(1-p),\ (1-p)^2\right)"
    parameters = {"p": Interval(0, 1)}
    cells = 3
    guarantees = ("regular", "checked", "identified")

    def probabilities(self, theta: Named) -> Sequence[Array]:
        p = theta.p
        return [p**2, 2 * p * (1 - p), (1 - p) ** 2]

    def slopes(self, theta: Named) -> Matrix:
        return [[2 * theta.p, 2 - 4 * theta.p, 2 * theta.p - 2]]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        return [[(data.y - 2) / theta.p**2 - data.y / (1 - theta.p) ** 2]]

    def mle(self, data: Named) -> Values:
        return {"p": 1 - data.y.mean(axis=1) / 2}
