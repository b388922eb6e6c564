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
from simstudy.numerics.fused import CAN_COMPILE, row_sums
from simstudy.numerics.lanes import EXP_REACH
from simstudy.numerics.special import LOG_ROOT_TWO_PI, log_normal_density


@dataclass(frozen=True)
class Mixture(Model):
    """Two normal components with known weights, unit variances and unknown means."""

    weight: Annotated[float, Interval(0, 1, closed=False)]

    formula = r"Y \sim w\,N(\mu_0, 1) + (1 - w)\,N(\mu_1, 1)"
    parameters = {"mu0": Real(), "mu1": Real()}
    support = Real()
    fused = CAN_COMPILE
    other_mode = "have their means exchanged"
    guarantees = ("regular", "checked")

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
        at = _posterior(data.y, *self._columns(theta))
        return [at.by0, at.by1]

    def derivatives(self, data: Named, theta: Named) -> tuple[Array, Sequence[Array], Matrix]:
        sums = row_sums(_derivatives, data.y, *self._columns(theta))
        log_ratio, rest, by0, by1, own0, cross, own1 = sums
        constant = data.y.shape[1] * (np.log(self.weight) - LOG_ROOT_TWO_PI)
        return log_ratio + rest + constant, [by0, by1], [[own0, -cross], [-cross, own1]]

    def score_products(self, data: Named, theta: Named) -> Matrix:
        _, square0, cross, square1 = row_sums(_score_products, data.y, *self._columns(theta))
        return [[square0, cross], [cross, square1]]

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """The two pairs of means that give the sample's mean and variance; the likelier first."""
        mean = data.y.mean(axis=1)
        _, variance, skew = row_sums(_moments, data.y, mean[:, None]) / data.y.shape[1]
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
        sums = row_sums(_memberships, data.y, *self._columns(theta))
        _, count0, count1, by0, by1 = sums[:, :, None]
        means = {"mu0": theta.mu0 + by0 / count0, "mu1": theta.mu1 + by1 / count1}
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

    def _columns(self, theta: Named) -> tuple[Array, Array, Array]:
        gap = theta.mu1 - theta.mu0
        return theta.mu0, gap, np.log((1 - self.weight) / self.weight) - gap * gap / 2


def _moments(y: Array, mean: Array) -> Sequence[Array | float]:
    z = y - mean
    return 1, z * z, z * z * z


def _posterior(y: Array, mu0: Array, gap: Array, offset: Array) -> Named:
    """With one exponential for each observation. A kernel computes only what it sums."""
    z0 = y - mu0
    z1 = z0 - gap
    log_odds = z0 * gap + offset  # of the second component against the first
    capped = np.minimum(log_odds, EXP_REACH)  # from there log(1 + exp(x)) is x
    odds = np.exp(capped)
    ratio = 1 + odds  # of the density to its first component
    first = 1 / ratio
    second, rest = odds * first, log_odds - capped - 0.5 * z0 * z0
    by0, by1 = first * z0, second * z1  # the score
    return Named(ratio=ratio, rest=rest, first=first, second=second, z0=z0, z1=z1, by0=by0, by1=by1)


def _memberships(*arguments: Array) -> Sequence[Array | float]:
    at = _posterior(*arguments)
    return 1, at.first, at.second, at.by0, at.by1


def _score_products(*arguments: Array) -> Sequence[Array | float]:
    at = _posterior(*arguments)
    return 1, at.by0 * at.by0, at.by0 * at.by1, at.by1 * at.by1


def _derivatives(*arguments: Array) -> Sequence[Array]:
    at = _posterior(*arguments)
    own0, own1 = at.by0 * (at.second * at.z0) - at.first, at.by1 * (at.first * at.z1) - at.second
    return at.ratio, at.rest, at.by0, at.by1, own0, at.by0 * at.by1, own1
