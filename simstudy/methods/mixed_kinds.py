"""The kinds of inference of mixed models and meta-analyses. Each serves studies and `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import chdtrc, fdtrc

from simstudy.arrays import Array
from simstudy.formulas.basis import basis_of
from simstudy.mixed import small_samples
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.profiles import at_coefficients, at_spread
from simstudy.mixed.small import times
from simstudy.numerics.crossing import limits
from simstudy.numerics.domains import Interval, NonNegative, Positive, Real
from simstudy.numerics.linalg import diagonal
from simstudy.numerics.wald import critical_value, wald_interval, wald_p_value, wald_statistic
from simstudy.records import Status

Columns = dict[str, Array]  # (R, c) each: low, high, p_value and any extras


@dataclass(frozen=True)
class ByReference:
    """An estimate over its standard error. `places` are those of some estimates."""

    reference: type[small_samples.Reference]
    extras: tuple[str, ...] = ()  # of `se` and `df`, those that are stored
    serves_variances: bool = False

    def single(self, fit: MixedFit, places: Sequence[int], nulls: Array, level: float) -> Columns:
        reference = self.reference(fit)
        fit, df = reference.fit, None
        if self.serves_variances:
            is_plain = self.reference is small_samples.Reference
            se = (fit.se if is_plain else fit.sandwich_se)[:, places]
        else:
            contrasts = fit.contrasts[:, places]
            se, df = np.sqrt(diagonal(reference.covariance(contrasts))), reference.df(contrasts)
        low, high = wald_interval(estimate := fit.estimate[:, places], se, level, df)
        own = {"se": se, "df": df}
        found = {"low": low, "high": high, "p_value": wald_p_value(estimate, se, nulls, df)}
        return found | {name: np.asarray(own[name]) for name in self.extras}

    def joint(self, fit: MixedFit, places: Sequence[int], nulls: Array) -> Array:
        reference = self.reference(fit)
        contrasts = reference.fit.contrasts[:, places]
        same = basis_of(contrasts)  # since x and x² may be all but collinear
        error = times((reference.fit.estimate[:, places] - nulls)[:, None], same.transform.mT)
        statistic = wald_statistic(error[:, 0], reference.covariance(same.vectors))
        df, scale = reference.joint(contrasts, same.vectors)
        by_chi = np.asarray(chdtrc(len(places), statistic))
        if df is None:
            return by_chi
        by_f = fdtrc(len(places), df, scale * statistic / len(places))
        return np.where(df == np.inf, by_chi, by_f)


class Profile:
    """Of the full likelihood, as in lme4. That of τ² is by the estimator's own, as in metafor."""

    extras: ClassVar[tuple[str, ...]] = ()
    serves_variances = True

    def single(self, fit: MixedFit, places: Sequence[int], nulls: Array, level: float) -> Columns:
        found = [
            self._of_one(fit, *each, level) for each in zip(places, nulls.tolist(), strict=True)
        ]
        return dict(zip(("low", "high", "p_value"), np.stack(found, axis=2), strict=True))

    def joint(self, fit: MixedFit, places: Sequence[int], nulls: Array) -> Array:
        fit, p_value = fit.under(restricted=False), np.full(len(fit.ended), np.nan)
        if len(rows := np.flatnonzero(fit.ended <= Status.BOUNDARY)):
            excess = at_coefficients(fit, rows, fit.contrasts[rows][:, places, :-1], nulls[None])
            p_value[rows] = chdtrc(len(places), excess)
        return p_value

    def _of_one(self, fit: MixedFit, place: int, null: float, level: float) -> Array:
        """(3, R)"""
        spread = place - fit.contrasts.shape[1]
        fit = fit.under(fit.restricted and fit.design.known_errors and spread >= 0)
        found, (domain, tied) = np.full((3, len(fit.ended)), np.nan), _domain(fit, spread)
        estimate = fit.estimate[:, place]
        if domain.low == -1:  # beside an SD of 0, every correlation is as likely
            is_free = np.isnan(estimate) & (fit.status == Status.BOUNDARY)
            found[:, is_free] = [[-1], [1], [1]]
        if not len(rows := np.flatnonzero(np.isfinite(estimate) & (fit.ended <= Status.BOUNDARY))):
            return found
        excess = partial(_excess, fit, place)

        def root(tracks: Array, values: Array) -> Array:
            own = rows[tracks % len(rows)]
            return np.asarray(np.copysign(np.sqrt(excess(own, values)), values - estimate[own]))

        found[:2, rows] = limits(
            root, estimate[rows], fit.se[rows, place], critical_value(level), domain
        )
        if not np.isnan(null):
            ratio = excess(rows, np.full(len(rows), null))
            found[2, rows] = chdtrc(1, ratio)
            if (
                tied and null == 0
            ):  # on the boundary: half χ² with that many degrees, half one fewer
                fewer = chdtrc(tied - 1, ratio) if tied > 1 else 0
                found[2, rows] = np.where(ratio == 0, 1, (fewer + chdtrc(tied, ratio)) / 2)
        return found


def _excess(fit: MixedFit, place: int, rows: Array, values: Array) -> Array:
    if place < (size := fit.contrasts.shape[1]):
        return at_coefficients(fit, rows, fit.contrasts[rows, place, None, :-1], values[:, None])
    return at_spread(fit, rows, place - size, values)


def _domain(fit: MixedFit, spread: int) -> tuple[Interval, int]:
    """Also how many parameters vanish with this one, if it is an effect's SD or τ²."""
    effects, place = fit.design.effects, spread - (fit.design.precision is None)
    if place < 0:
        return Real() if spread < 0 else Positive(), 0
    if place >= len(effects.names):
        return Interval(-1, 1), 0
    return NonNegative(), next(len(block) for block in effects.blocks if place in block)


KINDS: Mapping[str, ByReference | Profile] = {
    "wald": ByReference(small_samples.Reference, serves_variances=True),
    "sandwich": ByReference(small_samples.Sandwich, serves_variances=True),
    "satterthwaite": ByReference(small_samples.Satterthwaite, ("df",)),
    "kenward_roger": ByReference(small_samples.KenwardRoger, ("se", "df")),
    "hartung_knapp": ByReference(small_samples.HartungKnapp, ("se",)),
    "profile": Profile(),
}
