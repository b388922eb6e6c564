"""Derivatives from the compiled trace of `logpdf`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.compiler.program import Program
from simstudy.likelihood.chunks import outer_sums
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.exact import Exact
from simstudy.likelihood.terms import Terms
from simstudy.numerics.space import Space


@dataclass(frozen=True)
class Compiled(Exact):
    """The few points near a seam of the formula take differences of the compiled value."""

    program: Program

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        return self.program.value(data, with_known(self.space, theta), rows)

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return self.program.count_not_finite(data, with_known(self.space, theta), rows)

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        loglik, gradient = self.program.gradient(data, with_known(self.space, theta), rows)
        found = [loglik, self._free(gradient, 1)]
        self._mend(found, super().gradient, data, theta, rows)
        return found[0], found[1]

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        loglik, gradient, hessian = self.program.hessian(data, with_known(self.space, theta), rows)
        found = [loglik, self._free(gradient, 1), self._free(hessian, 1, 2)]
        self._mend(found, super().hessian, data, theta, rows)
        return found[0], found[1], found[2]

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        def by_differences(data: Named, theta: Array) -> list[Array]:
            return [outer_sums(Differences.scores(self, data, theta, None))]

        found = self._free(
            self.program.score_products(data, with_known(self.space, theta), rows), 1, 2
        )
        self._mend([found], by_differences, data, theta, rows)
        return found

    def scores(self, data: Named, theta: Array, steps: Array | None) -> list[Array]:
        found = list(
            self._free(self.program.scores(data, with_known(self.space, theta)), 1).swapaxes(0, 1)
        )
        if len(theta) == 1 and self.program.near_seam(with_known(self.space, theta)).any():
            return super().scores(data, theta, steps)
        self._mend(found, partial(super().scores, steps=None), data, theta, None)
        return found

    def terms(self, data: Named, theta: Array, order: int) -> Terms:
        design, value, *found = self.program.by_predictors(
            data, with_known(self.space, theta), order
        )
        terms = Terms(value, found, self._free(design, 2))
        if not (order and self.program.has_seams):
            return terms
        found = [terms.by_theta(k) for k in range(1, order + 1)]
        self._mend(
            found, lambda data, at: Differences.terms(self, data, at, order).by, data, theta, None
        )
        return Terms(value, found)

    def _free(self, derivatives: Array, *axes: int) -> Array:
        if len(self.program.by) > self.space.size:
            for axis in axes:
                derivatives = derivatives.take(self.space.free, axis)
        return derivatives

    def _mend(
        self,
        found: Sequence[Array],
        by_differences: Callable[[Named, Array], Sequence[Array]],
        data: Named,
        theta: Array,
        rows: Array | None,
    ) -> None:
        if not self.program.has_seams:
            return
        theta = np.broadcast_to(theta, (len(found[0]), theta.shape[1]))
        if len(near := np.flatnonzero(self.program.near_seam(with_known(self.space, theta)))):
            sets = near % shape_of(data)[0] if rows is None else rows[near]
            for whole, part in zip(
                found, by_differences(take(data, sets), theta[near]), strict=True
            ):
                whole[near] = part


def with_known(space: Space, theta: Array) -> Array:
    """A column for each of `space.all_names`."""
    if not space.known:
        return theta
    full = np.tile([space.known.get(name, 0.0) for name in space.all_names], (len(theta), 1))
    full[:, space.free] = theta
    return full
