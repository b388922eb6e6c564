"""t and F laws that allow for the error in the estimated variances.

`contrasts` (R, c, k) are linear functions of the scaled columns' coefficients.
"""

from functools import cached_property

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Weighed, fusable
from simstudy.mixed.descent import growth
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.small import cross_sums, each_times, flat, symmetric_eigen, times
from simstudy.numerics.linalg import inverse


class Reference:
    """The normal and χ² laws, with the model's own covariance."""

    def __init__(self, fit: MixedFit) -> None:
        self.fit = fit

    def covariance(self, contrasts: Array) -> Array:
        return times(contrasts, self.fit.bread, contrasts.mT)

    def df(self, contrasts: Array) -> Array | None:
        """(R, c), for each on its own."""
        return None

    def joint(self, contrasts: Array, orthonormal: Array) -> tuple[Array | None, Array | float]:
        """F's second degrees of freedom, and what multiplies it. Both arguments span the same."""
        df = self.df(orthonormal[:, :1])
        return None if df is None else df[:, 0], 1.0


class Sandwich(Reference):
    """Over clusters, with no correction for their number."""

    def covariance(self, contrasts: Array) -> Array:
        influence = self.fit.influences(contrasts)[:, : contrasts.shape[1]]
        return np.asarray(influence @ influence.mT)


class HartungKnapp(Reference):
    """The weights are taken as right only up to a factor, as in weighted least squares."""

    def covariance(self, contrasts: Array) -> Array:
        precision = self.fit.weighed.best_precision(True)
        return np.asarray(super().covariance(contrasts) / precision[:, None, None])

    def df(self, contrasts: Array) -> Array:
        return np.broadcast_to(self.fit.weighed.df(True)[:, None], contrasts.shape[:2])


class Satterthwaite(Reference):
    """By the observed information, in which a variance on its boundary counts as known."""

    def df(self, contrasts: Array) -> Array:
        surface, point = self.fit.place
        *_, hessian, slopes = surface.at(np.arange(len(point)), point, contrasts)
        spread = np.vecdot(times(slopes, inverse(hessian, 1e-9)[0]), slopes)
        if surface.precision is None:
            spread += 1 / self.fit.weighed.df(self.fit.restricted)[:, None]
        return np.asarray(1 / spread)

    def joint(self, contrasts: Array, orthonormal: Array) -> tuple[Array, float]:
        """Fai and Cornelius (1996) match the mean of a sum of independent squared t's."""
        df = self.df(times(symmetric_eigen(self.covariance(contrasts))[1].mT, contrasts))
        matched = 2 + df.shape[1] / (1 / (df - 2)).sum(axis=1)
        is_one = np.isclose(df, df[:, :1], 0, 1e-8).all(axis=1)
        return np.where(is_one, df[:, 0], np.where((df <= 2).any(axis=1), 2, matched)), 1.0


class KenwardRoger(Reference):
    """Kenward and Roger (1997), at the REML fit, with V linear in its parameters."""

    def __init__(self, fit: MixedFit) -> None:
        super().__init__(fit.under(restricted=True))

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        fit = self.fit
        return _adjustment(fit.weighed, fit.directions, fit.variance_covariance[:, 1:, 1:])

    def covariance(self, contrasts: Array) -> Array:
        reach = times(contrasts, self.fit.weighed.fit.bread)
        added = 2 * times(reach, self._parts[1], reach.mT) / self.fit.precision[:, None, None]
        return np.asarray(super().covariance(contrasts) + added)

    def df(self, contrasts: Array) -> Array:
        slopes = growth(contrasts, self.fit.weighed.fit.bread, self._parts[0])
        return np.asarray(2 / np.vecdot(times(slopes, self.fit.variance_covariance), slopes))

    def joint(self, contrasts: Array, orthonormal: Array) -> tuple[Array | None, Array | float]:
        if (size := contrasts.shape[1]) == 1:
            return super().joint(contrasts, orthonormal)
        reach, doubts = times(orthonormal, self.fit.weighed.fit.bread), self.fit.variance_covariance
        rises = times(reach[:, None], self._parts[0], reach.mT[:, None])
        slopes = times(inverse(times(reach, orthonormal.mT))[0][:, None], rises)
        traces = np.trace(slopes, axis1=2, axis2=3)
        a1 = np.vecdot(times(traces[:, None], doubts)[:, 0], traces)
        a2 = np.vecdot(flat(times(flat(slopes), flat(slopes.mT).mT)), flat(doubts))
        g = ((size + 1) * a1 - (size + 4) * a2) / ((size + 2) * a2)
        b = (a1 + 6 * a2) / (2 * size) / (3 * size + 2 * (1 - g))
        mean, shortfall = 1 - a2 / size, 1 - (size - g) * b
        is_two = np.maximum(np.abs(mean), np.abs(shortfall)) < 1e-9  # 0/0 in a balanced design
        rho = np.where(is_two, 1, mean / shortfall) ** 2 * (1 + g * b) / (1 - (size + 2 - g) * b)
        df = 4 + (size + 2) / (rho - 1)
        return np.where(a2 == 0, np.inf, df), np.where(is_two, 1, df * mean / (df - 2))


@fusable
def _adjustment(weighed: Weighed, directions: Array, doubts: Array) -> tuple[Array, Array]:
    """How XᵀV⁻¹X falls along log σ² and the directions, and what their errors take of it."""
    count, size, width, clusters = weighed.loadings.shape
    falls, ways = weighed.falls(directions), flat(directions)
    # Σ Wⱼₖ·Eⱼ·S·Eₖ for each cluster's S, between its loadings.
    pairs = times(ways.mT, doubts, ways).reshape(count, *[size] * 4)
    pairs = pairs.transpose(0, 1, 4, 2, 3).reshape(count, size**2, size**2)
    middle = times(pairs, weighed.precisions.reshape(count, -1, clusters))
    inner = each_times(middle.reshape(count, size, size, clusters), weighed.loadings)
    seconds = sum(cross_sums(weighed.loadings[:, a], inner[:, a]) for a in range(size))
    mixed = times(doubts, flat(falls)).reshape(count, -1, width, width)
    excess = seconds - times(falls, weighed.fit.bread[:, None], mixed).sum(axis=1)
    return np.concatenate([weighed.fit.products[:, None], falls], axis=1), excess
