"""The information at an estimate where the density has kinks, and so has no observed one."""

from enum import IntEnum

import numpy as np
from scipy.special import expit

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import carried
from simstudy.numerics.domains import Real
from simstudy.numerics.linalg import diagonal, inverse, transposed

LEVELS = expit(np.linspace(-8, 8, 161))  # of the data's quantiles, which cut the line into panels
TAIL_CUTS = (2.0 ** np.arange(1, 25) - 1) / 64  # beyond the data, in their ranges
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)  # in each panel
ROWS_AT_ONCE = 64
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
        if len(rows):
            own = data if route is _expected else take(data, rows)  # see `unchanging`
            information[rows] = held[rows] + route(likelihood, own, u[rows], scale[rows])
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
    y, *others = vars(data).values()
    if not others and likelihood.model.offers("information"):
        information = likelihood.information(space.constrain(u))
    elif others or y.ndim > 2 or (likelihood.model.support or Real()).whole:
        information = np.full((count, space.size, space.size), np.nan)
    else:
        parts = (slice(k, k + ROWS_AT_ONCE) for k in range(0, count, ROWS_AT_ONCE))
        information = np.concatenate(
            [_integrated(likelihood, take(data, part), u[part], scale[part]) for part in parts]
        )
    return n * carried(transposed(space.jacobian(u)), information)


def _nodes(likelihood: Likelihood, y: Array) -> tuple[Array, Array]:
    """(R, N): the points of a quadrature, and the log of the width that each stands for."""
    y, n, support = np.sort(y, axis=1), y.shape[1], likelihood.model.support or Real()
    below, share = np.divmod(LEVELS * (n - 1), 1)
    lower, upper = (y[:, np.minimum(below.astype(int) + k, n - 1)] for k in (0, 1))
    inner = lower + share * (upper - lower)
    beyond = (inner[:, -1:] - inner[:, :1]) * TAIL_CUTS
    cuts = np.hstack([inner[:, :1] - beyond[:, ::-1], inner, inner[:, -1:] + beyond])
    cuts = cuts.clip(support.low, support.high)
    half = np.diff(cuts)[:, None] / 2
    points = cuts[:, None, :-1] + half * (1 + NODES[:, None])
    return points.reshape(len(y), -1), (np.log(half) + np.log(WEIGHTS[:, None])).reshape(len(y), -1)


def _integrated(likelihood: Likelihood, data: Named, u: Array, scale: Array) -> Array:
    """(R, p, p): the information of one observation, by theta."""
    ((name, y),), theta = vars(data).items(), likelihood.space.constrain(u)
    points, log_widths = _nodes(likelihood, y)
    log_widths -= likelihood.loglik(data, theta)[:, None] / y.shape[1]  # it may lack its constant
    try:
        nodes = Named(**{name: points})
        moments = likelihood.provider(nodes).score_moments(nodes, theta, log_widths, 1e-5 * scale)
    except (IndexError, TypeError, ValueError):  # a table or a check in `logpdf`
        return np.full((*u.shape, u.shape[1]), np.nan)
    moments = moments / moments[:, :1, :1]
    means, information = moments[:, 0, 1:], moments[:, 1:, 1:]
    is_whole = (means**2 <= MEAN_SCORE**2 * diagonal(information)).all(axis=1)
    return np.where(np.reshape(is_whole, (-1, 1, 1)), information, np.nan)


def _partly_observed(likelihood: Likelihood, data: Named, u: Array, scale: Array) -> Array:
    """A second derivative exists unless both of its parameters have kinks."""
    names, steps, objective = likelihood.space.names, 1e-3 * scale, likelihood.objective(data)
    smooth = [j for j, name in enumerate(names) if name not in likelihood.kinked]
    if not smooth:
        return np.full((len(u), len(names), len(names)), np.nan)

    def score(at: Array) -> Array:
        moves, rows = steps * np.eye(len(names))[:, None], np.arange(len(at))
        rises = [objective(rows, at + move) - objective(rows, at - move) for move in moves]
        return np.asarray(np.column_stack(rises) / (2 * steps))

    information = _outer_product(likelihood, data, u, scale)
    for j in smooth:
        move = steps * np.eye(len(names))[j]
        bend = (score(u - move) - score(u + move)) / (2 * steps[:, j, None])
        information[:, j] = information[:, :, j] = bend
    return information


def _outer_product(likelihood: Likelihood, data: Named, u: Array, scale: Array) -> Array:
    """Just beside the estimate, which sits on the kinks of some observations."""
    beside = u + 1e-4 * scale * np.sqrt(np.arange(u.shape[1]) + 1.5)
    return likelihood.score_products(data, beside, steps=1e-6 * scale)
