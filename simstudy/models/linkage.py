"""Cells ½ + θ/4, (1−θ)/4, (1−θ)/4 and θ/4 (Dempster, Laird and Rubin, 1977).

EM splits the first cell into ½ and θ/4, after which θ is a binomial share. With shares a, b (the
middle two together) and d, the MLE is the root in [0, 1] of θ² − (a − 2b − d)θ − 2d.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlog1py, xlogy

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Values
from simstudy.models.categorical import Categorical
from simstudy.numerics.domains import Interval


class Linkage(Categorical):
    """The genetic linkage example of Dempster, Laird and Rubin."""

    formula = (
        r"\pi = \left(\tfrac{1}{2} + \tfrac{\theta}{4},\ \tfrac{1-\theta}{4},\ "
        r"\tfrac{1-\theta}{4},\ \tfrac{\theta}{4}\right)"
    )
    parameters = {"theta": Interval(0, 1)}
    cells = 4
    guarantees = ("regular", "checked", "identified")

    def probabilities(self, theta: Named) -> Sequence[Array]:
        quarter = theta.theta / 4
        return [0.5 + quarter, 0.25 - quarter, 0.25 - quarter, quarter]

    def slopes(self, theta: Named) -> Matrix:
        return [[0.25, -0.25, -0.25, 0.25]]

    def mle(self, data: Named) -> Values:
        first, second, third, last = self.shares(data)
        middle = second + third
        half = (first - 2 * middle - last) / 2
        return {"theta": np.where(middle == 0, 1, half + np.sqrt(half**2 + 2 * last))}

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        return [{"theta": 0.5}]

    def e_step(self, data: Named, theta: Named) -> Array:
        """The probability that each observation is from a cell of θ/4."""
        return np.asarray(np.where(data.y == 0, theta.theta / (2 + theta.theta), data.y == 3))

    def m_step(self, data: Named, expected: Array, known: Known) -> Values:
        linked, (_, second, third, _) = expected.mean(axis=1, keepdims=True), self.shares(data)
        return {"theta": linked / (linked + second + third)}

    def expected_logpdf(self, data: Named, expected: Array, theta: Named) -> Array:
        middle = (data.y == 1) | (data.y == 2)
        return xlogy(expected, theta.theta) + xlog1py(1.0 * middle, -theta.theta)
