"""What a probe is: a function of a scenario that yields rows.

Its arguments are filled by name: those in `SUPPLIED`, and its own options. One that takes `n` is
called for each sample size. A row is a mapping with `quantity` and `value`, perhaps `mcse` and
`theory`, and any keys. Arrays in it broadcast to several rows. A value without an MCSE is exact.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

Row = Mapping[str, Any]
Rows = Iterator[Row]
Need = Callable[..., str | None]  # takes arguments as a probe does, and says why it can't run
Function = TypeVar("Function", bound=Callable[..., Iterable[Row]])

SUPPLIED = ("scenario", "assumed", "rng", "n", "sizes", "replicates", "level")


@dataclass(frozen=True)
class Declaration:
    gives: Sequence[str]
    keys: Mapping[str, Sequence[str]]  # with the values of each, if they are a few fixed names
    needs: Sequence[Need]


def probe(
    gives: Sequence[str],
    keys: Sequence[str] = (),
    needs: Sequence[Need] = (),
    **named_keys: Sequence[str],
) -> Callable[[Function], Function]:
    """Declare a probe's quantities, keys and needs, so that mistakes are found before any work."""

    def declared(function: Function) -> Function:
        vars(function)["declaration"] = Declaration(
            gives, dict.fromkeys(keys, ()) | named_keys, needs
        )
        return function

    return declared


def row(quantity: str, value: Any, /, **rest: Any) -> Row:
    return {"quantity": quantity, "value": value, **rest}


def call_by_name(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    wanted = inspect.signature(function).parameters
    return function(**{name: value for name, value in arguments.items() if name in wanted})
