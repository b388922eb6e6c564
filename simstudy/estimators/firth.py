"""Firth (1993): the score is adjusted so that its root has no bias of order 1/n."""

from dataclasses import dataclass

from simstudy.arrays import Array, Named
from simstudy.estimators.correction import AdjustedScore
from simstudy.likelihood.centring import Centring
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.nodes import Expectations
from simstudy.likelihood.outcomes import outcomes_of
from simstudy.likelihood.penalised import adjusted_score, penalised
from simstudy.numerics.linalg import dot


@dataclass(frozen=True)
class Firth(AdjustedScore):
    """The root of Firth's adjusted score, which has no bias of order 1/n."""

    label = "Firth's adjustment"

    def objective(self, likelihood: Likelihood, data: Named) -> Likelihood | None:
        return penalised(likelihood, data) if outcomes_of(likelihood, data).canonical else None

    def step(
        self, expectations: Expectations, centring: Centring, rows: Array, theta: Array
    ) -> tuple[Array, Array]:
        if not expectations.outcomes.canonical:
            return super().step(expectations, centring, rows, theta)
        at = adjusted_score(expectations.likelihood, expectations.data, theta, rows)
        return dot(at.covariance, at.score[:, None]), at.information
