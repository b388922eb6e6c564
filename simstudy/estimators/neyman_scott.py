"""The repair for a likelihood whose nuisance parameters grow in number with the data."""

from dataclasses import dataclass, replace

from simstudy.errors import InputError
from simstudy.estimators.mle import MLE
from simstudy.likelihood.core import Likelihood


@dataclass(frozen=True)
class NeymanScott(MLE):
    """The maximum of the marginal or conditional likelihood that has no nuisance parameters."""

    def refusal(self, likelihood: Likelihood) -> str | None:
        if not likelihood.model.offers("without_nuisance"):
            return "the model has no nuisance parameters to remove"
        try:
            return super().refusal(self.likelihood(likelihood))
        except InputError as error:
            return str(error)

    def likelihood(self, full: Likelihood) -> Likelihood:
        if not full.model.offers("without_nuisance"):  # a mixed model's is that of `reml`
            return full
        return replace(full, model=full.model.without_nuisance())
