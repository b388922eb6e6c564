"""A model with true values as a generator. Its data come in blocks, each with its own stream."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from simstudy.arrays import Named, take
from simstudy.errors import WrongForm
from simstudy.generators.datasets import Batch, Stacked, joined
from simstudy.generators.guard import FAILED, GENERATOR, Guard
from simstudy.generators.pilot import observation_width
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key, stream
from simstudy.generators.uneven import Uneven
from simstudy.validation import plain

BLOCK_VALUES = 1 << 16
BATCH_BLOCKS = 32  # a batch shares the interpreter's cost of an iteration, within bounded memory

Rng = np.random.Generator
Drawn = Stacked | Uneven


@dataclass(frozen=True, eq=False)
class ModelGenerator:
    scenario: Scenario

    @cached_property
    def key(self) -> str:
        return law_key(self.scenario)

    @property
    def values(self) -> Mapping[str, Any]:
        return dict(plain({**self.scenario.truth, **self.scenario.model.settings()}))

    @property
    def code(self) -> Any:
        return type(self.scenario.model)

    @property
    def summary(self) -> str:
        return self.scenario.model.summary()

    @property
    def formula(self) -> str:
        return self.scenario.model.formula

    def block_size(self, n: int) -> int:
        """This formula is part of the stored format."""
        return max(1, BLOCK_VALUES // (n * observation_width(self.scenario)))

    def batches(
        self, seed: int, n: int, replicates: range, most: int, guard: Guard
    ) -> Iterator[Batch]:
        block, start, stop = self.block_size(n), replicates.start, replicates.stop
        most = min(BATCH_BLOCKS * block, most)
        size = most // block * block or most
        edges = range(start - start % min(block, size) + size, stop, size)
        for first, last in pairwise([start, *edges, stop]):
            numbers, wanted = range(first // block, (last - 1) // block + 1), range(first, last)
            # Made between the draws, which empty the caches, they would cost three times as much.
            rngs = [stream(*self._key_of(seed, n, number)) for number in numbers]
            drawn = (
                part
                for number, rng in zip(numbers, rngs, strict=True)
                for part in self._block(seed, n, block, number, wanted, rng, guard)
            )
            if self.scenario.is_uneven:
                yield from [Uneven.join(own)] if (own := list(drawn)) else []  # type: ignore[arg-type]
            elif parts := _packed(drawn, last - first):  # type: ignore[arg-type]
                yield Stacked(*joined([(part.replicates, part.data) for part in parts]))

    def _key_of(self, seed: int, n: int, block: int) -> tuple[str | int, ...]:
        return "data", seed, self.key, n, block

    def _block(
        self, seed: int, n: int, size: int, number: int, wanted: range, rng: Rng, guard: Guard
    ) -> Iterator[Drawn]:
        """Blocks are always drawn whole, then cut."""
        start = number * size
        numbers, whole = np.arange(start, start + size), partial(self._sample, rng, size, n)
        if (drawn := guard.together(GENERATOR, numbers, whole)) is not FAILED:
            yield _cut(drawn, start, wanted)
            return
        # The block's first replicate takes the blame, and the others get streams of their own.
        key = self._key_of(seed, n, number)
        for replicate in range(max(wanted.start, start), min(wanted.stop, start + size)):
            own = (stream(*key), size) if replicate == start else (stream(*key, replicate), 1)
            if (drawn := guard.call(GENERATOR, replicate, self._sample, *own, n)) is not FAILED:
                yield _cut(drawn, replicate, range(replicate, replicate + 1))

    def _sample(self, rng: Rng, count: int, n: int) -> Drawn:
        if self.scenario.groups:
            return self.scenario.samples(rng, (count, n))
        data = self.scenario.sample(rng, (count, n))
        shapes = {name: array.shape for name, array in vars(data).items()}
        if any(shape[:2] != (count, n) for shape in shapes.values()):
            raise WrongForm(
                f"For the size {(count, n)}, {self.code.__name__}.sample gave the shapes {shapes}. "
                "Each array must begin with that size: replicates, then observations."
            )
        return Stacked(np.arange(count), data)


def _packed(parts: Iterator[Stacked], count: int) -> list[Stacked]:
    """Copies blocks into one stack as they come, so that the next is drawn in cached memory.

    That ends at the first block of another form. `count` is the most data sets that may come.
    """
    if (first := next(parts, None)) is None or len(first.replicates) == count:
        return [first] if first else []
    form, numbers, filled, rest = _form(first), np.empty(count, int), 0, []
    whole = {name: np.empty((count, *shape), dtype) for name, (shape, dtype) in form.items()}
    for part in chain([first], parts):
        if _form(part) != form:
            rest = [part, *parts]
            break
        rows = slice(filled, filled := filled + len(part.replicates))
        numbers[rows] = part.replicates
        for name, array in vars(part.data).items():
            whole[name][rows] = array
    return [Stacked(numbers[:filled], take(Named(**whole), slice(filled))), *rest]


def _form(part: Stacked) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
    return {name: (array.shape[1:], array.dtype) for name, array in vars(part.data).items()}


def _cut(drawn: Drawn, first: int, wanted: range) -> Drawn:
    """Numbered from `first`, and without the data sets that are then not wanted."""
    if isinstance(drawn, Uneven):
        return drawn.among(first, wanted)
    rows = slice(max(wanted.start - first, 0), wanted.stop - first)
    return Stacked(first + drawn.replicates[rows], take(drawn.data, rows))


def with_density(generator: object) -> Scenario | None:
    """The generator's model with its true values, if theory can start from it."""
    if isinstance(generator, ModelGenerator) and generator.scenario.model.offers("logpdf"):
        return generator.scenario
    return None
