"""From data sets with named columns to the prepared data of a formula's estimator."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from simstudy.arrays import Array, Named, take
from simstudy.errors import InputError, unknown_name
from simstudy.formulas.aliasing import Aliasing, aliasings
from simstudy.formulas.design import Design, Levels, design_of, distinct, levels_in
from simstudy.formulas.effects import Effects, effects_of
from simstudy.formulas.expressions import Columns
from simstudy.formulas.levels import level_numbers
from simstudy.formulas.parsing import Factor, Formula
from simstudy.formulas.prepared import CLUSTER, array_name, effect_name, offset_name

MAIN = ""  # the key of the main formula, beside those of other parameters
LIMIT = "limit"  # the role of a column that says where each row is censored; it may be infinite


@dataclass(frozen=True)
class Reader:
    """What to take from a data set."""

    formulas: Mapping[str, Formula]  # MAIN first
    roles: Mapping[str, str | float] = field(default_factory=dict)  # a column, or one number
    # Roles that a column of their own name fills, if the data have one and the formulas don't.
    usual_roles: Sequence[str] = ()
    ordinal: bool = False  # if so, y counts the response's levels from 0. So it does for labels
    levels: Levels = field(default_factory=dict)
    held: Collection[str] = ()  # known coefficients, whose columns may depend on the others
    finds_aliases: bool = True  # needless for a fit that finds them on its way

    @property
    def response(self) -> Factor:
        response = self.formulas[MAIN].response
        assert response is not None
        return replace(response, is_categorical=True) if self.ordinal else response

    @property
    def factors(self) -> list[Factor]:
        parts = [
            f for own in self.formulas.values() for f in (own, *(g.formula for g in own.groups))
        ]
        return list(dict.fromkeys(factor for formula in parts for factor in formula.factors))

    @cached_property
    def columns(self) -> list[str]:
        names = [name for formula in self.formulas.values() for name in formula.columns]
        names += [name for name in self.roles.values() if isinstance(name, str)]
        return list(dict.fromkeys(names))

    @property
    def pools_rows(self) -> bool:
        return any(each.pools_rows for own in self.formulas.values() for each in own.expressions)

    @property
    def without_terms(self) -> dict[str, Formula]:
        return {MAIN: replace(self.formulas[MAIN], terms=(), offsets=())}

    @cached_property
    def designs(self) -> dict[str, Design]:
        return {key: design_of(formula, self.levels) for key, formula in self.formulas.items()}

    @cached_property
    def coefficients(self) -> dict[str, list[str]]:
        """For each formula."""
        return {
            key: [coefficient(key, name) for name in design.names]
            for key, design in self.designs.items()
        }

    @property
    def group(self) -> str | None:
        """The column after the | of the random effects."""
        return next((group.column for group in self.formulas[MAIN].groups), None)

    @cached_property
    def effects(self) -> Effects | None:
        groups = self.formulas[MAIN].groups
        names = [(design_of(own.formula, self.levels).names, own.correlated) for own in groups]
        return effects_of(names) if groups else None

    def among(self, names: Sequence[str]) -> Self:
        """For data with these columns. Refuses them if one is lacking."""
        if absent := [name for name in self.columns if name not in names]:
            raise InputError(*(unknown_name("column", name, names) for name in absent))
        usual = {role: role for role in self.usual_roles if role in set(names) - set(self.columns)}
        return replace(self, roles=usual | dict(self.roles), usual_roles=())

    def surveyed(self, samples: Sequence[Columns], declared: Levels) -> Self:
        """With the levels in these data sets, each (1, n). Some columns' levels are `declared`."""
        reader = self.among(list(samples[0]))
        whole = [part for each in samples for _, part in reader.complete(each)]
        if not (whole := [part for part in whole if next(iter(part.values())).size]):
            raise InputError(f"No row has a value in each of: {', '.join(reader.columns)}.")
        return replace(reader, levels=levels_in([self.response, *self.factors], whole, declared))

    def design_arrays(self, columns: Columns, size: tuple[int, ...]) -> Named:
        """The prepared arrays that these columns give, which may lack the response and `event`."""
        arrays, columns = {}, columns or {"": np.broadcast_to(0, size)}
        for role, source in self.roles.items():
            if not isinstance(source, str):
                arrays[role] = np.broadcast_to(source, size)
            elif source in columns:
                arrays[role] = columns[source]
        for key, design in self.designs.items():
            if (offset := design.offset(columns)) is not None:
                arrays[offset_name(key)] = offset
            for name, column in design.columns(columns).items():
                arrays[array_name(coefficient(key, name))] = column
        for group in self.formulas[MAIN].groups:
            arrays[CLUSTER] = columns[group.column]
            for name, column in design_of(group.formula, self.levels).columns(columns).items():
                arrays[effect_name(name)] = column
        return Named(**arrays)

    def prepared(self, columns: Columns) -> Named:
        """Of data that have no missing values and no other levels."""
        y = self.response.value(columns)
        if isinstance(y, dict):
            raise InputError(f"The response {self.response.name} must be one column.")
        if levels := self.levels.get(self.response.name):
            y = np.maximum(level_numbers(self.response, levels, columns)[1], 1) - 1
        return Named(y=y.astype(float, copy=False), **vars(self.design_arrays(columns, y.shape)))

    def stacks(self, data: Named) -> Iterator["Stack"]:
        """A batch, cut into data sets that are alike in all that a `Stack` tells."""
        given = flat_columns(vars(data))
        finite = {name for name in self.columns if _is_finite(given[name])}
        for rows, columns in self.complete(given, finite):
            if not next(iter(columns.values())).size:
                yield Stack(rows, self, Named(), problem="no row is free of missing values")
                continue
            factors = [each for each in (self.response, *self.factors) if each.name in self.levels]
            numbered = (level_numbers(each, self.levels[each.name], columns) for each in factors)
            columns = {**columns, **dict(numbered)}
            for alike, reader in self._by_levels(factors, columns):
                own = columns if len(alike) == len(rows) else vars(take(Named(**columns), alike))
                yield from reader._by_aliasing(rows[alike], own, finite)

    def complete(
        self, columns: Columns, finite: Collection[str] = ()
    ) -> Iterator[tuple[Array, Columns]]:
        """The columns without rows that miss a value or have no weight, by the number left."""
        own = {name: _typed(name, columns[name]) for name in self.columns}
        if len({array.shape for array in own.values()}) > 1:
            lengths = ", ".join(f"{name} has {array.shape[1]}" for name, array in own.items())
            raise InputError(f"The columns of a formula must be equally long, but {lengths}.")
        gaps = [
            is_missing(array)
            for name, array in own.items()
            if not (name in finite or _is_finite(array))
        ]
        if isinstance(weights := self.roles.get("weights"), str):
            gaps.append(own[weights] == 0)
        if not any(gap.any() for gap in gaps):
            yield np.arange(len(own[self.columns[0]])), own
            return
        kept = ~np.logical_or.reduce(gaps)
        counts = kept.sum(axis=1)
        for count in np.unique(counts):
            rows = np.flatnonzero(counts == count)
            yield rows, {k: a[rows][kept[rows]].reshape(len(rows), count) for k, a in own.items()}

    def aliasings(self, data: Named) -> dict[int, Aliasing]:
        """For those prepared data sets in which some formula's columns are not independent."""
        found: dict[int, Aliasing] = {}
        for names in self.coefficients.values():
            for row, own in aliasings(data, [n for n in names if n not in self.held]).items():
                found[row] = found[row] | own if row in found else own
        return found

    def _by_levels(self, factors: list[Factor], columns: Columns) -> Iterator[tuple[Array, Self]]:
        """A level that wasn't foreseen comes last, so that the others keep their meaning."""
        changes: dict[int, dict[str, tuple[Any, ...]]] = defaultdict(dict)
        for factor in factors:
            values, levels = factor.value(columns), self.levels[factor.name]
            _, numbers = level_numbers(factor, levels, columns)
            odd = ~numbers.all(axis=1)
            if is_ordinal := self.ordinal and factor == self.response:
                odd |= ~np.all([(numbers == j + 1).any(axis=1) for j in range(len(levels))], axis=0)
            for row in np.flatnonzero(odd).tolist():
                seen = distinct(values[row])
                own = [*levels, *(level for level in seen if level not in levels)]
                if is_ordinal:
                    own = [level for level in own if level in seen] if own == list(levels) else seen
                changes[row][factor.name] = tuple(own)
        count = len(next(iter(columns.values())))
        for rows, own_levels in _alike(
            count, {r: tuple(c.items()) for r, c in changes.items()}, ()
        ):
            yield rows, replace(self, levels={**self.levels, **dict(own_levels)})

    def _by_aliasing(self, rows: Array, columns: Columns, finite: set[str]) -> Iterator["Stack"]:
        data, checked = self.prepared(columns), {id(columns[name]) for name in finite}
        found: dict[int, Any] = {}
        for name, array in vars(data).items():
            is_doubtful = array.dtype.kind == "f" and name != LIMIT and id(array) not in checked
            if is_doubtful and not _is_finite(array):
                label = self.response.name if name == "y" else name.removeprefix(array_name(""))
                spoilt = np.flatnonzero(~np.isfinite(array).all(axis=1)).tolist()
                found |= dict.fromkeys(spoilt, f"{label} is not a finite number in every row")
        found = (self.aliasings(data) if self.finds_aliases else {}) | found
        for alike, kind in _alike(len(rows), found, Aliasing()):
            own = data if len(alike) == len(rows) else take(data, alike)
            if isinstance(kind, str):
                yield Stack(rows[alike], self, own, problem=kind)
            else:
                dropped = set(map(array_name, kind.dropped))
                kept = {name: array for name, array in vars(own).items() if name not in dropped}
                yield Stack(rows[alike], self, Named(**kept), kind)


@dataclass(frozen=True)
class Stack:
    """Data sets with the same number of complete rows, the same levels and the same aliasing."""

    rows: Array  # their places in the batch
    reader: Reader  # with their levels
    data: Named  # without the columns that were dropped
    aliasing: Aliasing = field(default_factory=Aliasing)
    problem: str = ""  # why they can't be fitted


def coefficient(parameter: str, term: str) -> str:
    return f"{parameter}_{term}" if parameter else term


def flat_columns(arrays: Mapping[str, Any]) -> dict[str, Array]:
    """(R, n) each: an array with columns becomes x0, x1, …, and a single number is repeated."""
    shape = next(np.shape(array)[:2] for array in arrays.values() if np.ndim(array) > 1)
    columns = {}
    for name, array in arrays.items():
        if array.ndim == 1:
            columns[name] = np.broadcast_to(array[:, None], shape)
        elif array.ndim == 2:
            columns[name] = array
        else:
            block = np.moveaxis(array.reshape(*array.shape[:2], -1), -1, 0)
            columns |= {f"{name}{j}": column for j, column in enumerate(block)}
    return columns


def is_missing(values: Array) -> Array:
    return np.asarray(values == "" if values.dtype.kind == "U" else np.isnan(values))


def _is_finite(values: Array) -> bool:
    """Whether all are surely finite numbers. A product is several times quicker than a sum."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "biu"
    return bool(np.isfinite(np.vdot(values, values) if values.flags.c_contiguous else values.sum()))


def _typed(name: str, values: Array) -> Array:
    """Numbers with NaN, or text with "", where a value is missing."""
    if values.dtype.kind in "biufU":
        return values
    if values.dtype.kind not in "OST":
        raise InputError(f"The column '{name}' must hold numbers or labels, not {values.dtype}.")
    cells = (values.astype(str) if values.dtype.kind == "S" else values).ravel().tolist()
    given = [isinstance(cell, str | Real | np.bool_) and cell == cell for cell in cells]
    gap = "" if any(isinstance(cell, str) for cell in cells) else np.nan
    filled = [cell if is_given else gap for cell, is_given in zip(cells, given, strict=True)]
    return np.array(filled, type(gap)).reshape(values.shape)


def _alike(count: int, unusual: Mapping[int, Any], usual: Any) -> Iterator[tuple[Array, Any]]:
    """The rows of each kind."""
    rows_of = defaultdict(list)
    for row in sorted(unusual):
        rows_of[unusual[row]].append(row)
    if len(unusual) < count:
        yield np.delete(np.arange(count), list(unusual)), usual
    for kind, rows in rows_of.items():
        yield np.array(rows), kind
