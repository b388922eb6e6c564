"""Derivatives from a model's own `score`, `hessian`, `derivatives` and `score_products`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.likelihood.chunks import in_chunks, outer_sums, summed
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.exact import Exact
from simstudy.models.base import Matrix, Model
from simstudy.numerics.space import Space


def has_hessian(model: Model) -> bool:
    return model.offers("derivatives") or (model.offers("score") and model.offers("hessian"))


@dataclass(frozen=True)
class Formulas(Exact):
    rest: Differences  # gives what the model has no formula for

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        return self.rest.loglik(data, theta, rows)

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return self.rest.impossible(data, theta, rows)

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        if self.model.offers("derivatives"):
            return self.hessian(data, theta, rows)[:2]

        def sums(data: Named, named: Named) -> list[Array]:
            return [np.stack([summed(terms) for terms in self._scores(data, named)], axis=1)]

        score = in_chunks(sums, data, self.space.named(theta), rows)[0]
        return self.loglik(data, theta, rows), score

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        if not has_hessian(self.model):
            return self.rest.hessian(data, theta, rows)
        loglik, gradient, hessian = in_chunks(self._totals, data, self.space.named(theta), rows)
        return loglik, gradient, hessian

    def hessian_by_u(
        self, data: Named, u: Array, rows: Array | None, steps: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        route = super().hessian_by_u if has_hessian(self.model) else self.rest.hessian_by_u
        return route(data, u, rows, steps)

    def scores(self, data: Named, theta: Array, steps: Array | None) -> list[Array]:
        if not self.model.offers("score"):
            return self.rest.scores(data, theta, steps)
        return self._scores(data, self.space.named(theta))

    def score_products(
        self, data: Named, u: Array, rows: Array | None, steps: Array | None
    ) -> Array:
        route = super().score_products if self.model.offers("score") else self.rest.score_products
        return route(data, u, rows, steps)

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        def sums(data: Named, named: Named) -> list[Array]:
            if not self.model.offers("score_products"):
                return [outer_sums(self._scores(data, named))]
            entries = self.model.score_products(data, named)
            return [free_entries(self.space, entries, np.asarray, shape_of(data)[0])]

        return in_chunks(sums, data, self.space.named(theta), rows)[0]

    def _scores(self, data: Named, named: Named) -> list[Array]:
        scores = self.model.score(data, named)
        return [np.broadcast_to(scores[j], shape_of(data)) for j in self.space.free]

    def _totals(self, data: Named, named: Named) -> list[Array]:
        model, (count, n) = self.model, shape_of(data)

        def total(terms: Any) -> Any:
            constant = np.shape(terms)[-1:] != (n,)
            return n * np.reshape(terms, -1) if constant else summed(terms)

        if model.offers("derivatives"):
            loglik, score, hessian = model.derivatives(data, named)
            matrix = free_entries(self.space, hessian, np.asarray, count)
        else:
            loglik = summed(model.logpdf(data, named))
            score = [total(terms) for terms in model.score(data, named)]
            matrix = free_entries(self.space, model.hessian(data, named), total, count)
        gradient = np.empty((count, self.space.size))
        for column, j in enumerate(self.space.free):
            gradient[:, column] = score[j]
        return [loglik, gradient, matrix]


def free_entries(space: Space, entries: Matrix, by_row: Callable[[Any], Any], count: int) -> Array:
    """(count, p, p) from a model's matrix, which has the known parameters too."""
    free = space.free.tolist()
    matrix = np.empty((count, len(free), len(free)))
    for i, j in combinations_with_replacement(range(len(free)), 2):
        matrix[:, i, j] = matrix[:, j, i] = by_row(entries[free[i]][free[j]])
    return matrix
