"""Where climbs have ended, and when two of them have found the same maximum.

Maxima can be alike in three ways, each stronger than the last: they are equally high; they give
the same law, as mirror images do; they lie in the same place.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.chunks import in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.driver import Batch
from simstudy.records import Status

SAME_HEIGHT = 1e-6  # in log-likelihood
ROUGHLY = 1e-3  # in log-likelihood too, where a climb was stopped early or the gap is first-order
SAME_PLACE = 0.01  # in the unit that the caller gives, such as a standard error

# For each iteration: the climbs still running, and their u.
History = list[tuple[Array, Array]]


@dataclass
class Ends(Batch):
    """The last point of each climb."""

    u: Array
    loglik: Array
    status: Array
    iterations: Array
    pole: Array  # it ran where the likelihood is unbounded, or where the model allows no estimate
    merged: Array  # it was cut short on its way to a maximum that was known already
    rejected: Array  # it reached a maximum that the model calls spurious

    @classmethod
    def at(cls, u: Array, loglik: Array, status: Array, iterations: Array) -> Self:
        return cls(u, loglik, status, iterations, *np.zeros((3, len(u)), bool))

    @classmethod
    def none(cls, count: int, size: int) -> Self:
        """In place of climbs that were never made."""
        status, zeros = np.full(count, Status.ITERATION_LIMIT, np.int8), np.zeros(count, np.int32)
        ends = cls.at(np.zeros((count, size)), np.full(count, -np.inf), status, zeros)
        ends.merged[:] = True
        return ends

    @property
    def is_peak(self) -> Array:
        return np.asarray(self.status <= Status.BOUNDARY)

    def highest(self, count: int) -> Self:
        """For each of `count` data sets, of its climbs that met no pole, stacked start by start."""
        heights = np.where(self.pole | self.merged, -np.inf, self.loglik).reshape(-1, count)
        return self.take(heights.argmax(axis=0) * count + np.arange(count))


@dataclass
class Rivals(Batch):
    """For each climb, the K maxima of its data set that are known already; NaN pads them."""

    u: Array  # (R, K, p)
    loglik: Array  # (R,) of the highest


def same_height(first: Array | float, second: Array | float, within: float = SAME_HEIGHT) -> Array:
    return np.asarray(np.abs(first - second) < within)


def fingerprint(likelihood: Likelihood, data: Named, theta: Array, rows: Array) -> Array:
    """(R,): a number that tells laws of equal height apart, by how they treat early observations.

    As observations come in no order, preferring the larger one favours no value of a parameter.
    """

    def weighted(data: Named, at: Named) -> list[Array]:
        terms = np.ascontiguousarray(likelihood.terms(data, at.theta, 0).value)
        return [(terms / np.arange(1, terms.shape[1] + 1)).sum(axis=1)]

    return in_chunks(weighted, data, Named(theta=theta), rows)[0]


def same_law(
    likelihood: Likelihood, data: Named, first: Array, second: Array, rows: Array
) -> Array:
    """(R,): whether two values of theta fit each observation alike."""
    here, there = (likelihood.loglik(data, theta, rows) for theta in (first, second))
    mark, other = (fingerprint(likelihood, data, theta, rows) for theta in (first, second))
    return np.asarray(same_height(here, there) & same_height(mark, other, ROUGHLY))


def same_place(first: Array, second: Array, unit: Array | float) -> Array:
    """Along the last axis, which holds the coordinates."""
    return np.asarray((np.abs(first - second) <= SAME_PLACE * unit).all(axis=-1))
