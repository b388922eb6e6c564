"""The number of successes in `trials` tries. The MLE is their share, and I = trials/(p(1−p))."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import gammaln

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import Interval
from simstudy.numerics.special import log_factorial


@dataclass(frozen=True)
class Binomial(Model):
    """Successes in a fixed number of trials, with an unknown probability."""

    trials: Annotated[int, Interval(1, 1e9)]

    formula = r"Y \sim \mathrm{Binomial}(m, p)"
    parameters = {"p": Interval(0, 1)}
    guarantees = ("regular", "checked", "identified")

    @property
    def support(self) -> Interval:
        return Interval(0, self.trials, whole=True)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.binomial(self.trials, theta.p, size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        failures = self.trials - data.y
        ways = gammaln(self.trials + 1.0) - log_factorial(data.y) - log_factorial(failures)
        log_p, log_q = (np.log(np.maximum(p, 1e-300)) for p in (theta.p, 1 - theta.p))
        terms: Array = ways + data.y * log_p + failures * log_q
        return terms

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        return [data.y / theta.p - (self.trials - data.y) / (1 - theta.p)]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        return [[-data.y / theta.p**2 - (self.trials - data.y) / (1 - theta.p) ** 2]]

    def information(self, theta: Named) -> Matrix:
        return [[self.trials / (theta.p * (1 - theta.p))]]

    def mle(self, data: Named) -> Values:
        return {"p": data.y.mean(axis=1) / self.trials}
