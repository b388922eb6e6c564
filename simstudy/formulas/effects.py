"""A formula's random effects, and the parameters of their normal law."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import InputError
from simstudy.numerics.domains import Interval, NonNegative

MOST_EFFECTS = 8


@dataclass(frozen=True)
class Effects:
    """(1 + time | clinic) is one block of two, and (1 + time || clinic) is two blocks of one."""

    names: tuple[str, ...]
    blocks: tuple[range, ...]  # of places. Effects are correlated only within a block

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [pair for block in self.blocks for pair in combinations(block, 2)]

    @cached_property
    def sds(self) -> list[str]:
        return [f"sd_{name}" for name in self.names]

    @cached_property
    def correlations(self) -> list[str]:
        return [f"cor_{self.names[a]}_{self.names[b]}" for a, b in self.pairs]

    @cached_property
    def parameters(self) -> dict[str, Interval]:
        sds: dict[str, Interval] = dict.fromkeys(self.sds, NonNegative(1))
        return sds | dict.fromkeys(self.correlations, Interval(-1, 1, default=0))

    def of_block(self, block: range) -> list[str]:
        """The names of its parameters."""
        pairs = zip(self.pairs, self.correlations, strict=True)
        return [*(self.sds[a] for a in block), *(name for (a, _), name in pairs if a in block)]

    @cached_property
    def units(self) -> Array:
        """(m, q, q): a symmetric matrix of ones and zeros for each parameter's entries."""
        entries = [*((a, a) for a in range(len(self.names))), *self.pairs]
        units = np.zeros((len(entries), len(self.names), len(self.names)))
        for j, (a, b) in enumerate(entries):
            units[j, a, b] = units[j, b, a] = 1
        return units

    def correlation(self, values: Mapping[str, Any]) -> Array:
        """(q, q)"""
        entries = [*[1.0] * len(self.names), *(values[name] for name in self.correlations)]
        return np.tensordot(entries, self.units, 1)

    def factor(self, values: Mapping[str, Any]) -> Array:
        """(q, q): F such that F·Fᵀ is their covariance."""
        root = _root(self, *(float(np.reshape(values[name], ())) for name in self.correlations))
        return np.asarray(np.array([values[name] for name in self.sds])[:, None] * root)


@lru_cache(maxsize=64)
def _root(effects: Effects, *correlations: float) -> Array:
    matrix = effects.correlation(dict(zip(effects.correlations, correlations, strict=True)))
    variances, axes = np.linalg.eigh(matrix)
    return np.asarray((axes * np.sqrt(np.where(variances > 1e-14, variances, 0))) @ axes.T)


def effects_of(terms: Sequence[tuple[Sequence[str], bool]]) -> Effects:
    """From the columns of each (… | group) term, with whether they are correlated."""
    names: list[str] = []
    blocks: list[range] = []
    for own, correlated in terms:
        if twice := [name for name in own if name in names]:
            raise InputError(
                f"The formula has the random effect {twice[0]} twice. Write (0 + x | group) for a "
                "slope without an intercept."
            )
        places = range(len(names), len(names) + len(own))
        blocks += [places] if correlated else [range(j, j + 1) for j in places]
        names += own
    if not (all(blocks) and 0 < len(names) <= MOST_EFFECTS):
        raise InputError(
            f"Each (… | group) term needs an effect, and together they may have {MOST_EFFECTS}."
        )
    return Effects(tuple(names), tuple(blocks))
