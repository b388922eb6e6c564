"""f(y) = 1 / (π·scale·(1 + z²)) with z = (y − location)/scale, and I = identity / (2·scale²).

With the scale known, the likelihood can have a mode near each observation.
"""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.numerics.domains import Positive, Real


class Cauchy(Model):
    """Cauchy observations, by their location and scale."""

    formula = r"f(y) = \frac{1}{\pi s \left(1 + (y - m)^2 / s^2\right)}"
    parameters = {"location": Real(), "scale": Positive()}
    support = Real()
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return theta.location + theta.scale * rng.standard_cauchy(size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        z = (data.y - theta.location) / theta.scale
        return np.asarray(-np.log(1 + z * z) - np.log(np.pi * theta.scale))

    def information(self, theta: Named) -> Matrix:
        return [[0.5 / theta.scale**2, 0], [0, 0.5 / theta.scale**2]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """The median if the scale is free, for there is then one mode; else the best points too."""
        lower, median, upper = np.quantile(data.y, [0.25, 0.5, 0.75], axis=1)
        if "scale" not in known:
            return [{"location": median, "scale": (upper - lower) / 2}]
        y = np.sort(data.y, axis=1)
        points = y[:, np.unique(np.linspace(0, y.shape[1] - 1, 24).round().astype(int))]
        scale = np.array(known["scale"])
        heights = [
            self.logpdf(data, Named(location=point[:, None], scale=scale)).sum(axis=1)
            for point in points.T
        ]
        best = np.take_along_axis(points.T, np.argsort(heights, axis=0, kind="stable"), axis=0)
        return [{"location": point} for point in [*best[::-1][:4], median]]
