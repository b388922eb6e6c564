"""A user's function of `rng` as a generator. Each replicate has a stream of its own."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.errors import InputError
from simstudy.generators.calls import arguments_of, as_declared, name_of, summary_of
from simstudy.generators.datasets import DataSet, Listed, as_data_set
from simstudy.generators.guard import FAILED, GENERATOR, Guard
from simstudy.generators.streams import key_of, numbered_streams

BATCH_VALUES = 1 << 21  # enough to share the cost of a fit among data sets of several widths


@dataclass(frozen=True, eq=False)
class FunctionGenerator:
    code: Callable[..., Any]
    values: Mapping[str, Any]  # its settings
    formula: str = ""

    def __post_init__(self) -> None:
        if "rng" not in (argument.name for argument in arguments_of(self.code)):
            raise InputError(
                f"The model {name_of(self.code)} needs an argument `rng` to draw from, as in "
                f"def {name_of(self.code)}(rng, n)."
            )

    @cached_property
    def key(self) -> str:
        return key_of([name_of(self.code), self.values])

    @property
    def summary(self) -> str:
        return summary_of(self.code)

    def block_size(self, n: int) -> int:
        return 1

    def batches(
        self, seed: int, n: int, replicates: range, most: int, guard: Guard
    ) -> Iterator[Listed]:
        streams, name = numbered_streams("data", seed, self.key, n), name_of(self.code)
        settings = self._settings(n)
        mutable = [key for key, v in settings.items() if isinstance(v, list | dict | np.ndarray)]

        def draw(replicate: int) -> DataSet:
            # A function that shuffles a setting in place must not change the next replicate.
            own = (
                settings | {k: copy.deepcopy(settings[k]) for k in mutable} if mutable else settings
            )
            return as_data_set(self.code(rng=streams(replicate), **own), name)

        while replicates:
            drawn, values, count = [], 0, 0
            with guard.loudly():
                for replicate in replicates[:most]:
                    count += 1
                    if (data := guard.call(GENERATOR, replicate, draw, replicate)) is not FAILED:
                        drawn.append((replicate, data))
                        if (values := values + data.size) > BATCH_VALUES:
                            break
            replicates = replicates[count:]
            yield Listed(drawn)

    def _settings(self, n: int) -> dict[str, Any]:
        takes_n = any(argument.name == "n" for argument in arguments_of(self.code))
        return as_declared(self.code, self.values) | ({"n": n} if takes_n else {})
