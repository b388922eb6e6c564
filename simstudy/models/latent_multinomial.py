"""Three cells with probabilities θ/6, 1 − θ/4 and θ/12, of which the first two are seen as one.

With z the share of the merged cell and x that of the last, the E step gives the first cell
2zθ/(12 − θ), and the M step is θ = 4·(first + x). The MLE is min(12x, 4), and I = 1/(θ(12 − θ)).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import xlog1py, xlogy

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Values
from simstudy.models.categorical import Categorical
from simstudy.numerics.domains import Interval


class LatentMultinomial(Categorical):
    """Three cells with one parameter, of which two are only seen together."""

    formula = r"\pi = \left(\tfrac{\theta}{6},\ 1 - \tfrac{\theta}{4},\ \tfrac{\theta}{12}\right)"
    parameters = {"theta": Interval(0, 4)}
    cells = 2
    guarantees = ("regular", "checked", "identified")

    def probabilities(self, theta: Named) -> Sequence[Array]:
        return [1 - theta.theta / 12, theta.theta / 12]

    def slopes(self, theta: Named) -> Matrix:
        return [[-1 / 12, 1 / 12]]

    def mle(self, data: Named) -> Values:
        return {"theta": np.minimum(12 * self.shares(data)[1], 4)}

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        return [{"theta": 1}]

    def e_step(self, data: Named, theta: Named) -> Array:
        """The probability that each observation is from the first or the last cell."""
        return np.where(data.y == 0, 2 * theta.theta / (12 - theta.theta), 1)

    def m_step(self, data: Named, expected: Array, known: Known) -> Values:
        return {"theta": 4 * expected.mean(axis=1)}

    def expected_logpdf(self, data: Named, expected: Array, theta: Named) -> Array:
        return xlogy(expected, theta.theta) + xlog1py(1 - expected, -theta.theta / 4)

    def derived(self, theta: Named) -> Mapping[str, Array]:
        return {"p0": theta.theta / 6, "p1": 1 - theta.theta / 4, "p2": theta.theta / 12}
