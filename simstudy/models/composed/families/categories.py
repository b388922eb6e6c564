"""Families for successes and for ordered categories."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.models.base import Size, Values
from simstudy.models.composed.families.base import Family, share
from simstudy.models.composed.families.links import LINKS, log_one_less_exp
from simstudy.numerics.domains import COUNTS, Interval, Real
from simstudy.numerics.special import log_factorial


class Bernoulli(Family):
    parameters = {"eta": Real()}
    support = Interval(0, 1, whole=True)
    formula = r"g(\Pr(Y = 1)) = \eta"
    links = tuple(LINKS)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        return (rng.random(size) < LINKS[self.scale].cdf(theta.eta)).astype(int)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return LINKS[self.scale].log_chance(theta.eta, data.y)

    def rough(self, data: Named) -> Array:
        return LINKS[self.scale].quantile(share(data.y, data.y.shape[1]))


class Binomial(Family):
    parameters = {"eta": Real()}
    support = COUNTS
    design = ("trials",)
    formula = r"Y \sim \mathrm{Binomial}(\mathrm{trials}, p), \quad g(p) = \eta"
    links = tuple(LINKS)

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        return {"y": rng.binomial(design.trials.astype(int), LINKS[self.scale].cdf(theta.eta))}

    def logpdf(self, data: Named, theta: Named) -> Array:
        link, y, failures = LINKS[self.scale], data.y, data.trials - data.y
        terms = log_factorial(data.trials) - log_factorial(y) - log_factorial(failures)
        for count, success in ((y, 1), (failures, 0)):
            terms = terms + np.where(count > 0, count * link.log_chance(theta.eta, success), 0)
        return np.asarray(terms)

    def rough(self, data: Named) -> Array:
        return LINKS[self.scale].quantile(share(data.y, data.trials.sum(axis=1, keepdims=True)))


@dataclass(frozen=True)
class Ordinal(Family):
    """The cuts take the place of an intercept."""

    cuts: tuple[str, ...] = ("cut0", "cut1")

    formula = r"g(\Pr(Y \le j)) = \mathrm{cut}_j - \eta"
    links = tuple(LINKS)

    @property
    def parameters(self) -> Mapping[str, Interval]:
        count = len(self.cuts)
        return {"eta": Real()} | {cut: Real(2 * j - count + 1) for j, cut in enumerate(self.cuts)}

    @property
    def support(self) -> Interval:
        return Interval(0, len(self.cuts), whole=True)

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        values = vars(theta)
        return [f"{b} must be above {a}." for a, b in pairwise(self.cuts) if values[b] <= values[a]]

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        latent = theta.eta + LINKS[self.scale].quantile(rng.random(size))
        return np.asarray(sum(latent > vars(theta)[cut] for cut in self.cuts))

    def logpdf(self, data: Named, theta: Named) -> Array:
        link, y, cuts = LINKS[self.scale], data.y, [vars(theta)[cut] for cut in self.cuts]
        upper = sum((y == j) * cut for j, cut in enumerate(cuts)) - theta.eta
        lower = sum((y == j + 1) * cut for j, cut in enumerate(cuts)) - theta.eta
        is_first, is_last = y == 0, y == len(cuts)
        if self.scale == "logit":
            below = np.where(is_last, 0, link.log_chance(upper, 1))
            above = np.where(is_first, 0, link.log_chance(lower, 0))
            gap = np.where(is_first | is_last, 0, log_one_less_exp(lower - upper))
            return np.asarray(below + above + gap)
        # A difference of the smaller tails keeps its digits.
        from_below = is_first | (~is_last & (upper + lower < 0))
        outer = link.log_chance(np.where(from_below, upper, lower), from_below)
        inner = link.log_chance(np.where(from_below, lower, upper), from_below)
        return outer + np.where(is_first | is_last, 0, log_one_less_exp(inner - outer))

    def rough(self, data: Named) -> Array:
        return np.zeros((len(data.y), 1))

    def others(self, data: Named, spread: Array) -> Values:
        n, quantile = data.y.shape[1], LINKS[self.scale].quantile
        return {cut: quantile(share(data.y <= j, n)) for j, cut in enumerate(self.cuts)}
