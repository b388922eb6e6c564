"""The fits of one quantity in one cell: what every measure, check and figure starts from."""

from dataclasses import replace
from functools import cached_property
from math import isclose, isnan, nan, sqrt
from typing import Any

import numpy as np

from simstudy.analysis.inference import PLAIN, Inference, of_kind
from simstudy.analysis.montecarlo import Measured, variance_of
from simstudy.arrays import Array
from simstudy.numerics.wald import alpha_of, critical_value, wald_interval
from simstudy.records import INFERENCE, CellRecord, Estimand, Replicates


def has_theory(cell: CellRecord, estimand: Estimand) -> bool:
    """Whether theory gives the estimates a normal law, or says why they have none."""
    return estimand.estimated and bool(
        cell.maximises_likelihood or estimand.variance or cell.no_law
    )


def is_simulated(cell: CellRecord) -> bool:
    """False for results from another program."""
    described = cell.model_summary or cell.estimator_summary or cell.model_values
    return bool(described) or any(has_theory(cell, estimand) for estimand in cell.estimands)


class Sample:
    """One estimand's fits. Arrays hold only the replicates that count.

    Those are the ones that didn't fail, and of these only the replicates `among`, if given.
    Where other fits stand in for failed ones, `own` are the estimator's fits as they ended.
    """

    def __init__(
        self,
        cell: CellRecord,
        fits: Replicates,
        column: int,
        among: Array | None = None,
        own: Replicates | None = None,
    ) -> None:
        self.cell = cell
        self.estimand: Estimand = cell.estimands[column]
        self.fits = fits
        self.column = column
        self.answered: Array = fits.counting(self.estimand, column)
        self.kept = self.answered
        self.own = own or fits
        self.failed: Array = ~(own.counting(self.estimand, column) if own else self.answered)
        if among is not None:
            self.kept = self.kept & np.isin(fits.replicate, among)
        self._rows = slice(None) if self.kept.all() else self.kept  # a slice copies nothing
        self.replicate: Array = fits.replicate[self._rows]
        truth = self.given("truth")
        self.target: Array | float = self.estimand.target
        if truth is not None and not np.isnan(truth).all():  # which an empty one is too
            self.target = truth
        self.estimate: Array = fits.estimate[:, column][self._rows]
        self.error: Array = self.estimate - self.target
        self.z = float(critical_value(cell.level))
        self.has_theory = has_theory(cell, self.estimand)
        # NaN where there is no normal law, so that whatever rests on it is empty.
        self.law_variance = self.estimand.variance or nan
        self.law_sd = sqrt(self.law_variance)

    def take(self, field: Array | None) -> Array | None:
        """This sample's part of a field of `Replicates`."""
        if field is None:
            return None
        part: Array = (field if field.ndim == 1 else field[:, self.column])[self._rows]
        return part

    def given(self, name: str) -> Array | None:
        """This sample's part of a column, or None if the estimator never gives it."""
        return self.take(self.fits.given(name, self.estimand, self.column))

    @cached_property
    def mean_target(self) -> float:
        return float(np.mean(self.target) if np.ptp(self.target) > 0 else np.max(self.target))

    @property
    def target_mcse(self) -> float:
        """A declared truth is exact, even if what the estimates tend to was simulated."""
        return self.estimand.target_mcse if self.estimand.tends_to is None else 0.0

    @property
    def law_bias(self) -> float:
        """How far from the target the estimates settle; NaN if theory doesn't say."""
        if self.estimand.tends_to is None:
            return self.by_law(0)
        return self.estimand.tends_to - self.mean_target

    @property
    def offset(self) -> float:
        """Where the errors should centre."""
        return 0.0 if isnan(self.law_bias) else self.law_bias

    @property
    def is_at_null(self) -> bool:
        """Whether the target is, up to rounding, the value that p-values test."""
        null = self.estimand.null_value
        ends = (np.min(self.target), np.max(self.target))
        return null is not None and all(
            isclose(x, null, abs_tol=1e-14, rel_tol=1e-12) for x in ends
        )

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
        return self.given("se")

    @cached_property
    def inferences(self) -> dict[str, Inference]:
        """The plain intervals and p-values, then those of each kind that has any."""
        plain = self._inference(PLAIN)
        if plain.interval is None and self.se is not None and self.estimand.estimated:
            plain = replace(plain, interval=wald_interval(self.estimate, self.se, self.cell.level))
        kinds = {
            kind: inference
            for kind in dict.fromkeys([*self.cell.kinds, *self.fits.kinds])
            if (inference := self._inference(kind)).interval or inference.p_value is not None
        }
        same = (k for k, i in kinds.items() if i.has_interval_of(plain) and i.has_test_of(plain))
        return {PLAIN: replace(plain, kind=next(same, PLAIN)), **kinds}

    def _inference(self, kind: str) -> Inference:
        low, high, p_value = (self.given(of_kind(kind, name)) for name in INFERENCE)
        # A test may come with limits, but has no target for them to hold.
        has_target = self.estimand.estimated or not np.isnan(self.target).all()
        interval = (low, high) if low is not None and high is not None and has_target else None
        return Inference(kind, self.target, alpha_of(self.cell.level), interval, p_value)

    @cached_property
    def kinds(self) -> list[str]:
        """The kinds that are rivals of each other. If there is only one, it is the plain one."""
        plain, *others = self.inferences.values()
        kinds = [other.kind for other in others]
        repeats = any(other.has_interval_of(plain) for other in others) and any(
            other.has_test_of(plain) for other in others
        )
        if not repeats:
            return [PLAIN, *kinds]
        return kinds if kinds[1:] else [PLAIN]

    @property
    def interval(self) -> tuple[Array, Array] | None:
        return self.inferences[PLAIN].interval

    def holds(self, value: Array | float) -> Array | None:
        return self.inferences[PLAIN].holds(value)

    @property
    def covered(self) -> Array | None:
        return self.inferences[PLAIN].covered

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
