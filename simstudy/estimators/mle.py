"""The maximum-likelihood estimate, by the best route that the model offers."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, response, shape_of
from simstudy.estimators.base import Fits
from simstudy.estimators.em import EM
from simstudy.estimators.multistart import Maximiser
from simstudy.estimators.newton import Newton
from simstudy.likelihood.core import Likelihood
from simstudy.numerics.driver import History
from simstudy.numerics.linalg import across
from simstudy.numerics.nelder_mead import search
from simstudy.records import Status


@dataclass(frozen=True)
class MLE(Maximiser):
    """The global maximum of the likelihood: in closed form, or else from several starts."""

    def fit(self, likelihood: Likelihood, data: Named) -> Fits:
        space = likelihood.space
        if space.known or not likelihood.offers("mle") or self.start is not None:
            return super().fit(likelihood, data)
        (estimate,) = likelihood.in_chunks(
            lambda data, _: [space.flatten(likelihood.model.mle(data), shape_of(data)[0])],
            data,
            Named(),
        )
        return Fits(estimate, _status_by_place(likelihood, space.unconstrain(estimate)))

    def climb(
        self,
        likelihood: Likelihood,
        data: Named,
        rows: Array,
        start: Array,
        rival: Named | None = None,
        history: History | None = None,
    ) -> Named:
        if likelihood.regular:
            route = EM if likelihood.offers("m_step") else Newton
            climber = route(tolerance=self.tolerance, max_iterations=self.max_iterations)
            return climber.climb(likelihood, data, rows, start, rival, history)
        space, objective = likelihood.space, likelihood.objective(data)
        y = response(data).reshape(shape_of(data)[0], -1)
        # A free coordinate is a location in the data's units, or else a number of its own size.
        scale = np.minimum(y.std(axis=1)[rows, None], np.where(start == 0, 1, np.abs(start)))
        spread = 0.3 * np.where(space.bounded | (scale == 0), 1, scale)
        end = search(
            lambda rows, u: objective(rows, space.clip(u)),
            rows,
            start,
            spread,
            self.tolerance / 100,
        )
        near_edge = space.bounded & (np.abs(end.u - start) > 15)
        end.u = np.where(near_edge, np.copysign(space.edge, end.u - start), end.u)
        reached = end.status == Status.CONVERGED
        end.status = np.where(reached, _status_by_place(likelihood, end.u), end.status)
        end.pole, end.merged = end.status == Status.NO_MAXIMUM, np.zeros(len(rows), bool)
        return end


def _status_by_place(likelihood: Likelihood, u: Array) -> Array:
    """The status of a point that is known to be the highest."""
    closed = likelihood.space.on_closed_edge(u)
    outside = (np.abs(u) >= likelihood.space.edge) & ~closed
    return np.select(
        [across(np.logical_or, where) for where in (outside, np.isnan(u), closed)],
        [Status.NO_MAXIMUM, Status.SINGULAR, Status.BOUNDARY],
        Status.CONVERGED,
    ).astype(np.int8)
