"""The maximum-likelihood estimate, by the best route that the model offers."""

from dataclasses import dataclass

from simstudy.arrays import Array, Named, shape_of
from simstudy.estimators.base import Fits
from simstudy.estimators.em import EM
from simstudy.estimators.multistart import Maximiser
from simstudy.estimators.newton import Newton
from simstudy.estimators.rough import RoughAscent, status_by_place
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, History, Rivals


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
            return climber.climb(likelihood, data, rows, start, rivals, history)
        ascent = RoughAscent(likelihood, data, self.tolerance, self.max_iterations)
        return ascent.climb(rows, start, rivals, history)
