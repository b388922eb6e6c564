"""The laws that covariates and censoring times are drawn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from simstudy.arrays import Array
from simstudy.formulas.levels import numbered_name
from simstudy.models.composed.normals import standard_normals
from simstudy.numerics.shuffles import shuffles

Shape = tuple[int, ...]
MOST_ATOMS = 64


class Law:
    def quantile(self, u: Array) -> Array:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, size: Shape) -> Array:
        return self.quantile(rng.random(size))

    def from_normal(self, z: Array) -> Array:
        """What a Gaussian copula makes of standard normal draws."""
        return self.quantile(np.clip(ndtr(z), 1e-300, 1 - 2**-53))

    def atoms(self, n: int | None = None) -> tuple[Array, Array] | None:
        """The values and their shares in a data set of n rows, if there are only a few."""
        return None


@dataclass(frozen=True)
class Constant(Law):
    value: float

    def quantile(self, u: Array) -> Array:
        return np.full(u.shape, self.value)

    def draw(self, rng: np.random.Generator, size: Shape) -> Array:
        return np.full(size, self.value)

    def atoms(self, n: int | None = None) -> tuple[Array, Array]:
        return np.array([self.value]), np.ones(1)


@dataclass(frozen=True)
class EachOwn(Law):
    """Of censoring times that a column of the design gives, so that none are drawn."""


@dataclass(frozen=True)
class Categorical(Law):
    """0, 1, …, each row on its own."""

    shares: tuple[float, ...]

    def quantile(self, u: Array) -> Array:
        passed = np.zeros(u.shape, np.min_scalar_type(len(self.shares)))  # bytes add more quickly
        for edge in accumulate(self.shares[:-1]):
            passed += (u >= edge).view(np.uint8)
        return passed.astype(int)

    def atoms(self, n: int | None = None) -> tuple[Array, Array]:
        return np.arange(len(self.shares)), np.array(self.shares)


@dataclass(frozen=True)
class Arms(Categorical):
    """0, 1, … in random order, each as often as its share allows."""

    def counts(self, n: int) -> Array:
        """The largest remainders get the rows that are left over."""
        quotas = np.round(n * np.array(self.shares), 9)
        counts = quotas.astype(int)
        counts[np.argsort(counts - quotas, kind="stable")[: n - counts.sum()]] += 1
        return np.asarray(counts)

    def draw(self, rng: np.random.Generator, size: Shape) -> Array:
        return shuffles(rng, _in_order(self, size[-1]), size)

    def atoms(self, n: int | None = None) -> tuple[Array, Array]:
        values, shares = super().atoms()
        return values, self.counts(n) / n if n else shares


@lru_cache(maxsize=8)
def _in_order(arms: Arms, n: int) -> Array:
    return np.repeat(np.arange(len(arms.shares)), arms.counts(n))


@dataclass(frozen=True)
class Counting(Categorical):
    """0, 1, … within each group. The groups' sizes tell the shares."""


@dataclass(frozen=True)
class Cycle(Law):
    """These values in turn, and then again."""

    values: tuple[float, ...]

    def quantile(self, u: Array) -> Array:
        return np.asarray(np.sort(self.values)[(u * len(self.values)).astype(int)])

    def draw(self, rng: np.random.Generator, size: Shape) -> Array:
        return np.broadcast_to(np.resize(self.values, size[-1]), size)

    def atoms(self, n: int | None = None) -> tuple[Array, Array]:
        values, counts = np.unique(
            np.resize(self.values, n or len(self.values)), return_counts=True
        )
        return values, counts / counts.sum()


@dataclass(frozen=True)
class Gaussian(Law):
    """`norm`, without the cost of loading scipy.stats."""

    loc: float = 0.0
    scale: float = 1.0

    def quantile(self, u: Array) -> Array:
        return self.from_normal(ndtri(u))

    def draw(self, rng: np.random.Generator, size: Shape) -> Array:
        return self.from_normal(standard_normals(rng, size))

    def from_normal(self, z: Array) -> Array:
        return z if (self.loc, self.scale) == (0, 1) else self.loc + self.scale * z


@dataclass(frozen=True)
class Distribution(Law):
    """Of scipy.stats."""

    name: str
    arguments: Mapping[str, float]

    @property
    def family(self) -> Any:
        from scipy import stats  # slow to import

        return getattr(stats, self.name)

    def quantile(self, u: Array) -> Array:
        return self._typed(self.family.ppf(u, **self.arguments))

    def draw(self, rng: np.random.Generator, size: Shape) -> Array:
        return self._typed(self.family.rvs(size=size, random_state=rng, **self.arguments))

    def atoms(self, n: int | None = None) -> tuple[Array, Array] | None:
        low, high = self.family.support(**self.arguments)
        if not (hasattr(self.family, "pmf") and high - low < MOST_ATOMS):
            return None
        values = self._typed(np.arange(low, high + 1))
        return values, self.family.pmf(values, **self.arguments)

    def _typed(self, values: Array) -> Array:
        is_whole = hasattr(self.family, "pmf") and self.arguments.get("loc", 0) % 1 == 0
        return np.asarray(values, int if is_whole else float)


@dataclass(frozen=True)
class Covariate:
    """One column, or several that share a law and are tied by a Gaussian copula."""

    columns: tuple[str, ...]
    law: Law
    correlation: tuple[tuple[float, ...], ...] | None = None
    levels: tuple[Any, ...] | None = None  # labels for the values 0, 1, …
    per: str | None = None  # the groups whose rows share one value

    @property
    def sorted_levels(self) -> list[str]:
        """Numbers sort as numbers, though the data hold them as text."""
        return [str(level) for level in sorted(self.levels or ())]

    def draw(self, rng: np.random.Generator, size: Shape) -> dict[str, Array]:
        return self.named(self.values(rng, size))

    def values(self, rng: np.random.Generator, size: Shape) -> Array:
        """A row for each column, before any labels."""
        size = (len(self.columns), *size)
        if self.correlation is None:
            return self.law.draw(rng, size)
        return self._tied(standard_normals(rng, size))

    def quantiles(self, u: Array) -> dict[str, Array]:
        """From independent uniform numbers, a row for each column."""
        return self.named(self._tied(ndtri(u)) if self.correlation else self.law.quantile(u))

    def named(self, values: Array | Sequence[Array]) -> dict[str, Array]:
        if self.levels:
            values = np.array(list(map(str, self.levels))).take(values)
        return dict(zip(self.columns, values, strict=True))

    def numbered(self, values: Array) -> dict[str, Array]:
        """What spares a formula the reading of the labels."""
        levels = self.sorted_levels
        numbers = [levels.index(str(level)) + 1 for level in self.levels or ()]
        rows = np.array(numbers, np.min_scalar_type(len(levels))).take(values)
        return {numbered_name(k, levels): row for k, row in zip(self.columns, rows, strict=True)}

    def _tied(self, z: Array) -> Array:
        return self.law.from_normal((self._cholesky @ z.reshape(len(z), -1)).reshape(z.shape))

    @cached_property
    def _cholesky(self) -> Array:
        return np.linalg.cholesky(np.array(self.correlation))
