"""The reported quantities: the estimated parameters, then those derived from them."""

import numpy as np

from simstudy.arrays import Array
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.linalg import diagonal, product, transposed


def _all_derived(likelihood: Likelihood, theta: Array) -> dict[str, Array]:
    derived = likelihood.model.derived(likelihood.space.named(theta))
    return {
        name: np.broadcast_to(np.reshape(value, -1), len(theta)) for name, value in derived.items()
    }


def derived_names(likelihood: Likelihood) -> list[str]:
    """The derived quantities that depend on an estimated parameter."""
    space = likelihood.space
    with np.errstate(all="ignore"):
        points = space.constrain(np.outer([-1.3, 0.4, 1.7], np.sqrt(np.arange(space.size) + 1)))
        values = _all_derived(likelihood, points)
    return [name for name, value in values.items() if (value != value[0]).any()]


def of_one_sign(likelihood: Likelihood) -> list[str]:
    """The derived quantities that never cross 0, such as a variance. They have no domain to ask."""
    space = likelihood.space
    if not likelihood.model.offers("derived"):
        return []
    spread = np.where(space.bounded, 3, np.logspace(0, 6, 256)[:, None])
    points = spread * np.random.default_rng(0).standard_normal(spread.shape)
    with np.errstate(all="ignore"):
        values = _all_derived(likelihood, space.constrain(points))
    return [name for name, own in values.items() if not ((own < 0).any() and (own > 0).any())]


def estimand_values(likelihood: Likelihood, theta: Array) -> Array:
    """(R, q)"""
    if not likelihood.model.offers("derived"):
        return theta
    values = _all_derived(likelihood, theta)
    return np.column_stack([theta, *(values[name] for name in derived_names(likelihood))])


def estimand_jacobian(likelihood: Likelihood, u: Array, scale: Array) -> Array:
    """(R, q, p): the estimands' derivatives by u. `scale` (R, p) is about a standard error."""
    space = likelihood.space
    jacobian = space.jacobian(u)
    if likelihood.model.offers("derived"):
        steps = 1e-4 * np.where(space.bounded, 1, np.where(scale > 0, scale, 1))
        steps = np.maximum(steps, 1e-9 * np.abs(u))
        slopes = [
            (
                estimand_values(likelihood, space.constrain(u + steps * axis))
                - estimand_values(likelihood, space.constrain(u - steps * axis))
            )[:, space.size :]
            / (2 * steps[:, j, None])
            for j, axis in enumerate(np.eye(space.size))
        ]
        jacobian = np.concatenate([jacobian, np.stack(slopes, axis=2)], axis=1)
    rows, held = np.nonzero(space.on_closed_edge(u))
    jacobian[rows, :, held] = 0
    return jacobian


def estimand_slopes(likelihood: Likelihood, theta: Array, covariance: Array) -> Array:
    """(q, p): the estimands' derivatives by theta at one point; NaN for derived ones on an edge."""
    space = likelihood.space
    u = space.unconstrain(theta[None])
    sd = np.sqrt(np.diag(covariance))
    nudge = 1e-4 * np.where(space.bounded, 10, sd) * np.sqrt(np.arange(space.size) + 1)
    near = space.clip(u + np.outer([0, 1, -1], nudge))
    by_u = estimand_jacobian(likelihood, near, np.tile(1e-1 * sd, (3, 1)))
    slopes, *beside = by_u @ space.inverse_jacobian(near)
    # At a kink, or where the slope vanishes, differences give a number that means nothing.
    change = np.abs((beside - slopes) * sd).sum(axis=2).max(axis=0)
    slopes[change > 0.2 * np.abs(slopes * sd).sum(axis=1)] = np.nan
    slopes[: space.size] = np.eye(space.size)
    if space.on_closed_edge(u).any():
        slopes[space.size :] = np.nan
    return np.asarray(slopes)


def carried(jacobian: Array, covariance: Array) -> Array:
    """The delta method: (R, q, q)."""
    return product(jacobian, covariance, transposed(jacobian))


def standard_errors(covariance: Array) -> Array:
    """(R, q); NaN for a quantity that an edge holds fixed."""
    variance = diagonal(covariance)
    return np.sqrt(np.where((variance > 0) & np.isfinite(variance), variance, np.nan))
