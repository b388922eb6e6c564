"""The maximum of Cox's partial likelihood, free or with some contrasts held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.risk_sets import RiskSets, risk_order
from simstudy.estimators.solution import Solution
from simstudy.formulas.basis import basis_of
from simstudy.formulas.cones import diverging
from simstudy.formulas.prepared import array_name
from simstudy.numerics.driver import RUNNING, Batch, Outcome, iterate
from simstudy.numerics.linalg import diagonal, inverse, product, transposed
from simstudy.records import SEPARATION, Status

# A Newton step that moves no two linear predictors apart by 1 proves that there is a maximum: it
# turns the risks into positive weights under which the score is 0. This one also leaves SEs exact.
SETTLED = 1e-5
FIRST_ITERATIONS, MOST_ITERATIONS = 16, 200  # between them, monotone likelihoods are found out
LONGEST_STEP = 5  # in the linear predictor, unless that has grown larger
CACHED_VALUES = 1 << 16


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
    order: Array  # flat indices that sort the data

    @cached_property
    def scores(self) -> Array:
        scores = np.empty((len(self.names), self.order.size))
        scores[:, self.order] = np.moveaxis(self.sets.scores(self.point), 1, 0)
        return np.moveaxis(scores.reshape(-1, *self.order.shape), 0, 1)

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
    sets, order = _risk_sets(data, names)
    basis = basis_of(_centred(sets))
    raw, sets = sets.x, replace(sets, x=basis.vectors)
    count, size, _ = raw.shape
    rows, held = np.arange(count), np.empty((count, 0, size))
    first = _climb(sets, rows, held, None, FIRST_ITERATIONS, exists=False)
    end, status, iterations = first.state, first.status, first.iterations
    message = np.full(count, None)
    if len(doubtful := np.flatnonzero(status != Status.CONVERGED)):
        guess = product(end.step[doubtful, None], basis.transform[doubtful])[:, 0]
        runaways = diverging(sets.take(doubtful).gaps(raw[doubtful]), guess)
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


def _risk_sets(data: Named, names: Sequence[str]) -> tuple[RiskSets, Array]:
    arrays, time = vars(data), data.y
    event = data.event != 0 if "event" in arrays else np.ones(time.shape, bool)
    if "weights" in arrays:  # a row of weight 0 leaves before the first event
        event, time = event & (data.weights > 0), np.where(data.weights > 0, time, -1e300)
    order, opens, tied = risk_order(time, event, arrays.get("strata"))
    offset, weights = (
        arrays[role].take(order).astype(float) if role in arrays else np.empty((len(time), 0))
        for role in ("offset", "weights")
    )
    weights[weights == 0] = 1
    events = event.take(order) * (weights if weights.size else 1.0)
    x = np.empty((len(time), len(names), time.shape[1]))
    for j, name in enumerate(names):
        x[:, j] = arrays[array_name(name)].take(order)
    return RiskSets(x, events, opens, tied, offset, weights), order


def _centred(sets: RiskSets) -> Array:
    """Within each stratum, among the rows that are ever at risk. The others become 0."""
    count, size, n = sets.x.shape
    is_first = sets.opens.copy()
    is_first[:, 0] = True
    firsts, places = np.flatnonzero(is_first), np.arange(count * n).reshape(count, n)
    stratum = np.arange(count)[:, None]
    if len(firsts) > count:
        stratum = is_first.cumsum().reshape(count, n) - 1
    lasts = np.maximum.reduceat(((places + 1) * (sets.events > 0)).ravel(), firsts)
    is_idle, sizes = places >= lasts[stratum], (lasts - firsts).clip(min=1)
    centred = np.empty(sets.x.shape)
    for j in range(size):
        column = sets.x[:, j] - sets.x[:, j].take(firsts)[stratum]  # a constant gives exactly 0
        column[is_idle] = 0
        means = np.add.reduceat(column.ravel(), firsts) / sizes
        np.subtract(column, means[stratum], out=centred[:, j])
        centred[:, j][is_idle] = 0
    return centred


def _climb(
    sets: RiskSets, rows: Array, held: Array, start: Array | None, most: int, exists: bool
) -> Outcome[Climb]:
    """Newton's method. Unless a maximum is known to exist, only its proof ends the climb."""
    spans, totals = np.ptp(sets.x, axis=2), sets.events.sum(axis=1)
    n = sets.x.shape[2]

    def reach(own: Array, step: Array) -> Array:
        return np.asarray(np.vecdot(np.abs(step), spans[own]))

    def at(own: Array, held: Array, point: Array) -> Climb:
        loglik, gradient, information = _derivatives(sets, own, point)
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

    if start is None:
        start = sets.first_step()
        start[~(reach(rows, start) < LONGEST_STEP)] = 0
    return iterate(at(rows, held, start), stepped, judge, most)


def _derivatives(sets: RiskSets, rows: Array, points: Array) -> list[Array]:
    """A few data sets at a time, so that the sums stay in the cache."""
    step, parts = max(1, CACHED_VALUES // sets.x[0].size), []
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        if (np.diff(own) == 1).all():  # no copy is needed
            some = RiskSets(*(array[own[0] : own[-1] + 1] for array in vars(sets).values()))
        else:
            some = sets.take(own)
        parts.append(some.derivatives(points[start : start + step]))
    return [np.concatenate(columns) for columns in zip(*parts, strict=True)]
