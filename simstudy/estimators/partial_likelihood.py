"""The maximum of Cox's partial likelihood, free or with some contrasts held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.estimators.risk_order import risk_sets
from simstudy.estimators.risk_sets import RiskSets, differentiate, one_set, room_for_sums
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of
from simstudy.formulas.cones import diverging
from simstudy.formulas.prepared import design_matrix
from simstudy.native.loops import compiled
from simstudy.numerics.driver import Batch
from simstudy.numerics.linalg import FLAT, diagonal, inverse, invert, product, transposed
from simstudy.records import SEPARATION, Status

# A Newton step that moves no two linear predictors apart by 1 proves that there is a maximum: it
# turns the risks into positive weights under which the score is 0. This one also leaves SEs exact.
SETTLED = 1e-5
FIRST_ITERATIONS, MOST_ITERATIONS = 16, 200  # between them, monotone likelihoods are found out
LONGEST_STEP = 5  # in the linear predictor, unless that has grown larger

Work = tuple[Array, Array]  # room for a matrix, and for three rows


@dataclass(frozen=True)
class Climb(Batch):
    """Where Newton's method ended."""

    point: Array
    loglik: Array
    gradient: Array
    information: Array
    step: Array
    is_done: Array
    iterations: Array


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
        end = _climb(self.sets, rows, held.vectors, start, MOST_ITERATIONS, exists=True)
        precision = inverse(end.information)[0]
        score = np.vecdot(end.gradient, np.vecdot(precision, end.gradient[:, None]))
        # So far out that the information has vanished, nothing is less plausible.
        is_lost = (diagonal(precision) <= 0) & (diagonal(self.bread[rows]) > 0)
        score[is_lost.any(axis=1)] = np.inf
        ratio = 2 * (self.loglik[rows] - _top(end)).clip(min=0)
        return np.where(end.is_done, ratio, np.nan), np.where(end.is_done, score, np.nan)


@np.errstate(all="ignore")
def partial_maximum(data: Named, names: Sequence[str]) -> PartialMaximum:
    """Of prepared data, which may have `event`, `strata`, `weights` and `offset`."""
    sets, order = risk_sets(data, names)
    basis, (count, size, _) = basis_of(sets.x), sets.x.shape
    sets = replace(sets, x=basis.vectors)
    rows, held = np.arange(count), np.empty((count, 0, size))
    end = _climb(sets, rows, held, np.zeros((count, size)), FIRST_ITERATIONS, exists=False)
    status, message = np.full(count, Status.ITERATION_LIMIT, np.int8), np.full(count, None)
    if len(doubtful := np.flatnonzero(~end.is_done)):
        guess = product(end.step[doubtful, None], basis.transform[doubtful])[:, 0]
        x = np.take_along_axis(design_matrix(take(data, doubtful), names), order[doubtful, None], 2)
        runaways = diverging(sets.take(doubtful).gaps(x), guess)
        is_monotone = runaways.any(axis=1)
        status[doubtful[is_monotone]] = Status.NO_MAXIMUM
        message[doubtful[is_monotone]] = [_monotone(names, own) for own in runaways[is_monotone]]
        if len(slow := doubtful[~is_monotone]):
            more = _climb(sets, slow, held[slow], end.point[slow], MOST_ITERATIONS, exists=True)
            end.put(slow, replace(more, iterations=more.iterations + end.iterations[slow]))
    status[end.is_done], bread = Status.CONVERGED, inverse(end.information)[0]
    is_level = ((diagonal(bread) <= 0) & basis.transform.any(axis=2)).any(axis=1)
    for row in np.flatnonzero(end.is_done & is_level):
        basis.estimable[row] &= _are_pinned(basis.transform[row], end.information[row])
    for row in np.flatnonzero((status == Status.CONVERGED) & ~basis.estimable.all(axis=1)):
        terms = ", ".join(np.array(names)[~basis.estimable[row]])
        status[row], message[row] = Status.SINGULAR, f"the risk sets can't tell {terms}"
    message[~sets.events.any(axis=1)] = "there is no event"
    return PartialMaximum(
        names,
        data,
        basis,
        end.point + end.step,
        bread=bread,
        dispersion=np.ones(count),
        df=None,
        status=status,
        loglik=np.where(status == Status.NO_MAXIMUM, np.nan, _top(end)),
        iterations=end.iterations.astype(np.int32),
        message=message,
        sets=sets,
        order=order,
    )


def _are_pinned(transform: Array, information: Array) -> Array:
    """Which coefficients stay the same along a top that is level to rounding."""
    curvatures, ways = np.linalg.eigh(information)
    moves = ways[:, curvatures <= 10 * FLAT * curvatures[-1]].T @ transform
    return np.asarray(np.linalg.norm(moves, axis=0) < 1e-7 * np.linalg.norm(transform, axis=0))


def _monotone(names: Sequence[str], runs_off: Array) -> str:
    terms = ", ".join(name for name, own in zip(names, runs_off, strict=True) if own)
    return f"{SEPARATION} {terms}"


def _top(end: Climb) -> Array:
    return np.asarray(end.loglik + np.vecdot(end.gradient, end.step) / 2)


def _climb(
    sets: RiskSets, rows: Array, held: Array, start: Array, most: int, exists: bool
) -> Climb:
    """No step changes the orthonormal contrasts `held` (R, k, p).

    Unless a maximum is known to exist, only its proof ends the climb.
    """
    count, size = start.shape
    gradient, step = np.zeros((2, count, size))
    end = Climb(
        np.array(start, order="C"),
        np.empty(count),
        gradient,
        np.empty((count, size, size)),
        step,
        np.empty(count, bool),
        np.empty(count, int),
    )
    given = np.ascontiguousarray(rows), held, most, exists, np.ptp(sets.x, axis=2)
    _newton(*given, *vars(sets).values(), *vars(end).values())
    return end


@compiled
def _newton(
    rows: Array,
    held: Array,
    most: int,
    exists: bool,
    spans: Array,
    x: Array,
    events: Array,
    opens: Array,
    tied: Array,
    offset: Array,
    weights: Array,
    points: Array,
    logliks: Array,
    gradients: Array,
    informations: Array,
    steps: Array,
    are_done: Array,
    iterations: Array,
) -> None:
    _, size, n = x.shape
    sums, trial, gradient = room_for_sums(size, n), np.empty(size), np.empty(size)
    information, work = np.empty((size, size)), (np.empty((size, size)), np.empty((3, size)))
    for k in range(len(rows)):
        one = one_set((x, events, opens, tied, offset, weights), rows[k])
        point, step, span, total = points[k], steps[k], spans[rows[k]], events[rows[k]].sum()
        is_flat = False
        for iteration in range(most + 1):
            trial[:] = point + step
            loglik = differentiate(one, trial, sums, gradient, information)
            if iteration and not loglik >= logliks[k] - 1e-13 * abs(logliks[k]):
                step *= 0.5
            else:
                point[:], logliks[k], gradients[k] = trial, loglik, gradient
                for j in range(size):
                    informations[k, j] = information[j]
                _hold(held[k], total / n, gradient, information, trial)
                is_flat = _find_step(gradient, information, total / n, span, step, work)
                if is_flat and not exists:
                    informations[k, 0, 0] = np.nan
                _shorten(step, max(LONGEST_STEP, abs(point) @ span), span, one[0], sums[0])
            is_level = exists and abs(gradients[k] @ step) < (1e-13 if is_flat else 1e-16) * total
            is_done = (abs(step) @ span < SETTLED or is_level) and np.isfinite(
                informations[k, 0, 0]
            )
            are_done[k], iterations[k] = is_done, iteration
            if is_done:
                break


def _hold(contrasts: Array, usual: float, slope: Array, curvature: Array, lean: Array) -> None:
    """Along each contrast, leaves no slope and the `usual` curvature."""
    for c in range(len(contrasts)):
        way = contrasts[c]
        slope -= (way @ slope) * way
        for j in range(len(way)):
            lean[j] = curvature[j] @ way
        lean -= (lean @ way + usual) / 2 * way
        for j in range(len(way)):
            curvature[j] -= lean[j] * way + way[j] * lean


def _find_step(
    slope: Array, curvature: Array, usual: float, spans: Array, step: Array, work: Work
) -> bool:
    """Gives whether the information has vanished in some direction. The step is then damped.

    It is still Newton's in the other directions. The slope alone would zigzag along a ridge.
    """
    (precision, rows), is_flat, total = work, False, usual
    for j in range(len(step)):
        precision[j] = curvature[j]
        total += abs(curvature[j, j])
    invert(precision, FLAT, rows[2], rows)
    for j in range(len(step)):
        step[j], variance = precision[j] @ slope, precision[j, j] * usual
        is_flat |= spans[j] > 0 and not (variance > 0 and variance < 1e13)
    if is_flat:
        for j in range(len(step)):
            curvature[j, j] += 10 * FLAT * total
        invert(curvature, FLAT, rows[2], rows)
        for j in range(len(step)):
            step[j] = curvature[j] @ slope
    return is_flat


def _shorten(step: Array, longest: float, spans: Array, x: Array, change: Array) -> None:
    """So that it moves no two linear predictors further apart than this."""
    if abs(step) @ spans > longest:  # which is only a bound
        change[:] = 0
        for j in range(len(step)):
            change += step[j] * x[j]
        low = high = change[0]
        for i in range(len(change)):
            low, high = min(low, change[i]), max(high, change[i])
        step *= min(1, longest / (high - low))
