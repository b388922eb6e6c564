"""What providers share that have derivatives by theta: the way from those to derivatives by u."""

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.likelihood.providers.differences import FIRST_STEP, Differences
from simstudy.numerics.linalg import product, transposed


class Exact(Differences):
    exact = True

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        """As `score_products`, by theta."""
        raise NotImplementedError

    def gradient_by_u(self, data: Named, u: Array, rows: Array | None) -> tuple[Array, Array]:
        loglik, gradient = self.gradient(data, self.space.constrain(u), rows)
        if self.space.bounded.any():
            gradient = product(gradient[:, None], self.space.jacobian(u))[:, 0]
        return loglik, gradient

    def hessian_by_u(
        self, data: Named, u: Array, rows: Array | None, steps: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        steps = np.full(u.shape, FIRST_STEP) if steps is None else steps
        return *self.space.by_u(lambda theta: self.hessian(data, theta, rows), u), steps

    def score_products(
        self, data: Named, u: Array, rows: Array | None, steps: Array | None
    ) -> Array:
        return self._products_by_u(u, self.products(data, self.space.constrain(u), rows))

    def _products_by_u(self, u: Array, by_theta: Array) -> Array:
        if not self.space.bounded.any():
            return by_theta
        jacobian = self.space.jacobian(u)
        return product(transposed(jacobian), by_theta, jacobian)
