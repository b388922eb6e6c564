"""Cox and Snell (1968): the bias of order 1/n, taken at the estimate and subtracted."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.estimators.correction import NO_CUMULANTS, Corrected, Correction
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.cumulants import second_order_bias
from simstudy.likelihood.estimands import estimand_values
from simstudy.records import Status


@dataclass(frozen=True)
class CoxSnell(Correction):
    """The maximum-likelihood estimate less its bias of order 1/n."""

    label = "Cox and Snell's correction"

    def correct(
        self, likelihood: Likelihood, data: Named, theta: Array, status: Array
    ) -> Corrected:
        space, inside = likelihood.space, status == Status.CONVERGED
        theta = np.where(inside[:, None], theta, np.nan)
        reported = estimand_values(likelihood, theta) - second_order_bias(likelihood, data, theta)
        corrected = reported[:, : space.size]
        is_outside = ~(np.abs(space.unconstrain(corrected)) < space.edge).all(axis=1)
        reasons = np.full(len(theta), None)
        reasons[inside & is_outside] = "the bias is so large that it leads out of the domain"
        reasons[inside & np.isnan(corrected).any(axis=1)] = NO_CUMULANTS
        reasons[status == Status.BOUNDARY] = "the maximum lies on the edge of the domain"
        return Corrected(reported, status, reasons)
