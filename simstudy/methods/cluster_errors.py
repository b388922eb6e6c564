"""Cluster-robust covariances of a likelihood's maximum."""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.mle import MLE
from simstudy.formulas.cluster_robust import Robust, assembled, from_shifts, jackknifed
from simstudy.formulas.clusters import Clusters
from simstudy.likelihood.integrated import Integrated
from simstudy.methods.maxima import Maxima
from simstudy.numerics.linalg import inverse
from simstudy.records import Status


def cluster_sandwich(power: int, maxima: Maxima, places: Sequence[int]) -> Robust:
    """A parameter on its edge counts as known."""
    likelihood, centring, space = maxima.likelihood, maxima.centring, maxima.likelihood.space
    scores = np.stack(likelihood.scores(centring.data, centring.inward(maxima.theta)), 1)
    on_edge = space.on_closed_edge(space.unconstrain(maxima.theta))
    scores[on_edge] = 0
    observed = np.where(on_edge[:, None] | on_edge[..., None], np.eye(space.size), maxima.observed)
    influence = maxima.contrasts[:, places] @ inverse(observed)[0] @ scores

    def part(rows: Array | slice, clusters: Clusters) -> Robust:
        if isinstance(likelihood, Integrated):  # its terms are those of the clusters
            return from_shifts(influence[rows, :, : clusters.count], power)
        return from_shifts(clusters.sums(influence[rows]), power)

    return assembled(maxima.data.cluster, len(places), part)


def cluster_jackknife(maxima: Maxima, places: Sequence[int]) -> Robust:
    def refit(rest: Named) -> Array:
        fits = MLE().fit(maxima.likelihood, rest)
        has_estimate = np.asarray(fits.status) <= Status.BOUNDARY
        return np.where(has_estimate[:, None], fits.estimate[:, places], np.nan)

    return jackknifed(maxima.data, maxima.theta[:, places], refit)
