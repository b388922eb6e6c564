"""One draw x ~ N(θ, identity) in n dimensions, of which eta = ‖θ‖² is wanted.

With the direction of θ profiled out, the log-likelihood is −(‖x‖ − √eta)²/2 and a constant, so the
MLE is ‖x‖², whose mean is eta + n. Alone, z = ‖x‖² is noncentral χ²: the central density times
exp(−eta/2)·₀F₁(; n/2; eta·z/4). That is highest at 0 when z ≤ n. Each data set has one term.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.special import gammaln

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.numerics.domains import NonNegative, Real
from simstudy.numerics.special import LOG_ROOT_TWO_PI, log_hyp0f1
from simstudy.records import Assumption


class SquaredNorm(Model):
    """The squared length of a normal mean vector in n dimensions."""

    formula = r"X \sim N_n(\theta, I), \quad \eta = \|\theta\|^2"
    parameters = {"eta": NonNegative()}
    support = Real()
    no_law = "There is one observation, and n is its dimension: information does not add up."
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return rng.normal(np.sqrt(theta.eta / size[1]), 1, size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        distance = np.sqrt(_squared_norm(data)) - np.sqrt(theta.eta)
        terms: Array = -(distance**2) / 2 - data.y.shape[1] * LOG_ROOT_TWO_PI
        return terms

    def mle(self, data: Named) -> Values:
        return {"eta": _squared_norm(data)}

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        return {Assumption.FIXED_DIMENSION: "The mean has n unknown coordinates."}

    def without_nuisance(self) -> Model:
        return NoncentralChiSquare()


class NoncentralChiSquare(Model):
    """The law of the squared length alone."""

    parameters = SquaredNorm.parameters
    no_law = SquaredNorm.no_law
    guarantees = ("regular", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return SquaredNorm().sample(rng, theta, size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        z, half = _squared_norm(data), data.y.shape[1] / 2
        central = (half - 1) * np.log(z / 2) - z / 2 - np.log(2) - gammaln(half)
        terms: Array = central - theta.eta / 2 + log_hyp0f1(half, theta.eta * z / 4)
        return terms

    def derivatives(self, data: Named, theta: Named) -> tuple[Array, Sequence[Array], Matrix]:
        """₀F₁(; b; t) has the derivative ₀F₁(; b + 1; t)/b."""
        quarter, half = _squared_norm(data)[:, 0] / 4, data.y.shape[1] / 2
        same, once, twice = (log_hyp0f1(half + k, theta.eta[:, 0] * quarter) for k in range(3))
        first = quarter / half * np.exp(once - same)
        second = quarter**2 / (half * (half + 1)) * np.exp(twice - same)
        return self.logpdf(data, theta)[:, 0], [first - 0.5], [[second - first**2]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        return [{"eta": np.maximum(_squared_norm(data) - data.y.shape[1], 1)}]


def _squared_norm(data: Named) -> Array:
    return np.asarray(np.vecdot(data.y, data.y)[:, None])
