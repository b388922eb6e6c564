"""A mixture of normal components whose weights, means and standard deviations are all unknown.

The likelihood is unbounded and has spurious maxima, so the estimate is the highest maximum, from
the starts below, in which no component has collapsed: it then holds five observations or fewer, and
its sd is under `collapse` times the largest. The E step is each observation's posterior membership;
the M step takes weighted shares, means and spreads.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import logsumexp

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Model, Size, Values
from simstudy.numerics.assignment import cheapest_assignment
from simstudy.numerics.domains import Interval, Positive, Real, Simplex
from simstudy.numerics.inversion import draw_by_inversion
from simstudy.numerics.special import LOG_ROOT_TWO_PI

FEW = 5.5  # observations: so many can lie close together by chance


@dataclass(frozen=True)
class FreeMixture(Model):
    """Normal components with unknown weights, means and standard deviations."""

    components: Annotated[int, Interval(2, 12)] | None = None  # by default the length of the lists
    collapse: Annotated[float, Interval(0, 1, closed=False)] = 0.05

    formula = r"Y \sim \sum_j w_j\,N(\mu_j, \sigma_j^2)"
    parameters = {
        "weights": Simplex(length="components", label="weight"),
        "means": Real(length="components", label="mu"),
        "sds": Positive(length="components", label="sigma"),
    }
    support = Real()
    guarantees = ("regular", "checked")

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array:
        which = draw_by_inversion(rng, np.cumsum(theta.weights)[:-1], size)
        return theta.means[which] + theta.sds[which] * rng.standard_normal(size)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return np.asarray(logsumexp(_log_terms(data, theta), axis=1))

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """Cuts of the sorted data, and components that share a centre but not a spread.

        The cuts make groups of equal size, groups that grow or shrink from left to right, groups
        of equal width, and groups apart at the widest gaps.
        """
        y, k = np.sort(data.y, axis=1), self.components or 0
        n, places = y.shape[1], np.arange(1, k) / k
        edges = y[:, :1] + places * (y[:, -1:] - y[:, :1])
        cuts = [np.tile(n * s, (len(y), 1)) for s in (places, places**2.3, 1 - places[::-1] ** 2.3)]
        cuts.append((y[:, None, :] <= edges[:, :, None]).sum(axis=2))
        if n > k + 1:
            gaps = np.diff(y[:, 1:-1], axis=1)  # a group of one would collapse
            cuts.append(np.sort(np.argsort(gaps, axis=1, kind="stable")[:, 1 - k :], axis=1) + 2)
        points = []
        for cut in cuts:
            group = (np.arange(n) >= cut[:, :, None]).sum(axis=1)
            member = (group[:, None] == np.arange(k)[:, None]) + 1e-3 / n
            points.append(dict(self.m_step(Named(y=y), member, {})))
            sds = points[-1]["sds"]
            points[-1]["sds"] = np.maximum(sds, 0.3 * sds.max(axis=1, keepdims=True))
        spreads = y.std(axis=1, keepdims=True) * np.geomspace(0.5, 1.5, k)
        centre = np.repeat(y[:, n // 2, None], k, axis=1)
        points.append({"weights": np.full(k, 1 / k), "means": centre, "sds": spreads})
        if known:  # the labels now matter, so try each rotation of the components, and its mirror
            orders = {tuple(np.roll(range(k), i)[::way]) for i in range(k) for way in (1, -1)}
            points = [
                {key: value[..., list(order)] for key, value in point.items()}
                for order in sorted(orders)
                for point in points
            ]
        return points

    def e_step(self, data: Named, theta: Named) -> Array:
        """(R, k, n)"""
        terms = _log_terms(data, theta)
        odds = np.exp(terms - terms.max(axis=1, keepdims=True))
        return np.asarray(odds * (1 / odds.sum(axis=1, keepdims=True)))

    def m_step(self, data: Named, expected: Array, known: Known) -> Values:
        y, counts = data.y[:, None], expected.sum(axis=2)
        held = self._held(known)
        means = np.where(np.isnan(held.means), np.vecdot(expected, y) / counts, held.means)
        sds = np.sqrt(np.vecdot(expected, (y - means[:, :, None]) ** 2) / counts)
        free = counts * np.isnan(held.weights)
        weights = (1 - np.nansum(held.weights)) * free / free.sum(axis=1, keepdims=True)
        return {"weights": weights + np.nan_to_num(held.weights), "means": means, "sds": sds}

    def expected_logpdf(self, data: Named, expected: Array, theta: Named) -> Array:
        return np.asarray((expected * _log_terms(data, theta)).sum(axis=1))

    def collapsed(self, theta: Named, n: float = np.inf) -> Array:
        narrow = theta.sds < self.collapse * theta.sds.max(axis=-1, keepdims=True)
        return np.asarray((narrow & (n * theta.weights < FEW)).any(axis=-1))

    def relabelled(self, theta: Named, known: Known, like: Named | None) -> Values:
        """In order of their means or, given `like`, nearest to it by the complete information."""
        own = Named(**{key: value.swapaxes(1, 2) for key, value in vars(theta).items()})
        if like is None:
            rank = (own.means > theta.means).sum(axis=2, keepdims=True)
            cost = (rank - np.arange(rank.shape[1])) ** 2.0
        else:
            shape = ((own.means - like.means) / like.sds) ** 2 + 2 * np.log(own.sds / like.sds) ** 2
            cost = like.weights * shape + (own.weights - like.weights) ** 2 / like.weights
        cost = np.nan_to_num(cost, nan=0, posinf=1e200)
        for key, held in vars(self._held(known)).items():
            cost = np.where(np.abs(vars(own)[key] - held) > 1e-12 * np.abs(held), np.inf, cost)
        order = cheapest_assignment(cost)[:, None]
        return {key: np.take_along_axis(value, order, axis=2) for key, value in vars(theta).items()}

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        if theta.weights.min() == 0:
            return ["model.weights has a 0; leave that component out, or fit it with `assume`."]
        return []

    def _held(self, known: Known) -> Named:
        """The known values by component; NaN for the others."""
        places = range(self.components or 0)
        return Named(
            **{
                key: np.array([known.get(f"{domain.label}{j}", np.nan) for j in places])
                for key, domain in self.parameters.items()
            }
        )


def _log_terms(data: Named, theta: Named) -> Array:
    """(R, k, n): log(weight·density). Components come before observations, for speed."""
    weights, means, sds = (
        value.swapaxes(1, 2) for value in (theta.weights, theta.means, theta.sds)
    )
    z = (data.y[:, None] - means) * (1 / sds)
    return np.asarray((np.log(weights / sds) - LOG_ROOT_TWO_PI) - z * z / 2)
