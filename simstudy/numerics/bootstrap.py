"""Bootstrap intervals and tests, for many sets of resampled estimates at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from simstudy.arrays import Array
from simstudy.numerics.wald import Limits


class _Law:
    """The law of the values along the last axis. NaN is a failed resample."""

    def __init__(self, values: Array) -> None:
        self._sorted = np.sort(values, axis=-1)
        valid = values.shape[-1] - np.isnan(self._sorted).sum(axis=-1)
        # What is left after most have failed is no sample of the bootstrap law.
        self._count = np.where(2 * valid >= values.shape[-1], valid, np.nan)

    def quantile(self, share: Array | float) -> Array:
        """Interpolated, as NumPy's and SciPy's are."""
        place = share * (self._count - 1)
        below, above = (
            np.take_along_axis(self._sorted, np.nan_to_num(at).astype(int)[..., None], -1)[..., 0]
            for at in (np.floor(place), np.ceil(place))
        )
        between = np.where(below == above, below, below + (place % 1) * (above - below))
        return np.where(np.isnan(place), np.nan, between)

    def shares(self, value: Array) -> tuple[Array, Array]:
        """Those at most `value`, and those at least `value`."""
        count = np.where(np.isnan(value), np.nan, self._count)
        at = value[..., None]
        return (self._sorted <= at).sum(axis=-1) / count, (self._sorted >= at).sum(axis=-1) / count

    def two_sided(self, below: Array, above: Array) -> Array:
        return np.asarray(np.clip(2 * np.minimum(below, above), 1 / (self._count + 1), 1))


@dataclass(frozen=True)
class Resampled:
    """Estimates of any shape S, each with its B resampled values along a last axis."""

    estimate: Array  # S
    again: Array  # S + (B,)
    se: Array | None = None
    se_again: Array | None = None
    left_out: Sequence[Array] = ()  # for each independent sample, the jackknife's estimates

    @cached_property
    def law(self) -> _Law:
        return _Law(self.again)


def percentile(found: Resampled, level: float, null: Array) -> Limits:
    law, tail = found.law, (1 - level) / 2
    return law.quantile(tail), law.quantile(1 - tail), law.two_sided(*law.shares(null))


def basic(found: Resampled, level: float, null: Array) -> Limits:
    low, high, p_value = percentile(found, level, 2 * found.estimate - null)
    return 2 * found.estimate - high, 2 * found.estimate - low, p_value


def studentized(found: Resampled, level: float, null: Array) -> Limits:
    assert found.se is not None
    assert found.se_again is not None
    law, tail = _Law((found.again - found.estimate[..., None]) / found.se_again), (1 - level) / 2
    low, high = (found.estimate - found.se * law.quantile(share) for share in (1 - tail, tail))
    return low, high, law.two_sided(*law.shares((found.estimate - null) / found.se))


@np.errstate(all="ignore")
def bca(found: Resampled, level: float, null: Array) -> Limits:
    """Efron's, with ties at the estimate counted half."""
    law, acceleration = found.law, _acceleration(found.left_out)
    at_most, at_least = law.shares(found.estimate)
    bias = ndtri((at_most + 1 - at_least) / 2)

    def limit(z: float) -> Array:
        stretch = 1 - acceleration * (bias + z)
        # Past its pole the map would fold back to the other tail.
        return law.quantile(ndtr(bias + (bias + z) / np.maximum(stretch, 0)))

    def nominal(share: Array) -> Array:
        """The inverse of that map."""
        shifted = ndtri(share) - bias
        z = shifted / np.maximum(1 + acceleration * shifted, 0) - bias
        return np.where((share == 0) | (share == 1), share, ndtr(z))

    z, (below, above) = float(ndtri((1 + level) / 2)), law.shares(null)
    p_value = law.two_sided(nominal(below), 1 - nominal(1 - above))
    return limit(-z), limit(z), np.where(np.isfinite(bias + acceleration), p_value, np.nan)


def _acceleration(left_out: Sequence[Array]) -> Array:
    cubes = squares = np.zeros(())
    for estimates in left_out:
        valid = np.isfinite(estimates)
        count = valid.sum(axis=-1, keepdims=True)
        mean = np.where(valid, estimates, 0).sum(axis=-1, keepdims=True) / count
        influence = np.where(valid, (mean - estimates) * (count - 1) / count, 0)
        cubes = cubes + (influence * influence * influence).sum(axis=-1)
        squares = squares + (influence * influence).sum(axis=-1)
    return np.where(squares == 0, 0, cubes / (6 * squares**1.5))


BOOTSTRAPS: Mapping[str, Callable[[Resampled, float, Array], Limits]] = {
    "percentile": percentile,
    "basic": basic,
    "bca": bca,
    "studentized": studentized,
}
