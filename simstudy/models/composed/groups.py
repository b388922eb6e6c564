"""Rows that come in groups: how many each has, and the covariates that its rows share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.errors import InputError, unknown_name
from simstudy.formulas.clusters import Clusters, cluster_codes
from simstudy.formulas.effects import Effects
from simstudy.formulas.parsing import Formula, term_key
from simstudy.models.composed.covariates import Counting, Covariate, Cycle, Law, Shape
from simstudy.models.composed.keys import correlations_of, law_of, mapping_of
from simstudy.numerics.domains import Interval, NonNegative
from simstudy.settings import number

SIZES = Interval(1, 200_000, whole=True)
GRID = (np.arange(4096) + 0.5) / 4096


@dataclass(frozen=True)
class Groups:
    """n counts them. Drawn ones are labelled 0, 1, …"""

    column: str
    sizes: Law | None  # None where a design's file has the column

    @property
    def vary(self) -> bool:
        """Whether data sets differ in their number of rows."""
        return not isinstance(self.sizes, Cycle | None)

    def labels(self, rng: np.random.Generator, size: Shape) -> Array:
        """(R, N) for R data sets of n groups, which share one draw of the sizes."""
        if isinstance(self.sizes, Cycle):
            labels = _in_turn(self.sizes, size[1])
        else:
            labels = np.arange(size[1]).repeat(self.drawn_sizes(rng, (1, size[1]))[0])
        return np.broadcast_to(labels, (size[0], len(labels)))

    def drawn_sizes(self, rng: np.random.Generator, size: Shape) -> Array:
        """Rounded, and drawn again where a group would be empty."""
        assert self.sizes is not None
        sizes = np.rint(self.sizes.draw(rng, size))
        while (unfit := ~SIZES.holds(sizes)).any():
            sizes[unfit] = np.rint(self.sizes.draw(rng, (int(unfit.sum()),)))
        return np.asarray(sizes, int)

    def repeated(self, design: Named, n: int) -> dict[str, Array]:
        """A design's groups in the order of their first rows, cut or repeated to n of them."""
        arrays = vars(design)
        _, firsts, codes = np.unique(arrays[self.column], return_index=True, return_inverse=True)
        if n == len(firsts):
            return arrays
        places = np.argsort(np.argsort(firsts))[codes]
        labels = (places + np.arange(0, n, len(firsts))[:, None]).ravel()
        rows = np.flatnonzero(labels < n)
        return {k: a[rows % len(codes)] for k, a in arrays.items()} | {self.column: labels[rows]}

    def drawn(
        self, covariate: Covariate, rng: np.random.Generator, labels: Array
    ) -> dict[str, Array]:
        is_counting = isinstance(covariate.law, Counting)
        if not (covariate.per or is_counting):
            return covariate.draw(rng, labels.shape)
        clusters = Clusters(cluster_codes(labels))
        if is_counting:
            counts = clusters.codes if covariate.per else clusters.positions()
            return dict.fromkeys(covariate.columns, counts)
        own = covariate.draw(rng, (len(labels), clusters.count))
        return {name: clusters.spread(values) for name, values in own.items()}

    def counted(self, covariate: Covariate, given: Mapping[str, Array]) -> Covariate:
        """A `sequence` with the share of the rows that has each of its values."""
        if not isinstance(covariate.law, Counting):
            return covariate
        if self.sizes is None:
            sizes = np.unique(given[self.column], return_counts=True)[1]
        else:
            sizes = np.rint(self.sizes.quantile(GRID))
        reaching = np.bincount(sizes[SIZES.holds(sizes)].astype(int))[:0:-1].cumsum()[::-1]
        return replace(covariate, law=Counting(tuple((reaching / reaching.sum()).tolist())))


@lru_cache(maxsize=2)
def _in_turn(sizes: Cycle, n: int) -> Array:
    return np.arange(n).repeat(np.resize(sizes.values, n).astype(int))


def groups_of(
    given: Any, formula: Formula, covariates: Sequence[Covariate], in_file: Sequence[str]
) -> Groups | None:
    """From `model.groups`, which a design's file can stand in for."""
    example = "{clinic: {size: 10}}"
    entries = mapping_of(given, "model.groups", example)
    named = [
        *entries,
        *(own.column for own in formula.groups),
        *(c.per for c in covariates if c.per),
    ]
    if not named:
        if counting := [c.columns[0] for c in covariates if isinstance(c.law, Counting)]:
            raise InputError(
                f"{counting[0]} is a sequence within each group, so it needs model.groups, such "
                f"as {example}."
            )
        return None
    column, *others = dict.fromkeys(named)
    if others:
        raise InputError(
            f"The model has two grouping factors, {column} and {others[0]}, and takes one. For "
            "nested or crossed groups, write a function as the model and another as the estimator."
        )
    if column in (
        formula.response and formula.response.name,
        *(n for c in covariates for n in c.columns),
    ):
        raise InputError(f"{column} labels the groups, so it can't be drawn as well.")
    if column in in_file:
        if entries.get(column):
            raise InputError(f"The design has the column {column}, so leave out model.groups.")
        return Groups(column, None)
    if in_file:
        raise InputError(unknown_name("column of the design", column, in_file))
    if column not in entries:
        raise InputError(f"Give the sizes of the groups, as in model.groups.{column}.size=10.")
    return Groups(column, _sizes_of(entries[column], f"model.groups.{column}"))


def _sizes_of(entry: Any, key: str) -> Law:
    if isinstance(entry, Mapping) and "name" not in entry:
        if unknown := [name for name in entry if name not in ("size", "sizes")]:
            raise InputError(unknown_name(f"key in {key}", unknown[0], ["size"]))
        if len(entry) != 1:
            raise InputError(f"{key} needs one `size`: a number, a list or a distribution.")
        ((name, entry),) = entry.items()
        key = f"{key}.{name}"
    if not isinstance(entry, Mapping):
        sizes = entry if isinstance(entry, list) and entry else [entry]
        return Cycle(tuple(number(size, SIZES, key) for size in sizes))
    law = law_of(entry, key)
    drawn = np.rint(law.quantile(GRID))
    if (drawn < 1).mean() > 0.9 or drawn[-1] > SIZES.high:
        raise InputError(f"{key} must give sizes from 1 to {SIZES.high:,.0f}.")
    return law


def random_truth(
    given: Any, effects: Effects | None, groups: Groups | None, params: Mapping[str, Any]
) -> dict[str, float]:
    """From `model.random`. A parameter that `params` names has that value instead."""
    entries = mapping_of(given, "model.random", "{clinic: {sd: 0.5}}")
    if not (effects and groups):
        if entries:
            term = f"(1 | {next(iter(entries))})"
            raise InputError(f"model.random needs a term such as {term} in model.formula.")
        return {}
    if unknown := [name for name in entries if name != groups.column]:
        raise InputError(unknown_name("group in model.random", unknown[0], [groups.column]))
    key = f"model.random.{groups.column}"
    entry = mapping_of(entries.get(groups.column), key, "{sd: 0.5}")
    if unknown := [name for name in entry if name not in ("sd", "correlation")]:
        raise InputError(unknown_name(f"key in {key}", unknown[0], ["sd", "correlation"]))
    truth = {name: float(domain.default) for name, domain in effects.parameters.items()}  # type: ignore[arg-type]
    if entry.get("sd") is not None:
        truth |= _sds(entry["sd"], effects, f"{key}.sd")
    if entry.get("correlation") is not None:
        matrix = correlations_of(entry["correlation"], len(effects.names), f"{key}.correlation")
        truth |= zip(effects.correlations, (matrix[pair] for pair in effects.pairs), strict=True)
        if not effects.pairs and entry["correlation"] != 0:
            raise InputError(
                f"{key}.correlation needs a term such as (1 + time | {groups.column})."
            )
    for name, domain in effects.parameters.items():
        truth[name] = number(params.get(name, float(truth[name])), domain, f"model.{name}")
    if np.linalg.eigvalsh(effects.correlation(truth))[0] < -1e-12:
        raise InputError(f"No {len(effects.names)} effects can have these correlations ({key}).")
    return truth


def _sds(given: Any, effects: Effects, key: str) -> dict[str, float]:
    names = {term_key(name): f"sd_{name}" for name in effects.names}
    if isinstance(given, Mapping):
        if unknown := [name for name in given if term_key(name) not in names]:
            raise InputError(unknown_name(f"effect in {key}", unknown[0], effects.names))
        return {
            names[term_key(k)]: number(v, NonNegative(), f"{key}.{k}") for k, v in given.items()
        }
    sds = given if isinstance(given, list) else [given]
    if len(sds) != len(names):
        raise InputError(f"{key} needs one value for each of: {', '.join(effects.names)}.")
    return {name: number(sd, NonNegative(), key) for name, sd in zip(effects.sds, sds, strict=True)}
