"""Ferguson's (1982) example of a likelihood whose maximum tends to 1, whatever theta is.

The density on [−1, 1] is theta/2 plus a triangle of mass 1 − theta, centred on theta, of half-width
δ = (1 − theta)·exp(1 − (1 − theta)⁻⁴). The triangle's height grows so fast that one observation
near 1 under it outweighs all the others. δ underflows from theta ≈ 0.8, so the work is in logs.
"""

from collections.abc import Collection, Mapping

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import Interval
from simstudy.records import Assumption

SMOOTH_END = 0.55  # past this the triangle is under 1e-10 wide, and peaks sit on observations
REFINED = 6


class Ferguson(Model):
    """A uniform law plus a triangle that narrows very fast as theta grows."""

    formula = (
        r"f(y) = \frac{1 - \theta}{\delta} \left(1 - \frac{|y - \theta|}{\delta}\right)_{+} "
        r"+ \frac{\theta}{2}, \quad \delta = (1 - \theta)\,e^{1 - (1 - \theta)^{-4}}"
    )
    parameters = {"theta": Interval(0, 1)}
    support = Interval(-1, 1)
    guarantees = ("checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        width = (1 - theta.theta) * np.exp(-_log_height(theta.theta))
        triangle = theta.theta + width * (rng.random(size) - rng.random(size))
        return np.where(rng.random(size) < theta.theta, rng.uniform(-1, 1, size), triangle)

    def logpdf(self, data: Named, theta: Named) -> Array:
        height, distance = _log_height(theta.theta), np.abs(data.y - theta.theta)
        width = np.maximum((1 - theta.theta) * np.exp(-height), 1e-300)
        under = (distance < width) & (theta.theta < 1)
        terms = np.broadcast_to(np.log(theta.theta / 2), distance.shape).copy()
        rows = np.nonzero(under)[0] if len(width) > 1 else 0
        triangle = height[rows, 0] + np.log1p(-distance[under] / width[rows, 0])
        terms[under] = np.logaddexp(triangle, terms[under])
        return terms

    def information(self, theta: Named) -> Matrix:
        """On each side of the triangle, f and its derivative are both linear in y."""
        rest, floor = 1 - theta.theta, theta.theta / 2
        height, growth = np.exp(_log_height(theta.theta)), 4 / rest**5
        width, narrowing = rest / height, growth + 1 / rest
        total = (1 - width) / (2 * floor)
        for side in (1, -1):
            slope = growth + narrowing
            level = height * (side / width - narrowing) + 0.5 - slope * floor
            integral = level**2 * np.log1p(height / floor) / height + 2 * level * slope
            total = total + width * (integral + slope**2 * (height / 2 + floor))
        return [[total]]

    def mle(self, data: Named) -> Values:
        """The best observation, unless the stretch where the triangle is wide may be higher.

        No theta below t has a log-likelihood above n·(1 − t)⁻⁴, which soon ends the search.
        """
        y, n = np.sort(data.y, axis=1), data.y.shape[1]
        best, height = np.ones(len(y)), np.full(len(y), -n * np.log(2))
        for candidate in y.T[::-1]:
            rows = np.flatnonzero((candidate > SMOOTH_END) & (n / (1 - candidate) ** 4 > height))
            if not len(rows):
                break
            value = self._loglik(y[rows], candidate[rows])
            best[rows] = np.where(value > height[rows], candidate[rows], best[rows])
            height[rows] = np.maximum(value, height[rows])
        if len(rows := np.flatnonzero(n / (1 - SMOOTH_END) ** 4 > height)):
            point, value = self._best_while_wide(y[rows])
            best[rows] = np.where(value > height[rows], point, best[rows])
        return {"theta": best}

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        how = "The density has kinks, and no integrable bound as theta nears 1."
        return {Assumption.SMOOTHNESS: how}

    def _loglik(self, y: Array, theta: Array) -> Array:
        return np.asarray(self.logpdf(Named(y=y), Named(theta=theta[:, None])).sum(axis=1))

    def _best_while_wide(self, y: Array) -> tuple[Array, Array]:
        """Try a grid and the observations; then search both sides of the best few."""
        grid = np.tile(np.linspace(0, SMOOTH_END, 221), (len(y), 1))
        points = np.sort(np.hstack([grid, np.clip(y, 0, SMOOTH_END)]), axis=1)
        values = np.column_stack([self._loglik(y, point) for point in points.T])
        values[:, 1:][np.diff(points, axis=1) == 0] = -np.inf  # try each point once
        rows = np.arange(len(y))
        found = []
        for place in np.argsort(-values, axis=1, kind="stable")[:, :REFINED].T:
            centre = points[rows, place]
            found.append(centre)
            below = np.where(points < centre[:, None], points, 0).max(axis=1)
            above = np.where(points > centre[:, None], points, SMOOTH_END).min(axis=1)
            for far in (below, above):
                near = centre
                for _ in range(40):  # ties go towards the centre, where a narrow peak would be
                    third = (far - near) / 3
                    rises = self._loglik(y, far - third) > self._loglik(y, near + third)
                    near, far = (
                        np.where(rises, near + third, near),
                        np.where(rises, far, far - third),
                    )
                found.append(near)
        heights = np.array([self._loglik(y, point) for point in found])
        return np.array(found)[heights.argmax(axis=0), rows], heights.max(axis=0)


def _log_height(theta: Array) -> Array:
    """Of the triangle: log((1 − theta)/δ)."""
    return np.asarray((1 - theta) ** -4 - 1)
