"""Hodges' estimator, as an example of an estimator of one's own."""

from dataclasses import dataclass

import numpy as np

from simstudy import Estimator, Fits


@dataclass(frozen=True)
class Hodges(Estimator):
    """The sample mean, set to 0 when it lies within n^(−exponent) of 0."""

    exponent: float = 0.25  # a config key: estimator.exponent

    def refusal(self, likelihood):
        return None if likelihood.space.size == 1 else "it estimates a single mean"

    def fit(self, likelihood, data):
        # data.y has a row for each replicate, and all of them are fitted at once.
        mean, n = data.y.mean(axis=1), data.y.shape[1]
        return Fits(np.where(np.abs(mean) < n**-self.exponent, 0, mean))
