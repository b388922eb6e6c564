"""What the models for counts in cells share.

An observation is the number of its cell, from 0. With cell probabilities π, its score is π′/π, and
I is the sum over cells of π′π′ᵀ/π.
"""

from collections.abc import Sequence

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Matrix, Model, Size
from simstudy.numerics.domains import Interval
from simstudy.numerics.inversion import draw_by_inversion


class Categorical(Model):
    """One of a few cells, with probabilities that depend on the parameters."""

    @property
    def cells(self) -> int:
        raise NotImplementedError

    def probabilities(self, theta: Named) -> Sequence[Array]:
        """One for each cell."""
        raise NotImplementedError

    def slopes(self, theta: Named) -> Matrix:
        """For each parameter, the derivative of each cell's probability."""
        raise NotImplementedError

    @property
    def support(self) -> Interval:
        return Interval(0, self.cells - 1, whole=True)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return draw_by_inversion(rng, np.cumsum(self.probabilities(theta))[:-1], size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return self.by_cell(data, [np.log(p) for p in self.probabilities(theta)])

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        probabilities = self.probabilities(theta)
        return [
            self.by_cell(data, [slope / p for slope, p in zip(slopes, probabilities, strict=True)])
            for slopes in self.slopes(theta)
        ]

    def hessian(self, data: Named, theta: Named) -> Matrix:
        """Right where the probabilities are linear in the parameters."""
        scores = self.score(data, theta)
        return [[-first * second for second in scores] for first in scores]

    def information(self, theta: Named) -> Matrix:
        probabilities, slopes = self.probabilities(theta), self.slopes(theta)
        return [
            [
                sum(a * b / p for a, b, p in zip(first, second, probabilities, strict=True))
                for second in slopes
            ]
            for first in slopes
        ]

    def by_cell(self, data: Named, values: Sequence[Array]) -> Array:
        """(R, n): each observation's entry among (R, 1) values, one for each cell."""
        table = np.concatenate(np.broadcast_arrays(*values), axis=1)
        offsets = self.cells * np.arange(len(table))[:, None]
        return np.asarray(table.take(data.y.astype(int, copy=False) + offsets))

    def shares(self, data: Named) -> list[Array]:
        """(R, 1) for each cell: the share of observations in it."""
        return [(data.y == cell).mean(axis=1, keepdims=True) for cell in range(self.cells)]
