"""Firth (1993): the score is adjusted so that its root has no bias of order 1/n."""

from dataclasses import dataclass

from simstudy.arrays import Named
from simstudy.estimators.correction import AdjustedScore
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.outcomes import outcomes_of
from simstudy.likelihood.penalised import penalised


@dataclass(frozen=True)
class Firth(AdjustedScore):
    """The root of Firth's adjusted score, which has no bias of order 1/n."""

    label = "Firth's adjustment"

    def objective(self, likelihood: Likelihood, data: Named) -> Likelihood | None:
        return penalised(likelihood) if outcomes_of(likelihood, data).canonical else None
