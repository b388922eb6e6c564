"""The smaller of independent N(mu_x, sigma_x²) and N(mu_y, sigma_y²); which one is not seen.

f(y) = f_X(y)·S_Y(y) + f_Y(y)·S_X(y), with S the upper tail. The E step takes the posterior
probability that each side is the one seen, and the mean above y for the other. The M step averages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import log_ndtr

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Model, Size, Values
from simstudy.numerics.domains import Positive, Real
from simstudy.numerics.special import log_normal_density


@dataclass(frozen=True)
class Disequilibrium(Model):
    """The smaller of two normal quantities, such as supply and demand."""

    sigma_x: Annotated[float, Positive()]
    sigma_y: Annotated[float, Positive()]

    formula = r"Z = \min\left(N(\mu_x, \sigma_x^2),\ N(\mu_y, \sigma_y^2)\right)"
    parameters = {"mu_x": Real(), "mu_y": Real()}
    support = Real()
    guarantees = ("regular", "checked", "identified")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        x = rng.normal(theta.mu_x, self.sigma_x, size)
        return np.minimum(x, rng.normal(theta.mu_y, self.sigma_y, size))

    def logpdf(self, data: Named, theta: Named) -> Array:
        return self._sides(data, theta).logpdf

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """Both sides seen often, and then mostly the one or the other."""
        mean, spread = data.y.mean(axis=1), np.hypot(self.sigma_x, self.sigma_y)
        lifts = ((0.3, 0.5), (0.05, 1.3), (1.3, 0.05))
        return [{"mu_x": mean + x * spread, "mu_y": mean + y * spread} for x, y in lifts]

    def e_step(self, data: Named, theta: Named) -> tuple[Array, Array]:
        mean = self._sides(data, theta).mean
        return theta.mu_x + self.sigma_x * mean[0], theta.mu_y + self.sigma_y * mean[1]

    def m_step(self, data: Named, expected: tuple[Array, Array], known: Known) -> Values:
        return {"mu_x": expected[0].mean(axis=1), "mu_y": expected[1].mean(axis=1)}

    def expected_logpdf(self, data: Named, expected: tuple[Array, Array], theta: Named) -> Array:
        x, y = (expected[0] - theta.mu_x) / self.sigma_x, (expected[1] - theta.mu_y) / self.sigma_y
        return np.asarray(-(x * x + y * y) / 2)

    def relabelled(self, theta: Named, known: Known, like: Named | None) -> Values:
        """Sides with one spread can't be told apart, so they are put in order."""
        if self.sigma_x != self.sigma_y or known:
            return vars(theta)
        low, high = np.minimum(theta.mu_x, theta.mu_y), np.maximum(theta.mu_x, theta.mu_y)
        rising = like is None or like.mu_x <= like.mu_y
        return {"mu_x": low, "mu_y": high} if rising else {"mu_x": high, "mu_y": low}

    def _sides(self, data: Named, theta: Named) -> Named:
        """For X and for Y the mean z, given the smaller. And the log density."""
        z = np.stack([(data.y - theta.mu_x) / self.sigma_x, (data.y - theta.mu_y) / self.sigma_y])
        log_tail = log_ndtr(-z)
        log_hazard = log_normal_density(z) - log_tail
        rates = log_hazard - np.log([self.sigma_x, self.sigma_y])[:, None, None]
        total = np.logaddexp(rates[0], rates[1])
        seen, hazard = np.exp(rates - total), np.exp(log_hazard)
        mean = seen * z + (1 - seen) * hazard
        logpdf = total + log_tail[0] + log_tail[1]
        return Named(mean=mean, logpdf=logpdf)
