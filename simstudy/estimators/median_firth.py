"""Kenne Pagui, Salvan and Sartori (2017): the score is adjusted to centre its root's median."""

from dataclasses import dataclass

from simstudy.arrays import Array
from simstudy.estimators.correction import AdjustedScore
from simstudy.likelihood.cumulants import Cumulants


@dataclass(frozen=True)
class MedianFirth(AdjustedScore):
    """The root of an adjusted score, which falls short of each parameter half of the time."""

    label = "The median adjustment"

    def shift(self, cumulants: Cumulants, contrasts: Array) -> Array:
        return cumulants.mean_less_median(contrasts)
