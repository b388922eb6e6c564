"""The kinds of inference from a maximum. Each serves studies, `fit` and `replay`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from simstudy.arrays import Array, take
from simstudy.estimators.held import climb_held
from simstudy.likelihood.profile import deviance_at, joint_deviance
from simstudy.methods.maxima import Maxima
from simstudy.numerics.wald import wald_interval, wald_p_value, wald_statistic

Limits = tuple[Array, Array, Array]  # low, high and p-value, each (R, q)


@dataclass(frozen=True)
class Kind:
    """`single` gets the level and a null value, or NaN, for each reported quantity.

    `joint` gets some parameters' places and null values, and gives a χ² statistic for each fit.
    """

    single: Callable[[Maxima, float, Array], Limits]
    joint: Callable[[Maxima, Sequence[int], Array], Array]
    serves_derived: bool = True


def _wald_kind(se_name: str, covariance_name: str) -> Kind:
    def single(maxima: Maxima, level: float, nulls: Array) -> Limits:
        estimate, se = maxima.inference.estimate, getattr(maxima.inference, se_name)
        se = np.full(estimate.shape, np.nan) if se is None else se
        return *wald_interval(estimate, se, level), wald_p_value(estimate, se, nulls)

    def joint(maxima: Maxima, places: Sequence[int], nulls: Array) -> Array:
        if (covariance := getattr(maxima.inference, covariance_name)) is None:
            return np.full(len(maxima.status), np.nan)
        return wald_statistic(maxima.theta[:, places] - nulls, covariance[:, places][:, :, places])

    return Kind(single, joint)


def _profile(maxima: Maxima, level: float, nulls: Array) -> Limits:
    low, high = np.full((2, *maxima.inference.estimate.shape), np.nan)
    for row in np.flatnonzero(maxima.has_estimate).tolist():
        for j in range(maxima.likelihood.space.size):
            interval = maxima.profile(row, j, level)
            low[row, j], high[row, j] = interval.low, interval.high
    return low, high, chdtrc(1, profile_deviances(maxima, nulls))


def profile_deviances(maxima: Maxima, values: Array) -> Array:
    """(R, q): twice the fall of each parameter's profile to its value, unless that is NaN."""
    covariance, size = maxima.inference.covariance, maxima.likelihood.space.size
    assert covariance is not None
    deviances = np.full(maxima.inference.estimate.shape, np.nan)
    if len(rows := np.flatnonzero(maxima.has_estimate)):
        data, theta = take(maxima.data, rows), maxima.theta[rows]
        deviances[rows, :size] = deviance_at(
            maxima.likelihood, data, theta, covariance[rows], values[:size], climb_held
        )
    return deviances


def _joint_profile(maxima: Maxima, places: Sequence[int], nulls: Array) -> Array:
    deviances = np.full(len(maxima.status), np.nan)
    if len(rows := np.flatnonzero(maxima.has_estimate)):
        data, theta = take(maxima.data, rows), maxima.theta[rows]
        values = dict(zip(places, nulls.tolist(), strict=True))
        deviances[rows] = joint_deviance(maxima.likelihood, data, theta, values, climb_held)
    return deviances


KINDS: Mapping[str, Kind] = {
    "wald": _wald_kind("se", "covariance"),
    "sandwich": _wald_kind("sandwich_se", "sandwich"),
    "profile": Kind(_profile, _joint_profile, serves_derived=False),
}
