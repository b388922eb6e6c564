"""Of several points that give the same law, a study judges the one that belongs to its target."""

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.base import Fits
from simstudy.estimators.multistart import SAME_HEIGHT
from simstudy.estimators.newton import Newton
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.starts import has_own_starts
from simstudy.records import Status

MATCHED = "Of equally high maxima, as with exchanged labels, the target's own is reported."


def may_hide_mirror_images(likelihood: Likelihood) -> bool:
    """Built-in models with starts of their own know their symmetries, and others may not."""
    model = likelihood.model
    built_in = model.is_built_in() and has_own_starts(likelihood)
    return likelihood.regular and not (
        built_in or likelihood.one_mode or model.offers("relabelled")
    )


def matched(likelihood: Likelihood, data: Named, fits: Fits, target: Array | None) -> Array:
    """(R, p): the estimates, relabelled as the model says or else by a climb from the target.

    That climb only ever breaks an exact tie, so it finds nothing better than the estimator did.
    """
    theta, space = likelihood.relabelled(fits.estimate, like=target), likelihood.space
    rows = np.flatnonzero(fits.status == Status.CONVERGED)
    if (
        target is None
        or fits.peaks is None
        or not (len(rows) and may_hide_mirror_images(likelihood))
    ):
        return theta
    start = np.tile(space.unconstrain(target[None]), (len(rows), 1))
    own = Named(u=space.unconstrain(theta[rows]), loglik=likelihood.loglik(data, theta[rows], rows))
    end = Newton().climb(likelihood, data, rows, start, rival=own)
    level = np.abs(end.loglik - own.loglik) < SAME_HEIGHT
    tied = level & (end.status == Status.CONVERGED)
    theta = theta.copy()
    theta[rows[tied]] = space.snapped(end.u[tied])
    return theta
