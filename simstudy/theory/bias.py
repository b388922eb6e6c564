"""The bias of order 1/n that Cox and Snell predict for the maximum of a right, regular model."""

from contextlib import suppress

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.errors import NotApplicable
from simstudy.generators.pilot import long_pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.centring import centred
from simstudy.likelihood.cumulants import Cumulants, reported_bias, second_order_bias
from simstudy.likelihood.estimands import estimand_values
from simstudy.likelihood.nodes import Nodes, split_terms
from simstudy.likelihood.outcomes import outcomes_of
from simstudy.models.composed.fitting import Fitting
from simstudy.numerics.linalg import dot, inverse
from simstudy.theory.expectation import nodes_of
from simstudy.theory.population import population_of
from simstudy.theory.regularity import likelihood_of

MOST_ENTRIES = 1 << 27  # of the cumulants of all nodes
SIMULATED_VALUES = 1 << 18
AT_ONCE = 1 << 18


@remembered
@np.errstate(all="ignore")
def bias_times_n(fitted: Scenario, generating: Scenario, fitting: Fitting | None) -> Array:
    """(q,), averaged over covariates that are random. `fitted` holds the true values."""
    likelihood, theta = likelihood_of(fitted), fitted.theta[None]
    if fitting:
        population = population_of(generating, fitting.reader.pools_rows)
        arrays, weights = vars(population.prepared(fitting.reader)), population.weights.ravel()
        data = Named(**{name: array.reshape(1, -1) for name, array in arrays.items()})
    else:
        data = long_pilot(fitted, 256)
        outcomes = outcomes_of(likelihood, data)
        is_fixed = fitted.design is not None or not outcomes.covariates
        if outcomes.supports and is_fixed and not outcomes.obstacle:
            with suppress(NotApplicable):  # too long a design
                return np.asarray(shape_of(data)[1] * second_order_bias(likelihood, data, theta)[0])
        law = nodes_of(fitted, values=SIMULATED_VALUES)
        data, weights = law.data, law.weights
    centring = centred(likelihood, data)
    arrays, inner = vars(centring.data), centring.inward(theta)

    def cumulants(part: slice) -> Cumulants:
        own, shares = Named(**{k: a[:, part] for k, a in arrays.items()}), weights[None, None, part]
        terms = split_terms(likelihood, own, inner, 2, shares.shape[1:])
        return Cumulants.on(Nodes(likelihood, own, shares, terms))

    first = cumulants(slice(1))
    entries = first.skews.size + first.design.size
    if entries * len(weights) > MOST_ENTRIES:
        return np.full(estimand_values(likelihood, theta).shape[1], np.nan)
    step = max(1, AT_ONCE // entries)
    parts = [slice(start, start + step) for start in range(0, len(weights), step)]
    covariance = inverse(np.sum([cumulants(part).information for part in parts], axis=0))[0]
    each = (own.adjustment(own.of_predictors(covariance)) for own in map(cumulants, parts))
    bias = -dot(covariance, np.sum(list(each), axis=0)[:, None])
    return np.asarray(reported_bias(likelihood, centring, theta, bias, covariance)[0])
