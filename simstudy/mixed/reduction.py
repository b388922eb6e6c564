"""Each cluster is reduced once to q rows, so that an iteration costs the same for any sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.clusters import Clusters, find_runs
from simstudy.formulas.effects import Effects
from simstudy.formulas.prepared import as_reals
from simstudy.mixed.small import times
from simstudy.native.loops import compiled
from simstudy.numerics.driver import Batch

ROUNDING = 1e-22  # a share of a sum of squares


@dataclass
class Reduced(Batch):
    """All that the likelihood depends on. A cluster's Z is QR, with orthonormal columns in Q."""

    between: Array  # (R, q, q + k, G): Qᵀ[Z X y], so first R and then the responses
    within: Array  # (R, k, k): the cross-products of what Q leaves of [X y]
    rows: Array  # (R,) N, or the sum of the weights

    recurs: ClassVar[bool] = False

    def combined(self, columns: Array) -> Self:
        """With (R, k′, k) combinations of [X y] in their place."""
        size = self.between.shape[1]
        own = times(columns[:, None], self.between[:, :, size:])
        between = np.concatenate([self.between[:, :, :size], own], axis=2)
        return type(self)(between, times(columns, self.within, columns.mT), self.rows)


class _Recurring(Reduced):
    recurs = True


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
        sums = np.zeros((*combination.shape, self.clusters.count))
        own = np.ascontiguousarray(combination), self.reduced.within, self.clusters.codes
        _add_products(self._parts[2], *own, sums)
        return sums

    @cached_property
    def _parts(self) -> tuple[Reduced, Scaling, Array]:
        codes, size = self.clusters.codes, len(self.effects.names)
        (count, n), width = codes.shape, len(self.columns)
        weights = np.empty((count, 0)) if self.counts is None else as_reals(self.counts)
        if self.variances is not None:
            weights = as_reals((1 if self.counts is None else weights) / self.variances)
        firsts = [block.start for block in self.effects.blocks for _ in block]
        left, within = (np.empty((count, width - size, last)) for last in (n, width - size))
        of, to = np.zeros((2, count, width, width))
        between = np.zeros((count, size, width, self.clusters.count))
        given = tuple(map(as_reals, self.columns)), weights, codes
        _reduce(*given, np.array(firsts + [size] * (width - size)), left, of, to, between, within)
        rows = np.full(count, float(n)) if self.counts is None else self.cluster_rows.sum(axis=1)
        z, x = slice(size), slice(size, -1)
        parts = of[:, x, x], of[:, z, z], to[:, x, x], to[:, z, z], to[:, -1, x]
        scaling = Scaling(*map(np.ascontiguousarray, parts))
        return (_Recurring if self.recurs else Reduced)(between, within, rows), scaling, left


@compiled
def _reduce(
    columns: tuple[Array, ...],
    weights: Array,
    codes: Array,
    firsts: Array,
    left: Array,
    of: Array,
    to: Array,
    between: Array,
    within: Array,
) -> None:
    """`left` gets what the random effects leave of each column of [X y] that `_varies`."""
    size, width, clusters, n = between.shape[1], len(columns), between.shape[3], codes.shape[1]
    block, shares, edges = np.empty((width, n)), np.empty((2, clusters)), np.empty(n + 1, int)
    roots = np.empty(n)
    roots[:] = 1.0
    for r in range(len(codes)):
        if weights.shape[1]:
            roots[:] = np.sqrt(weights[r])
        for j in range(width):
            block[j] = columns[j][r] * roots
        _orthonormalise(block, firsts, size, clusters, of[r], to[r])
        runs = find_runs(codes[r], edges)
        for j in range(size):
            _project(block, j, codes[r], edges, runs, shares, between[r])
        for a in range(width - size):
            for b in range(a + 1):
                within[r, a, b] = within[r, b, a] = block[size + a] @ block[size + b]
            if _varies(within[r], a):
                left[r, a] = block[size + a]


def _varies(within: Array, j: int) -> bool:
    return j + 1 == len(within) or within[j, j] > ROUNDING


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
    left: Array, combination: Array, within: Array, codes: Array, sums: Array
) -> None:
    errors, edges = np.empty(codes.shape[1]), np.empty(codes.shape[1] + 1, int)
    for r in range(len(left)):
        runs = find_runs(codes[r], edges)
        errors[:] = 0.0
        for j in range(left.shape[1]):
            if _varies(within[r], j):
                errors[:] += combination[r, j] * left[r, j]
        for j in range(left.shape[1]):
            if _varies(within[r], j):
                _add_runs(errors, left[r, j], codes[r], edges, runs, sums[r, j])
