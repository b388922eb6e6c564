"""Cluster-robust covariances of a likelihood's maximum."""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.mle import MLE
from simstudy.formulas.cluster_robust import Robust, assembled, from_shifts, jackknifed
from simstudy.methods.maxima import Maxima
from simstudy.numerics.linalg import inverse
from simstudy.records import Status


def cluster_sandwich(power: int, maxima: Maxima, places: Sequence[int]) -> Robust:
    centring = maxima.centring
    scores = np.stack(maxima.likelihood.scores(centring.data, centring.inward(maxima.theta)), 1)
    influence = maxima.contrasts[:, places] @ inverse(maxima.observed)[0] @ scores
    return assembled(
        maxima.data.cluster,
        len(places),
        lambda rows, clusters: from_shifts(clusters.sums(influence[rows]), power),
    )


def cluster_jackknife(maxima: Maxima, places: Sequence[int]) -> Robust:
    def refit(rest: Named) -> Array:
        fits = MLE().fit(maxima.likelihood, rest)
        has_estimate = np.asarray(fits.status) <= Status.BOUNDARY
        return np.where(has_estimate[:, None], fits.estimate[:, places], np.nan)

    return jackknifed(maxima.data, maxima.theta[:, places], refit)
