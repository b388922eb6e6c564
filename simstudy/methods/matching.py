"""Of several points that give the same law, a study judges the one that belongs to its target."""

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.ascent import Ascent
from simstudy.estimators.base import Fits
from simstudy.estimators.newton import MAX_ITERATIONS, Newton
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Rivals, same_height, same_law
from simstudy.likelihood.steps import Point
from simstudy.likelihood.symmetry import mapped, symmetries
from simstudy.numerics.linalg import dot
from simstudy.records import Status

MATCHED = "Of maxima that give the same law, as with exchanged labels, the target's is reported."


def may_hide_mirror_images(likelihood: Likelihood) -> bool:
    """Unless the model states its symmetry, or that it has none."""
    model = likelihood.model
    is_stated = model.offers("relabelled") or model.guaranteed("identified")
    return (likelihood.has_copies or not likelihood.one_mode) and not is_stated


def matched(likelihood: Likelihood, data: Named, fits: Fits, target: Array | None) -> Array:
    """(R, p): the estimates, or points nearer to the target that give the same laws.

    No fitted law changes, so nothing is found that is better than what the estimator found.
    """
    theta = likelihood.relabelled(fits.estimate, like=target)
    if target is None or fits.peaks is None or fits.status is None:
        return theta
    rows = np.flatnonzero(fits.status <= Status.BOUNDARY)
    if not (len(rows) and may_hide_mirror_images(likelihood)):
        return theta
    theta, space = theta.copy(), likelihood.space
    origin = np.tile(space.unconstrain(target[None]), (len(rows), 1))
    # The scores' outer product measures in standard errors, however the likelihood bends here.
    metric = likelihood.score_products(data, origin, rows)

    def distance(which: Array, points: Array) -> Array:
        u = space.unconstrain(points)
        move = u - origin[which]  # to an edge it is endless, and would hide the other coordinates
        return _length(metric[which], np.where(np.abs(u) < space.edge, move, np.sign(move)))

    def offer(which: Array, points: Array) -> bool:
        nearer = distance(which, points) < distance(which, theta[rows[which]]) - 0.05
        own, points = rows[which[nearer]], points[nearer]
        if not len(own):
            return False
        alike = same_law(likelihood, data, points, theta[own], own)
        theta[own[alike]] = points[alike]
        return bool(alike.any())

    everyone, exchanges = np.arange(len(rows)), symmetries(likelihood, data, target)
    while sum(offer(everyone, mapped(exchange, theta[rows])) for exchange in exchanges):
        pass
    if likelihood.regular:
        offer(*_climbed_from(likelihood, data, rows, origin, metric, theta[rows]))
    return theta


def _length(metric: Array, move: Array) -> Array:
    return np.asarray(np.sqrt(dot(move, dot(metric, move[:, None]))))


def _climbed_from(
    likelihood: Likelihood, data: Named, rows: Array, origin: Array, metric: Array, theta: Array
) -> tuple[Array, Array]:
    """Which climbs from the target end as high as the estimate, and where.

    This finds the symmetries that are no exchanges, such as an angle's period. A step is never
    much longer than the way so far, or it could leap to a farther copy.
    """
    space = likelihood.space
    ascent = Ascent(likelihood, data, Newton.tolerance, MAX_ITERATIONS, shortcuts=False)

    def step(at: Point) -> Point:
        which = np.searchsorted(rows, at.rows)
        allowed = 0.7 + 0.5 * _length(metric[which], at.u - origin[which])
        excess = np.fmax(_length(metric[which], at.direction) / allowed, 1)
        return ascent.newton_step(at, at.direction / excess[:, None])

    own = Rivals(space.unconstrain(theta)[:, None], likelihood.loglik(data, theta, rows))
    end = ascent.climb(rows, origin, step, rivals=own)
    tied = np.flatnonzero(same_height(end.loglik, own.loglik) & end.is_peak)
    return tied, space.snapped(end.u[tied])
