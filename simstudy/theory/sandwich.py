"""The sandwich of any estimating equations, over the nodes of a regression's population."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.numerics.linalg import inverse
from simstudy.theory.population import Population

ROUGHEST = 0.1  # relative MCSE of a variance that still counts as known
NO_VARIANCE = "The scores have no finite variance, or have it from values too rare to compute."
SINGULAR = "The information matrix is singular."


@dataclass(frozen=True)
class Sandwich:
    covariance: Array | None = None
    believed: Array | None = None  # what the fitted model takes it to be
    errors: Array | None = None  # (groups, p): how far each group of points would move the limit
    relative_mcse: float = 0.0
    no_law: str = ""


def sandwich_over(
    population: Population, scores: Iterable[Array], slope: Callable[[], Array] | None
) -> Sandwich:
    """`scores` gives (p, M) for each of the K responses. A right likelihood needs no `slope`."""
    points, groups = population.points, population.points.groups
    means = products = rare = np.zeros(1)  # the first: of the score, given each point
    for own, chances in zip(scores, population.chances, strict=True):
        own = np.where(chances > 0, own, 0)
        rooted = own * np.sqrt(chances * points.weights)
        by_group = rooted.reshape(len(own), groups, -1).swapaxes(0, 1)
        means = means + own * chances
        rare = rare + np.vecdot(rooted * (chances < 1e-5), rooted)
        products = products + by_group @ by_group.mT * groups
    information = meat = products.mean(axis=0)
    if not np.isfinite(meat).all():
        return Sandwich(no_law=NO_VARIANCE)
    if slope:
        if len(population.chances) > 8 and (rare > 0.2 * np.diag(meat)).any():
            return Sandwich(no_law=NO_VARIANCE)
        information = slope()
        for codes in points.fixed:  # what the design holds fixed adds no variance
            shares = np.bincount(codes, points.weights)
            sums = np.array([np.bincount(codes, row * points.weights) for row in means])
            meat = meat - (sums / np.where(shares > 0, shares, 1)) @ sums.T
    inverted, pivot = inverse(information[None], 1e-10)
    if not pivot[0] > 0:
        return Sandwich(no_law=SINGULAR)
    bread = inverted[0]
    covariance = bread @ meat @ bread
    variances = np.einsum("ij,gjk,ik->gi", bread, products, bread)
    relative_mcse = float((mcse_of(variances) / np.diag(covariance)).max())
    if not relative_mcse < ROUGHEST:
        return Sandwich(no_law=NO_VARIANCE)
    shifts = (means * points.weights).reshape(len(means), groups, -1).sum(axis=2).T * groups
    return Sandwich(covariance, bread, shifts @ bread, relative_mcse * (relative_mcse > 1e-7))


def mcse_of(by_group: Array) -> Array:
    return np.asarray(by_group.std(axis=0) / np.sqrt(max(len(by_group) - 1, 1)))


def settled(
    limit: Array, mcse: Array, variance: Array, claimed: Array, is_right: bool
) -> tuple[Array, Array]:
    """A limit that the nodes can't tell from the `claimed` term, or from a round number, is that.

    Also gives the MCSE that is left.
    """
    doubt, found = 5 * mcse + 1e-7 * np.sqrt(variance), limit
    for plain in (np.array([float(f"{x:.3g}") for x in limit]), np.zeros(len(limit)), claimed):
        tight = doubt if plain is claimed else 1e-6 * np.sqrt(variance)
        is_it = np.abs(limit - plain) <= np.where(is_right, np.maximum(tight, doubt), tight)
        found, mcse = np.where(is_it, plain, found), np.where(is_it, 0, mcse)
    return found, mcse
