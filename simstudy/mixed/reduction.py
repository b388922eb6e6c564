"""Each cluster is reduced once to q rows, so that an iteration costs the same for any sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.clusters import Clusters, find_runs
from simstudy.formulas.effects import Effects
from simstudy.mixed.small import times
from simstudy.native.linking import CAN_COMPILE
from simstudy.native.loops import compiled
from simstudy.numerics.driver import Batch

CHUNK_VALUES = 1 << 16  # what stays in the cache
ROUNDING = 1e-22  # a share of a sum of squares
MOST_FUSED = {1: 10, 2: 7, 3: 5}  # k by q; more would take seconds to compile


@dataclass
class Reduced(Batch):
    """All that the likelihood depends on. A cluster's Z is QR, with orthonormal columns in Q."""

    between: Array  # (R, q, q + k, G): Qᵀ[Z X y], so first R and then the responses
    within: Array  # (R, k, k): the cross-products of what Q leaves of [X y]
    rows: Array  # (R,) N, or the sum of the weights

    is_fused: ClassVar[bool] = False

    def combined(self, columns: Array) -> Self:
        """With (R, k′, k) combinations of [X y] in their place."""
        size = self.between.shape[1]
        own = times(columns[:, None], self.between[:, :, size:])
        between = np.concatenate([self.between[:, :, :size], own], axis=2)
        return type(self)(between, times(columns, self.within, columns.mT), self.rows)


class _Fused(Reduced):
    is_fused = True


@dataclass
class Scaling:
    """X and Z are made orthonormal, and y a residual, so that no origin or unit costs digits."""

    of_x: Array  # (R, p, p), lower triangular, makes the new columns from the old
    of_z: Array  # (R, q, q) likewise, and so that an average cluster has ZᵀZ = I
    to_x: Array  # the inverse of each
    to_z: Array
    origin: Array  # (R, p) the least-squares coefficients of the new columns


@dataclass(frozen=True, eq=False)
class Design:
    """Data sets of full rank."""

    effects: Effects
    clusters: Clusters
    columns: list[Array]  # (R, N) each: Z, X and y
    counts: Array | None = None  # (R, N) how many rows each stands for
    variances: Array | None = None  # (R, N) of the errors, if those are known
    known: Mapping[str, float] = field(default_factory=dict)  # of sigma, SDs and correlations
    recurs: bool = False  # if so, as in a study, machine code for its shape repays its making

    @property
    def known_errors(self) -> bool:
        return self.variances is not None

    @cached_property
    def precision(self) -> Array | None:
        """(R,) 1/σ², if that is known."""
        sigma = self.known.get("sigma")
        return None if sigma is None else np.full(len(self.clusters.codes), sigma**-2)

    @property
    def held(self) -> dict[str, float]:
        """The known SDs and correlations."""
        return {name: value for name, value in self.known.items() if name != "sigma"}

    @property
    def reduced(self) -> Reduced:
        return self._parts[0]

    @property
    def scaling(self) -> Scaling:
        return self._parts[1]

    @cached_property
    def log_variances(self) -> Array | float:
        if self.variances is None:
            return 0.0
        logs = np.log(self.variances)
        return np.asarray((logs if self.counts is None else logs * self.counts).sum(axis=1))

    @cached_property
    def cluster_rows(self) -> Array:
        """(R, G)"""
        return 1.0 * self.clusters.sizes if self.counts is None else self.clusters.sums(self.counts)

    def within_products(self, combination: Array) -> Array:
        """(R, k, G): each cluster's share of `within`, times a combination (R, k) of [X y]."""
        left, (count, n) = self._parts[2], self.clusters.codes.shape
        sums = np.zeros((count, left.shape[1], self.clusters.count))
        scratch = np.empty(n + 1, np.intp), np.empty(n)
        _add_products(left, np.ascontiguousarray(combination), self.clusters.codes, *scratch, sums)
        return sums

    @cached_property
    def _parts(self) -> tuple[Reduced, Scaling, Array]:
        (count, n), clusters = self.clusters.codes.shape, self.clusters.count
        size, width = len(self.effects.names), len(self.columns)
        weights = self.counts
        if self.variances is not None:
            weights = (1 if weights is None else weights) / self.variances
        firsts = [block.start for block in self.effects.blocks for _ in block]
        scratch = np.array(firsts + [size] * (width - size)), np.empty(n + 1, np.intp)
        left, between = np.empty((count, width, n)), np.zeros((count, size, width, clusters))
        within, (of, to) = (
            np.empty((count, *[width - size] * 2)),
            np.zeros((2, count, width, width)),
        )
        step, shares = max(1, CHUNK_VALUES // (n * width)), np.empty((width, clusters))
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            for j, column in enumerate(self.columns):
                left[rows, j] = column[rows]
            if weights is not None:
                left[rows] *= np.sqrt(weights[rows], dtype=float)[:, None]
            wanted = (own[rows] for own in (left, of, to, between, within))
            _reduce(self.clusters.codes[rows], *scratch, shares, *wanted)
        is_fused = self.recurs and CAN_COMPILE and width - size <= MOST_FUSED.get(size, 0)
        reduced = (_Fused if is_fused else Reduced)(between, within, self.cluster_rows.sum(axis=1))
        z, x = slice(size), slice(size, -1)
        parts = of[:, x, x], of[:, z, z], to[:, x, x], to[:, z, z], to[:, -1, x]
        return reduced, Scaling(*map(np.ascontiguousarray, parts)), left[:, size:]


@compiled
def _reduce(
    codes: Array,
    firsts: Array,
    edges: Array,
    shares: Array,
    left: Array,
    of: Array,
    to: Array,
    between: Array,
    within: Array,
) -> None:
    """Leaves in `left` what the random effects can't fit."""
    size, width, clusters = between.shape[1], between.shape[2], between.shape[3]
    for r in range(len(left)):
        _orthonormalise(left[r], firsts, size, clusters, of[r], to[r])
        runs = find_runs(codes[r], edges)
        for j in range(size):
            _project(left[r], j, codes[r], edges, runs, shares, between[r])
        for a in range(size, width):
            for b in range(a, width):
                within[r, a - size, b - size] = left[r, a] @ left[r, b]
                within[r, b - size, a - size] = within[r, a - size, b - size]


def _orthonormalise(
    columns: Array, firsts: Array, size: int, clusters: int, of: Array, to: Array
) -> None:
    """Gram and Schmidt's method, in groups that begin at `firsts`. y keeps its length."""
    for j in range(len(columns)):
        of[j, j], taken = 1.0, 0.0
        for i in range(firsts[j], j):
            along = columns[i] @ columns[j]
            to[j, i] = share = along / (clusters if j < size else 1)
            columns[j] -= share * columns[i]
            of[j] -= share * of[i]
            taken += share * along
        if j + 1 < len(columns):
            squares = columns[j] @ columns[j]
            to[j, j] = np.sqrt(squares / (clusters if j < size else 1))
            scale = 1 / to[j, j] if squares > (ROUNDING * taken if j < size else 0.0) else 0.0
            columns[j] *= scale
            of[j] *= scale


def _project(
    columns: Array, j: int, codes: Array, edges: Array, runs: int, shares: Array, between: Array
) -> None:
    """The same within each cluster: the later columns lose their parts along effect j."""
    own = between[j]
    for later in range(j, len(columns)):
        _add_runs(columns[j], columns[later], codes, edges, runs, own[later])
    shares[0] = 0.0
    for i in range(j):
        shares[0] += between[i, j] * between[i, j]
    for g in range(shares.shape[1]):
        shares[0, g] = 1 / np.sqrt(own[j, g]) if own[j, g] > ROUNDING * shares[0, g] else 0.0
    own[j] *= shares[0]
    for later in range(j + 1, len(columns)):
        own[later] *= shares[0]
        shares[1] = own[later] * shares[0]
        for i in range(len(codes)):
            columns[later, i] -= shares[1, codes[i]] * columns[j, i]


def _add_runs(
    first: Array, second: Array, codes: Array, edges: Array, runs: int, sums: Array
) -> None:
    for run in range(runs):
        total = 0.0
        for i in range(edges[run], edges[run + 1]):
            total += first[i] * second[i]
        sums[codes[edges[run]]] += total


@compiled
def _add_products(
    left: Array, combination: Array, codes: Array, edges: Array, errors: Array, sums: Array
) -> None:
    for r in range(len(left)):
        runs = find_runs(codes[r], edges)
        errors[:] = 0.0
        for j in range(left.shape[1]):
            errors[:] += combination[r, j] * left[r, j]
        for j in range(left.shape[1]):
            _add_runs(errors, left[r, j], codes[r], edges, runs, sums[r, j])
