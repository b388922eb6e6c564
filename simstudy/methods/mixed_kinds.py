"""The kinds of inference of mixed models and meta-analyses. Each serves studies and `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
        found, size = np.full((3, len(fit.ended), len(places)), np.nan), fit.contrasts.shape[1]
        if own := [j for j, place in enumerate(places) if place < size]:
            full = fit.under(restricted=False)
            found[:, :, own] = _of_coefficients(full, np.array(places)[own], nulls[own], level)
        for j in (j for j in range(len(places)) if j not in own):
            profiled = fit.under(fit.restricted and fit.design.known_errors)
            found[:, :, j] = _of_spread(profiled, places[j] - size, float(nulls[j]), level)
        return dict(zip(("low", "high", "p_value"), found, strict=True))

    def joint(self, fit: MixedFit, places: Sequence[int], nulls: Array) -> Array:
        fit, p_value = fit.under(restricted=False), np.full(len(fit.ended), np.nan)
        if len(rows := np.flatnonzero(fit.ended <= Status.BOUNDARY)):
            excess = at_coefficients(fit, rows, fit.contrasts[rows][:, places, :-1], nulls[None])
            p_value[rows] = chdtrc(len(places), excess)
        return p_value


def _of_coefficients(fit: MixedFit, places: Array, nulls: Array, level: float) -> Array:
    """(3, R, c): low, high and p-value."""
    found = np.full((3, len(fit.ended), len(places)), np.nan)
    is_solved = (fit.ended <= Status.BOUNDARY)[:, None] & np.isfinite(fit.se[:, places])
    rows, own = np.nonzero(is_solved)
    contrasts = fit.contrasts[rows, places[own], None, :-1]
    estimate, se = fit.estimate[rows, places[own]], fit.se[rows, places[own]]

    def root(tracks: Array, values: Array) -> Array:
        problems = tracks % len(rows)
        excess = at_coefficients(fit, rows[problems], contrasts[problems], values[:, None])
        return np.asarray(np.copysign(np.sqrt(excess), values - estimate[problems]))

    if len(rows):
        found[:2, rows, own] = limits(root, estimate, se, critical_value(level))
    if len(tested := np.flatnonzero(np.isfinite(nulls[own]))):
        found[2, rows[tested], own[tested]] = chdtrc(1, root(tested, nulls[own[tested]]) ** 2)
    return found


def _of_spread(fit: MixedFit, place: int, null: float, level: float) -> Array:
    """(3, R) for one of the estimates after the coefficients."""
    name, effects = fit.others[place], fit.design.effects
    found, (domain, tied) = np.full((3, len(fit.ended)), np.nan), _domain(fit, name)
    estimate, se = (own[:, fit.contrasts.shape[1] + place] for own in (fit.estimate, fit.se))
    if domain.low == -1:  # beside an SD of 0, every correlation is as likely
        found[:, np.isnan(estimate) & (fit.status == Status.BOUNDARY)] = [[-1], [1], [1]]
    if not len(rows := np.flatnonzero(np.isfinite(estimate) & (fit.status <= Status.BOUNDARY))):
        return found
    estimate, z = estimate[rows], critical_value(level)
    unit = np.fmin(se[rows], 0.5) if domain.low == -1 else se[rows]
    if tied and not fit.design.known_errors:  # near 0, an SD's standard error is no guide
        effect = fit.design.scaling.of_z[rows, :, effects.sds.index(name)]
        unit = np.fmin(
            unit, estimate + np.sqrt(np.vecdot(effect, effect) / fit.precision[rows]) / 3
        )
    closed = [end for end in (domain.low, domain.high) if domain.closed and np.isfinite(end)]
    at_ends = {end: at_spread(fit, rows, name, np.full(len(rows), end)) for end in closed}

    def root(tracks: Array, values: Array) -> Array:
        """Past a closed end it goes on as a line, so that such a limit is found like any other."""
        own, inside = tracks % len(rows), values.clip(domain.low, domain.high)
        excess = np.full(len(own), np.nan)
        for end, there in at_ends.items():
            excess = np.where(inside == end, there[own], excess)
        if len(rest := np.flatnonzero(~np.isin(inside, closed))):
            excess[rest] = at_spread(fit, rows[own[rest]], name, values[rest])
        size = np.sqrt(excess) + np.abs(values - inside) / unit[own]
        return np.asarray(np.copysign(size, values - estimate[own]))

    ends = limits(root, estimate, unit, z, Real() if closed else domain)
    found[:2, rows] = np.clip(ends, domain.low, domain.high)
    if tied and null == 0:  # on the boundary: half χ² with that many degrees, and half one fewer
        fewer = chdtrc(tied - 1, at_ends[0]) if tied > 1 else 0
        found[2, rows] = np.where(at_ends[0] == 0, 1, (fewer + chdtrc(tied, at_ends[0])) / 2)
    elif not np.isnan(null):
        found[2, rows] = chdtrc(1, root(np.arange(len(rows)), np.full(len(rows), null)) ** 2)
    return found


def _domain(fit: MixedFit, name: str) -> tuple[Interval, int]:
    """Also how many estimates vanish with this one, if it is an effect's SD or τ²."""
    effects = fit.design.effects
    if name == "sigma":
        return Positive(), 0
    if name in effects.correlations:
        return Interval(-1, 1), 0
    place = 0 if name == "tau2" else effects.sds.index(name)
    pairs = zip(effects.pairs, effects.correlations, strict=True)
    return NonNegative(), 1 + sum(place in pair and own in fit.others for pair, own in pairs)


KINDS: Mapping[str, ByReference | Profile] = {
    "wald": ByReference(small_samples.Reference, serves_variances=True),
    "sandwich": ByReference(small_samples.Sandwich, serves_variances=True),
    "satterthwaite": ByReference(small_samples.Satterthwaite, ("df",)),
    "kenward_roger": ByReference(small_samples.KenwardRoger, ("se", "df")),
    "hartung_knapp": ByReference(small_samples.HartungKnapp, ("se",)),
    "profile": Profile(),
}
