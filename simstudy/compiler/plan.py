"""What a kernel computes, and from which arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, prod

from simstudy.arrays import Named, shape_of
from simstudy.compiler.graph import Node, ordered
from simstudy.compiler.lowering import NATIVE

WIDTH = 8  # observations at a time
CHEAP = {*NATIVE, "held", "predictor", "quotient", "sign", "maximum", "minimum", "total"}
COSTLY, LONG = 15, 3000  # instructions: of any other operation, and for a second of compiling
LITERAL = (0, 1, -1, 2, 0.5)

Layout = tuple[tuple[str, str, tuple[int, ...]], ...]  # each array's name, dtype and further axes


def layout_of(data: Named) -> Layout:
    """The arrays that have numbers for each observation, as a kernel reads them."""
    size = shape_of(data)
    return tuple(
        (name, "d" if array.dtype.kind == "f" else array.dtype.char, array.shape[2:])
        for name, array in vars(data).items()
        if array.dtype.kind in "biuf" and array.shape[:2] == size
    )


def is_cheap(node: Node) -> bool:
    return node.op in CHEAP or not node.args


def effort_of(nodes: Iterable[Node]) -> int:
    """About how many instructions they take."""
    return sum(1 if is_cheap(node) else COSTLY for node in nodes)


@dataclass(frozen=True, eq=False)
class Plan:
    outputs: Sequence[Node]
    layout: Layout
    summed: bool  # if so, each output is one number for a data set, and free of single observations
    careful: bool = False  # whether zero times infinity is zero
    seldom: bool = False  # run once for a fit at most, and not in each step of a search

    @cached_property
    def effort(self) -> int:
        return effort_of(self.nodes)

    @property
    def is_long(self) -> bool:
        return self.effort > LONG

    @property
    def is_hasty(self) -> bool:
        return self.is_long and (self.seldom or self.careful)

    @cached_property
    def nodes(self) -> list[Node]:
        return ordered(self.outputs)

    @cached_property
    def settings(self) -> dict[Node, range]:
        """Constants that are passed in, so that a sweep over a model's settings compiles once.

        Each comes with its places among them.
        """
        places, count = {}, 0
        for node in self.nodes:
            is_plain = node.op == "constant" and isfinite(node.detail)
            if node.op == "entries" or (is_plain and node.detail not in LITERAL):
                places[node] = range(count, count := count + max(node.span, 1))
        return places

    @cached_property
    def arrays(self) -> Mapping[str, tuple[str, int]]:
        """The dtype of each array in use, and its number of entries for an observation."""
        used = {node.detail[0] for node in self.nodes if node.op == "datum"}
        return {name: (dtype, prod(axes)) for name, dtype, axes in self.layout if name in used}

    @property
    def content(self) -> str:
        places = {node: j for j, node in enumerate(self.nodes)}
        steps = [
            node.span
            if node in self.settings
            else (node.op, node.detail, [places[a] for a in node.args])
            for node in self.nodes
        ]
        outputs = [places[node] for node in self.outputs]
        return repr((steps, outputs, self.arrays, self.summed, self.careful, self.is_hasty))
