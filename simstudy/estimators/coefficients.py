"""An estimator of a formula's coefficients that needs no family."""

from dataclasses import dataclass, replace
from typing import ClassVar

from simstudy.arrays import Named
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Fits
from simstudy.estimators.formula import FitsFormula
from simstudy.estimators.solution import Solution
from simstudy.formulas.parsing import Formula
from simstudy.likelihood.core import Likelihood
from simstudy.models.composed.fitting import Fitting


@dataclass(frozen=True)
class FitsCoefficients(FitsFormula):
    inference: tuple[str, ...] | None = None

    kinds: ClassVar[tuple[str, ...]]  # that it can give
    real_data_kinds: ClassVar[tuple[str, ...]] = ("wald",)
    scale: ClassVar[str]  # of its coefficients, as families name theirs

    def __post_init__(self) -> None:
        for kind in self.inference or ():
            if kind not in self.kinds:
                raise InputError(unknown_name("kind in estimator.inference", str(kind), self.kinds))

    def solve(self, data: Named) -> Solution:
        """Of prepared data."""
        raise NotImplementedError

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        return self.solve(data).fits

    def fitting_of(self, formula: Formula, own: Fitting | None) -> Fitting:
        """Of a regression's own formula, it fits the fixed part."""
        if formula.groups and self.formula is not None:
            raise InputError(
                "The formula has a (… | group) term, which this estimator can't fit. Leave that "
                "out, or use reml or mle."
            )
        return replace(super().fitting_of(replace(formula, groups=()), own), own_scale=self.scale)
