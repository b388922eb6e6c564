"""What the iterative estimators share: their starts, and the choice of the best climb."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Annotated, Any, Literal

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.compiler.hoisting import unchanging
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Fits
from simstudy.estimators.choice import best_of
from simstudy.estimators.formula import FitsFamily
from simstudy.estimators.separation import with_separation
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.further import further_starts, has_further_starts
from simstudy.likelihood.maxima import ROUGHLY, SAME_HEIGHT, Ends, History, Rivals
from simstudy.likelihood.starts import glimpsed, starts
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.space import Space
from simstudy.records import Status
from simstudy.settings import number

SECOND_WAVE = 2  # starts that are climbed after the first, so that the rest know their maxima
ALWAYS = 7  # scattered starts, after which the maxima may have recurred often enough
ROUNDS = 4  # of further starts


@dataclass(frozen=True)
class Maximiser(FitsFamily):
    """Climbs the likelihood from several starts and keeps the highest end."""

    maximises_likelihood = True

    start: Any = None  # one given start instead: a number, a list or a mapping by parameter
    starts: Annotated[int, Interval(1, 1000)] | None = None  # how many; by default the model's
    tolerance: Annotated[float, Interval(1e-14, 0.01)] = 1e-8  # in standard errors
    max_iterations: Annotated[int, Interval(1, 1e7)] | None = None
    profile: bool = False  # a study then also measures the coverage of profile intervals
    inference: tuple[str, ...] | None = None  # the kinds of interval and test that a fit gives
    information: Literal["observed", "expected"] | None = None  # for SEs and the score test

    def climb(
        self,
        likelihood: Likelihood,
        data: Named,
        rows: Array,
        start: Array,
        rivals: Rivals | None = None,
        history: History | None = None,
    ) -> Ends:
        """One climb for each of `rows`. It may be cut short on its way to one of its `rivals`."""
        raise NotImplementedError

    def refusal(self, likelihood: Likelihood) -> str | None:
        if self.start is not None and (self.starts or 1) > 1:
            return "estimator.start is the only start, so leave out either it or estimator.starts"
        try:
            if self.start is not None:
                given_start(self.start, likelihood.space)
        except InputError as error:
            return str(error)
        return None

    def description(self) -> str:
        if self.start is None:
            return self.summary()
        return "The maximum that a climb from the given start reaches, which may be a local one."

    def start_points(self, likelihood: Likelihood, data: Named) -> Array:
        """(S, R, p) on the unconstrained scale."""
        if self.start is None:
            return starts(likelihood, data, self.starts)
        return np.tile(given_start(self.start, likelihood.space), (1, shape_of(data)[0], 1))

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        centring, count = centred(likelihood, data), shape_of(data)[0]
        with unchanging(centring.data):
            if self.start is not None:
                points = centring.inward(self.start_points(likelihood, centring.data))
                ends = self._ends(likelihood, centring.data, points)
            elif likelihood.one_mode and self.starts is None:
                ends = self._lone_ends(likelihood, centring.data)
            else:
                ends = self._searched_ends(likelihood, centring.data)
        climbs = len(ends.u) // max(count, 1) or 1
        u = ends.u.reshape(climbs, count, likelihood.space.size)
        ends.u = centring.outward(u).reshape(ends.u.shape)
        return with_separation(likelihood, data, best_of(likelihood, data, ends, climbs))

    def _lone_ends(self, likelihood: Likelihood, data: Named) -> Ends:
        """One climb for each data set, unless that leaves a doubt."""
        if (first := glimpsed(likelihood, data)) is None:
            ends = self._ends(likelihood, data, starts(likelihood, data))
        else:
            ends = self._ends(likelihood, data, first[None])
            if len(lost := np.flatnonzero(ends.loglik == -np.inf)):
                with unchanging(own := take(data, lost)):
                    ends.put(lost, self._ends(likelihood, own, starts(likelihood, own)))
        if likelihood.has_rare_modes and (u := glimpsed(likelihood, data, again=True)) is not None:
            other = self.climb(likelihood, data, np.arange(len(u)), u, _rivals(ends, len(u)))
            _reject_spurious(likelihood, data, other)
            better = np.flatnonzero(other.is_peak & (other.loglik > ends.loglik + SAME_HEIGHT))
            ends.put(better, other.take(better))
        # It may have passed the maximum on its way to a pole.
        doubtful = ends.pole | (likelihood.has_hidden_modes & ~ends.is_peak)
        if first is not None:  # a few observations may have led it onto level ground
            doubtful |= np.isin(ends.status, (Status.SINGULAR, Status.ITERATION_LIMIT))
        if len(lost := np.flatnonzero(doubtful)):
            with unchanging(own := take(data, lost)):
                more = self._searched_ends(replace(likelihood, one_mode=False), own)
            found = more.highest(len(lost))
            is_better = ends.pole[lost] | (found.loglik > ends.loglik[lost] + SAME_HEIGHT)
            better = np.flatnonzero(found.is_peak & is_better)
            ends.put(lost[better], found.take(better))
        return ends

    def _searched_ends(self, likelihood: Likelihood, data: Named) -> Ends:
        """From all starts, and then from those that the highest end suggests, while that rises."""
        points, count = starts(likelihood, data, self.starts), shape_of(data)[0]
        if self.starts or likelihood.has_own_starts or not likelihood.regular:
            ends = self._ends(likelihood, data, points)
        else:
            ends = self._ends(likelihood, data, points[:ALWAYS])
            points[ALWAYS:, _have_recurred(ends, count)] = np.nan
            ends = self._with_more(likelihood, data, points[ALWAYS:], ends)
        if self.starts == 1 or not has_further_starts(likelihood):
            return ends
        rows, best = np.arange(count), ends.highest(count)
        for round_ in range(1 if likelihood.has_own_starts else ROUNDS):
            own = best.take(rows)
            found = further_starts(
                likelihood, take(data, rows) if round_ else data, own, not round_
            )
            points = np.full((len(found), count, likelihood.space.size), np.nan)
            points[:, rows] = found
            ends = self._with_more(likelihood, data, points, ends)
            best = ends.highest(count)
            if not len(rows := rows[best.loglik[rows] > own.loglik + SAME_HEIGHT]):
                break
        return ends

    def _ends(self, likelihood: Likelihood, data: Named, points: Array) -> Ends:
        """Of the climbs from `points` (S, R, p), stacked start by start."""
        ends = self.climb(likelihood, data, np.arange(points.shape[1]), points[0])
        _reject_spurious(likelihood, data, ends)
        for wave in np.split(points[1:], [SECOND_WAVE]):
            ends = self._with_more(likelihood, data, wave, ends)
        return ends

    def _with_more(self, likelihood: Likelihood, data: Named, points: Array, ends: Ends) -> Ends:
        """With those of further climbs, which know these maxima. A point that is NaN gets none."""
        count, size = points.shape[1:]
        points = points[~np.isnan(points[:, :, 0]).all(axis=1)].reshape(-1, size)
        if not len(given := np.flatnonzero(~np.isnan(points[:, 0]))):
            return ends
        rows = given % count
        found = self.climb(likelihood, data, rows, points[given], _rivals(ends, count).take(rows))
        _reject_spurious(likelihood, data, found)
        if len(given) < len(points):
            found, climbed = Ends.none(len(points), size), found
            found.put(given, climbed)
        return Ends.join([ends, found])

    def paths(self, likelihood: Likelihood, data: Named, theta: Array | None = None) -> list[Named]:
        """The iterates on one data set, from each row of `theta` or else from each start.

        A path has `theta` (iterations + 1, p), `loglik` and its final `status`.
        """
        space = likelihood.space
        with np.errstate(all="ignore"):
            centring = centred(likelihood, data)
            if theta is None:
                start = self.start_points(likelihood, centring.data)[:, 0]
            else:
                start = space.unconstrain(theta)
            if theta is not None or self.start is not None:
                start = centring.inward(start)
            rows = np.zeros(len(start), int)
            history: History = []
            end = self.climb(likelihood, centring.data, rows, start, history=history)
            _reject_spurious(likelihood, data, end)
            visited = [[u] for u in start]
            for active, places in history:
                for index, u in zip(active, places, strict=True):
                    if (u != visited[index][-1]).any():
                        visited[index].append(u)
            paths = []
            for points, last, status in zip(visited, end.u, end.status, strict=True):
                u = np.array(points if (last == points[-1]).all() else [*points, last])
                loglik = likelihood.objective(centring.data)(np.zeros(len(u), int), u)
                theta = space.snapped(centring.outward(u))
                paths.append(Named(theta=theta, loglik=loglik, status=Status(status)))
        return paths


def given_start(start: Any, space: Space) -> Array:
    """(p,) on the unconstrained scale, from the value of `estimator.start`."""
    if isinstance(start, Mapping):
        by_name: dict[str, Any] = {}
        for key, value in start.items():
            if key in space.lengths and isinstance(value, list | tuple):
                by_name |= zip(space.elements[key], value, strict=False)
            elif key in space.all_names:
                by_name[key] = value
            else:
                raise InputError(unknown_name("parameter in estimator.start", key, space.names))
        start = [by_name[name] for name in space.names if name in by_name]
    values = start if isinstance(start, list | tuple) else [start]
    if len(values) != space.size:
        raise InputError(f"estimator.start needs a value for each of {', '.join(space.names)}.")
    u = space.unconstrain(
        np.array([[number(value, Real(), "estimator.start") for value in values]])
    )
    for name, value, inside in zip(space.names, values, np.abs(u[0]) < space.edge, strict=True):
        if not inside:
            raise InputError(f"estimator.start has {name} = {value}, not inside its domain.")
    return np.asarray(u[0])


def _have_recurred(ends: Ends, count: int) -> Array:
    """The data sets whose maxima were found so often that another is unlikely."""
    heights = np.sort(np.where(ends.is_peak, ends.loglik, np.nan).reshape(-1, count), axis=0)
    distinct = 1 + (np.diff(heights, axis=0) > ROUGHLY).sum(axis=0)
    found = (ends.is_peak | ends.merged).reshape(-1, count).sum(axis=0)
    return np.asarray((found >= 2 * distinct + 3) & ends.highest(count).is_peak)


def _rivals(ends: Ends, count: int) -> Rivals:
    """The interior maxima that climbs on `count` data sets have found, stacked start by start."""
    u = np.where((ends.status == Status.CONVERGED)[:, None], ends.u, np.nan)
    heights = np.where(ends.pole, -np.inf, ends.loglik).reshape(-1, count)
    return Rivals(u.reshape(len(heights), count, -1).swapaxes(0, 1), heights.max(axis=0))


def _reject_spurious(likelihood: Likelihood, data: Named, ends: Ends) -> None:
    model, space = likelihood.model, likelihood.space
    if model.offers("collapsed"):
        size = {"n": shape_of(data)[1]} if "n" in signature(model.collapsed).parameters else {}
        spurious = model.collapsed(space.named(space.constrain(ends.u)), **size).reshape(-1)
        ends.rejected = spurious & ends.is_peak
        ends.pole = ends.pole | spurious
        ends.status[spurious] = Status.NO_MAXIMUM
