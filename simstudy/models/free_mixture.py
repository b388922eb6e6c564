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
from simstudy.numerics.special import LOG_ROOT_TWO_PI, log_normal_density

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
        return np.asarray(reduce(np.logaddexp, _log_terms(data, theta).swapaxes(0, 1)))

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """Cuts of the sorted data, and components that share a centre but not a spread.

        The cuts make groups of equal size, groups that grow or shrink from left to right, groups
        of equal width, and groups apart at the widest gaps. The equal ones yield to a cluster.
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
        points = [wide, rising, falling, _on_cluster(y, even), *apart, nested]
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


def _on_cluster(y: Array, otherwise: dict[str, Array]) -> dict[str, Array]:
    """A narrow component on the tightest cluster of sorted data, if they have one."""
    weights, means, sds = (otherwise[key].copy() for key in ("weights", "means", "sds"))
    rows, n, k = np.arange(len(y)), y.shape[1], means.shape[1]
    mean, sd = y.mean(axis=1), y.std(axis=1)
    gaps = np.diff(y, axis=1)
    grain = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)  # of rounded data
    surprise = np.full(len(y), np.log(n))
    for size in 6 * 2 ** np.arange((n // 12).bit_length()):
        widths = y[:, size - 1 :] - y[:, : n - size + 1]
        first = widths.argmin(axis=1)
        width, centre = widths[rows, first] + grain, y[rows, first + size // 2]
        # A Poisson log-likelihood ratio, against the count that one normal law gives the window.
        expected = n * width / sd * np.exp(log_normal_density((centre - mean) / sd))
        ratio = size * np.log(size / expected) - size + expected
        tight = (ratio > surprise) & (size > 2.5 * expected)
        surprise[tight] = ratio[tight]
        weights[tight] = [size / n, *[(1 - size / n) / (k - 1)] * (k - 1)]
        means[tight, 1:] = mean[tight, None] + sd[tight, None] * (np.arange(k - 1) - (k - 2) / 2)
        means[tight, 0], sds[tight, 0] = centre[tight], width[tight] / 2
        sds[tight, 1:] = sd[tight, None] / np.sqrt(k - 1)
    return {"weights": weights, "means": means, "sds": sds}


def _log_terms(data: Named, theta: Named) -> Array:
    """(R, k, n): log(weight·density). Components come before observations, for speed."""
    weights, means, sds = (
        value.swapaxes(1, 2) for value in (theta.weights, theta.means, theta.sds)
    )
    z = (data.y[:, None] - means) * (1 / sds)
    return np.asarray((np.log(weights / sds) - LOG_ROOT_TWO_PI) - z * z / 2)
