"""y = max(0, N(xᵀβ, sigma²)), where x is 1 and independent N(0, 1) covariates.

The data's `x` holds the covariates without the 1. The E step replaces a zero by its mean below 0,
and the M step is least squares. I averages a censored normal's information over x, which comes down
to one integral over the index xᵀβ.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.models.censoring import CENSORED_NORMAL, censored_information, censored_moments
from simstudy.numerics.domains import Interval, NonNegative, Positive, Real
from simstudy.numerics.linalg import dot, inverse
from simstudy.numerics.special import normal_nodes


@dataclass(frozen=True)
class Tobit(Model):
    """A linear regression whose response is censored below 0."""

    coefficients: Annotated[int, Interval(1, 100)] | None = None  # by default the length of beta

    formula = r"Y = \max(0,\ x^{\top}\beta + \sigma\varepsilon), \quad \varepsilon \sim N(0, 1)"
    parameters = {"beta": Real(length="coefficients"), "sigma": Positive()}
    support = NonNegative()
    design = ("x",)
    guarantees = ("regular", "checked", "identified", "unimodal")

    @classmethod
    def settings_from(cls, data: Named) -> Values:
        return {"coefficients": 1 + data.x.shape[-1]}

    def meanings(self, columns: Mapping[str, Sequence[str]]) -> Mapping[str, str]:
        return {f"beta{j}": name for j, name in enumerate(["intercept", *columns.get("x", ())])}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Values:
        x = rng.standard_normal((*size, len(theta.beta) - 1))
        return {**self.sample_given(rng, theta, Named(x=x)), "x": x}

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        return {"y": np.maximum(rng.normal(_index(design, theta.beta), theta.sigma), 0)}

    def logpdf(self, data: Named, theta: Named) -> Array:
        turned = Named(y=-data.y, event=data.y > 0)  # as the wrapper censors from above
        return CENSORED_NORMAL.logpdf(
            turned, Named(eta=-_index(data, theta.beta), sigma=theta.sigma)
        )

    def information(self, theta: Named) -> Matrix:
        # The covariates are t·(the slopes' direction), plus a part that the censoring ignores.
        slopes = theta.beta[:, 0, 1:]
        length = np.sqrt((slopes**2).sum(axis=1, keepdims=True))
        along = np.column_stack([np.ones(len(slopes)), slopes / np.where(length > 0, length, 1)])
        steep = np.maximum(length, theta.sigma)  # censoring sets in over sigma / length of t
        t, weights = normal_nodes(np.clip(-theta.beta[..., 0] / steep, -9, 9), theta.sigma / steep)
        terms = censored_information((theta.beta[..., 0] + length * t) / theta.sigma)
        mm, ms, ss = (term * weights / theta.sigma**2 for term in terms)
        x = [along[:, j, None] * (t if j else np.ones_like(t)) for j in range(along.shape[1])]

        def entry(i: int, j: int) -> Array:
            rest = (i == j) - along[:, i, None] * along[:, j, None] if i and j else 0
            return np.asarray((mm * (x[i] * x[j] + rest)).sum(axis=1))

        cross = [-(ms * column).sum(axis=1) for column in x]
        rows = [[*(entry(i, j) for j in range(len(x))), cross[i]] for i in range(len(x))]
        return [*rows, [*cross, ss.sum(axis=1)]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        fit = self.m_step(data, Named(mean=data.y, variance=0), known)
        return [{**fit, "sigma": np.where(data.y.any(axis=1), fit["sigma"], 1)}]

    def e_step(self, data: Named, theta: Named) -> Named:
        mean, variance = censored_moments(*_standardised(data, theta))
        latent = _index(data, theta.beta) - theta.sigma * mean
        return Named(mean=latent, variance=theta.sigma**2 * variance)

    def m_step(self, data: Named, expected: Named, known: Known) -> Values:
        columns = _columns(data)
        beta = np.tile([known.get(f"beta{j}", 0.0) for j in range(len(columns))], (len(data.y), 1))
        if free := [j for j in range(len(columns)) if f"beta{j}" not in known]:
            x = np.stack([columns[j] for j in free], axis=1)
            rest = expected.mean - _index(data, beta[:, None])
            gram = np.vecdot(x[:, :, None], x[:, None])
            beta[:, free] = dot(inverse(gram)[0], np.vecdot(x, rest[:, None])[:, None])
        square = (expected.mean - _index(data, beta[:, None])) ** 2 + expected.variance
        return {"beta": beta, "sigma": np.sqrt(square.mean(axis=1))}

    def expected_logpdf(self, data: Named, expected: Named, theta: Named) -> Array:
        square = (expected.mean - _index(data, theta.beta)) ** 2 + expected.variance
        return np.asarray(-square / (2 * theta.sigma**2) - np.log(theta.sigma))


def _columns(data: Named) -> list[Array]:
    return [np.ones(data.x.shape[:2]), *np.ascontiguousarray(np.moveaxis(data.x, -1, 0))]


def _index(data: Named, beta: Array) -> Array:
    """(R, n): xᵀβ."""
    slopes = dot(data.x, beta[..., 1:]) if data.x.shape[-1] else np.zeros(data.x.shape[:2])
    return beta[..., 0] + slopes


def _standardised(data: Named, theta: Named) -> tuple[Array, Array]:
    """Censoring is from below, so z is turned round."""
    z = (_index(data, theta.beta) - data.y) / theta.sigma
    return z, np.broadcast_to(data.y <= 0, z.shape)
