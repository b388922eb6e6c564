"""Restricted maximum likelihood."""

from dataclasses import dataclass

from simstudy.estimators.mixed import FitsMixed
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.reduction import Design
from simstudy.models.composed.fitting import Fitting


@dataclass(frozen=True)
class REML(FitsMixed):
    """The variances that maximise the likelihood of the residuals, and then least squares."""

    needs = (
        "it needs a meta-analysis, or the family normal with a term such as (1 | clinic), no "
        "censoring and no formula for sigma. Otherwise use mle"
    )

    def solve(self, design: Design) -> MixedFit:
        return MixedFit.maximum(design, restricted=True)

    def suits(self, fitting: Fitting | None) -> bool:
        return fitting is not None and (fitting.is_linear_mixed or fitting.is_meta_analysis)
