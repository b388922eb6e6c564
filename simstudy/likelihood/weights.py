"""Starts at which another component of a mixture explains the bulk of the data.

No climb gets there by the weight alone, since the other parameters must move with it.
"""

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, same_height
from simstudy.likelihood.starts import FARTHEST_BOUNDED
from simstudy.likelihood.sweep import refitted
from simstudy.records import Status

FAR = (-300, -250, 250, 300)  # logits at which a weight is 0 or 1, and nothing overflows


def reweighted(likelihood: Likelihood, data: Named, best: Ends) -> Array:
    """(S, R, p), NaN where a data set has fewer: with each weight in turn at other values."""
    space, u, points = likelihood.space, best.u, []
    one = np.log(shape_of(data)[1] + 1)  # the logit that leaves one observation to a component
    for j in np.flatnonzero(~space.half_line).tolist():
        is_weight = (
            np.ones(len(u), bool) if space.bounded[j] else _acts_as_logit(likelihood, data, u, j)
        )
        is_uneven = is_weight & (np.abs(u[:, j]) > FARTHEST_BOUNDED)  # past the scattered starts
        # A component that has vanished may come back with a sliver of one observation.
        is_spare = is_weight & (best.status != Status.CONVERGED)
        wanted = {-one: is_weight, one: is_weight, 0: is_uneven}
        for value, is_wanted in (wanted | {-2 * one: is_spare, 2 * one: is_spare}).items():
            if len(rows := np.flatnonzero(is_wanted)):
                points.append(np.full(u.shape, np.nan))
                points[-1][rows] = refitted(likelihood, data, rows, _with(u[rows], j, value), j)
    return np.reshape(points, (-1, *u.shape))


def _acts_as_logit(likelihood: Likelihood, data: Named, u: Array, j: int) -> Array:
    """(R,): the ground levels out, and not as for a component's mean, alike at both ends."""
    objective, rows = likelihood.objective(data), np.arange(len(u))
    lowest, low, high, highest = (objective(rows, _with(u, j, value)) for value in FAR)
    is_level = same_height(lowest, low) | same_height(high, highest)
    return np.asarray(is_level & ~same_height(low, high))


def _with(u: Array, j: int, value: float) -> Array:
    return np.where(np.arange(u.shape[1]) == j, value, u)
