"""f(y) = rate·exp(−rate·y), and I = 1/rate².

The MLE is 1/mean, whose bias is exactly rate/(n−1).
"""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import NonNegative, Positive


class Exponential(Model):
    """Exponential waiting times with an unknown rate."""

    formula = r"f(y) = \lambda e^{-\lambda y}"
    parameters = {"rate": Positive()}
    support = NonNegative()
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.standard_exponential(size) / theta.rate

    def logpdf(self, data: Named, theta: Named) -> Array:
        return np.asarray(np.log(theta.rate) - theta.rate * data.y)

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        return [1 / theta.rate - data.y]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        return [[-1 / theta.rate**2]]

    def information(self, theta: Named) -> Matrix:
        return [[1 / theta.rate**2]]

    def mle(self, data: Named) -> Values:
        return {"rate": 1 / data.y.mean(axis=1)}
