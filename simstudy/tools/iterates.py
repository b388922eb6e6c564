"""The paths of EM and of Newton's method on one data set, and EM's Q function."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.em import EM
from simstudy.estimators.multistart import given_start
from simstudy.estimators.newton import Newton
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.chunks import in_chunks
from simstudy.numerics.differences import differentiate
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.inputs import inside, one_data_set, point, points
from simstudy.validation import plain

METHODS = {"em": EM(accelerate=False), "newton": Newton()}


def why_no_q(scenario: Scenario) -> str | None:
    missing = [part for part in ("e_step", "expected_logpdf") if not scenario.model.offers(part)]
    return f"EM's Q function needs the model's {' and '.join(missing)}." if missing else None


def trace(
    scenario: Scenario, data: Any, start: Any, method: Literal["em", "newton"] = "em"
) -> Named:
    """The iterates from `start`: `theta` (iterations + 1, p), `loglik` and the final `status`.

    EM is the textbook iteration. `start` is a number, a list or a mapping by parameter.
    """
    if method not in METHODS:
        raise InputError(unknown_name("method", method, METHODS))
    likelihood, space = likelihood_of(scenario), scenario.space
    if reason := METHODS[method].refusal(likelihood):
        raise InputError(f"The method {method} doesn't apply: {reason}.")
    theta = space.constrain(given_start(plain(start), space)[None])
    return METHODS[method].paths(likelihood, one_data_set(scenario, data), theta)[0]


@np.errstate(all="ignore")
def q_function(
    scenario: Scenario, data: Any, given: Mapping[str, float], /, **values: Any
) -> Array:
    """Q(values | given), shifted to touch the log-likelihood at `given`."""
    if reason := why_no_q(scenario):
        raise InputError(reason)
    theta, shape = points(scenario, values)
    return q_at(scenario, one_data_set(scenario, data), point(scenario, given), theta).reshape(
        shape
    )


def q_at(scenario: Scenario, data: Named, given: Array, theta: Array) -> Array:
    """(m,): Q at the rows of theta."""

    def heights(data: Named, at: Named) -> list[Array]:
        return [likelihood.q_function(data, at.theta, np.tile(given, (len(at.theta), 1)))]

    likelihood, valid = likelihood_of(scenario), inside(scenario.space, theta)
    safe = Named(theta=np.where(valid[:, None], theta, given))
    found = in_chunks(heights, data, safe, np.zeros(len(theta), int))[0]
    return np.where(valid, found, np.nan)


@np.errstate(all="ignore")
def missing_information(scenario: Scenario, data: Any, at: Mapping[str, float]) -> float:
    """The largest fraction of the complete information that is missing, at a maximum.

    It comes from the curvatures of Q and of the log-likelihood, and is EM's rate of convergence.
    """
    if reason := why_no_q(scenario):
        raise InputError(reason)
    likelihood, space = likelihood_of(scenario), scenario.space
    data, theta = one_data_set(scenario, data), point(scenario, at)
    u = space.unconstrain(theta[None])
    observed = likelihood.derivatives_by_u(data, u)[2][0]
    complete = differentiate(
        lambda rows, moved: q_at(scenario, data, theta, space.constrain(moved)),
        np.zeros(1, int),
        u,
        likelihood.steps(data, u),
        np.where(space.bounded, 0.05, np.inf),
    )[2][0]
    return float(1 - np.linalg.eigvals(np.linalg.solve(complete, observed)).real.min())
