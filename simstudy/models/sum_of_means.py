"""N(theta1 + theta2, 1). The parameters are not identified, and I = [[1, 1], [1, 1]] is singular.

The likelihood has a ridge, so every fit is `singular`. The sum is estimable, and is reported.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.numerics.domains import Real
from simstudy.numerics.special import log_normal_density
from simstudy.records import Assumption


class SumOfMeans(Model):
    """A normal mean that is the sum of two parameters, which can't be told apart."""

    formula = r"Y \sim N(\theta_1 + \theta_2,\ 1)"
    parameters = {"theta1": Real(), "theta2": Real()}
    support = Real()
    guarantees = ("regular", "checked")

    def constants(self) -> Known:
        return {"the sd": 1}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.normal(theta.theta1 + theta.theta2, 1, size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return log_normal_density(data.y - (theta.theta1 + theta.theta2))

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        return [data.y - (theta.theta1 + theta.theta2)] * 2

    def hessian(self, data: Named, theta: Named) -> Matrix:
        return [[-1, -1], [-1, -1]]

    def information(self, theta: Named) -> Matrix:
        return [[1, 1], [1, 1]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        return [{"theta1": data.y.mean(axis=1), "theta2": 0}]

    def derived(self, theta: Named) -> Mapping[str, Array]:
        return {"sum": theta.theta1 + theta.theta2}

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        how = "All pairs with the same sum give the same law."
        return {Assumption.IDENTIFIABILITY: how} if len(free) == 2 else {}
