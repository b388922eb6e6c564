"""The provider for a model and a kind of data. It is found once in each process."""

from typing import Any
from weakref import finalize

from simstudy.arrays import Named, shape_of
from simstudy.compiler.compilation import Compilation, compile_density
from simstudy.compiler.kernel import layout_of
from simstudy.likelihood.providers.compiled import Compiled
from simstudy.likelihood.providers.differences import Differences
from simstudy.likelihood.providers.formulas import Formulas, has_hessian
from simstudy.models.base import Model
from simstudy.numerics.space import Space

# By a model's identity, as it need not be hashable, and beside it, as machine code can't travel.
_compilations: dict[int, dict[Any, Compilation]] = {}


def provider_for(model: Model, space: Space, data: Named) -> Differences:
    """A model's own formulas as far as they go; then its compiled `logpdf`; then differences."""
    program = None if has_hessian(model) else compilation_for(model, space, data).program
    rest = Compiled(model, space, program) if program else Differences(model, space)
    return Formulas(model, space, rest) if model.offers("score") or has_hessian(model) else rest


def compilation_for(model: Model, space: Space, data: Named) -> Compilation:
    """The outcome depends on the kinds of array in `data`, and never on their values."""
    if id(model) not in _compilations:
        _compilations[id(model)] = {}
        finalize(model, _compilations.pop, id(model), None)
    known, layout = _compilations[id(model)], layout_of(data)
    key: Any = (layout, *space.lengths.values(), *space.known)
    if key not in known:
        known[key] = compile_density(model.logpdf, layout, space)
    if known[key].sees_n and (key := (key, n := shape_of(data)[1])) not in known:
        known[key] = compile_density(model.logpdf, layout, space, n)
    return known[key]
