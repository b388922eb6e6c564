"""Paule and Mandel's (1982) meta-analysis."""

from dataclasses import dataclass

from simstudy.estimators.mixed import FitsMixed
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.moments import paule_mandel
from simstudy.mixed.reduction import Design


@dataclass(frozen=True)
class PauleMandel(FitsMixed):
    """The τ² whose weights 1/(v + τ²) make Cochran's Q equal to its degrees of freedom."""

    by_moments = True

    def solve(self, design: Design) -> MixedFit:
        return paule_mandel(design)
