"""What the iterative estimators share: their starts, and the choice of the best climb."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Annotated, Any, Literal

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Fits
from simstudy.estimators.choice import best_of
from simstudy.estimators.formula import FitsFamily
from simstudy.estimators.separation import with_separation
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.likelihood.starts import starts
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.space import Space
from simstudy.records import Status
from simstudy.settings import number

# Starts are climbed in waves, which begin at these numbers, so that later ones know earlier maxima.
WAVES = (1, 3)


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
        centring = centred(likelihood, data)
        points = self.start_points(likelihood, centring.data)
        if self.start is not None:
            points = centring.inward(points)
        ends = self._ends(likelihood, centring.data, points)
        if likelihood.one_mode and self.start is self.starts is None and ends.pole.any():
            self._look_past_poles(likelihood, centring.data, ends)
        ends.u = centring.outward(ends.u.reshape(points.shape)).reshape(ends.u.shape)
        return with_separation(likelihood, data, best_of(likelihood, data, ends, len(points)))

    def _ends(self, likelihood: Likelihood, data: Named, points: Array) -> Ends:
        """Of the climbs from `points` (S, R, p), stacked start by start."""
        rows = np.arange(points.shape[1])
        found: list[Ends] = []
        for wave in np.split(points, [first for first in WAVES if first < len(points)]):
            own = np.tile(rows, len(wave))
            rivals = _rivals(Ends.join(found), len(rows)).take(own) if found else None
            found.append(self.climb(likelihood, data, own, np.concatenate(wave), rivals))
            _reject_spurious(likelihood, data, found[-1])
        return Ends.join(found)

    def _look_past_poles(self, likelihood: Likelihood, data: Named, ends: Ends) -> None:
        """A lone climb that ran into a pole may have passed the maximum that other starts find."""
        lost = np.flatnonzero(ends.pole)
        several = replace(likelihood, one_mode=False)
        more = self._ends(several, data := take(data, lost), starts(several, data))
        heights = np.where(more.pole | more.merged, -np.inf, more.loglik).reshape(-1, len(lost))
        found = more.take(heights.argmax(axis=0) * len(lost) + np.arange(len(lost)))
        peaks = np.flatnonzero(found.is_peak)
        ends.put(lost[peaks], found.take(peaks))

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
