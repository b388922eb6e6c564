"""Data sets whose groups have drawn sizes, laid end to end.

Those with equally many rows take their random numbers together, from the shortest to the longest.
That order is part of the stored format, but the arithmetic needn't keep to it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.formulas.clusters import Clusters
from simstudy.models.composed.covariates import Counting, Covariate
from simstudy.models.composed.families import Family
from simstudy.models.composed.mixed import Mixed
from simstudy.models.composed.predicted import Predicted
from simstudy.models.composed.wrappers import responses
from simstudy.models.regression import Regression

Shape = tuple[int, int]


@dataclass
class _Tape:
    """Stands for a generator in a draw whose random numbers depend on nothing but its size."""

    calls: list[tuple[str, tuple[int, ...], list[Array]]] = field(default_factory=list)
    played: int | None = None  # how many calls; None while they are being noted
    bit_generator = None

    def _call(self, method: str, size: tuple[int, ...]) -> Array:
        if self.played is None:
            self.calls.append((method, size[:-2], []))
            return np.full(size, 0.5)
        self.played += 1
        return np.concatenate(self.calls[self.played - 1][2], axis=-1).reshape(size)

    def __getattr__(self, method: str) -> Any:
        if method not in ("random", "standard_normal", "standard_exponential"):
            raise AttributeError(method)
        return partial(self._call, method)

    @classmethod
    def of(cls, draw: Callable[[Any], Any]) -> "_Tape | None":
        """None if the draw asks for more than a tape has."""
        try:
            draw(tape := cls())
        except (AttributeError, ValueError):  # the second is SciPy's, which wants a true generator
            return None
        tape.played = 0
        return tape

    def record(self, rng: np.random.Generator, count: int) -> None:
        for method, axes, parts in self.calls:
            parts.append(getattr(rng, method)((*axes, count)))


def end_to_end(
    model: Regression, rng: np.random.Generator, theta: Named, sizes: Array
) -> dict[str, Array]:
    """The columns of data sets with groups of these (R, G) sizes, which go by rising totals."""
    assert model.groups is not None
    totals, counts = np.unique(sizes.sum(axis=1), return_counts=True)
    shapes = list(zip(counts.tolist(), totals.tolist(), strict=True))
    labels = np.tile(np.arange(sizes.shape[1]), len(sizes)).repeat(sizes.ravel())
    if tape := _tape_of_responses(model, theta):
        drawn = _at_once(model, rng, theta, sizes, shapes, labels[None], tape)
        return {name: values[0] for name, values in drawn.items()}
    stacks = map(np.reshape, np.split(labels, (counts * totals).cumsum()[:-1]), shapes)
    parts = [model.sample_given(rng, theta, Named(**{model.groups.column: a})) for a in stacks]
    return {name: np.concatenate([part[name] for part in parts], None) for name in parts[0]}


def _tape_of_responses(model: Regression, theta: Named) -> _Tape | None:
    """Also None unless each row's response depends on that row alone."""
    rows = model.predicted.conditional if isinstance(model.predicted, Mixed) else model.predicted
    is_built_in = isinstance(rows.family, Family) and rows.family.guaranteed("regular")
    if model.fitting.reader.pools_rows or not is_built_in:
        return None
    design = Named(**dict.fromkeys(["", *rows.design], np.ones((1, 1))))
    return _Tape.of(lambda tape: rows.sample_given(tape, theta, design))


def _at_once(
    model: Regression,
    rng: np.random.Generator,
    theta: Named,
    sizes: Array,
    shapes: Sequence[Shape],
    labels: Array,
    noise: _Tape,
) -> dict[str, Array]:
    assert model.groups is not None
    predicted: Predicted = model.predicted
    random = [own for own in model.covariates if not isinstance(own.law, Counting)]
    tapes = [_Tape.of(partial(own.draw, size=(1, 1))) for own in random]
    tapes = [tape if tape and tape.calls else None for tape in tapes]  # a cycle starts anew in each
    parts: list[list[dict[str, Array]]] = [[] for _ in random]
    effects, width = [], sizes.shape[1]
    for count, total in shapes:
        for covariate, tape, own in zip(random, tapes, parts, strict=True):
            n = width if covariate.per else total
            tape.record(rng, count * n) if tape else own.append(covariate.draw(rng, (count, n)))
        if isinstance(predicted, Mixed):
            effects.append(rng.standard_normal((len(predicted.effects.names), 1, count * width)))
        noise.record(rng, count * total)

    clusters = Clusters(np.arange(sizes.size).repeat(sizes.ravel())[None], sizes.size)

    def columns_of(covariate: Covariate) -> dict[str, Array]:
        if covariate not in random:
            return dict.fromkeys(
                covariate.columns, labels if covariate.per else clusters.positions()
            )
        if tape := tapes[place := random.index(covariate)]:
            found = covariate.draw(tape, (1, sizes.size) if covariate.per else labels.shape)  # type: ignore[arg-type]
        else:
            own = parts[place]
            found = {name: np.concatenate([p[name] for p in own], None)[None] for name in own[0]}
        return {name: clusters.spread(a) for name, a in found.items()} if covariate.per else found

    columns = {model.groups.column: labels}
    for covariate in model.covariates:
        columns |= columns_of(covariate)
    design = model.fitting.reader.design_arrays(columns, labels.shape)
    if isinstance(predicted, Mixed):
        linked = predicted.given_effects(design, theta, np.concatenate(effects, 2), clusters)
    else:
        linked = predicted.linked(design, theta)
    drawn = dict(responses(predicted.inner, noise, linked, design))  # type: ignore[arg-type]
    return {model.response: drawn.pop("y"), **columns, **drawn}
