"""Running a formula once, on traced arrays, to get the graph of one observation's term."""

import traceback
import warnings
from collections.abc import Callable
from math import prod
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import scipy

from simstudy.arrays import Array, Named
from simstudy.compiler.detours import Detours
from simstudy.compiler.graph import ELSEWHERE, Node, Untraceable, datum, make, parameter, total
from simstudy.compiler.kernel import Layout
from simstudy.compiler.traced import Traced, traced
from simstudy.numerics.domains import Simplex
from simstudy.numerics.space import Space

# The formula sees a batch of this size, in which only one observation is followed.
SIZE, FOLLOWED = (2, 3), (1, 1)
MOST_ENTRIES = 1000  # of one observation
LIBRARIES = [Path(file).parent for file in (__file__, np.__file__, scipy.__file__)]

_tracing = RLock()


def trace(formula: Callable[[Named, Named], Any], layout: Layout, space: Space) -> Node:
    """Parameters are numbered as in `space.all_names`. `Untraceable` names the line at fault."""
    if sum(prod(axes) for _, _, axes in layout) > MOST_ENTRIES:
        raise Untraceable(f"an observation has more than {MOST_ENTRIES} entries")
    with _tracing, Detours() as detours, np.errstate(all="ignore"):
        while True:
            try:
                with warnings.catch_warnings(action="ignore"):
                    return followed(formula(traced_data(layout), _traced_parameters(space)))
            except (Exception, Untraceable) as error:
                frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
                callers = (
                    f.f_globals for f in frames if f.f_globals.get("__package__") != __package__
                )
                if not detours.widen(callers):
                    raise Untraceable(_explained(error)) from None


def followed(result: Any) -> Node:
    terms = traced(result)
    if terms.nodes.shape != SIZE or terms.mask is not None or terms.nodes[FOLLOWED] is ELSEWHERE:
        raise Untraceable("its terms are not one for each observation, from that one alone")
    node: Node = terms.nodes[FOLLOWED]
    return node


def traced_data(layout: Layout) -> Named:
    arrays = {}
    for name, dtype, axes in layout:
        nodes: Array = np.full((*SIZE, prod(axes)), ELSEWHERE)
        nodes[FOLLOWED] = [datum(name, place) for place in range(prod(axes))]
        arrays[name] = Traced(nodes.reshape(*SIZE, *axes), dtype)
    return Named(**arrays)


def traced_column(entries: list[Node]) -> Traced:
    """(R, 1, k): values that a data set's observations share."""
    nodes: Array = np.full((SIZE[0], 1, len(entries)), ELSEWHERE)
    nodes[FOLLOWED[0], 0] = entries
    return Traced(nodes)


def _traced_parameters(space: Space) -> Named:
    values = {}
    for key, names in space.elements.items():
        entries = [parameter(space.all_names.index(name)) for name in names]
        if isinstance(space.domains[key], Simplex):
            entries.append(make("nonnegative", 1 - total(entries)))
        values[key] = (
            traced_column(entries) if key in space.lengths else traced_column(entries)[..., 0]
        )
    return Named(**values)


def _explained(error: BaseException) -> str:
    reason = str(error) if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}"
    for frame in traceback.extract_tb(error.__traceback__)[::-1]:
        path = Path(frame.filename)
        if not any(path.is_relative_to(library) for library in LIBRARIES):
            text = f" (`{frame.line}`)" if frame.line else ""
            return f"at {path.name}, line {frame.lineno}{text}, {reason}"
    return reason
