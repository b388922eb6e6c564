"""f(y) = rate^shape·y^(shape−1)·exp(−rate·y) / Γ(shape).

An exponential family with no closed form: the MLE makes the expectations of y and log y equal to
their means. I = [[ψ′(shape), −1/rate], [−1/rate, shape/rate²]].
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import gammaln, zeta

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.numerics.domains import Positive


class Gamma(Model):
    """Gamma observations, by their shape and rate."""

    formula = r"f(y) = \frac{\lambda^{\alpha}}{\Gamma(\alpha)} y^{\alpha - 1} e^{-\lambda y}"
    parameters = {"shape": Positive(), "rate": Positive()}
    support = Positive()
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.standard_gamma(theta.shape, size) / theta.rate

    def logpdf(self, data: Named, theta: Named) -> Array:
        constant = theta.shape * np.log(theta.rate) - gammaln(theta.shape)
        terms: Array = constant + (theta.shape - 1) * np.log(data.y) - theta.rate * data.y
        return terms

    def information(self, theta: Named) -> Matrix:
        cross = -1 / theta.rate
        return [[zeta(2, theta.shape), cross], [cross, theta.shape / theta.rate**2]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        mean = data.y.mean(axis=1)
        gap = np.log(mean) - np.log(data.y).mean(axis=1)  # about 1/(2·shape) + 1/(12·shape²)
        shape = known.get("shape", (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * np.maximum(gap, 1e-6)))
        return [{"shape": shape, "rate": shape / mean}]

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        if theta.shape < 0.05:
            return ["With a shape under 0.05, gamma draws underflow to 0 and can't be fitted."]
        return []
