"""What every finder is given, and what it gives."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
from scipy import special

from simstudy.analysis.checks import FEWEST_ESTIMATES, Check
from simstudy.analysis.montecarlo import Measured, distance_of
from simstudy.analysis.sample import Sample
from simstudy.arrays import Array
from simstudy.numerics.wald import critical_value
from simstudy.records import Replicates, Status

IDEAL = {"bias": 0, "variance": 1, "coverage": 1, "normality": 0}
ENOUGH_INTERVALS = 10_000  # to tell how they were made
FEWEST_DF = 2  # of a t interval that still counts as made from its standard error


@dataclass(frozen=True, slots=True)
class Explanation:
    kind: str
    clause: str  # completes "because …"
    replicate: int | None = None  # one that shows it
    evidence: str = ""  # a further sentence
    accounts_for: Set[Check] = frozenset()  # the differing checks of which it is half or more


@dataclass(frozen=True)
class Suspect:
    """A sample, its measures, and by name those of its checks that differ."""

    sample: Sample
    measures: dict[str, Measured]
    differing: dict[str, Check]

    def worst(self, among: Array) -> int:
        """The replicate with the largest error, of those marked."""
        sample = self.sample
        return int(sample.replicate[among][np.abs(sample.error[among]).argmax()])

    def marked(self, flags: Array | None) -> Array:
        own = self.sample.take(flags)
        return np.zeros(len(self.sample.error), bool) if own is None else own

    @cached_property
    def ordinary(self) -> Array:
        """Marks the fits that lie on the target's mode, and below no other that is known."""
        fits = self.sample.fits
        strays = (fits.on_other_mode, fits.peak_rejected, below_target(fits))
        return np.asarray(~np.logical_or.reduce([self.marked(flags) for flags in strays]))

    @cached_property
    def scale(self) -> float:
        return self.sample.scale.value if self.sample.scale.value > 0 else nan

    def standardised(self, error: Array) -> Array:
        """As the normal law is compared with it."""
        return (error - self.sample.offset) / self.scale

    @property
    def distance(self) -> float:
        """The Kolmogorov distance from the normal law, if that check differs."""
        check = self.differing.get("normality")
        return check.measured.value if check else nan

    def mended_by(self, **without_cause: float) -> set[Check]:
        """The checks that would be at least twice as near their ideal at these values."""
        return {
            check
            for name, value in without_cause.items()
            if (check := self.differing.get(name))
            and abs(value - IDEAL[name]) <= abs(check.measured.value - IDEAL[name]) / 2
        }

    def mended_among(self, kept: Array) -> set[Check]:
        """The checks that are at least twice as near their ideal among these fits alone."""
        rest, covered = self.sample.error[kept], self.sample.covered
        if len(rest) < FEWEST_ESTIMATES:
            return set()
        return self.mended_by(
            bias=rest.mean() / self.scale,
            variance=rest.var(ddof=1) / self.sample.law_variance,
            coverage=self.miss_ratio(None if covered is None else covered[kept]),
            normality=normal_distance(self.standardised(rest)),
        )

    def miss_ratio(self, covered: Array | None) -> float:
        """Where no interval is left to miss, nothing is wrong with coverage."""
        if covered is None or not len(covered):
            return IDEAL["coverage"]
        return float(1 - covered.mean()) / (1 - self.sample.cell.level)

    @cached_property
    def multiple_of_se(self) -> float:
        """The k of intervals that are estimate ± k·SE, by z or t; NaN if SEs didn't make them."""
        sample = self.sample
        if sample.se is None or sample.interval is None:
            return nan
        given = np.flatnonzero(~without_interval(sample) & (sample.se > 0))
        if not len(given := given[:: 1 + len(given) // ENOUGH_INTERVALS]):
            return nan
        limits = np.array([limit[given] for limit in sample.interval])
        multiples = np.abs(limits - sample.estimate[given]) / sample.se[given]
        typical = float(np.median(multiples))
        is_steady = (
            np.abs(multiples - typical) < 0.05 * typical
        ).mean() > 0.95  # files are rounded
        is_usual = 0.99 * sample.z < typical < 1.01 * critical_value(sample.cell.level, FEWEST_DF)
        return typical if is_steady and is_usual else nan


Finder = Callable[[Suspect], Explanation | None]


def below_target(fits: Replicates) -> Array | None:
    """The fits that are less likely than the target, through no rule but the search's fault."""
    if fits.lr_statistic is None:
        return None
    rejected = fits.peak_rejected
    return (fits.lr_statistic < 0) & (True if rejected is None else ~rejected)


def fits_on_edge(sample: Sample) -> Array:
    return np.asarray(sample.fits.status[sample.kept] == Status.BOUNDARY)


def without_interval(sample: Sample) -> Array:
    assert sample.interval is not None
    missing: Array = np.isnan(sample.interval[0]) | np.isnan(sample.interval[1])
    return missing


def normal_distance(standardised: Array) -> float:
    return distance_of(special.ndtr(np.sort(standardised))).value
