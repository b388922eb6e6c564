"""Standard errors of maximum-likelihood estimates, whichever method found them."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.cumulants import expected_information
from simstudy.likelihood.estimands import (
    carried,
    estimand_jacobian,
    estimand_values,
    standard_errors,
)
from simstudy.likelihood.kinks import information_at_kinks
from simstudy.likelihood.nodes import Expectations
from simstudy.numerics.linalg import diagonal, eigen, inverse, product, transposed
from simstudy.records import Status


@dataclass(frozen=True)
class Inference:
    """For R fits, q estimands and p parameters. NaN where a fit has no such value."""

    estimate: Array  # (R, q)
    loglik: Array  # (R,)
    se: Array | None = None  # (R, q); None where the support moves
    sandwich_se: Array | None = None  # (R, q); None also at kinks
    covariance: Array | None = None  # (R, p, p)
    sandwich: Array | None = None  # (R, p, p)


def infer(
    likelihood: Likelihood,
    data: Named,
    theta: Array,
    status: Array,
    expected: bool = False,
    with_sandwich: bool = True,
) -> Inference:
    """From the observed information, or from the `expected` one, as always where there are kinks.

    On the boundary a parameter at its edge has no standard error, and those of the others are
    conditional on it. Of a singular fit only the estimable quantities remain.
    """
    space = likelihood.space
    estimate = estimand_values(likelihood, theta).copy()
    if not likelihood.fixed_support:
        loglik = likelihood.loglik(data, theta)
        estimate[status > Status.ITERATION_LIMIT] = loglik[status == Status.NO_MAXIMUM] = np.nan
        return Inference(estimate, loglik)

    centring, given = centred(likelihood, data), space.unconstrain(theta)
    data, u = centring.data, centring.inward(given)
    if likelihood.smooth:
        if with_sandwich:
            loglik, hessian, products = likelihood.hessian_and_products(data, u)
        else:
            (loglik, _, hessian, _), products = likelihood.derivatives_by_u(data, u), None
        information = -hessian
        if expected and len(rows := np.flatnonzero(status == Status.CONVERGED)):
            there = centring.inward(theta)[rows]
            by_theta = expected_information(Expectations(likelihood, data), rows, there)
            information[rows] = carried(transposed(space.jacobian(u[rows])), by_theta)
    else:
        loglik, products = likelihood.loglik(data, centring.inward(theta)), None
        information = information_at_kinks(likelihood, data, u)[0]
    by_u, pivot = inverse(information)
    jacobian = estimand_jacobian(likelihood, given, 1 / np.sqrt(np.abs(diagonal(information))))
    jacobian = centring.by_centred(jacobian)
    usable = np.repeat(((status <= Status.BOUNDARY) & (pivot > 0))[:, None], estimate.shape[1], 1)

    if len(flat := np.flatnonzero(status == Status.SINGULAR)):
        usable[flat] = _estimable(likelihood, take(Named(h=information, j=jacobian), flat))
        by_u[flat] = inverse(information[flat], flat=1e-6)[0]
        estimate[flat] = np.where(usable[flat], estimate[flat], np.nan)
    estimate[status == Status.NO_MAXIMUM] = loglik[status == Status.NO_MAXIMUM] = np.nan

    covariance, influence = by_u, by_u
    is_identity = not space.bounded.any() and centring.shear is None
    if not is_identity or estimate.shape[1] > space.size:
        influence = product(jacobian, by_u)
        covariance = product(influence, transposed(jacobian))
    se, covariance = _reported(covariance, usable, space.size)
    if products is None:
        return Inference(estimate, loglik, se, covariance=covariance)
    sandwich_se, sandwich = _reported(carried(influence, products), usable, space.size)
    return Inference(estimate, loglik, se, sandwich_se, covariance, sandwich)


def _reported(covariance: Array, usable: Array, size: int) -> tuple[Array, Array]:
    """Every standard error, and the covariance of the parameters that have one."""
    se = np.where(usable, standard_errors(covariance), np.nan)
    if np.isfinite(se).all():
        return se, covariance[:, :size, :size]
    whole = np.isfinite(se[:, :size, None] * se[:, None, :size])
    return se, np.where(whole, covariance[:, :size, :size], np.nan)


def _estimable(likelihood: Likelihood, at: Named) -> Array:
    """(R, q): which estimands stay the same along the flat directions of a ridge."""
    scale = np.sqrt(np.abs(diagonal(at.h)))
    scale = np.where(scale > 0, scale, 1)
    sizes, axes = eigen(at.h / (scale[:, :, None] * scale[:, None, :]))
    along = product(at.j / scale[:, None, :], axes) ** 2
    flat = (sizes < 1e-6)[:, None, :]
    steady = (along * flat).sum(axis=2) < 1e-10 * along.sum(axis=2)
    # A parameter is reported only with all the others; at a saddle nothing is estimated.
    steady[:, : likelihood.space.size] = False
    ridge: Array = (np.abs(sizes[:, 0]) < 1e-6)[:, None]
    return np.asarray(steady & ridge)
