"""The information at an estimate where the density has kinks, and so has no observed one."""

from enum import IntEnum

import numpy as np
from scipy.special import expit

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.likelihood.chunks import outer_sums
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import carried
from simstudy.numerics.domains import Real
from simstudy.numerics.linalg import diagonal, inverse, product, transposed
from simstudy.numerics.quadrature import gauss_legendre

LEVELS = expit(np.linspace(-8, 8, 161))  # of the data's quantiles, which cut the line into panels
TAIL_CUTS = (2.0 ** np.arange(1, 25) - 1) / 64  # beyond the data, in their ranges
ROWS_AT_ONCE = 32
MEAN_SCORE = 0.02  # in its SDs; any more, and what was integrated is not the whole law


class Source(IntEnum):
    """In order of preference."""

    EXPECTED = 0
    PARTLY_OBSERVED = 1
    OUTER_PRODUCT = 2


def information_at_kinks(likelihood: Likelihood, data: Named, u: Array) -> tuple[Array, Array]:
    """(R, p, p) by u, and for each data set its `Source`."""
    space = likelihood.space
    scale = np.sqrt(shape_of(data)[1] / diagonal(likelihood.score_products(data, u)))
    scale = np.where(space.bounded | ~np.isfinite(scale), np.fmin(scale, 1), scale)
    held = space.on_closed_edge(u)[:, :, None] * np.eye(space.size)
    information, source = np.full(held.shape, np.nan), np.zeros(len(u), np.int8)
    rows = np.arange(len(u))
    for kind, route in zip(Source, (_expected, _partly_observed, _outer_product), strict=True):
        for first in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[first : first + ROWS_AT_ONCE]
            information[some] = held[some] + route(
                likelihood, take(data, some), u[some], scale[some]
            )
        source[rows] = kind
        rows = rows[inverse(information[rows])[1] == 0]
    return information, source


@np.errstate(all="ignore")
def source_of_errors(likelihood: Likelihood, data: Named, theta: Array) -> str:
    """A sentence on where the standard errors of one data set come from."""
    _, (source,) = information_at_kinks(likelihood, data, likelihood.space.unconstrain(theta[None]))
    origin = {
        Source.EXPECTED: "the expected information at the estimate",
        Source.PARTLY_OBSERVED: "the observed information where it exists, and from the scores' "
        f"outer product for {', '.join(likelihood.kinked)}",
        Source.OUTER_PRODUCT: "the scores' outer product",
    }[Source(source)]
    return f"So the standard errors come from {origin}."


def _expected(likelihood: Likelihood, data: Named, u: Array, scale: Array) -> Array:
    """By formula or quadrature. NaN beside covariates, whose law in real data is not known."""
    space, (count, n) = likelihood.space, shape_of(data)
    (name, y), *others = vars(data).items()
    theta = space.constrain(u)
    if not others and likelihood.model.offers("information"):
        return n * carried(transposed(space.jacobian(u)), likelihood.information(theta))
    unknown = np.full((count, space.size, space.size), np.nan)
    support = likelihood.model.support or Real()
    if others or y.ndim > 2 or support.whole:
        return unknown
    below, share = np.divmod(LEVELS * (n - 1), 1)
    lower, upper = (np.sort(y, axis=1)[:, np.minimum(below.astype(int) + k, n - 1)] for k in (0, 1))
    inner = lower + share * (upper - lower)
    beyond = np.ptp(inner, axis=1, keepdims=True) * TAIL_CUTS
    cuts = np.hstack([inner[:, :1] - beyond[:, ::-1], inner, inner[:, -1:] + beyond])
    cuts = cuts.clip(support.low, support.high)
    points, widths = (x.reshape(count, -1) for x in gauss_legendre(cuts[:, :-1], cuts[:, 1:]))
    nodes = Named(**{name: points})
    try:
        terms, by_u = _terms_and_scores(likelihood, nodes, u, 1e-5 * scale)
    except (IndexError, TypeError, ValueError):  # a table or a check in `logpdf`
        return unknown
    terms = np.where((widths > 0) & ~np.isnan(terms), terms, -np.inf)
    weights = widths * np.exp(terms - terms.max(axis=1, keepdims=True))
    roots = np.sqrt(weights / weights.sum(axis=1, keepdims=True))
    scores = [np.where(roots < 1e-10, 0, roots * score) for score in by_u]
    information = outer_sums(scores)
    means = np.column_stack([np.vecdot(roots, score) for score in scores])
    is_whole = (means**2 <= MEAN_SCORE**2 * diagonal(information)).all(axis=1)
    return np.where(is_whole[:, None, None], n * information, np.nan)


def _terms_and_scores(
    likelihood: Likelihood, data: Named, u: Array, steps: Array
) -> tuple[Array, list[Array]]:
    theta = likelihood.space.constrain(u)
    if not (likelihood.use_formulas and likelihood.compilation(data).program):
        return likelihood.logpdf(data, theta), likelihood.differences(data, u, steps)
    terms = likelihood.terms(data, theta, 1)
    by_u = product(transposed(likelihood.space.jacobian(u)), terms.by_theta(1))
    return terms.value, list(by_u.swapaxes(0, 1))


def _partly_observed(likelihood: Likelihood, data: Named, u: Array, scale: Array) -> Array:
    """A second derivative exists unless both of its parameters have kinks."""
    names, steps = likelihood.space.names, 1e-3 * scale
    smooth = [j for j, name in enumerate(names) if name not in likelihood.kinked]
    if not smooth:
        return np.full((len(u), len(names), len(names)), np.nan)

    def score(at: Array) -> Array:
        return np.column_stack([x.sum(axis=1) for x in likelihood.differences(data, at, steps)])

    information = _outer_product(likelihood, data, u, scale)
    for j in smooth:
        move = steps * np.eye(len(names))[j]
        bend = (score(u - move) - score(u + move)) / (2 * steps[:, j, None])
        information[:, j] = information[:, :, j] = bend
    return information


def _outer_product(likelihood: Likelihood, data: Named, u: Array, scale: Array) -> Array:
    """Just beside the estimate, which sits on the kinks of some observations."""
    beside = u + 1e-4 * scale * np.sqrt(np.arange(u.shape[1]) + 1.5)
    return outer_sums(likelihood.differences(data, beside, 1e-6 * scale))
