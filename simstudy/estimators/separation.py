"""Separation: a proof that the likelihood rises for ever, with the terms along which it does."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.estimators.base import Fits
from simstudy.formulas.cones import diverging
from simstudy.formulas.parsing import INTERCEPT
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.linalg import dot
from simstudy.numerics.newton import climbing_inverse
from simstudy.records import SEPARATION, Status

# Newton's steps shrink the distance to infinity by a factor of e, so they take longer than this.
QUICK = 12
MOST_NAMED = 6


def with_separation(likelihood: Likelihood, data: Named, fits: Fits) -> Fits:
    """The fits that are separated get the status `no_maximum`, however their climb ended."""
    if not likelihood.model.offers("demands") or fits.status is None or fits.iterations is None:
        return fits
    rows = np.flatnonzero((fits.status > Status.BOUNDARY) | (fits.iterations >= QUICK))
    space, data, theta = likelihood.space, take(data, rows), fits.estimate[rows]
    demands = likelihood.model.demands(data, space.named(theta), space.known) if len(rows) else None
    if demands is None or not len(open_ := np.flatnonzero(demands.any(axis=(1, 2)))):
        return fits
    rows, data, theta, demands = rows[open_], take(data, open_), theta[open_], demands[open_]
    centring = centred(likelihood, data)
    u = centring.inward(space.unconstrain(theta))
    _, gradient, hessian, _ = likelihood.derivatives_by_u(centring.data, u)
    step = centring.outward(dot(climbing_inverse(-hessian, gradient)[0], gradient[:, None]))
    moving = np.flatnonzero(demands.any(axis=(0, 2)) | ~space.bounded)
    names, demands = np.array(space.names)[moving], demands[:, moving]
    runaways = diverging(demands, np.nan_to_num(step[:, moving]))
    found = np.flatnonzero(runaways.any(axis=1))
    alone = _separating_alone(demands[found], names == INTERCEPT)
    status, message = fits.status.copy(), np.full(len(fits.status), None, object)
    if likelihood.model.guaranteed("regular") and len(moving) == space.size:
        # Where the demands cover every parameter, the others have a maximum, however flat.
        flat = rows[np.all(demands.any(axis=2), axis=1) & (status[rows] == Status.NO_MAXIMUM)]
        status[flat], message[flat] = Status.SINGULAR, "so nearly separated that the peak is flat"
    status[rows[found]] = Status.NO_MAXIMUM
    is_slope = ~np.isin(names, [INTERCEPT, *getattr(likelihood.model, "cuts", ())])
    for row, lost, culprits in zip(rows[found], runaways[found], alone, strict=True):
        terms = names[lost & is_slope]
        terms = names[culprits] if culprits.any() else terms if len(terms) else names[lost]
        more = f" and {len(terms) - MOST_NAMED} more" if len(terms) > MOST_NAMED else ""
        message[row] = f"{SEPARATION} {', '.join(terms[:MOST_NAMED])}{more}"
    return replace(fits, status=status, message=message)


def _separating_alone(demands: Array, is_intercept: Array) -> Array:
    """(R, p): the terms that separate all the responses with the intercept's help alone.

    Every coefficient is then lost, though only these are to blame.
    """
    if not is_intercept.any():
        return np.zeros(demands.shape[:2], bool)
    signs = demands[:, is_intercept]
    values, up, down = demands * signs, signs > 0, signs < 0
    least_up, least_down = (values.min(2, where=side, initial=np.inf) for side in (up, down))
    most_up, most_down = (values.max(2, where=side, initial=-np.inf) for side in (up, down))
    is_mixed = up.any(axis=2) & down.any(axis=2)
    return np.asarray(
        np.where(is_mixed, (most_down < least_up) | (most_up < least_down), is_intercept)
    )
