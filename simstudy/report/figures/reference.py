"""The law that a sample is drawn against, and its errors on that law's scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from simstudy.analysis.sample import Sample
from simstudy.analysis.wording import scaled_error
from simstudy.arrays import Array
from simstudy.report.figures.style import fitted


class _Normal:
    """As scipy.stats.norm, which takes most of a second to import."""

    ppf = staticmethod(special.ndtri)

    @staticmethod
    def pdf(x: Array) -> Array:
        density: Array = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
        return density


@dataclass(frozen=True)
class Reference:
    ordered: Array  # the scaled errors
    axis: str  # what they are
    law: Any = None  # a scipy.stats family, if there is one to compare with
    name: str = ""


def reference_of(sample: Sample) -> Reference:
    if limit := sample.limit_law():
        return Reference(limit[1], fitted(scaled_error(sample.estimand), 32), limit[0], "limit law")
    if sample.scale.value > 0:
        se = "asymptotic SE" if sample.cell.maximises_likelihood else "empirical SE"
        error = "error" if sample.estimand.tends_to is None else "(estimate − its limit)"
        scaled = (sample.ordered - sample.offset) / sample.scale.value
        return Reference(scaled, f"{error} / {se}", _Normal, "N(0, 1)")
    return Reference(sample.ordered, "estimate − target")
