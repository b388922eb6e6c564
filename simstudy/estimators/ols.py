"""Ordinary and weighted least squares."""

from dataclasses import dataclass, replace

from simstudy.arrays import Named
from simstudy.errors import InputError
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.least_squares import LeastSquares, least_squares
from simstudy.formulas.parsing import Formula
from simstudy.formulas.prepared import coefficients_in
from simstudy.models.composed.fitting import Fitting


@dataclass(frozen=True)
class OLS(FitsCoefficients):
    """Least squares, with the exact t and F tests of normal errors."""

    kinds = ("wald", "hc0", "hc1", "hc2", "hc3", "cr0", "cr1", "cr2", "cr3")
    cluster_kind = "cr2"
    scale = "identity"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.event is not None:
            raise InputError("ols can't allow for censoring, so it takes no `event`. Use mle.")

    def fitting_of(self, formula: Formula, own: Fitting | None) -> Fitting:
        fitting = super().fitting_of(formula, own)
        return replace(fitting, reader=replace(fitting.reader, finds_aliases=False))

    def solve(self, data: Named) -> LeastSquares:
        return least_squares(data, coefficients_in(data))
