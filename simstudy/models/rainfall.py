"""0 with probability `dry`; otherwise exponential with mean `scale`, recorded up to `capacity`.

The law has atoms at 0 and at the capacity, and a density between. The MLE of `dry` is the share of
zeros; that of `scale` is the total rain over the number of wet days that left the gauge unfilled.
I = diag(1/(dry(1−dry)), (1−dry)(1 − exp(−capacity/scale))/scale²).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size, Values
from simstudy.numerics.domains import Interval, Positive


@dataclass(frozen=True)
class Rainfall(Model):
    """Daily rain in a gauge: none, a measured amount, or a full gauge."""

    capacity: Annotated[float, Positive()]

    formula = (
        r"Y = 0 \text{ with probability } d, \text{ else } \min(\mathrm{Exp}(\text{mean } s),\ c)"
    )
    parameters = {"dry": Interval(0, 1), "scale": Positive()}
    guarantees = ("regular", "checked", "identified")

    @property
    def support(self) -> Interval:
        return Interval(0, self.capacity)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        rain = np.minimum(rng.exponential(theta.scale, size), self.capacity)
        return np.where(rng.random(size) < theta.dry, 0, rain)

    def logpdf(self, data: Named, theta: Named) -> Array:
        wet = (
            np.log1p(-theta.dry) - data.y / theta.scale - self._measured(data) * np.log(theta.scale)
        )
        return np.where(data.y == 0, np.log(theta.dry), wet)

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        by_dry = np.where(data.y == 0, 1 / theta.dry, 1 / (theta.dry - 1))
        return [by_dry, (data.y / theta.scale - self._measured(data)) / theta.scale]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        by_scale = (self._measured(data) - 2 * data.y / theta.scale) / theta.scale**2
        return [[-(self.score(data, theta)[0] ** 2), 0], [0, by_scale]]

    def information(self, theta: Named) -> Matrix:
        measured = (theta.dry - 1) * np.expm1(-self.capacity / theta.scale)
        return [[1 / (theta.dry * (1 - theta.dry)), 0], [0, measured / theta.scale**2]]

    def mle(self, data: Named) -> Values:
        scale = data.y.sum(axis=1) / self._measured(data).sum(axis=1)
        return {"dry": (data.y == 0).mean(axis=1), "scale": scale}

    def _measured(self, data: Named) -> Array:
        return 1.0 * ((data.y > 0) & (data.y < self.capacity))
