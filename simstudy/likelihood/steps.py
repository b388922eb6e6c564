"""Newton's safe step, on the unconstrained scale."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.native.loops import Size, compiled
from simstudy.numerics.driver import Batch
from simstudy.numerics.linalg import dot, in_rows
from simstudy.numerics.newton import climbing_inverse, newton_steps

LONGEST_MOVE = 2.0  # of a bounded coordinate in one step
# Of a step that fails: along a curved valley a little less will do. Each group is tried at once.
SHARES = np.split(1 / np.cumprod([2.0, 2, *[4] * 39]), [1, 2, 3, 5, 9, 17])
ROUNDING = 1e-14  # of a log-likelihood, as a share of it
STEADY = 0.1  # the share by which a variance may change in the last step to a peak
NOISE = 1e-5  # a decrement that rounding may keep a climb from reducing


@dataclass
class Point(Batch):
    """The log-likelihood at u, with Newton's direction from there."""

    rows: Array  # the data set of each
    u: Array
    steps: Array  # of finite differences
    loglik: Array
    gradient: Array
    hessian: Array
    direction: Array
    decrement: Array
    variance: Array  # (R, p)
    pivot: Array  # 0 unless the likelihood is concave here
    stalled: Array  # the step that should have left this point found nothing higher
    blocked: Array  # the step to this point was cut back from where the data are impossible


Step = Callable[[Point], Point]


@dataclass(frozen=True)
class Stepper:
    """Steps from many points at once."""

    likelihood: Likelihood
    data: Named
    _: KW_ONLY
    steep: float = np.inf  # a decrement past which only concave ground needs a good direction
    held: int | None = None  # a coordinate that stays where it starts

    def point(self, rows: Array, u: Array, steps: Array | None = None) -> Point:
        loglik, gradient, hessian, steps = self.likelihood.derivatives_by_u(
            self.data, u, rows, steps
        )
        if (j := self.held) is not None:
            gradient[:, j] = hessian[:, j] = hessian[:, :, j] = 0
            hessian[:, j, j] = -1
        direction, decrement, variance, pivot = newton_steps(hessian, gradient, self.steep)
        return Point(
            rows=rows,
            u=np.ascontiguousarray(u, float),
            steps=steps,
            loglik=np.fmax(loglik, -np.inf),
            gradient=np.ascontiguousarray(gradient),
            hessian=np.ascontiguousarray(hessian),
            direction=direction,
            decrement=decrement,
            variance=variance,
            pivot=pivot,
            stalled=np.zeros(len(u), bool),
            blocked=np.zeros(len(u), bool),
        )

    def shortened(self, direction: Array, longest: float = LONGEST_MOVE) -> Array:
        """The direction, cut so that no bounded coordinate leaps towards its edge."""
        move, bounded = np.empty(direction.shape), self.likelihood.space.bounded
        _shorten(Size(len(bounded)), in_rows(direction), bounded, float(longest), move)
        return move

    def moved(self, at: Point, move: Array) -> Point:
        return self.point(at.rows, self.likelihood.space.clip(at.u + move), at.steps)

    def newton_step(self, at: Point, direction: Array | None = None) -> Point:
        """A step along Newton's direction, cut back until the log-likelihood rises."""
        move = self.shortened(at.direction if direction is None else direction)
        new = self.moved(at, move)
        if len(failed := (~climbed(at, new)).nonzero()[0]):
            old, move = at.take(failed), move[failed]
            shares = self._rising_shares(old, move)[:, None]
            shorter = self.moved(old, np.where(shares > 0, shares * move, 0))
            shorter.stalled, shorter.blocked = shares[:, 0] == 0, new.loglik[failed] == -np.inf
            new.put(failed, shorter)
        return new

    def _rising_shares(self, at: Point, move: Array) -> Array:
        """For each move, the first of `SHARES` that climbs, or 0."""
        objective, clip = self.likelihood.objective(self.data), self.likelihood.space.clip
        found, slope = np.zeros(len(move)), dot(move, at.gradient)
        for shares in SHARES:
            which, tried = np.nonzero((found == 0)[:, None] & (slope[:, None] * shares > 1e-13))
            if not len(which):
                break
            trial = clip(at.u[which] + shares[tried, None] * move[which])
            rose = objective(at.rows[which], trial) > at.loglik[which]
            np.maximum.at(found, which[rose], shares[tried[rose]])
        return found

    def after_steps(self, rows: Array, u: Array, count: int) -> Point:
        """So many of Newton's, with no test of where they lead."""
        at = self.point(rows, u)
        for _ in range(count):
            at = self.newton_step(at)
        return at

    def straight_step(self, at: Point) -> Array:
        """The end of Newton's step with half-lines on their own scale, which unbends valleys."""
        half = self.likelihood.space.half_line
        bending = (at.gradient * half)[:, :, None] * np.eye(len(half))
        covariance = climbing_inverse(bending - at.hessian, at.gradient)[0]
        move = self.shortened(dot(covariance, at.gradient[:, None]), 0.8)
        return self.likelihood.space.clip(at.u + np.where(half, np.log1p(move), move))


def climbed(old: Point, new: Point) -> Array:
    """Which rows have risen, or fallen by no more than rounding error."""
    risen: Array = new.loglik >= old.loglik - ROUNDING * np.abs(old.loglik)
    return risen


@compiled
def _shorten(size: int, direction: Array, bounded: Array, longest: float, move: Array) -> None:
    for r in range(len(move)):
        reach = longest
        for j in range(size):
            reach = max(reach, abs(direction[r, j]) if bounded[j] else 0.0)
        for j in range(size):
            move[r, j] = direction[r, j] / (reach / longest) if reach > longest else direction[r, j]
