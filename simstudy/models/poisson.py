"""P(y) = rate^y·exp(−rate) / y!. The MLE is the mean, and I = 1/rate."""

from collections.abc import Sequence

import numpy as np
from scipy.special import pdtr

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import COUNTS, NonNegative
from simstudy.numerics.inversion import draw_by_inversion
from simstudy.numerics.special import log_factorial

TABULATED_RATE = 100  # a count of three times as much has a chance under 1e-50


class Poisson(Model):
    """Poisson counts with an unknown rate."""

    formula = r"Y \sim \mathrm{Poisson}(\lambda)"
    parameters = {"rate": NonNegative()}
    support = COUNTS
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        if theta.rate > TABULATED_RATE:
            return rng.poisson(theta.rate, size)
        return draw_by_inversion(rng, pdtr(np.arange(3 * TABULATED_RATE), theta.rate), size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        log_rate = np.log(np.maximum(theta.rate, 1e-300))  # 0·log 0 is 0
        return np.asarray(data.y * log_rate - theta.rate - log_factorial(data.y))

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        return [data.y / theta.rate - 1]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        return [[data.y / -(theta.rate**2)]]

    def information(self, theta: Named) -> Matrix:
        return [[1 / theta.rate]]

    def mle(self, data: Named) -> Values:
        return {"rate": data.y.mean(axis=1)}
