"""Derivatives from values alone. The other providers replace what they can do better."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, permutations
from itertools import product as all_of

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.likelihood.chunks import in_chunks, outer_sums, summed
from simstudy.likelihood.terms import Terms
from simstudy.models.base import Model
from simstudy.numerics.differences import SECOND_DIFFERENCE, Function, differentiate, sized_steps
from simstudy.numerics.linalg import diagonal, product
from simstudy.numerics.space import Space

FIRST_STEP = 1e-3
LONGEST_BOUNDED_STEP = 0.05
TERM_STEPS = (1e-5, 2e-4, 1.5e-3)  # by order, as shares of what one observation can resolve


@dataclass(frozen=True)
class Differences:
    """`Likelihood` tells what each method gives."""

    model: Model
    space: Space

    exact = False

    def logpdf(self, data: Named, theta: Array) -> Array:
        return np.asarray(self.model.logpdf(data, self.space.named(theta)))

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        def total(data: Named, named: Named) -> list[Array]:
            return [summed(self.model.logpdf(data, named))]

        return in_chunks(total, data, self.space.named(theta), rows)[0]

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        def count(data: Named, named: Named) -> list[Array]:
            return [summed(1.0 * ~np.isfinite(self.model.logpdf(data, named)))]

        return in_chunks(count, data, self.space.named(theta), rows)[0]

    def objective(self, data: Named) -> Function:
        return lambda rows, u: self.loglik(data, self.space.constrain(u), rows)

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        u = self.space.unconstrain(theta)
        loglik, by_u = Differences.gradient_by_u(self, data, u, rows)
        return loglik, product(by_u[:, None], self.space.inverse_jacobian(u))[:, 0]

    def gradient_by_u(self, data: Named, u: Array, rows: Array | None) -> tuple[Array, Array]:
        loglik, steps, up, down = self.stepped(data, u, rows)
        return loglik, (up - down) / (2 * steps)

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        u = self.space.unconstrain(theta)
        loglik, gradient, hessian, _ = Differences.hessian_by_u(self, data, u, rows, None)
        gradient, hessian = held_on_edges(self.space, u, gradient, hessian)
        return loglik, *self.space.derivatives_by_theta(u, gradient, hessian)

    def hessian_by_u(
        self, data: Named, u: Array, rows: Array | None, steps: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        rows = np.arange(len(u)) if rows is None else rows
        steps = np.full(u.shape, FIRST_STEP) if steps is None else steps
        return differentiate(self.objective(data), rows, u, steps, self._longest_steps)

    def expansion_by_u(self, data: Named, u: Array, rows: Array) -> list[Array]:
        return [*self.hessian_by_u(data, u, rows, None)[:3], np.empty((0, 1, 1, 1))]

    def stepped(
        self, data: Named, u: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """The log-likelihood, a step for each coordinate, and the values one step up and down."""
        rows, objective = np.arange(len(u)) if rows is None else rows, self.objective(data)
        loglik, guess = objective(rows, u), np.full(u.shape, FIRST_STEP)
        return loglik, *sized_steps(objective, rows, u, loglik, guess, self._longest_steps)

    def scores(self, data: Named, theta: Array, steps: Array | None) -> list[Array]:
        u = self.space.unconstrain(theta)
        by_u = self.differences(data, u, self.stepped(data, u)[1] if steps is None else steps)
        back = self.space.inverse_jacobian(u)
        size = self.space.size
        return [
            sum((by_u[i] * back[:, i, j, None] for i in range(j + 1, size)), by_u[j] * slope)
            for j, slope in ((j, back[:, j, j, None]) for j in range(size))
        ]

    def differences(self, data: Named, u: Array, steps: Array) -> list[Array]:
        return [
            (
                self.logpdf(data, self.space.constrain(u + steps * axis))
                - self.logpdf(data, self.space.constrain(u - steps * axis))
            )
            / (2 * steps[:, j, None])
            for j, axis in enumerate(np.eye(self.space.size))
        ]

    def score_products(
        self, data: Named, u: Array, rows: Array | None, steps: Array | None
    ) -> Array:
        def sums(data: Named, at: Named) -> list[Array]:
            sized = self.stepped(data, at.u)[1] if steps is None else at.steps
            return [outer_sums(self.differences(data, at.u, sized))]

        points = Named(u=u) if steps is None else Named(u=u, steps=steps)
        return in_chunks(sums, data, points, rows)[0]

    def score_moments(self, data: Named, theta: Array, log_weights: Array, steps: Array) -> Array:
        """(R, p + 1, p + 1): the outer products of (1, score), each times weight·density."""
        roots = np.exp((self.logpdf(data, theta) + log_weights) / 2)
        scores = [1, *self.scores(data, theta, steps)]
        counts = roots > 1e-10 * np.fmax.reduce(roots, axis=1, keepdims=True)
        return outer_sums([np.where(counts, roots * score, 0) for score in scores])

    def hessian_and_products(self, data: Named, u: Array) -> tuple[Array, Array, Array]:
        loglik, _, hessian, steps = self.hessian_by_u(data, u, None, None)
        return loglik, hessian, self.score_products(data, u, None, steps)

    def terms(self, data: Named, theta: Array, order: int) -> Terms:
        """Each parameter is a predictor of its own."""
        space, value = self.space, self.logpdf(data, theta)
        u = space.unconstrain(theta)
        scale = self.stepped(data, u)[1] * np.sqrt(shape_of(data)[1] / SECOND_DIFFERENCE)
        scale = np.where(space.bounded, np.minimum(scale, 1), scale)
        scale *= np.abs(diagonal(space.jacobian(u)))
        derivatives = []
        for k in range(1, order + 1):
            steps = TERM_STEPS[k - 1] * scale
            derivative = np.empty((len(value), *(space.size,) * k, value.shape[1]))
            for index in combinations_with_replacement(range(space.size), k):
                axes = np.eye(space.size)[list(index)]
                change = sum(
                    np.prod(signs) * self.logpdf(data, theta + steps * (signs @ axes))
                    for signs in map(np.array, all_of((1, -1), repeat=k))
                )
                change = change / np.prod(2 * steps[:, index], axis=1, keepdims=True)
                for places in set(permutations(index)):
                    np.moveaxis(derivative, 0, -2)[places] = change
            derivatives.append(derivative)
        return Terms(value, derivatives)

    @property
    def _longest_steps(self) -> Array:
        return np.where(self.space.bounded, LONGEST_BOUNDED_STEP, np.inf)


def held_on_edges(space: Space, u: Array, gradient: Array, hessian: Array) -> tuple[Array, Array]:
    """A coordinate on a closed edge gets no slope, and a curvature of its own."""
    if not (space.closed and (on_edge := space.on_closed_edge(u)).any()):
        return gradient, hessian
    (rows, held), gradient, hessian = np.nonzero(on_edge), gradient.copy(), hessian.copy()
    gradient[rows, held] = hessian[rows, held] = hessian[rows, :, held] = 0
    hessian[rows, held, held] = -1
    return gradient, hessian
