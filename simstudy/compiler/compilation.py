"""From a log density to its checked program, or to the reason why it has none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from simstudy.arrays import Named
from simstudy.compiler.agreement import check_agreement
from simstudy.compiler.branches import branching_parameters, near_seam
from simstudy.compiler.graph import Untraceable
from simstudy.compiler.kernel import CAN_COMPILE, Layout
from simstudy.compiler.program import Program
from simstudy.compiler.traced import Shape
from simstudy.compiler.tracing import trace
from simstudy.numerics.space import Space

_program = lru_cache(maxsize=256)(Program)  # a worker gets a new copy of the model with each task


@dataclass(frozen=True)
class Compilation:
    program: Program | None = None
    obstacle: str = ""  # why there is no program
    branching: frozenset[str] = frozenset()  # parameters that may move a kink or a jump
    sees_n: bool = False  # if so, it holds only for an n at which it was checked


def compile_density(
    logpdf: Callable[[Named, Named], Any], layout: Layout, space: Space, n: int | None = None
) -> Compilation:
    """Give `n` to have it checked at that size too."""
    if not CAN_COMPILE:
        return Compilation(obstacle="llvmlite is not installed")
    try:
        reads = Shape.reads
        term = trace(logpdf, layout, space)
        sees_n = Shape.reads > reads
        whole = Space(space.domains, space.lengths)
        seam = near_seam(term, whole)
        try:  # by all parameters, so that profiles share the kernels
            program = _program(term, layout, tuple(range(whole.size)), seam)
        except Untraceable:
            program = _program(term, layout, tuple(space.free.tolist()), seam)
        check_agreement(logpdf, program, layout, whole)
        if sees_n and n:
            check_agreement(logpdf, program, layout, whole, (1 + 200 // n, n))
    except Untraceable as obstacle:
        return Compilation(obstacle=str(obstacle))
    bits = branching_parameters(term, whole)
    branching = frozenset(name for j, name in enumerate(space.all_names) if bits >> j & 1)
    return Compilation(program, "", branching, sees_n)
