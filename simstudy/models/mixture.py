"""weight·N(mu0, 1) + (1 − weight)·N(mu1, 1), of which only the means are unknown.

Known, unequal weights identify the labels, so the means are not sorted. The likelihood has a second
mode with the means exchanged, which in small samples is sometimes the higher. The E step is each
observation's posterior probability of the first component; the M step takes weighted means.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Model, Size, Values
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.special import LOG_ROOT_TWO_PI

SUREST = 700.0  # log odds; any larger, and a component could be left with no weight at all


@dataclass(frozen=True)
class Mixture(Model):
    """Two normal components with known weights, unit variances and unknown means."""

    weight: Annotated[float, Interval(0, 1, closed=False)]

    formula = r"Y \sim w\,N(\mu_0, 1) + (1 - w)\,N(\mu_1, 1)"
    parameters = {"mu0": Real(), "mu1": Real()}
    support = Real()
    other_mode = "have their means exchanged"
    guarantees = ("regular", "checked")

    def constants(self) -> Known:
        return {"the sd of each component": 1}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        y, shift = rng.standard_normal(size), rng.random(size)
        np.less(shift, self.weight, out=shift)
        shift *= theta.mu0 - theta.mu1
        y += shift
        y += theta.mu1
        return y

    def logpdf(self, data: Named, theta: Named) -> Array:
        return np.asarray(np.logaddexp(*self._log_joint(data, theta)) - LOG_ROOT_TWO_PI)

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """The two pairs of means that give the sample's mean and variance; the likelier first."""
        mean = data.y.mean(axis=1)
        z = data.y - mean[:, None]
        variance, skew = np.vecdot(z, z) / z.shape[1], np.vecdot(z * z, z)
        gap = np.sqrt(np.maximum(variance - 1, 0.1) / (self.weight * (1 - self.weight)))
        gap *= np.where(skew * (self.weight - 0.5) < 0, -1, 1)
        pairs = [(mean - (1 - self.weight) * d, mean + self.weight * d) for d in (gap, -gap)]
        for component, share in enumerate((self.weight, 1 - self.weight)):
            # A component with few observations may also settle on either extreme.
            if known or share < 0.18 or share * data.y.shape[1] < 20:
                for extreme in (data.y.min(axis=1), data.y.max(axis=1)):
                    pairs.append((mean, extreme) if component else (extreme, mean))
        return [{"mu0": mu0, "mu1": mu1} for mu0, mu1 in pairs]

    def e_step(self, data: Named, theta: Named) -> Named:
        """Each component's expected number of observations, and their mean: (R, 1)."""
        log_odds = np.clip(np.subtract(*self._log_joint(data, theta)), -SUREST, SUREST)
        first, second = expit(log_odds), expit(-log_odds)
        count0, count1 = first.sum(axis=1, keepdims=True), second.sum(axis=1, keepdims=True)
        means = {
            "mu0": theta.mu0 + np.vecdot(first, data.y - theta.mu0)[:, None] / count0,
            "mu1": theta.mu1 + np.vecdot(second, data.y - theta.mu1)[:, None] / count1,
        }
        return Named(count0=count0, count1=count1, **means)

    def m_step(self, data: Named, expected: Named, known: Known) -> Values:
        return {"mu0": expected.mu0, "mu1": expected.mu1}

    def expected_logpdf(self, data: Named, expected: Named, theta: Named) -> Array:
        first = expected.count0 * (theta.mu0 - expected.mu0) ** 2
        return np.asarray(-(first + expected.count1 * (theta.mu1 - expected.mu1) ** 2) / 2)

    def relabelled(self, theta: Named, known: Known, like: Named | None) -> Values:
        """Equal weights leave the labels unidentified, and only then are the means put in order."""
        if self.weight != 0.5 or known:
            return vars(theta)
        low, high = np.minimum(theta.mu0, theta.mu1), np.maximum(theta.mu0, theta.mu1)
        rising = like is None or like.mu0 <= like.mu1
        return {"mu0": low, "mu1": high} if rising else {"mu0": high, "mu1": low}

    def on_other_mode(self, theta: Named, target: Named) -> Array:
        gap, true_gap = theta.mu1 - theta.mu0, target.mu1 - target.mu0
        return np.asarray((gap * true_gap < 0) & (np.abs(gap) > 1e-6))

    def _log_joint(self, data: Named, theta: Named) -> tuple[Array, Array]:
        """Of an observation and each component, up to a constant."""
        first = np.log(self.weight) - (data.y - theta.mu0) ** 2 / 2
        return first, np.log1p(-self.weight) - (data.y - theta.mu1) ** 2 / 2
