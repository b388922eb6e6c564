"""Derivatives from the compiled trace of `logpdf`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.compiler.kernel import paired
from simstudy.compiler.program import Program
from simstudy.likelihood.chunks import outer_sums
from simstudy.likelihood.providers.exact import Exact
from simstudy.likelihood.terms import Terms


@dataclass(frozen=True)
class Compiled(Exact):
    """The few points near a seam of the formula take differences of the compiled value."""

    program: Program

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        return self.program.value(data, self.space.with_known(theta), rows)

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return self.program.count_not_finite(data, self.space.with_known(theta), rows)

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        loglik, gradient = self.program.gradient(data, self.space.with_known(theta), rows)
        found = [loglik, self._free(gradient, 1)]
        for near, sets, points in self._near_seams(data, theta, rows):
            _put(found, near, super().gradient(sets, points))
        return found[0], found[1]

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        loglik, gradient, hessian = self.program.hessian(data, self.space.with_known(theta), rows)
        found = [loglik, self._free(gradient, 1), self._free(hessian, 1, 2)]
        for near, sets, points in self._near_seams(data, theta, rows):
            _put(found, near, super().hessian(sets, points))
        return found[0], found[1], found[2]

    def expansion_by_u(self, data: Named, u: Array, rows: Array) -> list[Array]:
        space = self.space
        if not (space.is_coordinatewise and self.program.has_cheap_thirds):
            return super().expansion_by_u(data, u, rows)
        ends = dict(zip(space.names, zip(space.low, space.high, strict=True), strict=True))
        bounds = tuple(ends.get(name, (-np.inf, np.inf)) for name in space.all_names)
        found = self.program.expansion(data, space.with_known(u), rows, bounds)
        return [self._free(each, *range(1, each.ndim)) for each in found]

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        products = self.program.score_products(data, self.space.with_known(theta), rows)
        found = self._free(products, 1, 2)
        for near, sets, points in self._near_seams(data, theta, rows):
            found[near] = outer_sums(super().scores(sets, points, None))
        return found

    def score_moments(self, data: Named, theta: Array, log_weights: Array, steps: Array) -> Array:
        moments = self.program.score_moments(data, self.space.with_known(theta), log_weights)
        kept = np.append(0, 1 + np.searchsorted(self.program.by, self.space.free))
        moments = moments[:, kept[:, None], kept]
        for near, sets, points in self._near_seams(data, theta, None):
            moments[near] = super().score_moments(sets, points, log_weights[near], steps[near])
        return moments

    def hessian_and_products(self, data: Named, u: Array) -> tuple[Array, Array, Array]:
        if self.program.has_seams:
            return super().hessian_and_products(data, u)
        theta = self.space.with_known(self.space.constrain(u))
        loglik, gradient, *matrices = self.program.hessian_and_products(data, theta)
        hessian, products = (self._free(matrix, 1, 2) for matrix in matrices)
        hessian = self.space.derivatives_by_u(u, self._free(gradient, 1), hessian)[1]
        return loglik, hessian, self._products_by_u(u, products)

    def scores(self, data: Named, theta: Array, steps: Array | None) -> list[Array]:
        scores = self._free(self.program.scores(data, self.space.with_known(theta)), 1)
        found = list(scores.swapaxes(0, 1))
        for near, sets, points in self._near_seams(data, theta, None):
            own = None if steps is None else steps[near % len(steps)]
            _put(found, near, super().scores(sets, points, own))
        return found

    def terms(self, data: Named, theta: Array, order: int) -> Terms:
        design, value, *found = self.program.by_predictors(
            data, self.space.with_known(theta), order
        )
        terms = Terms(value, found, self._free(design, 2))
        if not (order and self.program.has_seams):
            return terms
        found = [terms.by_theta(k) for k in range(1, order + 1)]
        for near, sets, points in self._near_seams(data, theta, None):
            _put(found, near, super().terms(sets, points, order).by)
        return Terms(value, found)

    def _free(self, derivatives: Array, *axes: int) -> Array:
        if len(self.program.by) > self.space.size:
            for axis in axes:
                derivatives = derivatives.take(self.space.free, axis)
        return derivatives

    def _near_seams(
        self, data: Named, theta: Array, rows: Array | None
    ) -> Iterator[tuple[Array, Named, Array]]:
        """If there are any, their places, their data sets and their points."""
        if self.program.has_seams:
            near = np.flatnonzero(self.program.near_seam(data, self.space.with_known(theta), rows))
            if len(near):
                theta, sets = paired(data, theta, rows)
                yield near, take(data, sets[near]), theta[near]


def _put(wholes: Sequence[Array], places: Array, parts: Sequence[Array]) -> None:
    for whole, part in zip(wholes, parts, strict=True):
        whole[places] = part
