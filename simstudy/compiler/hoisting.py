"""Costly functions of the data alone, such as log(y!), taken out of the passes of a search."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from simstudy.arrays import Named
from simstudy.compiler.graph import Node, datum, ordered, substituted
from simstudy.compiler.plan import COSTLY, Plan, is_cheap

MOST_EFFORT = 1200  # a longer plan gains too little to be compiled twice
MOST_HOISTED = 6  # each takes as much memory as the response

kept: WeakKeyDictionary[Named, dict[Any, Any]] = WeakKeyDictionary()  # for `unchanging` data


@contextmanager
def unchanging(data: Named) -> Iterator[None]:
    """Meanwhile kernels may keep what they have computed from these data.

    Hoisting changes no bit. A table of counts rounds in its own way, so whether a data set is
    passed as part of these data, or of a copy, must not depend on the others in its batch.
    """
    is_outermost = data not in kept
    kept.setdefault(data, {})
    try:
        yield
    finally:
        if is_outermost:
            del kept[data]


def hoisted(plan: Plan) -> tuple[Plan, Mapping[str, Node]]:
    """A plan that reads those functions as further arrays, and each of them by its name there."""
    if plan.careful or plan.effort > MOST_EFFORT:
        return plan, {}
    costly: set[Node] = set()
    depth: dict[Node, int] = {}
    for node in plan.nodes:
        depth[node] = 1 + max((depth[arg] for arg in node.args), default=0)
        is_costly = not is_cheap(node) or not costly.isdisjoint(node.args)
        is_costly |= node.op == "where" and depth[node] > COSTLY  # a look-up in a table
        if node.has_data and not node.parameters and is_costly:
            costly.add(node)
    # A product stays, as a sum would otherwise round it once more.
    whole = {n for n in costly if not n.span and n.op not in ("multiply", "quotient", "held")}
    found = (arg for node in ordered(plan.outputs, whole) for arg in node.args if arg in whole)
    names = {f"hoisted {j}": node for j, node in enumerate([*dict.fromkeys(found)][:MOST_HOISTED])}
    outputs = substituted(plan.outputs, {node: datum(name, 0) for name, node in names.items()})
    layout = (*plan.layout, *((name, "d", ()) for name in names))
    return replace(plan, outputs=outputs, layout=layout), names
