"""The contract between what draws the data and the engine."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from simstudy.generators.datasets import Batch
from simstudy.generators.guard import Guard


class Generator(Protocol):
    """A law of data sets: a model with true values, or a function with its settings."""

    @property
    def key(self) -> str:
        """Names the law in every random stream, and so is part of the stored format."""

    @property
    def values(self) -> Mapping[str, Any]:
        """Its settings and true values."""

    @property
    def code(self) -> Any:
        """The class or function that draws."""

    @property
    def summary(self) -> str: ...

    @property
    def formula(self) -> str: ...

    def block_size(self, n: int) -> int:
        """How many replicates are always drawn together."""

    def batches(
        self, seed: int, n: int, replicates: range, most: int, guard: Guard
    ) -> Iterator[Batch]:
        """The data sets, at most `most` at a time. Those that can't be drawn go to the guard."""
