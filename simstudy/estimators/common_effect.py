"""The meta-analysis that takes τ² to be 0, which is also called fixed-effect."""

from dataclasses import dataclass, replace

from simstudy.estimators.mixed import FitsMixed
from simstudy.formulas.parsing import Formula
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.moments import at_variance
from simstudy.mixed.reduction import Design
from simstudy.models.composed.fitting import Fitting


@dataclass(frozen=True)
class CommonEffect(FitsMixed):
    """Weights of 1/v, as if all studies had the same true effect."""

    def solve(self, design: Design) -> MixedFit:
        return at_variance(design, 0.0)

    def fitting_of(self, formula: Formula, own: Fitting | None) -> Fitting:
        fitting = super().fitting_of(formula, own)
        return replace(fitting, known={**fitting.known, "tau2": 0.0})
