"""A second look at where climbs ended: a ridge, a plateau, a valley or an edge is no peak."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends
from simstudy.likelihood.steps import NOISE, Point, Stepper
from simstudy.numerics.driver import RUNNING, iterate
from simstudy.numerics.linalg import FLAT, across, inverse
from simstudy.numerics.newton import climbing_inverse
from simstudy.records import Status

PROFILE_STEPS = 12  # of half a log each
LONGEST_STAY = 60  # iterations on level ground
POLE_DRIFT = 15.0  # distance of a bounded coordinate from its start
RUN_OFF = 10.0  # the same, for a climb that has failed: rounding may end one from about 13 on
FAR_OUT = 5.0  # in logs or logits
FLAT_BY_DIFFERENCES = 1e-9
SIDES = (1, -1, 1e-3, -1e-3, 2e-3, -2e-3)  # of a peak; the short steps show the rounding error


def find_ridges(stepper: Stepper, rows: Array, end: Ends, pivot: Array) -> None:
    """On a curved ridge the Hessian is only nearly singular, but the scores are collinear."""
    doubtful = np.flatnonzero((pivot < 1e-3) & np.isfinite(end.loglik) & ~end.merged)
    stopped = np.isin(end.status[doubtful], (Status.CONVERGED, Status.ITERATION_LIMIT))
    if len(doubtful := doubtful[stopped]):
        u = end.u[doubtful]
        products = stepper.likelihood.score_products(stepper.data, u, rows[doubtful])
        products += stepper.likelihood.space.on_closed_edge(u)[:, :, None] * np.eye(u.shape[1])
        flat = FLAT if stepper.likelihood.exact(stepper.data) else FLAT_BY_DIFFERENCES
        end.status[doubtful[inverse(products, flat)[1] == 0]] = Status.SINGULAR


def find_plateaus(stepper: Stepper, rows: Array, start: Array, end: Ends, spread: Array) -> None:
    """Far out, rounding error can pass for a peak. A true one falls on each side.

    A climb may have started out there. Its variances, `spread`, then show how level the ground is.
    """
    space, objective = stepper.likelihood.space, stepper.likelihood.objective(stepper.data)
    far = (np.abs(end.u - start) > FAR_OUT) | (spread > FAR_OUT**2)
    far &= ~space.on_closed_edge(end.u)
    for j in np.flatnonzero(space.bounded):
        doubtful = np.flatnonzero(far[:, j] & (end.status == Status.CONVERGED))
        if not len(doubtful):
            continue
        at = stepper.point(rows[doubtful], end.u[doubtful])
        # The others follow as they would if the peak were true, as a plateau may lie aslant.
        column, variance = (
            climbing_inverse(-at.hessian, at.gradient)[0][:, j],
            at.variance[:, j],
        )
        reach = np.minimum(1, 2 * np.sqrt(variance))
        way = (reach / variance)[:, None] * column
        falls = [at.loglik - objective(at.rows, space.clip(at.u + s * way)) for s in SIDES]
        least = np.maximum(0.05 * reach**2 / variance, 30 * np.abs(falls[2:]).max(axis=0))
        end.status[doubtful[np.fmin(*falls[:2]) < least]] = Status.NO_MAXIMUM


def find_valleys(stepper: Stepper, rows: Array, start: Array, end: Ends) -> None:
    """A climb may crawl along a curved valley for ever. The profile tells if it has an end."""
    crawled = (end.status == Status.ITERATION_LIMIT) & (end.iterations >= LONGEST_STAY)
    if not (start.shape[1] > 1 and crawled.any()):
        return
    drift = (end.u - start) * stepper.likelihood.space.half_line
    leader = np.abs(drift).argmax(axis=1)
    crawled &= ~end.merged & (np.abs(drift).max(axis=1) > 1)
    for j in np.unique(leader[crawled]).tolist():
        which = np.flatnonzero(crawled & (leader == j))
        endless = _rises_on(stepper, rows[which], end.u[which], j, np.sign(drift[which, j]) / 2)
        end.status[which[endless]] = Status.NO_MAXIMUM


def _rises_on(stepper: Stepper, rows: Array, u: Array, j: int, stride: Array) -> Array:
    """Whether the profile of coordinate j never falls, as far as it can be followed."""
    held = replace(stepper, held=j)

    def summit(u: Array, rows: Array) -> Point:
        at = held.point(rows, u)
        return iterate(
            at,
            held.newton_step,
            lambda at: np.where((at.decrement > NOISE / 100) & ~at.stalled, RUNNING, 0),
            LONGEST_STAY,
        ).state

    at, open_ = summit(u, rows), np.arange(len(rows))
    (move, last), risen = np.zeros((2, *u.shape)), np.zeros(len(rows), int)
    move[:, j] = stride
    for _ in range(PROFILE_STEPS):
        new = summit(at.u + move, at.rows)
        found = (new.decrement < NOISE) & (new.pivot > 0)
        rose = found & (new.loglik > at.loglik - NOISE / 10)
        risen[open_] = np.where(found & ~rose, 0, risen[open_] + rose)
        # Along such a valley the coordinates on a line move ever faster.
        speeding = np.clip(np.nan_to_num((new.u - at.u) / last, nan=1, posinf=1, neginf=1), 1, 2)
        last = new.u - at.u
        move = last * np.where(stepper.likelihood.space.bounded, 1, speeding)
        going = np.flatnonzero(rose)
        at, move, last, open_ = new.take(going), move[going], last[going], open_[going]
        if not len(going):
            break
    return np.asarray(risen >= PROFILE_STEPS // 2)


def confirm_edges(stepper: Stepper, rows: Array, start: Array, end: Ends) -> None:
    """A climb held on an edge has found a maximum only if the likelihood falls inwards."""
    held = stepper.likelihood.space.on_closed_edge(end.u)
    edged = np.flatnonzero((end.status == Status.CONVERGED) & across(np.logical_or, held))
    if len(edged):
        u = end.u[edged]
        inside = np.where(held[edged], start[edged] + np.copysign(12, u), u)
        for j, brink in stepper.likelihood.space.brinks:
            past = held[edged, j] & (brink.side * (inside[:, j] - brink.begins) > -1)
            inside[past, j] = brink.begins - brink.side
        rise = stepper.likelihood.objective(stepper.data)(rows[edged], inside) - end.loglik[edged]
        end.status[edged] = np.where(rise > NOISE, Status.ITERATION_LIMIT, Status.BOUNDARY)


def find_escapes(
    likelihood: Likelihood, data: Named, rows: Array, start: Array, end: Ends, free: Array | bool
) -> None:
    """A failed climb has no maximum if it ran for an open edge, or far beyond is no lower.

    One that is not `free` has met the edge of the support, where that says nothing.
    """
    space, objective = likelihood.space, likelihood.objective(data)
    stopped = np.isin(end.status, (Status.SINGULAR, Status.ITERATION_LIMIT)) & ~end.merged
    if len(doubtful := np.flatnonzero(stopped & free & np.isfinite(end.loglik))):
        u, top = end.u[doubtful], end.loglik[doubtful]
        risen = top > objective(rows[doubtful], start[doubtful]) + NOISE
        moved = u - start[doubtful]
        ran = (space.to_open_edge(moved) & (np.abs(moved) > RUN_OFF)).any(axis=1)
        end.status[doubtful[risen & ran]] = Status.NO_MAXIMUM
        for way in (moved, u):
            far = u + 1000 * way * ~space.bounded
            escaped = risen & (objective(rows[doubtful], far) >= top) & (far != u).any(axis=1)
            end.status[doubtful[escaped]] = Status.NO_MAXIMUM
