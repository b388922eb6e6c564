"""The likelihood of a regression with a random intercept, whose terms are those of its clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.compiler.compilation import Compilation
from simstudy.compiler.kernel import paired
from simstudy.compiler.parts import moved_and_steady
from simstudy.likelihood.blocks import Chunk, blocks_of
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.hermite import Sums, log_integrals
from simstudy.likelihood.providers.compiled import Compiled
from simstudy.likelihood.providers.exact import Exact
from simstudy.likelihood.stencils import Stencils
from simstudy.likelihood.terms import Terms
from simstudy.models.composed.mixed import SD, Mixed
from simstudy.numerics.domains import Real
from simstudy.numerics.space import Space

NODES = 15
CHUNK_CLUSTERS, CHUNK_VALUES = 1 << 12, 1 << 19  # the second counts the entries of Hessians
LEAST_START = 0.3  # of the SD, in standard errors of one cluster's intercept
UNEQUAL = 1.2  # 1 plus the squared coefficient of variation of the clusters' information
AWAY = 3.5  # log(1 + SD² / `Moments.error`), for a second start
AS_ZERO = 1e-80  # an SD that stands for the edge


@dataclass(frozen=True)
class Moments:
    """(R,) each, from the score and the information of each cluster's intercept at 0."""

    between: Array  # a rough estimate of the intercepts' variance, which may be below 0
    error: Array  # the variance of one's estimate from its own rows
    are_unequal: Array  # in how much they tell


@dataclass(frozen=True, kw_only=True)
class Integrated(Likelihood):
    """Its data are rows. What is given for each observation is here (R, G), padded with zeros."""

    model: Mixed
    nodes: int = NODES

    @classmethod
    def of(cls, likelihood: Likelihood, nodes: int) -> "Integrated":
        own = {field.name: getattr(likelihood, field.name) for field in fields(Likelihood)}
        return cls(**own, nodes=nodes)

    @cached_property
    def conditional(self) -> Likelihood:
        """That of independent rows, which it is at an SD of 0."""
        own: dict[str, Any] = {
            field.name: getattr(self, field.name) for field in fields(Likelihood)
        }
        space = _space_of_rows(self.space, shifted=False)
        return replace(Likelihood(**own), model=self.model.conditional, space=space)

    @property
    def finer(self) -> "Integrated":
        return replace(self, nodes=max(2 * self.nodes + 1, NODES))

    @cached_property
    def _rows(self) -> Likelihood:
        space = _space_of_rows(self.space, shifted=True)
        return Likelihood(self.model.shifted, space, use_formulas=self.use_formulas)

    def offers(self, formula: str) -> bool:
        return False

    def provider(self, data: Named) -> "_Quadrature":
        rows = self._rows.provider(blocks_of(data).blocks[0].data)
        if not isinstance(rows, Compiled):
            return _Quadrature(self.model, self.space, self, Stencils(rows))
        parts = (replace(rows, program=part) for part in moved_and_steady(rows.program))
        return _Quadrature(self.model, self.space, self, *parts)

    def compilation(self, data: Named) -> Compilation:
        found = self._rows.compilation(blocks_of(data).blocks[0].data)
        return replace(found, program=None)  # which is that of the rows

    def logpdf(self, data: Named, theta: Array) -> Array:
        return self.provider(data).logpdf(data, theta)

    def moments(self, data: Named, rows: Array, theta: Array) -> Moments:
        return self.provider(data).moments(data, theta, rows)

    def off_zero(self, data: Named, rows: Array, theta: Array) -> Array:
        """Starts for the data sets `rows`, as a climb from an SD of 0 would stay there."""
        theta = theta.copy()
        if SD in self.space.names and len(own := np.flatnonzero(theta[:, -1] < AS_ZERO)):
            moments = self.moments(data, rows[own], theta[own])
            variance = np.fmax(moments.between, LEAST_START**2 * moments.error)
            theta[own, -1] = np.where(np.isfinite(variance), np.sqrt(variance), 1)
        return theta

    def total_score(self, data: Named, theta: Array) -> tuple[Array, Array]:
        """The score is by a finer rule, as studies rely on its mean being 0 at the truth."""
        return self.loglik(data, theta), self.finer.provider(data).gradient(data, theta)[1]

    def terms(self, data: Named, theta: Array, order: int, responses: Sequence[str] = ()) -> Terms:
        return self.provider(data).terms(data, theta, order)


def with_signed_sd(space: Space) -> Space:
    brinks = [brink for _, brink in space.brinks]
    return Space(space.domains | {SD: Real(0)}, space.lengths, space.known, brinks)


def _space_of_rows(space: Space, shifted: bool) -> Space:
    """Without the SD, or with a cluster's own intercept in its place."""
    domains = {name: domain for name, domain in space.domains.items() if name != SD}
    known = {name: value for name, value in space.known.items() if name != SD}
    brinks = [brink for _, brink in space.brinks]
    return Space(domains | ({SD: Real(0)} if shifted else {}), space.lengths, known, brinks)


@dataclass(frozen=True)
class _Quadrature(Exact):
    whole: Integrated
    # Of one cluster's rows. What the intercept doesn't move, such as a factorial, needs no nodes.
    moved: Compiled | Stencils
    steady: Compiled | None = None

    def _chunks(self, data: Named, theta: Array, rows: Array) -> Iterator[tuple[Chunk, Array]]:
        """With each cluster's parameters, of which the SD is the last."""
        if SD in self.space.known:
            theta = np.column_stack([theta, np.full(len(theta), self.space.known[SD])])
        step = CHUNK_VALUES // (max(self.whole.nodes, 3) * theta.shape[1] ** 2)
        if isinstance(self.moved, Stencils):
            theta = np.hstack([self.moved.steps(data, theta, rows), theta])
        for chunk in blocks_of(data).chunks(rows, min(max(step, 1), CHUNK_CLUSTERS)):
            yield chunk, theta.take(chunk.points, axis=0)

    def _integrals(
        self, data: Named, theta: Array, rows: Array, order: int
    ) -> Iterator[tuple[Chunk, list[Array]]]:
        """Their logs, with derivatives."""
        free = slice(self.space.size)
        for chunk, points in self._chunks(data, theta, rows):
            sums = _sums(self.moved, chunk, points)
            found = log_integrals(sums, points[:, -1].copy(), self.whole.nodes, order)
            if self.steady:
                rest = _up_to(order, self.steady, chunk.data, points, chunk.clusters)
                found = [a + b for a, b in zip(found, rest, strict=True)]
            yield chunk, [each[:, *(free,) * k] for k, each in enumerate(found)]

    def _totals(self, data: Named, theta: Array, rows: Array | None, order: int) -> list[Array]:
        theta, rows = paired(data, theta, rows)
        totals = [np.zeros((len(rows), *(self.space.size,) * k)) for k in range(order + 1)]
        for chunk, found in self._integrals(data, theta, rows, order):
            for values, total in zip(found, totals, strict=True):
                chunk.add(values, total)
        return totals

    def logpdf(self, data: Named, theta: Array) -> Array:
        theta, rows = paired(data, theta, None)
        terms = np.zeros((len(rows), blocks_of(data).most))
        for chunk, [logs] in self._integrals(data, theta, rows, 0):
            terms[chunk.points, chunk.codes] = logs
        return terms

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        theta, rows = paired(data, theta, rows)
        if SD in self.space.known or not (is_zero := np.abs(theta[:, -1]) < AS_ZERO).any():
            return self._totals(data, theta, rows, 0)[0]
        found = np.empty(len(rows))
        found[is_zero] = self.whole.conditional.loglik(data, theta[is_zero, :-1], rows[is_zero])
        found[~is_zero] = self._totals(data, theta[~is_zero], rows[~is_zero], 0)[0]
        return found

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return np.asarray(1.0 * ~np.isfinite(self.loglik(data, theta, rows)))

    def moments(self, data: Named, theta: Array, rows: Array) -> Moments:
        totals = np.zeros((len(theta), 4))
        for chunk, points in self._chunks(data, theta, rows):
            each = np.arange(len(points))
            _, slope, bend = _sums(self.moved, chunk, points).slopes(each, 0.0 * each).T[:3]
            chunk.add(np.column_stack([slope**2 + bend, bend**2, np.abs(bend), bend != 0]), totals)
        excess, squares, information, count = totals.T
        return Moments(
            excess / squares, information / squares, count * squares > UNEQUAL * information**2
        )

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        loglik, gradient = self._totals(data, theta, rows, 1)
        return loglik, gradient

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        loglik, gradient, hessian = self._totals(data, theta, rows, 2)
        return loglik, gradient, hessian

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        theta, rows = paired(data, theta, rows)
        total = np.zeros((len(rows), self.space.size, self.space.size))
        for chunk, (_, scores) in self._integrals(data, theta, rows, 1):
            chunk.add(_outer(scores), total)
        return total

    def hessian_and_products(self, data: Named, u: Array) -> tuple[Array, Array, Array]:
        theta, rows = paired(data, self.space.constrain(u), None)
        totals = [np.zeros((len(rows), *(self.space.size,) * k)) for k in (0, 1, 2, 2)]
        for chunk, found in self._integrals(data, theta, rows, 2):
            for values, total in zip([*found, _outer(found[1])], totals, strict=True):
                chunk.add(values, total)
        hessian = self.space.derivatives_by_u(u, totals[1], totals[2])[1]
        return totals[0], hessian, self._products_by_u(u, totals[3])

    def scores(self, data: Named, theta: Array, steps: Array | None) -> list[Array]:
        theta, rows = paired(data, theta, None)
        scores = np.zeros((self.space.size, len(rows), blocks_of(data).most))
        for chunk, (_, own) in self._integrals(data, theta, rows, 1):
            scores[:, chunk.points, chunk.codes] = own.T
        return list(scores)


def _outer(scores: Array) -> Array:
    return np.asarray(np.einsum("ci,cj->cij", scores, scores))


def _up_to(
    order: int, source: Compiled | Stencils, data: Named, theta: Array, rows: Array
) -> list[Array]:
    if not order:
        return [source.loglik(data, theta, rows)]
    return list((source.gradient if order == 1 else source.hessian)(data, theta, rows))


def _sums(source: Compiled | Stencils, chunk: Chunk, points: Array) -> Sums:
    def slopes(which: Array, intercepts: Array) -> Array:
        theta, rows = points.take(which, axis=0), chunk.clusters.take(which)
        theta[:, -1] = intercepts
        if isinstance(source, Compiled) and not source.program.has_seams:
            return source.program.along_last(chunk.data, source.space.with_known(theta), rows)
        value, gradient, hessian = source.hessian(chunk.data, theta, rows)
        return np.column_stack([value, gradient[:, -1], hessian[:, -1, -1]])

    def derivatives(intercepts: Array, order: int) -> list[Array]:
        theta, rows = (each.repeat(intercepts.shape[1], 0) for each in (points, chunk.clusters))
        theta[:, -1] = intercepts.ravel()
        found = _up_to(order, source, chunk.data, theta, rows)
        return [each.reshape(*intercepts.shape, *each.shape[1:]) for each in found]

    return Sums(slopes, derivatives)
