"""Two binary outcomes for each unit, with log-odds αᵢ and αᵢ + beta; αᵢ ~ N(0, 1) is unknown.

Only units that change say anything about beta. Their αᵢ is estimated as −beta/2, so the profile
log-likelihood has the term 2·log σ(±beta/2), and the MLE 2·log(n₀₁/n₁₀) tends to 2·beta. Given its
total, such a unit has the term log σ(±beta), whose maximum log(n₀₁/n₁₀) is consistent.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import numpy as np
from scipy.special import expit, log_expit

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.special import normal_nodes
from simstudy.records import Assumption


class PanelLogit(Model):
    """A logistic effect of time, for units that each have an unknown level of their own."""

    formula = r"\mathrm{logit}\,P(Y_{it} = 1) = \alpha_i + \beta t, \quad t = 0, 1"
    parameters = {"beta": Real()}
    support = Interval(0, 1, whole=True)
    no_law = "The likelihood has a parameter for each unit, and no information of a fixed size."
    inflation = 2  # of the estimate, by the profiling
    guarantees: ClassVar[tuple[str, ...]] = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        log_odds = rng.standard_normal((*size, 1)) + np.array([0, 1]) * theta.beta
        return np.asarray((rng.random((*size, 2)) < expit(log_odds)).astype(np.int8))

    def logpdf(self, data: Named, theta: Named) -> Array:
        change, effect = _change(data), theta.beta / self.inflation
        return self.inflation * (
            (change > 0) * log_expit(effect) + (change < 0) * log_expit(-effect)
        )

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        change = _change(data)
        return [(change > 0) - (change != 0) * expit(theta.beta / self.inflation)]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        rise = expit(theta.beta / self.inflation)
        return [[(_change(data) != 0) * (rise * (rise - 1) / self.inflation)]]

    def mle(self, data: Named) -> Values:
        rises, falls = ((sign * _change(data) > 0).sum(axis=1) for sign in (1, -1))
        return {"beta": self.inflation * np.log(rises / falls)}

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        how = "Each unit brings a level of its own, so the parameters grow in number with n."
        return {Assumption.FIXED_DIMENSION: how} if self.no_law else {}

    def without_nuisance(self) -> Model:
        return GivenTotals()


class GivenTotals(PanelLogit):
    """The outcomes of each unit given their total."""

    no_law = ""
    inflation = 1
    guarantees = ("regular", "identified")

    def information(self, theta: Named) -> Matrix:
        levels, weights = normal_nodes()
        before, after = expit(levels), expit(levels + theta.beta)
        changing = ((before * (1 - after) + after * (1 - before)) * weights).sum(1, keepdims=True)
        return [[changing * expit(theta.beta) * expit(-theta.beta)]]


def _change(data: Named) -> Array:
    return data.y[..., 1] - data.y[..., 0]
