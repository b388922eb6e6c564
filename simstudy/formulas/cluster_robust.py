"""Cluster-robust covariances, from how far each cluster moves some estimates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from simstudy.arrays import Array, Named, take
from simstudy.formulas.clusters import Clusters, by_cluster_count
from simstudy.numerics.linalg import diagonal
from simstudy.numerics.wald import Limits, wald_limits, wald_statistic

CHUNK_VALUES = 1 << 19
WHOLE_LEVERAGE = 1e-10  # from 1: the cluster has a coefficient to itself


@dataclass(frozen=True)
class Robust:
    """Of k estimates in each of R data sets."""

    covariance: Array  # (R, k, k)
    df: Array  # (R, k) of each one's t
    joint_df: Array | None = None  # (R,) of Hotelling's T² for all k; without it, F's are `df`

    def limits(self, estimate: Array, nulls: Array, level: float) -> Limits:
        se, df = np.sqrt(diagonal(self.covariance)), self.df
        return wald_limits(estimate, se, level, nulls, df)

    def p_value(self, error: Array) -> Array:
        size, df = error.shape[1], self.df[:, 0]
        statistic = wald_statistic(error, self.covariance) / size
        if self.joint_df is not None:
            df = self.joint_df - size + 1
            statistic *= df / self.joint_df
        return np.asarray(fdtrc(size, df, statistic))


Part = Callable[[Array | slice, Clusters], Robust]  # for data sets with equally many clusters


def assembled(labels: Array, size: int, part: Part) -> Robust:
    count = len(labels)
    covariance, df = np.full((count, size, size), np.nan), np.full((count, size), np.nan)
    joint_df = None
    for rows, clusters in by_cluster_count(labels):
        if clusters.count > 1:
            own = part(rows, clusters)
            covariance[rows], df[rows] = own.covariance, own.df
            if own.joint_df is not None:
                joint_df = np.full(count, np.nan) if joint_df is None else joint_df
                joint_df[rows] = own.joint_df
    return Robust(covariance, df, joint_df)


def from_shifts(shifts: Array, power: int, factor: Array | float = 1.0) -> Robust:
    """`shifts` is (R, k, G). Their sum of squares is scaled by G/(G − 1) to this power."""
    count = shifts.shape[-1]
    scale = np.reshape(factor * (count / (count - 1)) ** power, (-1, 1, 1))
    return Robust(scale * (shifts @ shifts.mT), np.full(shifts.shape[:2], count - 1.0))


def jackknifed(data: Named, estimate: Array, refit: Callable[[Named], Array]) -> Robust:
    """Around the estimate itself. `refit` gives (R, k), with NaN for what it can't estimate."""

    def part(rows: Array | slice, clusters: Clusters) -> Robust:
        whole = estimate[rows]
        shifts = np.empty((*whole.shape, clusters.count))
        for own, left_out, rest in _without_each(take(data, rows), clusters):
            shifts[own, :, left_out] = refit(rest) - whole[own]
        return from_shifts(shifts, -1)

    return assembled(data.cluster, estimate.shape[1], part)


def _without_each(data: Named, clusters: Clusters) -> Iterator[tuple[Array, Array, Named]]:
    step = max(1, CHUNK_VALUES // (clusters.codes.shape[1] * len(vars(data))))
    for size in np.unique(clusters.sizes):
        pairs = np.argwhere(clusters.sizes == size)
        for start in range(0, len(pairs), step):
            rows, own = pairs[start : start + step].T
            kept = np.nonzero(clusters.codes[rows] != own[:, None])[1].reshape(len(rows), -1)
            yield rows, own, Named(**{k: a[rows[:, None], kept] for k, a in vars(data).items()})


class Leverages:
    """Least squares on orthonormal columns Q (R, p, N), cluster by cluster.

    A function of a cluster's block of the hat matrix is one of the p × p matrix M = QgQgᵀ, so a
    large cluster costs no more than its rows.
    """

    def __init__(self, vectors: Array, clusters: Clusters, contrasts: Array) -> None:
        blocks = np.stack([clusters.sums(vectors * own[:, None]) for own in vectors.swapaxes(0, 1)])
        self._sizes, self._axes = np.linalg.eigh(np.nan_to_num(blocks.transpose(1, 3, 0, 2)))
        self._loadings = contrasts[:, None] @ self._axes  # (R, G, k, p)
        self._is_whole = self._sizes > 1 - WHOLE_LEVERAGE
        self._lengths = np.sqrt(np.vecdot(contrasts, contrasts))
        shares = np.vecdot(self._loadings**2, self._is_whole[:, :, None]).sum(axis=1)
        # What one cluster alone determines has no residuals to tell its error.
        self._loadings *= np.where(shares > 1e-8 * self._lengths**2, np.nan, 1)[:, None, :, None]

    def shifts(self, scores: Array, power: float) -> Array:
        """(R, k, G) from clusters' scores (R, p, G), with residuals over (I − Hg) to this power."""
        along = (scores.mT[:, :, None] @ self._axes)[:, :, 0]
        return np.asarray(np.vecdot(self._inflated(power), along[:, :, None]).mT)

    def bell_mccaffrey(self, scores: Array) -> Robust:
        """CR2. Its joint test, for orthonormal contrasts, is Tipton and Pustejovsky's."""
        unit = self._inflated(0.5) / self._lengths[:, None, :, None]
        moved = unit * self._sizes[:, :, None]
        own, shared = unit @ moved.mT, moved @ moved.mT  # (R, G, k, k)
        turned = moved @ self._axes.mT
        across = np.einsum("rgsi,rgtj->rstij", turned, turned, optimize=True)
        alone, common = (np.diagonal(each, 0, 2, 3) for each in (own, shared))
        # The variance of each entry of the estimated covariance, under independent normal errors.
        variances = (own * (own - 2 * shared)).sum(axis=1) + alone.mT @ (alone - common)
        variances += (across * (across + across.mT)).sum(axis=(3, 4)) - common.mT @ alone
        size, shifts = unit.shape[2], self.shifts(scores, 0.5)
        joint = size * (size + 1) / variances.sum(axis=(1, 2))
        return Robust(shifts @ shifts.mT, 2 / diagonal(variances), joint)

    def _inflated(self, power: float) -> Array:
        room = np.where(self._is_whole, np.inf, 1 - self._sizes)
        return np.asarray(self._loadings / room[:, :, None] ** power)
