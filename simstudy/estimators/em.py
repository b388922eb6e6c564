"""The EM algorithm, as in the textbook or accelerated. Either way the likelihood never falls."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.ascent import Ascent
from simstudy.estimators.multistart import Maximiser
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.likelihood.steps import NOISE, Point, climbed
from simstudy.numerics.linalg import dot

MAX_ITERATIONS = {True: 500, False: 50_000}  # by `accelerate`


@dataclass(frozen=True)
class EM(Maximiser):
    """The model's E and M steps, from several starts."""

    accelerate: bool = True

    def refusal(self, likelihood: Likelihood) -> str | None:
        if not (likelihood.model.offers("e_step") and likelihood.model.offers("m_step")):
            return "the model has no E and M steps"
        return super().refusal(likelihood)

    def climb(
        self,
        likelihood: Likelihood,
        data: Named,
        rows: Array,
        start: Array,
        rivals: Rivals | None = None,
        history: History | None = None,
    ) -> Ends:
        limit = self.max_iterations or MAX_ITERATIONS[self.accelerate]
        ascent = Ascent(
            likelihood, data, self.tolerance, limit, self.accelerate, steep=0.01, shortcuts=False
        )
        steps = _Steps(ascent)
        step = steps.accelerated if self.accelerate else steps.textbook
        return ascent.climb(rows, start, step, steps.first, rivals, history)


@dataclass(frozen=True)
class _Steps:
    ascent: Ascent

    def mapped(self, rows: Array, u: Array) -> Array:
        likelihood = self.ascent.likelihood
        space = likelihood.space
        new = space.unconstrain(likelihood.em_step(self.ascent.data, space.constrain(u), rows))
        return np.where(space.on_closed_edge(u), u, new)

    def first(self, rows: Array, u: Array) -> Point:
        return self.ascent.point(rows, self.mapped(rows, u))

    def textbook(self, at: Point) -> Point:
        return self.ascent.point(at.rows, self.mapped(at.rows, at.u), at.steps)

    def accelerated(self, at: Point) -> Point:
        """Newton's step where the likelihood is concave and it climbs; elsewhere SQUAREM's."""
        ascent = self.ascent
        concave = np.flatnonzero(at.pivot > 0)
        if len(concave) == len(at.u):
            new = ascent.moved(at, ascent.shortened(at.direction, 1))
        else:
            new = at.take(np.arange(len(at.u)))
            new.loglik[:] = -np.inf
            if len(concave):
                near = at.take(concave)
                new.put(concave, ascent.moved(near, ascent.shortened(near.direction, 1)))
        failed = ~climbed(at, new)
        # Where the likelihood is level EM crawls, and only Newton's steps tell why it is level.
        level = at.decrement < 100 * NOISE
        for which, step in ((failed & level, ascent.newton_step), (failed & ~level, self.squarem)):
            if len(rows := np.flatnonzero(which)):
                new.put(rows, step(at.take(rows)))
        return new

    def squarem(self, at: Point) -> Point:
        """Two EM steps, extrapolated along their parabola (Varadhan and Roland, 2008)."""
        likelihood = self.ascent.likelihood
        objective = likelihood.objective(self.ascent.data)
        once = self.mapped(at.rows, at.u)
        best = self.mapped(at.rows, once)
        first, change = once - at.u, best - 2 * once + at.u
        weights = np.abs(np.diagonal(at.hessian, axis1=1, axis2=2))  # makes the length unit-free
        length = np.sqrt(dot(first * weights, first) / dot(change * weights, change))
        length = np.clip(np.nan_to_num(length, nan=1), 1, 1e3)[:, None]
        open_ = np.flatnonzero(length[:, 0] > 1.5)
        for _ in range(3):
            if not len(open_):
                break
            move = (2 * length * first + length**2 * change)[open_]
            leap = likelihood.space.clip(at.u[open_] + self.ascent.shortened(move))
            landed = self.mapped(at.rows[open_], leap)
            better = objective(at.rows[open_], landed) > at.loglik[open_]
            best[open_[better]] = landed[better]
            length /= 4
            open_ = open_[~better & (length[open_, 0] > 1.5)]
        return self.ascent.point(at.rows, best, at.steps)
