"""The likelihood of a regression with a random intercept, whose terms are those of its clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.compiler.compilation import Compilation
from simstudy.compiler.kernel import paired
from simstudy.likelihood.blocks import Chunk, blocks_of
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.hermite import Sums, log_integrals, with_derivatives
from simstudy.likelihood.providers.compiled import Compiled
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.exact import Exact
from simstudy.likelihood.terms import Terms
from simstudy.models.composed.mixed import SD, Mixed
from simstudy.numerics.domains import Real
from simstudy.numerics.space import Space

NODES = 15
CHUNK_CLUSTERS, CHUNK_VALUES = 1 << 12, 1 << 19  # the second counts the entries of Hessians
LEAST_START = 0.3  # of the SD, in standard errors of one cluster's intercept
AS_ZERO = 1e-80  # an SD that stands for the edge
STENCIL = 0.03  # in SDs of the intercept given the data, for a family without exact derivatives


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

    @cached_property
    def _rows(self) -> Likelihood:
        space = _space_of_rows(self.space, shifted=True)
        return Likelihood(self.model.shifted, space, use_formulas=self.use_formulas)

    def offers(self, formula: str) -> bool:
        return False

    def provider(self, data: Named) -> "_Values":
        source = self._rows.provider(blocks_of(data).blocks[0].data)
        return (_Slopes if source.exact else _Values)(self.model, self.space, source, self.nodes)

    def compilation(self, data: Named) -> Compilation:
        found = self._rows.compilation(blocks_of(data).blocks[0].data)
        return replace(found, program=None)  # which is that of the rows

    def logpdf(self, data: Named, theta: Array) -> Array:
        return self.provider(data).logpdf(data, theta)

    def rough_sd(self, data: Named, theta: Array) -> Array:
        """(R,) above 0, by moments, from how the clusters' scores vary. `theta` has an SD of 0."""
        excess, squares, information = self.provider(data).heterogeneity(data, theta).T
        variance = np.fmax(excess, LEAST_START**2 * information) / squares
        return np.asarray(np.where(np.isfinite(variance), np.sqrt(variance), 1))

    def off_zero(self, data: Named, rows: Array, theta: Array) -> Array:
        """Starts for the data sets `rows`, as a climb from an SD of 0 would stay there."""
        theta = theta.copy()
        if SD in self.space.names and len(own := np.flatnonzero(theta[:, -1] < AS_ZERO)):
            theta[own, -1] = self.rough_sd(take(data, rows[own]), theta[own])
        return theta

    def total_score(self, data: Named, theta: Array) -> tuple[Array, Array]:
        """The score is by a finer rule, as studies rely on its mean being 0 at the truth."""
        finer = replace(self, nodes=2 * self.nodes + 1)
        return self.loglik(data, theta), finer.provider(data).gradient(data, theta)[1]

    def terms(self, data: Named, theta: Array, order: int) -> Terms:
        return self.provider(data).terms(data, theta, order)

    def differences(self, data: Named, u: Array, steps: Array) -> list[Array]:
        return self.provider(data).differences(data, u, steps)


def _space_of_rows(space: Space, shifted: bool) -> Space:
    """Without the SD, or with a cluster's own intercept in its place."""
    domains = {name: domain for name, domain in space.domains.items() if name != SD}
    known = {name: value for name, value in space.known.items() if name != SD}
    brinks = [brink for _, brink in space.brinks]
    return Space(domains | ({SD: Real(0)} if shifted else {}), space.lengths, known, brinks)


@dataclass(frozen=True)
class _Values(Differences):
    source: Differences  # of the rows of one cluster
    nodes: int

    def _integrands(
        self, data: Named, theta: Array, rows: Array
    ) -> Iterator[tuple[Chunk, Sums, Array]]:
        """With the SD for each cluster."""
        if SD in self.space.known:
            theta = np.column_stack([theta, np.full(len(theta), self.space.known[SD])])
        step = min(CHUNK_CLUSTERS, CHUNK_VALUES // theta.shape[1] ** 2)
        for chunk in blocks_of(data).chunks(rows, step):
            points = theta.take(chunk.points, axis=0)
            yield chunk, _sums(self.source, chunk, points), points[:, -1].copy()

    def logpdf(self, data: Named, theta: Array) -> Array:
        theta, rows = paired(data, theta, None)
        terms = np.zeros((len(rows), blocks_of(data).most))
        for chunk, sums, sd in self._integrands(data, theta, rows):
            terms[chunk.points, chunk.codes] = log_integrals(sums, sd, self.nodes)
        return terms

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        theta, rows = paired(data, theta, rows)
        total = np.zeros(len(rows))
        for chunk, sums, sd in self._integrands(data, theta, rows):
            chunk.add(log_integrals(sums, sd, self.nodes), total)
        return total

    def impossible(self, data: Named, theta: Array, rows: Array | None) -> Array:
        return np.asarray(1.0 * ~np.isfinite(self.loglik(data, theta, rows)))

    def heterogeneity(self, data: Named, theta: Array) -> Array:
        """(R, 3) at an SD of 0: Σ(S² − I), ΣI² and ΣI, where each cluster's intercept has the
        score S and the information I.
        """
        totals = np.zeros((len(theta), 3))
        for chunk, sums, sd in self._integrands(data, theta, np.arange(len(theta))):
            _, slope, bend, *_ = sums.slopes(slice(None), 0 * sd, 0 * sd)
            chunk.add(np.stack([slope**2 + bend, bend**2, np.abs(bend)]), totals)
        return totals


@dataclass(frozen=True)
class _Slopes(Exact, _Values):
    def _derivatives(
        self, data: Named, theta: Array, rows: Array, order: int
    ) -> Iterator[tuple[Chunk, list[Array]]]:
        free = slice(self.space.size)
        for chunk, sums, sd in self._integrands(data, theta, rows):
            found = with_derivatives(sums, sd, self.nodes, order)
            yield chunk, [each[(free,) * k] for k, each in enumerate(found)]

    def _totals(self, data: Named, theta: Array, rows: Array | None, order: int) -> list[Array]:
        theta, rows = paired(data, theta, rows)
        totals = [np.zeros((len(rows), *(self.space.size,) * k)) for k in range(order + 1)]
        for chunk, found in self._derivatives(data, theta, rows, order):
            for values, total in zip(found, totals, strict=True):
                chunk.add(values, total)
        return totals

    def gradient(self, data: Named, theta: Array, rows: Array | None = None) -> tuple[Array, Array]:
        loglik, gradient = self._totals(data, theta, rows, 1)
        return loglik, gradient

    def hessian(
        self, data: Named, theta: Array, rows: Array | None = None
    ) -> tuple[Array, Array, Array]:
        loglik, gradient, half = self._totals(data, theta, rows, 2)
        return loglik, gradient, half + half.mT

    def products(self, data: Named, theta: Array, rows: Array | None) -> Array:
        theta, rows = paired(data, theta, rows)
        total = np.zeros((len(rows), self.space.size, self.space.size))
        for chunk, (_, scores) in self._derivatives(data, theta, rows, 1):
            chunk.add(scores[:, None] * scores, total)
        return total

    def scores(self, data: Named, theta: Array, steps: Array | None) -> list[Array]:
        theta, rows = paired(data, theta, None)
        scores = np.zeros((self.space.size, len(rows), blocks_of(data).most))
        for chunk, (_, own) in self._derivatives(data, theta, rows, 1):
            scores[:, chunk.points, chunk.codes] = own
        return list(scores)


def _sums(source: Differences, chunk: Chunk, points: Array) -> Sums:
    """The last column of `points` is overwritten."""

    def at(which: Array | slice, intercepts: Array) -> tuple[Named, Array, Array]:
        own = points if isinstance(which, slice) else points.take(which, axis=0)
        own[:, -1] = intercepts
        return chunk.data, own, chunk.clusters[which]

    def slopes(which: Array | slice, intercepts: Array, scale: Array) -> Sequence[Array]:
        if isinstance(source, Compiled) and not source.program.has_seams:
            data, theta, rows = at(which, intercepts)
            return list(source.program.along_last(data, source.space.with_known(theta), rows).T)
        if source.exact:
            value, gradient, hessian = source.hessian(*at(which, intercepts))
            return value, gradient[:, -1], hessian[:, -1, -1]
        step = STENCIL * np.where(scale == 0, 1, scale)
        a, b, c, d, e = (source.loglik(*at(which, intercepts + k * step)) for k in range(-2, 3))
        slope = (8 * (d - b) - (e - a)) / (12 * step)
        return c, slope, (16 * (b + d - 2 * c) - (a + e - 2 * c)) / (12 * step**2)

    def derivatives(intercepts: Array) -> tuple[Array, Array, Array]:
        value, gradient, hessian = source.hessian(*at(slice(None), intercepts))
        return value, gradient.T.copy(), hessian.transpose(1, 2, 0).copy()

    return Sums(lambda b: source.loglik(*at(slice(None), b)), slopes, derivatives)
