"""DerSimonian and Laird's (1986) meta-analysis."""

from dataclasses import dataclass

from simstudy.estimators.mixed import FitsMixed
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.moments import dersimonian_laird
from simstudy.mixed.reduction import Design


@dataclass(frozen=True)
class DerSimonianLaird(FitsMixed):
    """τ² in one step from Cochran's Q, and then weights of 1/(v + τ²)."""

    by_moments = True

    def solve(self, design: Design) -> MixedFit:
        return dersimonian_laird(design)
