"""Starts that the highest maximum so far suggests."""

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.likelihood.chunks import in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import ROUGHLY, Ends
from simstudy.likelihood.periods import tuned
from simstudy.likelihood.starts import FARTHEST_BOUNDED
from simstudy.likelihood.suggestions import pulled_apart, units_in
from simstudy.likelihood.symmetry import exchanges, mapped
from simstudy.likelihood.weights import reweighted
from simstudy.numerics.linalg import across, diagonal, eigen, inverse
from simstudy.records import Status

# In standard errors, by `smooth`. Kinks make many small peaks close together.
HOPS = {True: (2.5, 6), False: (0.3, 0.7, 1.4, 2.5)}
TO_EDGE = 3.0  # in logs or logits
EXCHANGES_TRIED, EXCHANGES_CLIMBED = 32, 2
SMALL = 10  # observations for each parameter


def has_further_starts(likelihood: Likelihood) -> bool:
    is_searched = likelihood.fixed_support and not likelihood.has_own_starts
    return is_searched or likelihood.offers("further_starts")


def further_starts(likelihood: Likelihood, data: Named, best: Ends, is_first: bool) -> Array:
    """(S, R, p) on the unconstrained scale, and NaN where a data set has fewer."""
    if likelihood.offers("further_starts"):
        return _own(likelihood, data, best)
    kinds = [_along_ridge, _exchanged, reweighted, _retuned, *([_afresh] if is_first else [])]
    return np.concatenate([kind(likelihood, data, best) for kind in kinds])


def _afresh(likelihood: Likelihood, data: Named, best: Ends) -> Array:
    """For small samples, and where no maximum was found: all others lie around one first start."""
    points = np.full((2, *best.u.shape), np.nan)
    is_small = shape_of(data)[1] < SMALL * likelihood.space.size
    rows = np.flatnonzero(is_small | ~best.is_peak)
    if len(rows) and likelihood.regular and units_in(likelihood, data):
        found = pulled_apart(likelihood, data, rows)
        points[:, rows] = [tuned(likelihood, data, rows, u) for u in found]
    return points


def _own(likelihood: Likelihood, data: Named, best: Ends) -> Array:
    space = likelihood.space

    def given(data: Named, at: Named) -> list[Array]:
        found = likelihood.model.further_starts(data, space.named(at.theta), at.height, space.known)
        return [space.flatten(values, shape_of(data)[0]) for values in found]

    at = Named(theta=space.constrain(best.u), height=np.where(best.pole, -np.inf, best.loglik))
    points = [space.unconstrain(theta) for theta in in_chunks(given, data, at)]
    return np.reshape(points, (-1, *best.u.shape))


def _along_ridge(likelihood: Likelihood, data: Named, best: Ends) -> Array:
    """A second mode nearby lies the way in which the parameters can best make up for each other."""
    space = likelihood.space
    covariance, pivot = inverse(likelihood.score_products(data, best.u))
    se = np.sqrt(diagonal(covariance))
    sizes, axes = eigen(covariance / (se[:, :, None] * se[:, None]))
    way = se * axes[:, :, -1] * np.sqrt(sizes[:, -1:])
    way[~((best.status == Status.CONVERGED) & (pivot > 0))] = np.nan
    hops = np.outer(HOPS[likelihood.smooth], (1, -1)).reshape(-1, 1, 1)
    reach = np.abs(hops).max() * across(np.maximum, np.abs(way) * space.bounded)
    way /= np.maximum(reach / (2 * FARTHEST_BOUNDED), 1)[:, None]
    return space.clip(best.u + hops * way)


def around(likelihood: Likelihood, data: Named, u: Array) -> Array:
    """(S, R, p), for a profile's other branches: along the ridge, and towards each edge."""
    space, level = likelihood.space, np.zeros(len(u))
    ways = TO_EDGE * np.eye(space.size)[space.bounded]
    hops = _along_ridge(likelihood, data, Ends.at(u, level, level + Status.CONVERGED, level))
    return np.concatenate([hops, u + np.concatenate([ways, -ways])[:, None]])


def _exchanged(likelihood: Likelihood, data: Named, best: Ends) -> Array:
    """Where parameters in each other's place fit nearly as well, as a mixture's components may."""
    space, rows = likelihood.space, np.arange(len(best.u))
    theta, maps = space.constrain(best.u), exchanges(space, EXCHANGES_TRIED)
    if not len(maps):
        return np.empty((0, *theta.shape))
    points = np.array([mapped(affine, theta) for affine in maps])
    losses = np.array([best.loglik - likelihood.loglik(data, point) for point in points])
    is_near = (np.abs(losses) > ROUGHLY) & (losses < 5 + shape_of(data)[1] / 10)
    order = np.argsort(np.where(is_near, losses, np.inf), axis=0, kind="stable")[:EXCHANGES_CLIMBED]
    u = np.array([space.unconstrain(points[chosen, rows]) for chosen in order])
    is_inside = (np.abs(u) < space.edge).all(axis=2)
    return np.where((is_near[order, rows] & is_inside)[:, :, None], u, np.nan)


def _retuned(likelihood: Likelihood, data: Named, best: Ends) -> Array:
    """A weak cycle shows better once the rest fits."""
    u = tuned(likelihood, data, np.arange(len(best.u)), best.u)
    return np.where((u != best.u).any(axis=1, keepdims=True), u, np.nan)[None]
