"""weight·N(mu0, 1) + (1 − weight)·N(mu1, 1), of which only the means are unknown.

Known, unequal weights identify the labels, so the means are not sorted. The likelihood has a second
mode with the means exchanged, which in small samples is sometimes the higher. The E step is each
observation's posterior probability of the first component; the M step takes weighted means.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Matrix, Model, Size, Values
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.special import LOG_ROOT_TWO_PI, log_normal_density


@dataclass(frozen=True)
class Mixture(Model):
    """Two normal components with known weights, unit variances and unknown means."""

    weight: Annotated[float, Interval(0, 1, closed=False)]

    formula = r"Y \sim w\,N(\mu_0, 1) + (1 - w)\,N(\mu_1, 1)"
    parameters = {"mu0": Real(), "mu1": Real()}
    support = Real()
    other_mode = "have their means exchanged"

    def constants(self) -> Known:
        return {"the sd of each component": 1}

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        y = rng.standard_normal(size)
        y += (rng.random(size) < self.weight) * (theta.mu0 - theta.mu1)
        y += theta.mu1
        return y

    def logpdf(self, data: Named, theta: Named) -> Array:
        first = np.log(self.weight) + log_normal_density(data.y - theta.mu0)
        second = np.log1p(-self.weight) + log_normal_density(data.y - theta.mu1)
        return np.asarray(np.logaddexp(first, second))

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        first = self.e_step(data, theta)
        return [first * (data.y - theta.mu0), (1 - first) * (data.y - theta.mu1)]

    def derivatives(self, data: Named, theta: Named) -> tuple[Array, Sequence[Array], Matrix]:
        """From a few weighted sums of z = y − mu0, with one exponential for each observation."""
        n, z, gap = data.y.shape[1], data.y - theta.mu0, (theta.mu1 - theta.mu0)[:, 0]
        odds = self._log_odds(z, gap[:, None])
        # Past 700 the exponential overflows, and log(1 + exp(x)) is x.
        overflow = 0.0
        if odds.max(initial=0) > 700:
            overflow = np.maximum(odds - 700, 0).sum(axis=1)
            np.minimum(odds, 700, out=odds)
        np.exp(odds, out=odds)
        first = odds + 1
        ones = np.ones(n)
        loglik = np.vecdot(np.log(first), ones) + overflow - np.vecdot(z, z) / 2
        np.reciprocal(first, out=first)
        odds *= first  # now the second component's probability
        count0, count1 = np.vecdot(first, ones), np.vecdot(odds, ones)
        score = [np.vecdot(first, z), np.vecdot(odds, z) - gap * count1]
        unsure, unsure_z = np.vecdot(first, odds), np.multiply(odds, z, out=odds)
        unsure_z *= first
        linear, square = np.vecdot(unsure_z, ones), np.vecdot(unsure_z, z)
        cross = gap * linear - square
        second = square - 2 * gap * linear + gap * gap * unsure - count1
        constant = n * (np.log(self.weight) - LOG_ROOT_TWO_PI)
        return loglik + constant, score, [[square - count0, cross], [cross, second]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """The two pairs of means that give the sample's mean and variance; the likelier first."""
        mean = data.y.mean(axis=1)
        centred = data.y - mean[:, None]
        square, spread = centred * centred, self.weight * (1 - self.weight)
        gap = np.sqrt(np.maximum(square.mean(axis=1) - 1, 0.1) / spread)
        gap *= np.where(np.vecdot(square, centred) * (self.weight - 0.5) < 0, -1, 1)
        pairs = [(mean - (1 - self.weight) * d, mean + self.weight * d) for d in (gap, -gap)]
        if known or spread < 0.15:  # a rare component may also settle on either extreme
            for extreme in (data.y.min(axis=1), data.y.max(axis=1)):
                rare_first = "mu1" in known or (self.weight < 0.5 and "mu0" not in known)
                pairs.append((extreme, mean) if rare_first else (mean, extreme))
        return [{"mu0": mu0, "mu1": mu1} for mu0, mu1 in pairs]

    def e_step(self, data: Named, theta: Named) -> Array:
        odds = self._log_odds(data.y - theta.mu0, theta.mu1 - theta.mu0)
        np.exp(odds, out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds)

    def m_step(self, data: Named, expected: Array, known: Known) -> Values:
        ones = np.ones(data.y.shape[1])
        return {
            name: np.vecdot(share, data.y) / np.vecdot(share, ones)
            for name, share in (("mu0", expected), ("mu1", 1 - expected))
        }

    def expected_logpdf(self, data: Named, expected: Array, theta: Named) -> Array:
        first, second = (data.y - theta.mu0) ** 2, (data.y - theta.mu1) ** 2
        return np.asarray(-(expected * first + (1 - expected) * second) / 2)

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

    def _log_odds(self, z: Array, gap: Array) -> Array:
        """Of the second component against the first, for z = y − mu0 and gap = mu1 − mu0."""
        odds = z * gap
        odds += np.log((1 - self.weight) / self.weight) - gap * gap / 2
        return odds
