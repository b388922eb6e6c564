"""One trial: y is 1 with probability p. The MLE is the mean, and I = 1/(p(1−p)).

An estimate of 0 or 1 is valid, but has no Wald interval.
"""

from dataclasses import dataclass, field

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Size
from simstudy.models.binomial import Binomial


@dataclass(frozen=True)
class Bernoulli(Binomial):
    """Zeros and ones, with an unknown probability."""

    trials: int = field(default=1, init=False)

    formula = r"Y \sim \mathrm{Bernoulli}(p)"
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return (rng.random(size) < theta.p).astype(int)
