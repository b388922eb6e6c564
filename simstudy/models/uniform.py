"""U(0, theta). The support depends on theta, so the score has no zero mean and there is no I.

The MLE is the largest observation. Its bias is −theta/(n+1), and n(theta − MLE)/theta → Exp(1).
"""

from collections.abc import Collection, Mapping

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Model, Size, Values
from simstudy.numerics.domains import NonNegative, Positive
from simstudy.records import Assumption, Limit


class Uniform(Model):
    """Uniform observations with an unknown upper end."""

    formula = r"Y \sim U(0, \theta)"
    parameters = {"theta": Positive()}
    support = NonNegative()
    guarantees = ("checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return theta.theta * (1 - rng.random(size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        return np.where((data.y >= 0) & (data.y <= theta.theta), -np.log(theta.theta), -np.inf)

    def mle(self, data: Named) -> Values:
        return {"theta": data.y.max(axis=1)}

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        return {Assumption.FIXED_SUPPORT: "The data end at theta, so their support depends on it."}

    def limits(self, theta: Named) -> Mapping[str, Limit]:
        return {"theta": Limit("expon", rate=1, scale=-float(theta.theta))}
