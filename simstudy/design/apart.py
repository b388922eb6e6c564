"""Work round a study, such as checks and probes, that may call users' samplers and estimators."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

from simstudy.engine.machines import Machines
from simstudy.engine.pools import each_apart, once_apart
from simstudy.engine.worker import one_thread
from simstudy.provenance.ledger import Recipe
from simstudy.provenance.recording import Trace, recording
from simstudy.provenance.surroundings import Surroundings
from simstudy.spec.compose import Config

T = TypeVar("T")


def machines_of(config: Config) -> Machines:
    return Machines(**{each.name: config.keys[each.name] for each in fields(Machines)})


def run_apart(
    config: Config, name: str, work: Callable[[], T], code: Iterable[Any], shows: bool = False
) -> T:
    """In a sandbox, if any of the `code` that it calls is a user's. Its files are noted.

    With `shows`, what it prints there is shown.
    """
    ledger = config.code.ledger
    isolate = config.keys["isolate"] and any(map(ledger.code_of, code))
    recorded = partial(_recorded, work, ledger.surroundings())
    (result, trace), printed = once_apart(name, recorded, Machines(isolate=isolate))
    print(printed if shows else "", end="", file=sys.stderr)
    ledger.note(trace)
    return result


def run_side_by_side(
    config: Config,
    name: str,
    works: Iterable[Callable[[], T]],
    code: Iterable[Any],
    recipe: Recipe | None,
) -> list[T]:
    """As `run_apart` for each, on all of this machine's cores that the study may use."""
    ledger = config.code.ledger
    recorded = [partial(_recorded, work, ledger.surroundings()) for work in works]
    found = each_apart(name, recorded, machines_of(config), any(map(ledger.code_of, code)))
    for _, trace in found:
        ledger.note(trace, recipe)
    return [result for result, _ in found]


def _recorded(work: Callable[[], T], surroundings: Surroundings | None) -> tuple[T, Trace]:
    with one_thread(), recording(surroundings) as trace:
        return work(), trace
