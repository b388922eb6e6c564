"""The kinds of inference from a maximum. Each serves studies, `fit` and `replay`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr

from simstudy.arrays import Array
from simstudy.estimators.base import Estimator
from simstudy.estimators.correction import Correction
from simstudy.formulas.cluster_robust import Robust
from simstudy.likelihood.profile import Statistic, likelihood_root
from simstudy.methods.cluster_errors import cluster_jackknife, cluster_sandwich
from simstudy.methods.maxima import Maxima
from simstudy.methods.roots import BartlettRoot, ModifiedRoot, score_root
from simstudy.numerics.wald import (
    Limits,
    alpha_of,
    critical_value,
    wald_limits,
    wald_statistic,
)


class Need(IntEnum):
    """What a kind rests on. Each includes those before it."""

    ESTIMATE = 0
    OBJECTIVE = 1  # something that the estimate maximises
    MAXIMUM = 2  # of the likelihood itself
    DERIVATIVES = 3
    EXPECTATIONS = 4


@dataclass(frozen=True)
class Kind:
    """`single` gets the level and a null value, or NaN, for each reported quantity.

    `joint` gets some parameters' places and null values, and gives a χ² statistic for each fit.
    """

    single: Callable[[Maxima, float, Array], Limits]
    joint: Callable[[Maxima, Sequence[int], Array], Array] | None
    needs: Need
    serves_derived: bool = True
    # (R, q): whether each interval holds a value, where that is quicker to tell than its limits
    holds: Callable[[Maxima, float, Array], Array] | None = None


def _wald_kind(se_name: str, covariance_name: str, needs: Need) -> Kind:
    def single(maxima: Maxima, level: float, nulls: Array) -> Limits:
        estimate, se = maxima.inference.estimate, getattr(maxima.inference, se_name)
        se = np.full(estimate.shape, np.nan) if se is None else se
        return wald_limits(estimate, se, level, nulls)

    def joint(maxima: Maxima, places: Sequence[int], nulls: Array) -> Array:
        if (covariance := getattr(maxima.inference, covariance_name)) is None:
            return np.full(len(maxima.status), np.nan)
        return wald_statistic(maxima.theta[:, places] - nulls, covariance[:, places][:, :, places])

    return Kind(single, joint, needs)


def _root_at(maxima: Maxima, statistic: Statistic, places: Sequence[int], values: Array) -> Array:
    roots = np.full(len(maxima.status), np.nan)
    if len(rows := maxima.profiles.fitted):
        roots[rows] = statistic(maxima.profiles.at(places, values))
    return roots


def profile_deviances(maxima: Maxima, target: Array) -> Array:
    """(R, q): twice the fall of each parameter's profile to its element of `target`."""
    deviances = np.full(maxima.inference.estimate.shape, np.nan)
    deviances[:, : len(target)] = maxima.profiles.roots(target, target) ** 2
    return deviances


def _clustered_kind(robust: Callable[[Maxima, Sequence[int]], Robust]) -> Kind:
    def has_se(maxima: Maxima) -> Array:
        assert maxima.inference.se is not None
        return np.asarray(np.isfinite(maxima.inference.se) & maxima.has_estimate[:, None])

    def single(maxima: Maxima, level: float, nulls: Array) -> Limits:
        found, size = np.full((3, *maxima.inference.estimate.shape), np.nan), maxima.theta.shape[1]
        own = robust(maxima, list(range(size))).limits(maxima.theta, nulls[:size], level)
        found[:, :, :size] = np.where(has_se(maxima)[:, :size], own, np.nan)
        return found[0], found[1], found[2]

    def joint(maxima: Maxima, places: Sequence[int], nulls: Array) -> Array:
        p_value = robust(maxima, places).p_value(maxima.theta[:, places] - nulls)
        return np.where(has_se(maxima)[:, places].all(axis=1), chdtri(len(places), p_value), np.nan)

    return Kind(single, joint, serves_derived=False, needs=Need.DERIVATIVES)


def _plain_root(*_: object) -> Statistic:
    return likelihood_root


def _inverted_kind(
    root_for: Callable[[Maxima, Sequence[int], float, bool], Statistic],
    needs: Need,
    centre: Callable[[Any], Array | float] | None = None,
    has_joint: bool = True,
) -> Kind:
    """Its interval holds the values that its test doesn't reject.

    `root_for` is told z, and whether more is wanted than which values the interval holds.
    `centre` gives a root's value at the estimate, if it knows only that one mode.
    """

    def each(maxima: Maxima, level: float, nulls: Array, with_limits: bool = True) -> Limits:
        z = float(critical_value(level))
        low, high, roots = np.full((3, *maxima.inference.estimate.shape), np.nan)
        size = maxima.likelihood.space.size if maxima.has_estimate.any() else 0
        for j in range(size):
            root = root_for(maxima, [j], z, with_limits)
            if with_limits:
                if root is likelihood_root:  # `fit` looks at these again
                    found = maxima.profile_intervals(j, z)
                else:
                    at_estimate = centre(root) + np.zeros(len(low)) if centre else None
                    found = maxima.profiles.intervals(j, z, root, at_estimate)
                low[:, j], high[:, j] = found.low, found.high
            if root_for is not _plain_root and not np.isnan(nulls[j]):
                roots[:, j] = _root_at(maxima, root, [j], nulls[[j]])
        if size and root_for is _plain_root:  # last, as the limits show where to start
            roots[:, :size] = maxima.profiles.roots(nulls[:size])
        return low, high, 2 * ndtr(-np.abs(roots))

    def joint(maxima: Maxima, places: Sequence[int], nulls: Array) -> Array:
        return _root_at(maxima, root_for(maxima, places, np.nan, True), places, nulls) ** 2

    def holds(maxima: Maxima, level: float, values: Array) -> Array:
        return each(maxima, level, values, with_limits=False)[2] > alpha_of(level)

    return Kind(each, joint if has_joint else None, needs, serves_derived=False, holds=holds)


KINDS: Mapping[str, Kind] = {
    "wald": _wald_kind("se", "covariance", Need.ESTIMATE),
    "sandwich": _wald_kind("sandwich_se", "sandwich", Need.MAXIMUM),
    "profile": _inverted_kind(_plain_root, Need.OBJECTIVE),
    "score": _inverted_kind(
        lambda maxima, *_: partial(score_root, maxima), Need.DERIVATIVES, centre=lambda _: 0.0
    ),
    "bartlett": _inverted_kind(
        lambda maxima, places, z, whole: BartlettRoot(maxima, places, None if whole else z),
        Need.EXPECTATIONS,
    ),
    "rstar": _inverted_kind(
        lambda maxima, places, z, whole: ModifiedRoot(maxima, places[0], z, whole),
        Need.EXPECTATIONS,
        centre=lambda root: root.at_estimate,
        has_joint=False,
    ),
    "cr0": _clustered_kind(partial(cluster_sandwich, 0)),
    "cr1": _clustered_kind(partial(cluster_sandwich, 1)),
    "cr3": _clustered_kind(cluster_jackknife),
}


def takes_expectations(estimator: Estimator) -> bool:
    """If so, it needs the whole law of the data, and only a fit can tell whether it applies."""
    kinds = (KINDS.get(kind) for kind in getattr(estimator, "inference", None) or ())
    return (
        isinstance(estimator, Correction)
        or getattr(estimator, "information", None) == "expected"
        or any(kind and kind.needs is Need.EXPECTATIONS for kind in kinds)
    )
