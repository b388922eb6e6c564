"""Weighted points that stand for the law of a regression's data.

Covariates with a few values are enumerated, and the others follow Sobol's sequence. Given them, the
response has a quadrature rule that needs only the family's `sample` and `logpdf`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, log2, prod

import numpy as np
from scipy.special import expit, logit

from simstudy.arrays import Array, Named, shape_of
from simstudy.models.base import Model
from simstudy.models.composed.covariates import Arms, Covariate, Cycle
from simstudy.models.composed.wrappers import responses
from simstudy.numerics.domains import Real

POINTS, GROUPS, MOST_CELLS = 1 << 12, 4, 256
FEWEST_POINTS = 64
NODES, COUNT_NODES, EXACT_COUNTS, SCOUTS = 64, 96, 40, 24
MOST_NODES = 1 << 22
NEGLIGIBLE = 1e-17


@dataclass(frozen=True)
class Points:
    """M rows of covariates."""

    columns: Mapping[str, Array]  # (1, M)
    weights: Array  # (M,), adding up to 1
    groups: int  # so many equal runs of points are independent, and so tell the error
    # (M,) each: numbers for values that recur in every data set equally often, and so don't vary.
    fixed: Sequence[Array] = ()


def covariate_points(
    covariates: Sequence[Covariate],
    design: Named | None,
    n: int | None = None,
    equal_weights: bool = False,
    points: int = POINTS,
) -> Points:
    """`design` has a row for each observation, and is repeated or cut to n rows."""
    given = vars(design) if design else {}
    rows = len(next(iter(given.values()))) if given else 1
    cells = np.bincount(np.arange(n or rows) % rows) / (n or rows)
    shares, listed, drawn = [cells], [], []
    for covariate in covariates:
        atoms = None if covariate.correlation or equal_weights else covariate.law.atoms(n)
        count = prod(map(len, shares[1:]))
        if atoms and count * len(atoms[0]) ** len(covariate.columns) <= MOST_CELLS:
            shares += [atoms[1]] * len(covariate.columns)
            listed.append((covariate, atoms[0]))
        else:
            drawn.append(covariate)
    count = prod(map(len, shares))
    each = 1 << max(0, ceil(log2((points if drawn else FEWEST_POINTS) / count)))
    groups = GROUPS if count <= POINTS else 1
    _, *places, _ = np.indices((groups, *map(len, shares), each)).reshape(len(shares) + 2, -1)
    weights = np.prod([own[place] for own, place in zip(shares, places, strict=True)], axis=0)
    row = places.pop(0)
    columns, fixed = {name: array[row] for name, array in given.items()}, [row] if given else []
    for covariate, values in listed:
        own = [places.pop(0) for _ in covariate.columns]
        columns |= covariate.named(values[np.array(own)])
        fixed += own if isinstance(covariate.law, Arms | Cycle) else []
    uniform = _sobol(sum(len(covariate.columns) for covariate in drawn), groups, count * each)
    for covariate in drawn:
        own_rows, uniform = np.split(uniform, [len(covariate.columns)])
        columns |= covariate.quantiles(own_rows)
        fixed += list(covariate.law.quantile(own_rows)) if isinstance(covariate.law, Arms) else []
    columns = {name: array[None] for name, array in columns.items()}
    return Points(columns, weights / weights.sum(), groups, fixed)


def _sobol(dimensions: int, groups: int, count: int) -> Array:
    if not dimensions:
        return np.empty((0, groups * count))
    from scipy.stats import qmc  # slow to import

    engines = (qmc.Sobol(dimensions, rng=np.random.default_rng(group)) for group in range(groups))
    runs = [engine.random_base2(ceil(log2(count)))[:count] for engine in engines]
    return np.ascontiguousarray(np.concatenate(runs).T) + 2.0**-31


def response_nodes(
    family: Model, theta: Named, design: Named, limits: Array | None = None
) -> tuple[Named, Array]:
    """(K, M) responses, and their probabilities given each of the M rows of a design.

    `theta` holds the family's parameters, and `limits` where each row is censored: (1, M).
    """
    rng, count = np.random.default_rng(0), shape_of(design)[1]

    def repeated(times: int) -> Named:
        return Named(**{k: np.broadcast_to(a, (times, count)) for k, a in vars(design).items()})

    def draws(times: int) -> Array:
        return np.asarray(responses(family, rng, theta, repeated(times))["y"], float)

    support = family.support or Real()
    is_few = support.whole and support.high - support.low < COUNT_NODES
    if is_few or count * NODES <= MOST_NODES:
        if is_few:
            y = np.arange(support.low, support.high + 1.0)[:, None].repeat(count, axis=1)
            widths = np.ones(y.shape)
        elif ((scouts := np.sort(draws(SCOUTS), axis=0)) % 1 == 0).all():
            y, widths = _counts(scouts, support.low if family.support else None, rng)
        else:
            y, widths = _continuous(scouts, limits)
        at = Named(**vars(repeated(len(y))) | {"y": y})
        weights = np.nan_to_num(widths * np.exp(family.logpdf(at, theta)), posinf=0)
        weights[~support.holds(y)] = 0
        event = np.ones(y.shape, int)
        if limits is not None:
            beyond = np.exp(family.logsf(Named(**vars(design) | {"y": limits}), theta))
            y, weights = np.vstack([y, limits]), np.vstack([weights, np.nan_to_num(beyond)])
            event = np.vstack([event, np.zeros(count, int)])
        if abs(weights.sum(axis=0).mean() - 1) < 2e-3:
            is_kept, likeliest = weights > NEGLIGIBLE, (weights.argmax(axis=0), np.arange(count))
            y, event = (np.where(is_kept, a, a[likeliest]) for a in (y, event))
            rows = is_kept.any(axis=1)
            return Named(y=y[rows], event=event[rows]), np.where(is_kept, weights, 0)[rows]
    y = draws(times := max(1, min(MOST_NODES // count, 4096)))  # as where a law has atoms
    ends = np.inf if limits is None else limits
    return Named(y=np.minimum(y, ends), event=1 * (y <= ends)), np.full(y.shape, 1 / times)


def _counts(scouts: Array, least: float | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """Whole numbers one by one, and further out a random one from each of some widening bins."""
    low, high = scouts[0], scouts[-1]
    least = (0 if low.min() >= 0 else -np.inf) if least is None else least
    first = np.maximum(least, low - 2 * (high - low) - 8)
    steps = np.arange(COUNT_NODES + 1.0)[:, None]
    growth = (np.maximum(steps - EXACT_COUNTS, 0) / (COUNT_NODES - EXACT_COUNTS)) ** 3
    edges = first + steps + np.floor(growth * (high - first + 20 * (high - low) + 20))
    widths = np.diff(edges, axis=0)
    return edges[:-1] + np.floor(rng.random(len(first)) * widths), widths


def _continuous(scouts: Array, limits: Array | None) -> tuple[Array, Array]:
    """The trapezoidal rule, on a scale that has no ends and on which the tails fall fast."""
    is_positive, is_share = scouts.min() > 0, scouts.min() > 0 and scouts.max() < 1
    straightened = logit if is_share else np.log if is_positive else np.asarray
    low, centre, high = straightened(scouts[[SCOUTS // 6, SCOUTS // 2, -1 - SCOUTS // 6]])
    spread = (high - low) / 1.8
    t, step = np.linspace(-4, 4, NODES, retstep=True)
    inner = 2 * np.sinh(t[:, None] / 2)
    z, widths = 2 * np.sinh(inner), 2 * step * np.cosh(inner) * np.cosh(t[:, None] / 2) * spread
    if limits is not None:  # the nodes then crowd towards the limit from below
        ends = np.clip(limits, 0, 1 if is_share else np.inf) if is_positive else limits
        end = (straightened(ends) - centre) / spread
        z = z + np.minimum(end, 0)
        z, widths = -np.logaddexp(-z, -end), widths * expit(end - z)
    s = centre + spread * z
    if is_share:
        return expit(s), widths * expit(s) * expit(-s)
    return (np.exp(s), widths * np.exp(s)) if is_positive else (s, widths)
