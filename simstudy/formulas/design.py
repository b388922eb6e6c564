"""A formula with the levels of its factors: the names of its coefficients, and their columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.errors import InputError, unknown_name
from simstudy.formulas.expressions import Columns
from simstudy.formulas.levels import level_numbers
from simstudy.formulas.parsing import INTERCEPT, Factor, Formula

MOST_COEFFICIENTS = 500

# By a factor's name: its levels in order, or under BASIS + name the labels of a spline's columns.
Levels = Mapping[str, Sequence[Any]]
BASIS = "columns of "


@dataclass(frozen=True, eq=False)
class Part:
    """One column of a factor."""

    name: str
    factor: Factor
    label: Any = None  # of a basis
    codes: tuple[tuple[int, float], ...] | None = None  # by level's number, unless the value is 0

    def column(self, values: Any) -> Array:
        if self.codes is None:
            return np.asarray(values if self.label is None else values[self.label])
        if [code for _, code in self.codes] == [1]:
            return np.asarray(values == self.codes[0][0])
        return np.asarray(sum((values == number) * code for number, code in self.codes))


@dataclass(frozen=True)
class Design:
    formula: Formula
    parts: Mapping[str, tuple[float, tuple[Part, ...]]]  # what multiplies to each coefficient's
    levels: Levels

    @property
    def names(self) -> list[str]:
        return list(self.parts)

    def columns(self, data: Columns) -> dict[str, Array]:
        """(R, n) for each coefficient. A plain covariate is its own column, and isn't copied."""
        values = {
            factor.name: level_numbers(factor, self.levels[factor.name], data)[1]
            if factor.name in self.levels
            else factor.value(data)
            for factor in self.formula.factors
        }
        made = {p: p.column(values[p.factor.name]) for _, own in self.parts.values() for p in own}
        ones, columns = _ones(next(iter(data.values())).shape), {}
        for name, (scale, parts) in self.parts.items():
            column = reduce(_times, [made[part] for part in parts] or [ones])
            columns[name] = column if scale == 1 else scale * column
        return columns

    def offset(self, data: Columns) -> Array | None:
        offsets = [offset(data) for offset in self.formula.offsets]
        if any(isinstance(each, dict) or each.dtype.kind == "U" for each in offsets):
            raise InputError("An offset must be one column of numbers.")
        return reduce(np.add, (np.asarray(o, float) for o in offsets)) if offsets else None


@lru_cache(maxsize=64)
def _ones(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(True, shape)


def _times(left: Array, right: Array) -> Array:
    both = left.dtype == right.dtype == bool
    return np.asarray(left & right if both else np.multiply(left, right, dtype=float))


def distinct(values: Array) -> list[Any]:
    """Sorted, as plain values. 2.0 is the level 2."""
    found = np.unique(values).tolist()
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in found]


def levels_in(
    factors: Iterable[Factor], samples: Sequence[Columns], declared: Levels
) -> dict[str, list[Any]]:
    """From some data without missing values, and the columns whose levels are `declared`."""
    found = {}
    for factor in factors:
        values = [factor.value(sample) for sample in samples]
        own = declared.get(factor.value.columns[0]) if factor.value.is_column else None
        if isinstance(values[0], dict):
            found[BASIS + factor.name] = list(values[0])
        elif factor.levels or own:
            found[factor.name] = list(factor.levels or own or ())
        elif factor.is_categorical or values[0].dtype.kind == "U":
            found[factor.name] = distinct(np.concatenate([each.ravel() for each in values]))
    return found


def design_of(formula: Formula, levels: Levels) -> Design:
    keys = [key for factor in formula.factors for key in (factor.name, BASIS + factor.name)]
    return _design(formula, tuple((key, tuple(levels[key])) for key in keys if key in levels))


@lru_cache(maxsize=256)
def _design(formula: Formula, given: tuple[tuple[str, tuple[Any, ...]], ...]) -> Design:
    levels = dict(given)
    for name, own in levels.items():
        if len(own) > MOST_COEFFICIENTS:
            raise InputError(
                f"{name} has {len(own):,} levels, such as {own[0]!r}, and the limit is "
                f"{MOST_COEFFICIENTS}. If it is a number, something else stands among its values."
            )
    parts: dict[str, tuple[float, tuple[Part, ...]]] = {}
    for scale, factors in _codings(formula, levels):
        options = [_parts(factor, levels, reduced) for factor, reduced in factors]
        if len(parts) + prod(map(len, options)) > MOST_COEFFICIENTS:
            raise InputError(f"{formula.text[:80]} has over {MOST_COEFFICIENTS} coefficients.")
        for chosen in product(*options[::-1]):  # the first factor varies fastest, as in R
            name = ":".join(part.name for part in chosen[::-1]) or INTERCEPT
            if name in parts:
                raise InputError(f"Two coefficients are called {name}. Rename the column.")
            parts[name] = scale, chosen[::-1]
    return Design(formula, parts, levels)


def _codings(formula: Formula, levels: Levels) -> list[tuple[float, list[tuple[Factor, bool]]]]:
    """Products of factors, each with whether it drops a level, that span the terms just once."""
    if not any(factor.name in levels for factor in formula.factors):
        return [(t.scale, [(factor, False) for factor in t.factors]) for t in formula.terms]
    from formulaic import Formula as Theirs

    # Formulaic sees stand-ins, so that no text of a user's is evaluated.
    factors = {f"f{number}": factor for number, factor in enumerate(formula.factors)}
    aliases = {factor: alias for alias, factor in factors.items()}
    texts = [":".join(aliases[each] for each in term.factors) or "1" for term in formula.terms]
    data = {
        alias: np.array(["a", "b"], object) if factor.name in levels else np.ones(2)
        for alias, factor in factors.items()
    }
    matrix: Any = Theirs(texts, _ordering="none").get_model_matrix(data, materializer="pandas")
    return [
        (term.scale, [(factors[each.factor.expr], each.reduced) for each in scoped.factors])
        for term, structure in zip(formula.terms, matrix.model_spec.structure, strict=True)
        for scoped in structure.scoped_terms
    ]


def _parts(factor: Factor, levels: Levels, reduced: bool) -> list[Part]:
    if labels := levels.get(BASIS + factor.name):
        return [Part(f"{factor.name}[{label}]", factor, label) for label in labels]
    if factor.name not in levels:
        return [Part(factor.name, factor)]
    from formulaic.transforms.contrasts import ContrastsRegistry

    own, baseline = list(levels[factor.name]), [factor.baseline][: factor.baseline is not None]
    if baseline and baseline[0] not in own:
        raise InputError(unknown_name(f"level in {factor.name}", str(baseline[0]), map(str, own)))
    if reduced and len(own) < 2:
        return []
    contrasts = getattr(ContrastsRegistry, factor.contrasts)(*baseline)
    matrix, form = contrasts.get_coding_matrix(own, reduced), contrasts.get_factor_format
    return [
        Part(
            form(own, reduced).format(name=factor.name, field=field),
            factor,
            codes=tuple((number, code) for number, code in enumerate(codes, 1) if code),
        )
        for field, codes in zip(matrix.columns, np.asarray(matrix).T.tolist(), strict=True)
    ]
