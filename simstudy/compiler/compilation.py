"""From a log density to its checked program, or to the reason why it has none."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.agreement import Sampler, at_defaults, check_agreement, trial_points
from simstudy.compiler.branches import located, near_seam, on_tie, seamed_at_zero
from simstudy.compiler.graph import Untraceable, parameter
from simstudy.compiler.kernel import Kernel
from simstudy.compiler.logarithms import with_logarithms_apart
from simstudy.compiler.plan import Layout, Plan
from simstudy.compiler.program import Program
from simstudy.compiler.series import with_chains_merged
from simstudy.compiler.tails import with_tails_kept
from simstudy.compiler.traced import traced
from simstudy.compiler.tracing import followed_term, followed_values, trace
from simstudy.compiler.units import Units, units_of
from simstudy.compiler.waves import Wave, waves
from simstudy.native.linking import CAN_COMPILE
from simstudy.numerics.space import Space

_program = lru_cache(maxsize=256)(Program)  # a worker gets a new copy of the model with each task


@dataclass(frozen=True)
class Compilation:
    program: Program | None = None
    obstacle: str = ""  # why there is no program
    sees_n: bool = False  # if so, it holds only for an n at which it was checked
    located: Mapping[str, tuple[str, int]] = field(default_factory=dict)  # by name; see `located`
    waves: Mapping[str, Wave] = field(default_factory=dict)  # by name too
    seamed: tuple[str, ...] = ()  # the parameters of which the formula treats a value apart
    units: Mapping[str, Units] = field(default_factory=dict)  # by array


def compile_density(
    logpdf: Callable[[Named, Named], Any],
    sample: Sampler,
    layout: Layout,
    space: Space,
    n: int | None = None,
) -> Compilation:
    """Give `n` to have it checked at that size too."""
    if not CAN_COMPILE:
        return Compilation(obstacle="llvmlite is not installed")
    try:
        typed, sees_n = trace(lambda data, theta: followed_term(logpdf(data, theta)), layout, space)
        term = with_chains_merged(with_tails_kept(typed))
        whole = Space(space.domains, space.lengths)
        doubts = near_seam(term, whole), on_tie(term, whole)
        positive = tuple(np.flatnonzero(whole.low >= 0).tolist())
        try:  # by all parameters, so that profiles share the kernels
            program = _program(term, layout, tuple(range(whole.size)), *doubts, positive)
        except Untraceable:
            program = _program(term, layout, tuple(space.free.tolist()), *doubts, positive)
        routes = (lambda data, theta: logpdf(data, whole.named(theta))), partial(_each, program)
        usual = partial(at_defaults, sample, whole)
        check_agreement(*routes, [typed], layout, trial_points(whole), usual=usual)
        if sees_n and n:
            check_agreement(*routes, [typed], layout, trial_points(whole, 1 + 200 // n), n, usual)
    except Untraceable as obstacle:
        return Compilation(obstacle=str(obstacle))
    places = {space.all_names[j]: datum for j, datum in located(term).items()}
    seamed = tuple(space.all_names[j] for j in seamed_at_zero(doubts[0]))
    turning, units = waves(term, space.all_names), units_of(program, layout, whole)
    return Compilation(program, "", sees_n, places, turning, seamed, units)


def _each(program: Program, data: Named, theta: Array) -> Array:
    """(R, n): the kernel that sums is given each observation as a data set of its own."""
    count, n = shape_of(data)
    alone = Named(**{k: a.reshape(count * n, 1, *a.shape[2:]) for k, a in vars(data).items()})
    return program.value(alone, np.repeat(theta, n, axis=0)).reshape(count, n)


def compile_step(
    step: Callable[[Named, Named, Mapping[str, Any]], Mapping[str, Any]],
    layout: Layout,
    space: Space,
    n: int,
) -> Kernel | None:
    """A map such as EM's, from data, a point and the known values to a new point, if it traces."""
    if not CAN_COMPILE:
        return None
    whole = Space(space.domains, space.lengths)
    places, points = {name: whole.names.index(name) for name in space.known}, trial_points(whole)
    points[:, list(places.values())] = points[0, list(places.values())]

    def on_nodes(data: Named, theta: Named) -> Any:
        known = {name: traced(parameter(j)) for name, j in places.items()}
        return followed_values(step(data, theta, known), space)

    def on_numbers(data: Named, theta: Array) -> Array:
        known = {name: float(theta[0, j]) for name, j in places.items()}
        return space.flatten(step(data, whole.named(theta), known), len(theta))

    try:
        nodes, sees_n = trace(on_nodes, layout, space)
        kernel = Kernel(Plan(with_logarithms_apart(nodes, ()), layout, summed=True))
        check_agreement(on_numbers, kernel, nodes, layout, points)
        if sees_n:
            check_agreement(on_numbers, kernel, nodes, layout, points[:2], n)
    except Untraceable:
        return None
    return kernel
