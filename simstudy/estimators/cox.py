"""Cox's proportional hazards."""

from dataclasses import dataclass, field, replace
from typing import Any

from simstudy.arrays import Named
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.partial_likelihood import PartialMaximum, partial_maximum
from simstudy.formulas.parsing import INTERCEPT, Formula
from simstudy.formulas.prepared import coefficients_in
from simstudy.models.composed.fitting import Fitting


@dataclass(frozen=True)
class Cox(FitsCoefficients):
    """The maximum of Cox's partial likelihood, with Efron's rule for ties."""

    strata: str | None = field(default=None, kw_only=True)  # a baseline hazard for each value

    kinds = ("wald", "profile", "score", "sandwich", "cr0", "cr1", "cr3")
    real_data_kinds = ("wald", "profile")
    scale = "hazard"
    usual_roles = ("event",)

    def roles(self) -> dict[str, Any]:
        return super().roles() | {"strata": self.strata}

    def fitting_of(self, formula: Formula, own: Fitting | None) -> Fitting:
        """The baseline hazard holds the intercept, so factors are coded as beside one."""
        return replace(super().fitting_of(formula.with_intercept(), own), absorbed=(INTERCEPT,))

    def solve(self, data: Named) -> PartialMaximum:
        return partial_maximum(data, [name for name in coefficients_in(data) if name != INTERCEPT])
