"""The three classical statistics for a hypothesis about the whole vector of parameters."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.inference import Inference
from simstudy.numerics.linalg import dot
from simstudy.numerics.wald import wald_statistic
from simstudy.records import Status

_ROUNDING = 1e-3


@dataclass(frozen=True)
class Statistics:
    """Each is (R,), and NaN for a fit that has none."""

    ratio: Array  # twice the log-likelihood ratio; below 0 if the search missed the top
    wald: Array | None  # from the covariance that the fit reports, as its intervals are
    score: Array | None = None  # from the expected information at the hypothesis
    step: Array | None = None  # (R, p) I⁻¹·score: the error of the estimate, to first order


def statistics_at(
    hypothesis: Array,
    covariance: Array | None,
    likelihood: Likelihood,
    data: Named,
    theta: Array,
    status: Array,
    found: Inference,
) -> Statistics:
    """`covariance` is I⁻¹/n at the hypothesis. Without it no score is computed."""
    there, score_statistic, step = np.tile(hypothesis, (len(theta), 1)), None, None
    if covariance is None:
        loglik = likelihood.loglik(data, there)
    else:
        loglik, score = likelihood.total_score(data, there)
        step = dot(covariance, score[:, None])
        score_statistic = dot(step, score)
    ratio = 2 * (found.loglik - loglik)
    ratio[(ratio < 0) & (ratio > -_ROUNDING)] = 0
    wald = (
        None if found.covariance is None else wald_statistic(theta - hypothesis, found.covariance)
    )
    return Statistics(
        np.where(status <= Status.BOUNDARY, ratio, np.nan), wald, score_statistic, step
    )
