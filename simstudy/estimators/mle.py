"""The maximum-likelihood estimate, by the best route that the model offers."""

from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.estimators.ascent import Ascent
from simstudy.estimators.base import Fits
from simstudy.estimators.em import EM
from simstudy.estimators.intercepts import (
    MOST_ITERATIONS,
    climb_through_zero,
    fit_with_intercept,
    refusal_of,
)
from simstudy.estimators.multistart import Maximiser
from simstudy.estimators.newton import MAX_ITERATIONS, Newton
from simstudy.estimators.rough import RoughAscent, status_by_place
from simstudy.likelihood.chunks import in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.integrated import NODES, Integrated
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.models.composed.mixed import SD, Mixed
from simstudy.numerics.domains import Interval
from simstudy.records import Status


@dataclass(frozen=True)
class MLE(Maximiser):
    """The global maximum of the likelihood: in closed form, or else from several starts."""

    # Of the quadrature over a random intercept; 1 is Laplace's approximation.
    nodes: Annotated[int, Interval(1, 200)] | None = field(default=None, kw_only=True)

    def likelihood(self, full: Likelihood) -> Likelihood:
        return Integrated.of(full, self.nodes or NODES) if isinstance(full.model, Mixed) else full

    def description(self) -> str:
        if self.nodes != 1:
            return super().description()
        return (
            "The maximum of Laplace's approximation to the likelihood, whose error more clusters "
            "don't remove. Theory is that of the exact maximum."
        )

    def refusal(self, likelihood: Likelihood) -> str | None:
        if isinstance(likelihood.model, Mixed):
            return refusal_of(self, likelihood) or super().refusal(likelihood)
        if self.nodes is not None:
            return (
                "estimator.nodes would go unused, as the formula has no term such as (1 | clinic)"
            )
        return super().refusal(likelihood)

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        space = likelihood.space
        if isinstance(likelihood, Integrated) and self.start is self.starts is None:
            return fit_with_intercept(self, likelihood, data)
        if space.known or not likelihood.offers("mle") or self.start is not None:
            return super().fit(likelihood, data)
        (estimate,) = in_chunks(
            lambda data, _: [space.flatten(likelihood.model.mle(data), shape_of(data)[0])],
            data,
            Named(),
        )
        return Fits(estimate, status_by_place(likelihood, space.unconstrain(estimate)))

    def climb(
        self,
        likelihood: Likelihood,
        data: Named,
        rows: Array,
        start: Array,
        rivals: Rivals | None = None,
        history: History | None = None,
    ) -> Ends:
        if likelihood.regular:
            route = EM if likelihood.offers("m_step") else Newton
            climber = route(tolerance=self.tolerance, max_iterations=self.max_iterations)
            has_sd = isinstance(likelihood.model, Mixed) and SD in likelihood.space.names
            if has_sd and history is None:
                climber = replace(climber, max_iterations=self.max_iterations or MOST_ITERATIONS)
                return climb_through_zero(climber.climb, likelihood, data, rows, start)
            is_plain = route is Newton and history is None and not (rivals or self.max_iterations)
            if is_plain and likelihood.one_mode and likelihood.exact(data):
                end = Ascent(likelihood, data, self.tolerance, MAX_ITERATIONS).sprint(rows, start)
            else:
                end = climber.climb(likelihood, data, rows, start, rivals, history)
            # An edge that is regular at some values can be sharp at those that the data favour.
            if len(stuck := _against_an_edge(likelihood, data, rows, start, end)):
                rough = replace(likelihood, fixed_support=False)
                ascent = RoughAscent(rough, data, self.tolerance, self.max_iterations)
                is_pole = ascent.is_spike(rows[stuck], start[stuck], end.u[stuck])
                end.status[stuck[is_pole]], end.pole[stuck[is_pole]] = Status.NO_MAXIMUM, True
                if len(stuck := stuck[~is_pole]):
                    end.put(stuck, ascent.climb(rows[stuck], start[stuck], None, None))
            return end
        ascent = RoughAscent(likelihood, data, self.tolerance, self.max_iterations)
        return ascent.climb(rows, start, rivals, history)


def _against_an_edge(
    likelihood: Likelihood, data: Named, rows: Array, start: Array, end: Ends
) -> Array:
    """The climbs that failed right beside values at which their data are impossible."""
    failed = np.isin(end.status, (Status.SINGULAR, Status.ITERATION_LIMIT)) & ~end.merged
    which = np.flatnonzero(failed & np.isfinite(end.loglik))
    if not len(which) or likelihood.model.guaranteed("regular"):
        return which[:0]
    u, objective, axes = end.u[which], likelihood.objective(data), np.eye(start.shape[1])
    beside = [objective(rows[which], u + 1e-3 * (u - start[which]) * a) for a in (*axes, *-axes)]
    return np.asarray(which[~np.isfinite(beside).all(axis=0)])
