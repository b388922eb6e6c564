"""The provider for a model and a kind of data. It is found once in each process."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from weakref import finalize

from simstudy.arrays import Named, shape_of
from simstudy.compiler.compilation import Compilation, compile_density, compile_step
from simstudy.compiler.kernel import Kernel
from simstudy.compiler.plan import layout_of
from simstudy.likelihood.providers.compiled import Compiled
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.formulas import Formulas, has_hessian
from simstudy.models.base import Known, Model, Values
from simstudy.numerics.space import Space

T = TypeVar("T")

# By a model's identity, as it need not be hashable, and beside it, as machine code can't travel.
_compiled: dict[int, dict[Any, Any]] = {}


def provider_for(model: Model, space: Space, data: Named) -> Differences:
    """A model's own formulas as far as they go; then its compiled `logpdf`; then differences."""
    program = None if has_hessian(model) else compilation_for(model, space, data).program
    rest = Compiled(model, space, program) if program else Differences(model, space)
    return Formulas(model, space, rest) if model.offers("score") or has_hessian(model) else rest


def compilation_for(model: Model, space: Space, data: Named) -> Compilation:
    """The outcome depends on the kinds of array in `data`, and never on their values."""
    once = partial(_once, model, space, data, compile_density, (model.logpdf, model.sample))
    return once(shape_of(data)[1]) if (found := once()).sees_n else found


def em_kernel_for(model: Model, space: Space, data: Named) -> Kernel | None:
    def step(data: Named, theta: Named, known: Known) -> Values:
        return model.m_step(data, model.e_step(data, theta), known)

    return _once(model, space, data, compile_step, (step,), shape_of(data)[1])


def _once(
    model: Model, space: Space, data: Named, compile_: Callable[..., T], formulas: Any, *rest: int
) -> T:
    if id(model) not in _compiled:
        _compiled[id(model)] = {}
        finalize(model, _compiled.pop, id(model), None)
    known, layout = _compiled[id(model)], layout_of(data)
    key = (compile_, layout, rest, *space.lengths.values(), *space.known)
    if key not in known:
        known[key] = compile_(*formulas, layout, space, *rest)
    found: T = known[key]
    return found
