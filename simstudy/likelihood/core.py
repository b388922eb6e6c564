"""A model's likelihood as a function of its estimated parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, shape_of, take
from simstudy.models.base import Matrix, Model
from simstudy.numerics.differences import Function, differentiate, sized_steps
from simstudy.numerics.linalg import product, transposed
from simstudy.numerics.space import Space

CACHED_VALUES = 1 << 16  # observations evaluated at once, so that temporaries stay in cache
FUSED_VALUES = 1 << 19  # the same for formulas that make no temporaries
FIRST_STEP = 1e-3
LONGEST_BOUNDED_STEP = 0.05


@dataclass(frozen=True)
class Likelihood:
    """A model with some parameters known. It never holds the true value of the others.

    `theta` is (R, p), in the order of `space.names`, and `u` is the same on the unconstrained
    scale. `rows` gives the data set that each point belongs to; without it they pair up in order.
    """

    model: Model
    space: Space
    smooth: bool = True
    fixed_support: bool = True  # false also where the density jumps inside its support
    use_formulas: bool = True
    one_mode: bool = False  # if that is known, one start will do
    kinked: tuple[str, ...] = ()  # the parameters for which it isn't `smooth`

    @property
    def regular(self) -> bool:
        """Whether derivatives can be trusted."""
        return self.smooth and self.fixed_support

    def offers(self, formula: str) -> bool:
        return self.use_formulas and self.model.offers(formula)

    def logpdf(self, data: Named, theta: Array) -> Array:
        """(R, n): each observation's term."""
        return np.asarray(self.model.logpdf(data, self.space.named(theta)))

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """(R,)"""

        def total(data: Named, named: Named) -> list[Array]:
            return [_summed(self.model.logpdf(data, named))]

        return self.in_chunks(total, data, self.space.named(theta), rows)[0]

    def objective(self, data: Named) -> Function:
        """The log-likelihood as a function of u."""
        return lambda rows, u: self.loglik(data, self.space.constrain(u), rows)

    def derivatives(self, data: Named, theta: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood (R,), its score (R, p) and its Hessian (R, p, p)."""
        if self._has_hessian:
            return self._by_formula(data, theta, None)
        u = self.space.unconstrain(theta)
        loglik, gradient, hessian, _ = self.derivatives_by_u(data, u)
        return loglik, *self.space.derivatives_by_theta(u, gradient, hessian)

    def total_score(self, data: Named, theta: Array) -> tuple[Array, Array]:
        """The first two of `derivatives`, at less cost."""
        if self._has_hessian:
            return self._by_formula(data, theta, None)[:2]
        if self.offers("score"):
            (score,) = self.in_chunks(
                lambda data, named: [
                    np.stack([_summed(terms) for terms in self._scores_by_formula(data, named)], 1)
                ],
                data,
                self.space.named(theta),
            )
            return self.loglik(data, theta), score
        u = self.space.unconstrain(theta)
        loglik, steps, up, down = self._stepped(data, u)
        by_u = (up - down) / (2 * steps)
        return loglik, product(by_u[:, None], self.space.inverse_jacobian(u))[:, 0]

    def derivatives_by_u(
        self, data: Named, u: Array, rows: Array | None = None, steps: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """As `derivatives`, and the finite-difference steps to try at a point nearby.

        A coordinate on a closed edge is held there: it gets no slope and a curvature of its own.
        """
        steps = np.full(u.shape, FIRST_STEP) if steps is None else steps
        if self._has_hessian:
            loglik, gradient, hessian = self._by_formula(data, self.space.constrain(u), rows)
            gradient, hessian = self.space.derivatives_by_u(u, gradient, hessian)
        else:
            rows = np.arange(len(u)) if rows is None else rows
            loglik, gradient, hessian, steps = differentiate(
                self.objective(data), rows, u, steps, self._longest_steps
            )
        if (held := self.space.on_closed_edge(u)).any():
            gradient = np.where(held, 0, gradient)
            hessian = np.where(held[:, :, None] | held[:, None, :], -np.eye(u.shape[1]), hessian)
        return loglik, gradient, hessian, steps

    def steps(self, data: Named, u: Array) -> Array:
        """(R, p): about a hundredth of each coordinate's standard error, were the others known."""
        return self._stepped(data, u)[1]

    def scores(self, data: Named, theta: Array, steps: Array | None = None) -> list[Array]:
        """Each observation's score: (R, n) for each parameter. `steps` are sizes in u."""
        if self.offers("score"):
            return self._scores_by_formula(data, self.space.named(theta))
        u = self.space.unconstrain(theta)
        steps = self.steps(data, u) if steps is None else steps
        by_u = self.differences(data, u, steps)
        back = self.space.inverse_jacobian(u)
        size = self.space.size
        return [
            sum((by_u[i] * back[:, i, j, None] for i in range(j + 1, size)), by_u[j] * slope)
            for j, slope in ((j, back[:, j, j, None]) for j in range(size))
        ]

    def differences(self, data: Named, u: Array, steps: Array) -> list[Array]:
        """Each observation's score by u, from central differences."""
        return [
            (
                self.logpdf(data, self.space.constrain(u + steps * axis))
                - self.logpdf(data, self.space.constrain(u - steps * axis))
            )
            / (2 * steps[:, j, None])
            for j, axis in enumerate(np.eye(self.space.size))
        ]

    def score_products(
        self, data: Named, u: Array, rows: Array | None = None, steps: Array | None = None
    ) -> Array:
        """(R, p, p): the sum over observations of the outer product of their scores by u."""

        def by_formula(data: Named, named: Named) -> list[Array]:
            if self.offers("score_products"):
                entries = self.model.score_products(data, named)
                return [self._free_entries(entries, np.asarray, shape_of(data)[0])]
            return [outer_sums(self._scores_by_formula(data, named))]

        if self.offers("score"):
            named = self.space.named(self.space.constrain(u))
            (by_theta,) = self.in_chunks(by_formula, data, named, rows, self.model.fused)
            if not self.space.bounded.any():
                return by_theta
            jacobian = self.space.jacobian(u)
            return product(transposed(jacobian), by_theta, jacobian)

        def by_differences(data: Named, at: Named) -> list[Array]:
            sized = self.steps(data, at.u) if steps is None else at.steps
            return [outer_sums(self.differences(data, at.u, sized))]

        points = Named(u=u) if steps is None else Named(u=u, steps=steps)
        return self.in_chunks(by_differences, data, points, rows)[0]

    def information(self, theta: Array) -> Array:
        """(R, p, p): the model's formula for the Fisher information of one observation."""
        entries = self.model.information(self.space.named(theta))
        return self._free_entries(entries, lambda entry: np.reshape(entry, -1), len(theta))

    def em_step(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """One E step and one M step."""

        def step(data: Named, named: Named) -> list[Array]:
            values = self.model.m_step(data, self.model.e_step(data, named), self.space.known)
            return [self.space.flatten(values, shape_of(data)[0])]

        return self.in_chunks(step, data, self.space.named(theta), rows, self.model.fused)[0]

    def q_function(self, data: Named, theta: Array, given: Array) -> Array:
        """(R,): EM's Q(theta | given), shifted to touch the log-likelihood at `given`."""
        expected = self.model.e_step(data, self.space.named(given))
        there, here = (
            _summed(self.model.expected_logpdf(data, expected, self.space.named(point)))
            for point in (theta, given)
        )
        return np.asarray(there - here + self.loglik(data, given))

    def relabelled(self, theta: Array, like: Array | None = None) -> Array:
        """Equivalent points with components in standard order, or nearest to the point `like`."""
        if not self.model.offers("relabelled"):
            return theta
        space = self.space
        target = None if like is None else space.named(like[None])
        return space.flatten(
            self.model.relabelled(space.named(theta), space.known, target), len(theta)
        )

    def in_chunks(
        self,
        function: Callable[[Named, Named], Sequence[Array]],
        data: Named,
        points: Named,
        rows: Array | None = None,
        fused: bool = False,
    ) -> list[Array]:
        """Apply `function` to a few data sets and their points at a time, and join its results."""
        if rows is not None and len(rows) and (np.diff(rows) == 1).all():  # no copy is needed
            data, rows = take(data, slice(rows[0], rows[-1] + 1)), None
        width = sum(array[:1].size for array in vars(data).values())
        chunk = max(1, (FUSED_VALUES if fused else CACHED_VALUES) // max(width, 1))
        count = shape_of(data)[0] if rows is None else len(rows)
        parts = []
        for start in range(0, max(count, 1), chunk):
            part = slice(start, start + chunk)
            parts.append(
                function(take(data, part if rows is None else rows[part]), take(points, part))
            )
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    @property
    def _has_hessian(self) -> bool:
        return self.offers("derivatives") or (self.offers("score") and self.offers("hessian"))

    @property
    def _longest_steps(self) -> Array:
        return np.where(self.space.bounded, LONGEST_BOUNDED_STEP, np.inf)

    def _stepped(self, data: Named, u: Array) -> tuple[Array, Array, Array, Array]:
        rows, objective = np.arange(len(u)), self.objective(data)
        loglik, guess = objective(rows, u), np.full(u.shape, FIRST_STEP)
        return loglik, *sized_steps(objective, rows, u, loglik, guess, self._longest_steps)

    def _scores_by_formula(self, data: Named, named: Named) -> list[Array]:
        scores = self.model.score(data, named)
        return [np.broadcast_to(scores[j], shape_of(data)) for j in self.space.free]

    def _by_formula(
        self, data: Named, theta: Array, rows: Array | None
    ) -> tuple[Array, Array, Array]:
        def totals(data: Named, named: Named) -> list[Array]:
            count, n = shape_of(data)

            def total(terms: Any) -> Any:
                constant = np.shape(terms)[-1:] != (n,)
                return n * np.reshape(terms, -1) if constant else _summed(terms)

            if self.offers("derivatives"):
                loglik, score, hessian = self.model.derivatives(data, named)
                matrix = self._free_entries(hessian, np.asarray, count)
            else:
                loglik = _summed(self.model.logpdf(data, named))
                score = [total(terms) for terms in self.model.score(data, named)]
                matrix = self._free_entries(self.model.hessian(data, named), total, count)
            gradient = np.empty((count, self.space.size))
            for column, j in enumerate(self.space.free):
                gradient[:, column] = score[j]
            return [loglik, gradient, matrix]

        named = self.space.named(theta)
        loglik, gradient, hessian = self.in_chunks(totals, data, named, rows, self.model.fused)
        return loglik, gradient, hessian

    def _free_entries(self, entries: Matrix, by_row: Callable[[Any], Any], count: int) -> Array:
        free = self.space.free.tolist()
        matrix = np.empty((count, len(free), len(free)))
        for i, j in combinations_with_replacement(range(len(free)), 2):
            matrix[:, i, j] = matrix[:, j, i] = by_row(entries[free[i]][free[j]])
        return matrix


def _summed(terms: Array) -> Array:
    # The order of additions, and so the last bit, follows the memory layout.
    total: Array = np.ascontiguousarray(terms).sum(axis=1)
    return total


def outer_sums(columns: Sequence[Array]) -> Array:
    """(R, p, p) from p arrays of (R, n): the sums over n of their products."""
    sums = np.empty((len(columns[0]), len(columns), len(columns)))
    for i, j in combinations_with_replacement(range(len(columns)), 2):
        sums[:, i, j] = sums[:, j, i] = np.vecdot(columns[i], columns[j])
    return sums
