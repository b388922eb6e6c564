"""The log-likelihood and the Kullback-Leibler divergence, along curves and over surfaces."""

from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError
from simstudy.generators.scenario import Scenario
from simstudy.theory.expectation import nodes_of
from simstudy.theory.pairing import mismatch
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.inputs import inside, one_data_set, points

SIMULATED_VALUES = 1 << 17


def loglik(scenario: Scenario, data: Any, /, **values: Any) -> Array:
    """The log-likelihood of one data set, at values of the parameters that broadcast together.

    A parameter that is not given keeps its true value. Outside the parameter space it is NaN.
    """
    theta, shape = points(scenario, values)
    return loglik_at(scenario, one_data_set(scenario, data), theta).reshape(shape)


@np.errstate(all="ignore")
def loglik_at(scenario: Scenario, data: Named, theta: Array) -> Array:
    """(m,): the log-likelihood of the first data set at the rows of theta."""
    heights, valid = np.full(len(theta), np.nan), inside(scenario.space, theta)
    if valid.any():
        rows = np.zeros(valid.sum(), int)
        heights[valid] = likelihood_of(scenario).loglik(data, theta[valid], rows)
    return heights


@np.errstate(all="ignore")
def kl_divergence(scenario: Scenario, family: Scenario | None = None, /, **values: Any) -> Named:
    """KL(truth ‖ member) for one observation, as `value` and `mcse`.

    The members are those of `family`, or of the scenario's own model, at the given values. The
    MCSE is 0 where the expectation is a sum or an integral on the line.
    """
    if family and (reason := mismatch(scenario, family)):
        raise InputError(f"There is no finite divergence to compute: {reason}.")
    members = family or scenario
    theta, shape = points(members, values)
    nodes, likelihood = nodes_of(scenario, values=SIMULATED_VALUES), likelihood_of(members)
    own = likelihood_of(scenario).logpdf(nodes.data, scenario.theta[None])[0]
    value, mcse = np.full((2, len(theta)), np.nan)
    for index in np.flatnonzero(inside(members.space, theta)):
        terms = own - likelihood.logpdf(nodes.data, theta[None, index])[0]
        if not (family or nodes.exact) and likelihood.fixed_support:
            # The density ratio has mean 1. Near the truth it carries nearly all the noise, and
            # far from it the draws miss the ratio's mass.
            control = np.expm1(-terms)
            terms = terms + control * (terms.var() < 0.1)
        value[index], mcse[index] = nodes.mean(terms), nodes.mcse(terms)
    return Named(value=value.reshape(shape), mcse=mcse.reshape(shape))
