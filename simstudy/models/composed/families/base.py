"""A built-in family is an ordinary model whose first parameter is predicted.

That parameter, `eta`, is on the scale of the link, where the tails keep their digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Model, Values

TINY = np.finfo(float).tiny  # in place of a positive draw that underflows
STIRLING = 1000  # from here on the series has more digits than a difference of log Γ


@dataclass(frozen=True)
class Family(Model):
    """Beyond a user's family, it tells where to start a climb, and what its coefficients mean."""

    link: str = ""  # by default the first of `links`

    links: ClassVar[Sequence[str]] = ("identity",)
    guarantees = ("regular", "checked", "identified")
    has_one_mode: ClassVar[bool] = True  # of a regression with one formula
    # Values of its other parameters for further starts, where a small sample may have more modes.
    scattered: ClassVar[Sequence[Values]] = ()
    # A parameter, and the family that this one tends to as that grows without bound.
    limit: ClassVar[tuple[str, type["Family"]] | None] = None

    @property
    def scale(self) -> str:
        """Two families' coefficients can be compared if they have the same."""
        return self.link or self.links[0]

    def guaranteed(self, quality: str) -> bool:
        return type(self).__module__.startswith(__name__.removesuffix("base"))

    def rough(self, data: Named) -> Array:
        """A guess at eta: (R, n), or (R, 1) for all observations."""
        raise NotImplementedError

    def others(self, data: Named, spread: Array) -> Values:
        """Guesses at the other parameters, given the SD of `rough` about its regression."""
        return {}


def row_mean(values: Array) -> Array:
    return np.asarray(values.mean(axis=1, keepdims=True))


def share(successes: Array, trials: Any) -> Array:
    return np.asarray((successes.sum(axis=1, keepdims=True) + 0.25) / (trials + 0.5))
