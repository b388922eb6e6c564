"""min(N(theta, sigma²), limit), with `event` 1 for a value that was seen and 0 for a censored one.

The E step replaces a censored value by its mean beyond the limit; with sigma = 1 that is
theta + φ(limit − theta)/(1 − Φ(limit − theta)). The M step takes the mean and the spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.models.censoring import CENSORED_NORMAL, censored_information, censored_moments
from simstudy.numerics.domains import Positive, Real


@dataclass(frozen=True)
class CensoredNormal(Model):
    """Normal observations, censored above a limit."""

    limit: float

    formula = r"Y = \min(X, c), \quad X \sim N(\theta, \sigma^2)"
    parameters = {"theta": Real(), "sigma": Positive()}
    support = Real()
    guarantees = ("regular", "checked", "identified", "unimodal")

    @classmethod
    def settings_from(cls, data: Named) -> Values:
        """The limit, if one value censors the whole data set. The likelihood doesn't need it."""
        limits = np.unique(data.y[data.event == 0])
        return {"limit": float(limits[0]) if limits.tolist() == [data.y.max()] else None}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Values:
        latent = rng.normal(theta.theta, theta.sigma, size)
        return {"y": np.minimum(latent, self.limit), "event": (latent < self.limit).astype(np.int8)}

    def logpdf(self, data: Named, theta: Named) -> Array:
        return CENSORED_NORMAL.logpdf(data, Named(eta=theta.theta, sigma=theta.sigma))

    def information(self, theta: Named) -> Matrix:
        limit = (self.limit - theta.theta) / theta.sigma
        mm, ms, ss = (entry / theta.sigma**2 for entry in censored_information(limit))
        return [[mm, ms], [ms, ss]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        spread = (data.y - data.y[:, :1]).std(axis=1)
        return [{"theta": data.y.mean(axis=1), "sigma": spread}]

    def e_step(self, data: Named, theta: Named) -> Named:
        mean, variance = censored_moments(*_standardised(data, theta))
        return Named(mean=theta.theta + theta.sigma * mean, variance=theta.sigma**2 * variance)

    def m_step(self, data: Named, expected: Named, known: Known) -> Values:
        centre = known.get("theta", expected.mean.mean(axis=1, keepdims=True))
        square = (expected.mean - centre) ** 2 + expected.variance
        return {"theta": centre, "sigma": np.sqrt(square.mean(axis=1))}

    def expected_logpdf(self, data: Named, expected: Named, theta: Named) -> Array:
        square = (expected.mean - theta.theta) ** 2 + expected.variance
        return np.asarray(-square / (2 * theta.sigma**2) - np.log(theta.sigma))


def _standardised(data: Named, theta: Named) -> tuple[Array, Array]:
    z = (data.y - theta.theta) / theta.sigma
    return z, np.broadcast_to(data.event == 0, z.shape)
