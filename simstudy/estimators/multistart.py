"""What the iterative estimators share: their starts, and the choice of the best climb."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Estimator, Fits
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.starts import starts
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.driver import History
from simstudy.numerics.linalg import across
from simstudy.numerics.space import Space
from simstudy.records import Status
from simstudy.settings import number

SAME_HEIGHT = 1e-6  # log-likelihoods this close belong to one maximum, or to its mirror image
SAME_MODE = 100 * SAME_HEIGHT  # looser, for counting modes: a losing climb stops early


@dataclass(frozen=True)
class Maximiser(Estimator):
    """Climbs the likelihood from several starts and keeps the highest end."""

    maximises_likelihood = True

    start: Any = None  # one given start instead: a number, a list or a mapping by parameter
    starts: Annotated[int, Interval(1, 1000)] | None = None  # how many; by default the model's
    tolerance: Annotated[float, Interval(1e-14, 0.01)] = 1e-8  # in standard errors
    max_iterations: Annotated[int, Interval(1, 1e7)] | None = None
    profile: bool = False  # a study then also measures the coverage of profile intervals
    inference: tuple[str, ...] | None = None  # the kinds of interval and test that a fit gives

    def climb(
        self,
        likelihood: Likelihood,
        data: Named,
        rows: Array,
        start: Array,
        rival: Named | None = None,
        history: History | None = None,
    ) -> Named:
        """One climb for each of `rows`, as `Ascent.climb` gives it."""
        raise NotImplementedError

    def refusal(self, likelihood: Likelihood) -> str | None:
        try:
            if self.start is not None:
                given_start(self.start, likelihood.space)
        except InputError as error:
            return str(error)
        return None

    def start_points(self, likelihood: Likelihood, data: Named) -> Array:
        """(S, R, p) on the unconstrained scale."""
        if self.start is None:
            return starts(likelihood, data, self.starts)
        return np.tile(given_start(self.start, likelihood.space), (1, shape_of(data)[0], 1))

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        points = self.start_points(likelihood, data)
        rows = np.arange(points.shape[1])
        first = self.climb(likelihood, data, rows, points[0])
        ends = [first]
        if others := len(points) - 1:
            rows = np.tile(rows, others)
            u = np.where((first.status == Status.CONVERGED)[:, None], first.u, np.nan)
            rival = take(Named(u=u, loglik=first.loglik), rows)
            ends.append(self.climb(likelihood, data, rows, np.concatenate(points[1:]), rival))
        joined = {name: np.concatenate([vars(end)[name] for end in ends]) for name in vars(first)}
        return _best(likelihood, Named(**joined), len(points))

    def paths(self, likelihood: Likelihood, data: Named, theta: Array | None = None) -> list[Named]:
        """The iterates on one data set, from each row of `theta` or else from each start.

        A path has `theta` (iterations + 1, p), `loglik` and its final `status`.
        """
        space = likelihood.space
        with np.errstate(all="ignore"):
            own = theta is None
            start = self.start_points(likelihood, data)[:, 0] if own else space.unconstrain(theta)  # type: ignore[arg-type]
            rows = np.zeros(len(start), int)
            history: History = []
            end = self.climb(likelihood, data, rows, start, history=history)
            visited = [[u] for u in start]
            for active, state in history:
                for index, u in zip(active, state.u, strict=True):
                    if (u != visited[index][-1]).any():
                        visited[index].append(u)
            paths = []
            for points, last, status in zip(visited, end.u, end.status, strict=True):
                u = np.array(points if (last == points[-1]).all() else [*points, last])
                loglik = likelihood.objective(data)(np.zeros(len(u), int), u)
                paths.append(Named(theta=space.snapped(u), loglik=loglik, status=Status(status)))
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


def _best(likelihood: Likelihood, ends: Named, count: int) -> Fits:
    """Choose among `count` climbs for each data set, stacked start by start.

    A failed climb wins if it got higher than every maximum: the global one is then not known.
    Only a pole doesn't count, for it says nothing against the maxima elsewhere.
    """
    is_peak = (ends.status <= Status.BOUNDARY).reshape(count, -1)
    loglik = ends.loglik.reshape(count, -1)
    height = np.where(is_peak, loglik, loglik - SAME_HEIGHT)
    height -= SAME_HEIGHT / 1000 * np.arange(count)[:, None]  # a tie goes to the earlier start
    height[ends.pole.reshape(count, -1)] = -1e300
    height[ends.merged.reshape(count, -1)] = -np.inf
    chosen = take(ends, height.argmax(axis=0) * height.shape[1] + np.arange(height.shape[1]))

    for later in range(1, count):
        repeated = np.abs(loglik[:later] - loglik[later]) < SAME_MODE
        is_peak[later] &= ~across(np.logical_or, (repeated & is_peak[:later]).T)
    space = likelihood.space
    peaks = np.full(ends.u.shape, np.nan)
    found = np.flatnonzero(is_peak)
    peaks[found] = likelihood.relabelled(space.snapped(ends.u[found]))
    return Fits(
        estimate=likelihood.relabelled(space.snapped(chosen.u)),
        status=chosen.status,
        loglik=chosen.loglik,
        iterations=chosen.iterations,
        peaks=peaks.reshape(count, -1, space.size),
        peak_loglik=np.where(is_peak, loglik, np.nan),
    )
