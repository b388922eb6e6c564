"""The three classical statistics for the hypothesis that the parameters have their true values."""

from typing import Any

import numpy as np

from simstudy.arrays import Named, shape_of
from simstudy.errors import InputError
from simstudy.estimators.mle import MLE
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.statistics import statistics_at
from simstudy.methods.maxima import maximise
from simstudy.numerics.linalg import inverse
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
    hypothesis. They are the statistics that a study stores: NaN without a maximum, and Wald's
    also where a parameter is estimated on its edge.
    """
    if reason := why_no_tests(scenario):
        raise InputError(reason)
    likelihood, sets = likelihood_of(scenario), data_sets(scenario, data)
    covariance = inverse(shape_of(sets)[1] * information(scenario).matrix[None])[0][0]
    top = maximise(MLE(), likelihood, sets, scenario.theta)
    found = statistics_at(
        scenario.theta, covariance, likelihood, sets, top.theta, top.status, top.inference
    )
    return Named(wald=found.wald, score=found.score, ratio=found.ratio)
