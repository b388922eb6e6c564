"""Running a formula once, on traced arrays, to get the graph of one observation's term."""

import traceback
import warnings
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import numpy as np
import scipy

from simstudy.arrays import Array, Named
from simstudy.compiler import guards
from simstudy.compiler.detours import Detours
from simstudy.compiler.graph import (
    ELSEWHERE,
    Node,
    Untraceable,
    datum,
    make,
    ordered,
    parameter,
    total,
)
from simstudy.compiler.plan import Layout
from simstudy.compiler.traced import FOLLOWED, SIZE, Shape, Traced, traced
from simstudy.numerics.domains import Simplex
from simstudy.numerics.space import Space

MOST_ATTEMPTS = 10  # each with more detours; a formula may make new objects to lay them in
MOST_ENTRIES = 1000  # of one observation
LIBRARIES = [Path(file).parent for file in (__file__, np.__file__, scipy.__file__)]

T = TypeVar("T")
_tracing = RLock()


def trace(formula: Callable[[Named, Named], T], layout: Layout, space: Space) -> tuple[T, bool]:
    """What the formula makes of traced data and parameters, numbered as in `space.all_names`.

    Also gives whether it may have seen n. `Untraceable` names the line at fault.
    """
    if sum(prod(axes) for _, _, axes in layout) > MOST_ENTRIES:
        raise Untraceable(f"an observation has more than {MOST_ENTRIES} entries")
    with _tracing, Detours() as detours, np.errstate(all="ignore"):
        attempts = 0
        while True:
            Shape.reads, attempts = 0, attempts + 1
            try:
                with warnings.catch_warnings(action="ignore"):
                    return formula(_traced_data(layout), _traced_parameters(space)), Shape.reads > 0
            except (Exception, Untraceable) as error:
                frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
                scopes = [
                    f.f_globals for f in frames if f.f_globals.get("__package__") != __package__
                ]
                own = [frame for frame in frames if not is_library(frame.f_code.co_filename)]
                if attempts == MOST_ATTEMPTS or not (detours.widen(scopes) or detours.enter(own)):
                    raise Untraceable(_explained(error)) from None


def followed_term(result: Any) -> Node:
    """From (R, n) terms."""
    terms = traced(result)
    if terms.nodes.shape != SIZE or terms.mask is not None:
        raise Untraceable("it gives no term for each observation")
    node: Node = terms.nodes[FOLLOWED]
    if any(part.op in ("elsewhere", "part", "total") for part in ordered([node])):
        raise Untraceable("it combines several observations")
    return node


def followed_values(values: Mapping[str, Any], space: Space) -> list[Node]:
    """From values for each data set, as `Space.flatten` takes them."""
    nodes = []
    for key, names in space.elements.items():
        if free := [place for place, name in enumerate(names) if name not in space.known]:
            nodes += list(
                traced(values[key]).nodes.reshape(-1, space.lengths.get(key, 1))[-1, free]
            )
    if any(node.has_data or node is ELSEWHERE for node in nodes):
        raise Untraceable("it gives no value for each data set")
    return nodes


def _traced_data(layout: Layout) -> Named:
    arrays = {}
    for name, dtype, axes in layout:
        nodes: Array = np.full((*SIZE, prod(axes)), ELSEWHERE)
        nodes[FOLLOWED] = [datum(name, place) for place in range(prod(axes))]
        arrays[name] = Traced(nodes.reshape(*SIZE, *axes), dtype)
    return Named(**arrays)


def _column(entries: list[Node]) -> Traced:
    """(R, 1, k): values that a data set's observations share."""
    nodes: Array = np.full((SIZE[0], 1, len(entries)), ELSEWHERE)
    nodes[FOLLOWED[0], 0] = entries
    return Traced(nodes)


def _traced_parameters(space: Space) -> Named:
    values = {}
    guards.domains.clear()
    for key, names in space.elements.items():
        entries = [parameter(space.all_names.index(name)) for name in names]
        if isinstance(space.domains[key], Simplex):
            entries.append(make("nonnegative", 1 - total(entries)))
        guards.domains |= dict.fromkeys(entries, space.domains[key])
        values[key] = _column(entries) if key in space.lengths else _column(entries)[..., 0]
    return Named(**values)


def is_library(file: str) -> bool:
    return file.endswith(".pyx") or any(Path(file).is_relative_to(library) for library in LIBRARIES)


def _explained(error: BaseException) -> str:
    reason = str(error)
    if not isinstance(error, Untraceable):
        reason = f"something there works only on plain arrays ({type(error).__name__}: {error})"
    for frame in traceback.extract_tb(error.__traceback__)[::-1]:
        if not is_library(frame.filename):
            text = f" (`{frame.line}`)" if frame.line else ""
            return f"at {Path(frame.filename).name}, line {frame.lineno}{text}, {reason}"
    return reason
