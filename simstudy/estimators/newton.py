"""Newton-Raphson on the unconstrained scale, with step control."""

from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.estimators.ascent import Ascent
from simstudy.estimators.multistart import Maximiser
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import Ends, History, Rivals
from simstudy.likelihood.steps import Point
from simstudy.numerics.linalg import dot, inverse, product, transposed

MAX_ITERATIONS = 300


@dataclass(frozen=True)
class Newton(Maximiser):
    """Newton-Raphson with the observed information, made safe by step control."""

    scoring: bool = False  # step by the expected information instead

    def refusal(self, likelihood: Likelihood) -> str | None:
        if not likelihood.smooth:
            return "the density is not smooth in its parameters, so it has no Hessian to follow"
        if not likelihood.fixed_support:
            return "the support depends on the parameters, so the score has no root at the maximum"
        return super().refusal(likelihood)

    def climb(
        self,
        likelihood: Likelihood,
        data: Named,
        rows: Array,
        start: Array,
        rivals: Rivals | None = None,
        history: History | None = None,
    ) -> Ends:
        ascent = Ascent(likelihood, data, self.tolerance, self.max_iterations or MAX_ITERATIONS)

        def step(at: Point) -> Point:
            direction = _scoring_direction(likelihood, data, at) if self.scoring else None
            return ascent.newton_step(at, direction)

        return ascent.climb(rows, start, step, rivals=rivals, history=history)


def _scoring_direction(likelihood: Likelihood, data: Named, at: Point) -> Array:
    """By the model's information formula, or else by the outer product of the scores."""
    space = likelihood.space
    if likelihood.offers("information"):
        jacobian = space.jacobian(at.u)
        information = shape_of(data)[1] * likelihood.information(space.constrain(at.u))
        information = product(transposed(jacobian), information, jacobian)
    else:
        information = likelihood.score_products(data, at.u, at.rows)
    # Towards an edge the information by u vanishes faster than the slope, which must damp the step.
    damping = np.abs(at.gradient) * space.bounded + space.on_closed_edge(at.u)
    covariance, pivot = inverse(information + damping[:, :, None] * np.eye(space.size))
    usable = (pivot > 0) & (at.decrement > 1e-6)  # Newton's own steps tell how a climb has ended
    return np.where(usable[:, None], dot(covariance, at.gradient[:, None]), at.direction)
