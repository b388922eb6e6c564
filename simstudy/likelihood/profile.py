"""The profile likelihood: the highest log-likelihood with one parameter held at a value.

Its *deviance* is twice the fall from the maximum. A profile interval holds the values whose
deviance is below a quantile of χ²₁.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import copysign, isnan, nan, sqrt

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends
from simstudy.likelihood.starts import starts
from simstudy.numerics.domains import Interval
from simstudy.numerics.space import Space
from simstudy.records import Status

# (likelihood, data, rows, start) → the ends of the climbs, as an estimator's `climb` gives them
Climb = Callable[[Likelihood, Named, Array, Array], Ends]

LONGEST_BOUNDED_STEP = 3.0  # in logs or logits
LEVEL = 1e-4  # a deviance that changes by less in a long step has reached its limit
MOST_STEPS, MOST_RETREATS = 150, 8


def held_maximum(
    likelihood: Likelihood, data: Named, values: Mapping[int, float], start: Array, climb: Climb
) -> tuple[Array, Array, Array]:
    """Climb from `start` (R, p) with some parameters held at `values`, given by place.

    Gives the points reached, their log-likelihoods, and which climbs are complete; the others
    only bound the profile from below. A climb into a pole has NaN.
    """
    space, theta = likelihood.space, np.array(start, float)
    theta[:, list(values)] = list(values.values())
    theta = space.computable(theta)
    values = {j: float(theta[0, j]) for j in values} if len(theta) else values
    free = [j for j in range(space.size) if j not in values]
    if not free:
        return theta, likelihood.loglik(data, theta), np.ones(len(theta), bool)
    held = replace(likelihood, space=space.holding({space.names[j]: v for j, v in values.items()}))
    centring = centred(held, data)
    data, u = centring.data, centring.inward(held.space.unconstrain(theta[:, free]))
    outside = ~(np.abs(u) < held.space.edge)  # a climb that starts on an edge stays there
    outside |= ~np.isfinite(held.objective(data)(np.arange(len(u)), u))[:, None]  # or in no support
    if outside.any():
        u = np.where(outside, starts(held, data, 1)[0], u)
    end = climb(held, data, np.arange(len(u)), u)
    theta[:, free] = held.space.snapped(centring.outward(end.u))
    complete = (end.status != Status.ITERATION_LIMIT) | (end.loglik == -np.inf)
    return theta, np.where(end.pole, np.nan, end.loglik), complete & ~end.pole


def ridge_slopes(covariance: Array, j: int) -> Array:
    """(…, p): how far the other parameters follow parameter j, if the likelihood is quadratic."""
    slopes: Array = covariance[..., j] / covariance[..., j, j, None]
    return np.nan_to_num(slopes, nan=0, posinf=0, neginf=0)


def deviance_at(
    likelihood: Likelihood,
    data: Named,
    estimate: Array,
    covariance: Array,
    target: Array,
    climb: Climb,
) -> Array:
    """(R, p): each data set's deviance at each element of `target` that is no NaN."""
    top = likelihood.loglik(data, likelihood.space.computable(estimate))
    deviances, others = np.full(estimate.shape, nan), np.where(np.isnan(target), estimate, target)
    for j, value in enumerate(target.tolist()):
        if isnan(value):
            continue
        along = estimate + ridge_slopes(covariance, j) * (value - estimate[:, j, None])
        first, second = (
            held_maximum(likelihood, data, {j: value}, start, climb)[1] for start in (along, others)
        )
        deviances[:, j] = 2 * (top - np.fmax(first, second))
    return np.asarray(np.maximum(deviances, 0))


def joint_deviance(
    likelihood: Likelihood, data: Named, estimate: Array, values: Mapping[int, float], climb: Climb
) -> Array:
    """(R,): the deviance with several parameters held at once."""
    _, held, complete = held_maximum(likelihood, data, values, estimate, climb)
    top = likelihood.loglik(data, likelihood.space.computable(estimate))
    return np.where(complete, np.maximum(2 * (top - held), 0), nan)


class _Lost(ArithmeticError):
    """The profile could not be followed."""


class Profile:
    """One data set's profile for parameter j, followed outwards from one of its maxima.

    The walk is on the parameter's own unconstrained scale, t. `top` is the log-likelihood that
    deviances are measured from, and `covariance` (p, p) may hold NaN.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: Named,
        j: int,
        mode: Array,
        covariance: Array,
        top: float,
        climb: Climb,
    ) -> None:
        self._likelihood, self._data, self._j, self._climb = likelihood, data, j, climb
        self._top, self._slopes = top, ridge_slopes(covariance, j)
        space = likelihood.space
        self._ends = float(space.low[j]), float(space.high[j])
        self._line = Space({"t": Interval(*self._ends)}, {})
        self._origin = self._place(float(mode[j]))
        self._edge = float(self._line.edge[0])
        height = float(likelihood.loglik(data, space.computable(mode[None]))[0])
        self._found = {self._origin: (mode, 2 * (top - height))}
        stretch = abs(self._line.jacobian(np.array([[self._origin]])).item())
        se = np.sqrt(covariance[j, j]) / stretch
        if not 0 < se < np.inf:
            se = 100 * likelihood.steps(data, space.unconstrain(mode[None]))[0, j]
        self._first_step = float(se) if 0 < se < np.inf else 1.0

    @property
    def traced(self) -> tuple[Array, Array]:
        """The parameter's values reached so far, in order, and their deviances."""
        points, deviances = zip(*(self._found[t] for t in sorted(self._found)), strict=True)
        return np.array(points)[:, self._j], np.array(deviances)

    def limit(self, side: int, critical: float) -> float:
        """Where the deviance first reaches `critical`, below (−1) or above (1) the mode.

        That is the end of the domain if it never does, and NaN if the profile is lost on the way.
        """
        from scipy.optimize import brentq  # slow to import, and a study's workers never need it

        def excess(t: float) -> float:
            return sqrt(min(max(self._deviance(t, critical), 0), 100 * critical)) - sqrt(critical)

        try:
            bracket = self._bracket(side, critical)
            if bracket is None:
                return self._ends[side > 0]
            return self._value(brentq(excess, *bracket, xtol=1e-9 * abs(np.ptp(bracket)) + 1e-300))
        except _Lost:
            return nan

    def visit(self, values: Array) -> None:
        """Add those of `values` that are in the domain to `traced`, the nearest first."""
        inside = values[(values > self._ends[0]) & (values < self._ends[1])]
        for t in sorted(map(self._place, inside), key=lambda t: abs(t - self._origin)):
            try:
                self._deviance(t, -np.inf)
            except _Lost:
                continue

    def _bracket(self, side: int, critical: float) -> tuple[float, float] | None:
        """Places on either side of the limit, by steps that double; None if there is no limit."""
        longest = LONGEST_BOUNDED_STEP if self._line.bounded[0] else np.inf
        from_edge = abs(self._origin) == self._edge
        step = longest if from_edge else min(self._first_step, longest)
        here, retreats, level_steps, last_change = self._origin, 0, 0, 0.0
        for _ in range(MOST_STEPS):
            if side * here >= self._edge or level_steps == 3:
                return None
            there = float(np.clip(here + copysign(step, side), -self._edge, self._edge))
            try:
                deviance = self._deviance(there, critical)
            except _Lost:
                if (retreats := retreats + 1) > MOST_RETREATS:
                    raise
                step /= 3
                continue
            if deviance >= critical:
                return here, there
            # Far out, rounding in a user's formula would pass for a fall of the likelihood.
            # Near the top it is level on the way off a plateau too, but then its changes grow.
            change = abs(deviance - self._found[here][1])
            settling = deviance > 100 * LEVEL or (change < last_change + 1e-9 and not from_edge)
            level = change < LEVEL and settling and step >= min(4 * self._first_step, longest)
            level_steps = (level_steps + 1) * level
            here, step, last_change = there, min(2 * step, longest), change
        raise _Lost

    def _deviance(self, t: float, critical: float) -> float:
        """An incomplete climb will do only if it shows that the deviance is below `critical`."""
        if t in self._found:
            return self._found[t][1]
        value = self._value(t)
        # From a point inside the interval, as one beyond it may belong to another ridge.
        inner = [s for s, (_, deviance) in self._found.items() if deviance < critical]
        near = self._found[min(inner or self._found, key=lambda s: abs(s - t))][0]
        best, sure = (near, nan), False
        for start in (near + self._slopes * (value - near[self._j]), near):
            theta, loglik, complete = held_maximum(
                self._likelihood, self._data, {self._j: value}, start[None], self._climb
            )
            deviance = 2 * (self._top - float(loglik[0]))
            if deviance < best[1] or isnan(best[1]):
                best = theta[0], deviance
            sure |= bool(complete[0])
            if len(near) == 1 or not self._slopes.any():
                break
        if isnan(best[1]) or not (sure or best[1] < critical):
            raise _Lost
        self._found[t] = best
        return best[1]

    def _place(self, value: float) -> float:
        return float(self._line.unconstrain(np.array([[value]]))[0, 0])

    def _value(self, t: float) -> float:
        return float(self._line.constrain(np.array([[t]]))[0, 0])


@dataclass(frozen=True)
class ProfileInterval:
    """A limit is the end of the domain if the deviance stays low, and NaN if it wasn't found."""

    low: float
    high: float
    has_gap: bool  # some values between the limits are ruled out
    branches: Sequence[Profile]  # one from each maximum that lies inside
    least_deviance: float  # met on the way; below 0 if the estimate is not the highest maximum

    def curve(self, values: Array) -> tuple[Array, Array]:
        """These values and all others that were reached, with the least deviance of any branch."""
        for branch in self.branches:
            branch.visit(values)
        traced = [branch.traced for branch in self.branches]
        places = np.unique(np.concatenate([own for own, _ in traced]))
        curves = [np.interp(places, *own, left=np.inf, right=np.inf) for own in traced]
        return places, np.fmin.reduce(curves)


def profile_interval(
    likelihood: Likelihood,
    data: Named,
    j: int,
    modes: Array,
    covariance: Array,
    critical: float,
    climb: Climb,
) -> ProfileInterval:
    """The span of the values of parameter j that are near any high one of `modes` (m, p).

    The first mode is the estimate, and `covariance` is its own.
    """
    heights = likelihood.loglik(data, likelihood.space.computable(modes), np.zeros(len(modes), int))
    unknown = np.full(covariance.shape, nan)
    branches = [
        Profile(likelihood, data, j, mode, unknown if index else covariance, heights[0], climb)
        for index, mode in enumerate(modes)
        if not 2 * (heights[0] - heights[index]) >= critical
    ]
    pieces = np.array([[branch.limit(side, critical) for side in (-1, 1)] for branch in branches])
    lows, highs = pieces[np.argsort(pieces[:, 0])].T
    has_gap = bool((lows[1:] > np.maximum.accumulate(highs)[:-1]).any())
    least = min(float(branch.traced[1].min()) for branch in branches)
    return ProfileInterval(float(lows.min()), float(highs.max()), has_gap, branches, least)
