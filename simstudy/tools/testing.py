"""The three classical statistics for the hypothesis that the parameters have their true values."""

from typing import Any

import numpy as np

from simstudy.arrays import Named, shape_of
from simstudy.errors import InputError
from simstudy.estimators.mle import MLE
from simstudy.generators.scenario import Scenario
from simstudy.numerics.linalg import dot, inverse
from simstudy.records import Status
from simstudy.theory.information import information
from simstudy.theory.regularity import likelihood_of
from simstudy.tools.fisher import why_no_information
from simstudy.tools.inputs import data_sets


def why_no_tests(scenario: Scenario) -> str | None:
    if reason := why_no_information(scenario):
        return reason
    if not likelihood_of(scenario).smooth:
        return "The density is not smooth in its parameters, so there is no observed information."
    return "The information matrix is singular." if information(scenario).inverse is None else None


@np.errstate(all="ignore")
def wald_score_ratio(scenario: Scenario, data: Any) -> Named:
    """`wald`, `score` and `ratio` (twice the log-likelihood ratio), one for each data set.

    Wald's uses the observed information at the estimate, and the score's the expected one at the
    hypothesis. Where a fit has no maximum, or no finite information, they are NaN.
    """
    if reason := why_no_tests(scenario):
        raise InputError(reason)
    likelihood, sets = likelihood_of(scenario), data_sets(scenario, data)
    count, n = shape_of(sets)
    null = np.tile(scenario.theta, (count, 1))
    at_null, score = likelihood.total_score(sets, null)
    covariance = inverse(n * information(scenario).matrix[None])[0]

    fits = MLE().fit(likelihood, sets)
    assert fits.status is not None
    found = fits.status <= Status.BOUNDARY
    theta = np.where(found[:, None], likelihood.relabelled(fits.estimate, scenario.theta), null)
    error, hessian = theta - null, likelihood.derivatives(sets, theta)[2]
    wald = np.where(error.any(axis=1), -dot(error, dot(hessian, error[:, None])), 0)
    ratio = np.maximum(2 * (likelihood.loglik(sets, theta) - at_null), 0)
    return Named(
        wald=np.where(found & np.isfinite(wald), wald, np.nan),
        score=dot(score, dot(covariance, score[:, None])),
        ratio=np.where(found, ratio, np.nan),
    )
