"""The maximum of Cox's partial likelihood, free or with some contrasts held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.estimators.risk_order import risk_sets
from simstudy.estimators.risk_sets import RiskSets
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of
from simstudy.formulas.cones import diverging
from simstudy.formulas.prepared import design_matrix
from simstudy.numerics.driver import RUNNING, Batch, Outcome, iterate
from simstudy.numerics.linalg import diagonal, inverse, product, transposed
from simstudy.records import SEPARATION, Status

# A Newton step that moves no two linear predictors apart by 1 proves that there is a maximum: it
# turns the risks into positive weights under which the score is 0. This one also leaves SEs exact.
SETTLED = 1e-5
FIRST_ITERATIONS, MOST_ITERATIONS = 16, 200  # between them, monotone likelihoods are found out
LONGEST_STEP = 5  # in the linear predictor, unless that has grown larger


@dataclass(frozen=True)
class Climb(Batch):
    rows: Array  # of the risk sets
    held: Array  # (R, k, p) orthonormal contrasts that no step changes
    point: Array
    loglik: Array
    gradient: Array
    information: Array
    step: Array


@dataclass(frozen=True, eq=False)
class PartialMaximum(Solution):
    sets: RiskSets
    order: Array  # (R, n) the places that the sorted rows have in the data

    @cached_property
    def scores(self) -> Array:
        scores = np.empty(self.sets.x.shape)
        np.put_along_axis(scores, self.order[:, None], self.sets.scores(self.point), 2)
        return scores

    def restricted(self, rows: Array, contrasts: Array, values: Array) -> tuple[Array, Array]:
        """The likelihood-ratio and score statistics of: contrasts = values, in these data sets."""
        held = basis_of(contrasts)
        miss = values - np.vecdot(contrasts, self.point[rows, None])
        lean = product(self.bread[rows], transposed(held.vectors))
        pull = product(inverse(product(held.vectors, lean))[0], held.transform, miss[:, :, None])
        start = self.point[rows] + product(lean, pull)[:, :, 0]
        ended = _climb(self.sets, rows, held.vectors, start, MOST_ITERATIONS, exists=True)
        end, is_found = ended.state, ended.status == Status.CONVERGED
        precision = inverse(end.information)[0]
        score = np.vecdot(end.gradient, np.vecdot(precision, end.gradient[:, None]))
        # So far out that the information has vanished, nothing is less plausible.
        is_lost = (diagonal(precision) <= 0) & (diagonal(self.bread[rows]) > 0)
        score[is_lost.any(axis=1)] = np.inf
        ratio = 2 * (self.loglik[rows] - _top(end)).clip(min=0)
        return np.where(is_found, ratio, np.nan), np.where(is_found, score, np.nan)


@np.errstate(all="ignore")
def partial_maximum(data: Named, names: Sequence[str]) -> PartialMaximum:
    """Of prepared data, which may have `event`, `strata`, `weights` and `offset`."""
    sets, order = risk_sets(data, names)
    basis, (count, size, _) = basis_of(sets.x), sets.x.shape
    sets = replace(sets, x=basis.vectors)
    rows, held = np.arange(count), np.empty((count, 0, size))
    first = _climb(sets, rows, held, np.zeros((count, size)), FIRST_ITERATIONS, exists=False)
    end, status, iterations = first.state, first.status, first.iterations
    message = np.full(count, None)
    if len(doubtful := np.flatnonzero(status != Status.CONVERGED)):
        guess = product(end.step[doubtful, None], basis.transform[doubtful])[:, 0]
        x = np.take_along_axis(design_matrix(take(data, doubtful), names), order[doubtful, None], 2)
        runaways = diverging(sets.take(doubtful).gaps(x), guess)
        is_monotone = runaways.any(axis=1)
        status[doubtful[is_monotone]] = Status.NO_MAXIMUM
        message[doubtful[is_monotone]] = [_monotone(names, own) for own in runaways[is_monotone]]
        if len(slow := doubtful[~is_monotone]):
            more = _climb(sets, slow, held[slow], end.point[slow], MOST_ITERATIONS, exists=True)
            end.put(slow, more.state)
            status[slow], iterations[slow] = more.status, iterations[slow] + more.iterations
    for row in np.flatnonzero((status == Status.CONVERGED) & ~basis.estimable.all(axis=1)):
        terms = ", ".join(np.array(names)[~basis.estimable[row]])
        status[row], message[row] = Status.SINGULAR, f"the risk sets can't tell {terms}"
    message[~sets.events.any(axis=1)] = "there is no event"
    return PartialMaximum(
        names,
        data,
        basis,
        end.point + end.step,
        bread=inverse(end.information)[0],
        dispersion=np.ones(count),
        df=None,
        status=status,
        loglik=np.where(status == Status.NO_MAXIMUM, np.nan, _top(end)),
        iterations=iterations,
        message=message,
        sets=sets,
        order=order,
    )


def _monotone(names: Sequence[str], runs_off: Array) -> str:
    terms = ", ".join(name for name, own in zip(names, runs_off, strict=True) if own)
    return f"{SEPARATION} {terms}"


def _top(end: Climb) -> Array:
    return np.asarray(end.loglik + np.vecdot(end.gradient, end.step) / 2)


def _climb(
    sets: RiskSets, rows: Array, held: Array, start: Array, most: int, exists: bool
) -> Outcome[Climb]:
    """Newton's method. Unless a maximum is known to exist, only its proof ends the climb."""
    spans, totals = np.ptp(sets.x, axis=2), sets.events.sum(axis=1)
    n = sets.x.shape[2]

    def reach(own: Array, step: Array) -> Array:
        return np.asarray(np.vecdot(np.abs(step), spans[own]))

    def at(own: Array, held: Array, point: Array) -> Climb:
        loglik, gradient, information = sets.derivatives(own, point)
        slope, curvature = gradient[:, :, None], information
        if held.shape[1]:
            across = product(transposed(held), held)
            along = np.eye(point.shape[1]) - across
            slope = product(along, slope)
            curvature = product(along, information, along) + across * totals[own, None, None] / n
        precision = inverse(curvature)[0]
        step = product(precision, slope)[:, :, 0]
        # Where the information has vanished, its inverse says nothing, but the slope still does.
        variances = diagonal(precision) * totals[own, None] / n
        is_flat = ((spans[own] > 0) & ~((variances > 0) & (variances < 1e13))).any(axis=1)
        step[is_flat] = slope[is_flat, :, 0] * 1e13
        longest = np.maximum(LONGEST_STEP, reach(own, point))
        if len(long := np.flatnonzero(reach(own, step) > longest)):  # which is only a bound
            spread = np.ptp(product(step[long, None], sets.x[own[long]]), axis=2)
            step[long] *= np.minimum(1, longest[long, None] / spread)
        if not exists:
            information[is_flat] = np.nan
        return Climb(own, held, point, loglik, gradient, information, step)

    def stepped(old: Climb) -> Climb:
        new = at(old.rows, old.held, old.point + old.step)
        if len(fell := np.flatnonzero(~(new.loglik >= old.loglik - 1e-13 * np.abs(old.loglik)))):
            new.put(fell, replace(old, step=old.step / 2).take(fell))
        return new

    def judge(climb: Climb) -> Array:
        is_done = reach(climb.rows, climb.step) < SETTLED
        if exists:
            gain = np.vecdot(climb.gradient, climb.step)
            is_done |= np.abs(gain) < 1e-16 * totals[climb.rows]
        is_done &= np.isfinite(climb.information[:, 0, 0])
        return np.where(is_done, Status.CONVERGED, RUNNING)

    return iterate(at(rows, held, start), stepped, judge, most)
