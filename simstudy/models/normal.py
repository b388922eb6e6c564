"""N(mu, sigma²). The MLE is the mean and the root mean square about it; I = diag(1, 2)/sigma².

With `known` and the derived quantities it also gives N(θ, 1), N(0, θ) and N(0, 1/θ).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import Positive, Real
from simstudy.numerics.special import log_normal_density


class Normal(Model):
    """Normal observations, by their mean and standard deviation."""

    formula = r"Y \sim N(\mu, \sigma^2)"
    parameters = {"mu": Real(), "sigma": Positive()}
    support = Real()
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.normal(theta.mu, theta.sigma, size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return log_normal_density((data.y - theta.mu) / theta.sigma) - np.log(theta.sigma)

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        z = (data.y - theta.mu) / theta.sigma
        return [z / theta.sigma, (z * z - 1) / theta.sigma]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        z, precision = (data.y - theta.mu) / theta.sigma, theta.sigma**-2
        cross = -2 * precision * z
        return [[-precision, cross], [cross, precision * (1 - 3 * z * z)]]

    def information(self, theta: Named) -> Matrix:
        return [[theta.sigma**-2, 0], [0, 2 * theta.sigma**-2]]

    def mle(self, data: Named) -> Values:
        # Measured from the first value, tied data have a spread of exactly 0.
        return {"mu": data.y.mean(axis=1), "sigma": (data.y - data.y[:, :1]).std(axis=1)}

    def derived(self, theta: Named) -> Mapping[str, Array]:
        return {"variance": theta.sigma**2, "precision": theta.sigma**-2}
