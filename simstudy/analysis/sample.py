"""The estimates of one quantity in one cell: what every measure, check and figure starts from."""

from functools import cached_property
from math import nan, sqrt
from typing import Any

import numpy as np
from scipy import special

from simstudy.analysis.montecarlo import Measured, variance_of
from simstudy.arrays import Array
from simstudy.records import CellRecord, Estimand, Replicates


def has_model(cell: CellRecord) -> bool:
    """False for results from another program, about which theory says nothing."""
    return cell.maximises_likelihood or cell.covariance is not None or bool(cell.no_law)


class Sample:
    """One estimand's fits. Arrays hold only the replicates that have an estimate."""

    def __init__(self, cell: CellRecord, fits: Replicates, column: int) -> None:
        self.cell = cell
        self.estimand: Estimand = cell.estimands[column]
        self.fits = fits
        self.column = column
        self.kept: Array = fits.has_estimate[:, column]
        self._rows = slice(None) if self.kept.all() else self.kept  # a slice copies nothing
        self.replicate: Array = fits.replicate[self._rows]
        truth = self.take(fits.truth)
        self.target: Array | float = self.estimand.target if truth is None else truth
        self.estimate: Array = fits.estimate[:, column][self._rows]
        self.error: Array = self.estimate - self.target
        self.z = float(special.ndtri((1 + cell.level) / 2))
        # NaN where there is no normal law, so that whatever rests on it is empty.
        self.law_variance = self.estimand.variance or nan
        self.law_sd = sqrt(self.law_variance)

    def take(self, field: Array | None) -> Array | None:
        """This sample's part of a field of `Replicates`."""
        if field is None:
            return None
        part: Array = (field if field.ndim == 1 else field[:, self.column])[self._rows]
        return part

    def by_law(self, prediction: float) -> float:
        """A prediction that stands only where there is a normal law."""
        return prediction if self.law_variance > 0 else nan

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.error)

    @cached_property
    def variance(self) -> Measured:
        return variance_of(self.error)

    @cached_property
    def se(self) -> Array | None:
        return self.take(self.fits.se)

    @cached_property
    def interval(self) -> tuple[Array, Array] | None:
        """Each fit's limits: NaN where it has none, and None if the estimator never gives any."""
        low, high = self.take(self.fits.low), self.take(self.fits.high)
        if low is not None and high is not None:
            return low, high
        if self.se is None:
            return None
        return self.estimate - self.z * self.se, self.estimate + self.z * self.se

    def holds(self, value: Array | float) -> Array | None:
        """Which intervals hold `value`. A fit without an interval is a miss."""
        if self.interval is None:
            return None
        low, high = self.interval
        return (low <= value) & (value <= high)

    @cached_property
    def covered(self) -> Array | None:
        return self.holds(self.target)

    @property
    def scale(self) -> Measured:
        """The SD that standardises errors: the law's, unless it is no prediction for them."""
        if not self.cell.maximises_likelihood:
            return self.variance.root()
        return Measured(self.law_sd, self.estimand.variance_mcse / (2 * self.law_sd))

    def limit_law(self) -> tuple[Any, Array] | None:
        """A limit law that isn't normal, as a scipy.stats family, and the sorted scaled errors."""
        limit = self.estimand.limit
        if limit is None:
            return None
        from scipy import stats  # slow to import, and few studies need it

        scaled = self.ordered * self.cell.keys["n"] ** limit.rate / limit.scale
        return getattr(stats, limit.distribution), scaled if limit.scale > 0 else scaled[::-1]


def samples_of(cell: CellRecord, fits: Replicates) -> list[Sample]:
    return [Sample(cell, fits, column) for column in range(len(cell.estimands))]
