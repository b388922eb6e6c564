"""Each cluster is reduced once to q rows, so that an iteration costs the same for any sizes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.basis import basis_of
from simstudy.formulas.clusters import Clusters
from simstudy.formulas.effects import Effects
from simstudy.mixed.small import times
from simstudy.numerics.driver import Batch

CHUNK_VALUES = 1 << 16  # what stays in the cache
ROUNDING = 1e-22  # a share of a sum of squares


@dataclass
class Reduced(Batch):
    """All that the likelihood depends on. A cluster's Z is QR, with orthonormal columns in Q."""

    between: Array  # (R, q, q + k, G): Qᵀ[Z X y], so first R and then the responses
    within: Array  # (R, k, k): the cross-products of what Q leaves of [X y]
    rows: Array  # (R,) N, or the sum of the weights

    def combined(self, columns: Array) -> "Reduced":
        """With (R, k′, k) combinations of [X y] in their place."""
        size = self.between.shape[1]
        own = times(columns[:, None], self.between[:, :, size:])
        between = np.concatenate([self.between[:, :, :size], own], axis=2)
        return Reduced(between, times(times(columns, self.within), columns.mT), self.rows)


@dataclass
class Scaling(Batch):
    """X and Z are made orthonormal, and y a residual, so that no origin or unit costs digits."""

    of_x: Array  # (R, p, p), lower triangular, makes the new columns from the old
    of_z: Array  # (R, q, q) likewise, and so that an average cluster has ZᵀZ = I
    to_x: Array  # the inverse of each
    to_z: Array
    origin: Array  # (R, p) the least-squares coefficients of the new columns


@dataclass(frozen=True, eq=False)
class Design:
    """Data sets of full rank. Weights either count rows, or are the precisions of known errors."""

    effects: Effects
    clusters: Clusters
    columns: list[Array]  # (R, N) each: Z, X and y
    weights: Array | None = None
    known_errors: bool = False
    sigma: float | None = None  # if it is known

    @cached_property
    def precision(self) -> Array | None:
        """(R,) 1/σ², if that is known."""
        return None if self.sigma is None else np.full(len(self.clusters.codes), self.sigma**-2)

    @property
    def reduced(self) -> Reduced:
        return self._parts[0]

    @property
    def scaling(self) -> Scaling:
        return self._parts[1]

    @property
    def _chunks(self) -> list[slice]:
        count, n = self.clusters.codes.shape
        step = max(1, CHUNK_VALUES // (n * len(self.columns)))
        return [slice(start, start + step) for start in range(0, count, step)]

    @cached_property
    def _parts(self) -> tuple[Reduced, Scaling, Array]:
        count, n = self.clusters.codes.shape
        left = np.empty((count, len(self.columns), n))
        reduced, scalings = zip(
            *(self._reduce(rows, left[rows]) for rows in self._chunks), strict=True
        )
        return Reduced.join(reduced), Scaling.join(scalings), left[:, len(self.effects.names) :]

    @cached_property
    def log_precisions(self) -> Array | float:
        return np.log(self.weights).sum(axis=1) if self.known_errors else 0.0  # type: ignore[arg-type]

    def cluster_rows(self) -> Array:
        """(R, G)"""
        counts = None if self.known_errors else self.weights
        return self.clusters.sizes if counts is None else self.clusters.sums(counts)

    def within_products(self, combination: Array) -> Array:
        """(R, k, G): each cluster's share of `within`, times a combination (R, k) of [X y]."""
        left = self._parts[2]
        return np.concatenate(
            [
                Clusters(self.clusters.codes[rows]).sums(
                    left[rows] * (combination[rows, None] @ left[rows])
                )
                for rows in self._chunks
            ]
        )

    def _reduce(self, rows: slice, block: Array) -> tuple[Reduced, Scaling]:
        """Leaves in `block` what the random effects can't fit."""
        clusters, size = Clusters(self.clusters.codes[rows]), len(self.effects.names)
        for j, column in enumerate(self.columns):
            block[:, j] = column[rows]
        total = np.full(len(block), block.shape[2], float)
        if self.weights is not None:
            block *= np.sqrt(self.weights[rows], dtype=float)[:, None]
            total = total if self.known_errors else self.weights[rows].sum(axis=1, dtype=float)
        scaling = self._scaled(block, clusters.count)
        between = np.zeros((len(block), size, len(self.columns), clusters.count))
        for j in range(size):  # Gram and Schmidt, in every cluster at once
            z = block[:, j]
            sums = clusters.sums(z[:, None] * block[:, j:])
            is_new = sums[:, 0] > ROUNDING * np.square(between[:, :j, j]).sum(axis=1)
            share = np.where(is_new, 1 / sums[:, 0], 0)
            between[:, j, j:] = sums * np.sqrt(share)[:, None]
            for later in range(j + 1, len(self.columns)):
                block[:, later] -= z * clusters.spread(sums[:, later - j] * share)
        return Reduced(between, block[:, size:] @ block[:, size:].mT, total), scaling

    def _scaled(self, block: Array, clusters: int) -> Scaling:
        size = len(self.effects.names)
        of_z, to_z = np.zeros((2, len(block), size, size))
        for own in (slice(each.start, each.stop) for each in self.effects.blocks):
            basis = basis_of(block[:, own])
            to_z[:, own, own] = block[:, own] @ basis.vectors.mT / clusters**0.5
            np.multiply(basis.vectors, clusters**0.5, out=block[:, own])
            of_z[:, own, own] = basis.transform * clusters**0.5
        basis = basis_of(block[:, size:-1])
        shares = block[:, size:] @ basis.vectors.mT
        block[:, size:-1] = basis.vectors
        block[:, -1:] -= times(shares[:, -1:], basis.vectors)
        return Scaling(basis.transform, of_z, shares[:, :-1], to_z, shares[:, -1])
