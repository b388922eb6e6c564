"""A mixture of normal components whose weights, means and standard deviations are all unknown.

The likelihood is unbounded and has spurious maxima, so the estimate is the highest maximum, from
the starts below, in which no component has collapsed: it then holds five observations or fewer, and
its sd is under `collapse` times the largest. The E step is each observation's posterior membership;
the M step takes weighted shares, means and spreads.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any

import numpy as np
from scipy.special import expit

from simstudy.arrays import Array, Named
from simstudy.models.base import Known, Model, Size, Values
from simstudy.numerics.assignment import cheapest_assignment
from simstudy.numerics.domains import Interval, Positive, Real, Simplex
from simstudy.numerics.inversion import draw_by_inversion
from simstudy.numerics.special import LOG_ROOT_TWO_PI

FEW = 5.5  # observations: so many can lie close together by chance
CLUSTERS = sorted(size << doublings for size in (2, 3) for doublings in range(24))
SLACK = 3.0  # in log-likelihood: how much a cluster may gain beyond its promise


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
        return np.asarray(reduce(np.logaddexp, _log_terms(data, theta).swapaxes(0, 1)))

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
            cuts.append(np.sort(np.argpartition(gaps, 1 - k, axis=1)[:, 1 - k :], axis=1) + 2)
        even, rising, falling, wide, *apart = _groups(y, np.ceil(cuts).astype(int))
        spreads = y.std(axis=1, keepdims=True) * np.geomspace(0.5, 1.5, k)
        centre = np.repeat(y[:, n // 2, None], k, axis=1)
        nested = {"weights": np.full(k, 1 / k), "means": centre, "sds": spreads}
        return self._labelled([wide, rising, falling, even, *apart, nested], known)

    def further_starts(
        self, data: Named, theta: Named, loglik: Array, known: Known
    ) -> Sequence[Values]:
        """Two components merge, and the one that this frees goes to a tight cluster.

        For each size of cluster that is the one with the fewest observations expected in its range,
        if a Poisson likelihood ratio promises a peak about as high as the one found.
        """
        y = np.sort(data.y, axis=1)
        rest, density = _with_one_fewer(y, theta)
        rows, n, gaps = np.arange(len(y)), y.shape[1], np.diff(y, axis=1)
        grain = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)  # of rounded data
        wanted = loglik - np.log(density).sum(axis=1) - SLACK
        narrowest = 2 * self.collapse * rest.sds.max(axis=1, keepdims=True)
        points = []
        for size in (size for size in CLUSTERS if size <= n / 3):
            widths = y[:, size - 1 :] - y[:, : n - size + 1]
            if size < FEW:
                widths[widths < narrowest] = np.inf
            widths += grain[:, None]
            expected = widths * density[:, size // 2 : size // 2 + widths.shape[1]]
            first = expected.argmin(axis=1)
            count = n * expected[rows, first] * (size + 1) / (size - 1)
            promising = (count < size) & (size * np.log(size / count) - size + count > wanted)
            weight = np.where(promising, (size - count / 2) / n, np.nan)[:, None]
            centre = (y[rows, first] + y[rows, first + size - 1]) / 2
            points.append(
                {
                    "weights": np.hstack([weight, (1 - weight) * rest.weights]),
                    "means": np.column_stack([centre, rest.means]) + 0 * weight,
                    "sds": np.column_stack([widths[rows, first] / 2.5, rest.sds]) + 0 * weight,
                }
            )
        return self._labelled(points, known)

    def _labelled(self, points: Sequence[Values], known: Known) -> Sequence[Values]:
        """Known values make the labels matter, so each rotation is tried, and its mirror image."""
        k = self.components or 0
        orders = {tuple(np.roll(range(k), i)[::way]) for i in range(k) for way in (1, -1)}
        return [
            {key: value[..., list(order)] for key, value in point.items()}
            for order in sorted(orders)[: None if known else 1]
            for point in points
        ]

    def e_step(self, data: Named, theta: Named) -> Array:
        """(R, k, n)"""
        total, *later = _log_terms(data, theta).swapaxes(0, 1)
        members: list[Any] = [1]
        for term in later:  # each component takes its share from all those before it
            share = expit(term - total)
            members = [*(member * (1 - share) for member in members), share]
            total = np.logaddexp(total, term)
        return np.stack(members, axis=1)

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


def _groups(y: Array, cuts: Array) -> list[dict[str, Array]]:
    """The components of sorted data (R, n) between each set of `cuts` (S, R, k − 1)."""
    n, centre = y.shape[1], y.mean(axis=1, keepdims=True)
    sums = np.zeros((2, len(y), n + 1))
    np.cumsum(y - centre, axis=1, out=sums[0, :, 1:])
    np.cumsum((y - centre) ** 2, axis=1, out=sums[1, :, 1:])
    ends = np.pad(np.minimum(cuts, n), [(0, 0), (0, 0), (1, 1)], constant_values=(0, n))
    first, second = np.diff(sums[:, np.arange(len(y))[:, None], ends])
    counts = np.diff(ends) + 1e-3  # a trace of every observation, so that no group is empty
    means = first / counts
    sds = np.sqrt(np.maximum((second + 1e-3 / n * sums[1, :, -1:]) / counts - means**2, 0))
    sds = np.maximum(sds, 0.3 * sds.max(axis=2, keepdims=True))
    weights = counts / counts.sum(axis=2, keepdims=True)
    return [
        {"weights": w, "means": centre + m, "sds": s}
        for w, m, s in zip(weights, means, sds, strict=True)
    ]


def _with_one_fewer(y: Array, theta: Named) -> tuple[Named, Array]:
    """The components (R, k − 1) after the best merger of two neighbours, and their density at y."""
    order = np.argsort(theta.means[:, 0], axis=1)
    own = [np.take_along_axis(x[:, 0], order, 1) for x in (theta.weights, theta.means, theta.sds)]
    options, densities = [], []
    for j in range(order.shape[1] - 1):
        weights, means, sds = (x[:, j : j + 2] for x in own)
        weight = weights.sum(axis=1, keepdims=True)
        mean = np.vecdot(weights / weight, means)[:, None]
        sd = np.sqrt(np.vecdot(weights / weight, sds**2 + (means - mean) ** 2))[:, None]
        pairs = zip(own, (weight, mean, sd), strict=True)
        options.append([np.hstack([x[:, :j], merged, x[:, j + 2 :]]) for x, merged in pairs])
        weights, means, sds = (x[:, None] for x in options[-1])
        terms = _log_terms(Named(y=y), Named(weights=weights, means=means, sds=sds))
        densities.append(np.maximum(np.exp(terms).sum(axis=1), 1e-300))
    rows = np.arange(len(y))
    best = np.log(densities).sum(axis=2).argmax(axis=0) if len(options) > 1 else 0 * rows
    weights, means, sds = np.array(options)[best, :, rows].swapaxes(0, 1)
    return Named(weights=weights, means=means, sds=sds), np.array(densities)[best, rows]


def _log_terms(data: Named, theta: Named) -> Array:
    """(R, k, n): log(weight·density). Components come before observations, for speed."""
    weights, means, sds = (
        value.swapaxes(1, 2) for value in (theta.weights, theta.means, theta.sds)
    )
    z = (data.y[:, None] - means) * (1 / sds)
    return np.asarray((np.log(weights / sds) - LOG_ROOT_TWO_PI) - z * z / 2)
