"""A family whose parameters follow linear predictors, on the prepared data of a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.special import expit, logit

from simstudy.arrays import Array, Named, shape_of
from simstudy.formulas.aliasing import orthogonalised
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.prepared import (
    array_name,
    columns_of,
    design_matrix,
    gram_matrix,
    offset_name,
)
from simstudy.formulas.reading import MAIN, coefficient
from simstudy.models.base import Known, Size, Values
from simstudy.models.composed.families import Family, Ordinal
from simstudy.models.composed.wrappers import Censored, Wrapper, responses
from simstudy.native.loops import compiled
from simstudy.numerics.domains import Interval, Real
from simstudy.numerics.linalg import dot, inverse, product

FAR = (700, 1e100)  # predictors that stand for infinity: through a link, and without one
SMALL = 25  # rows for each parameter, below which second modes occur


@dataclass(frozen=True)
class Predicted(Wrapper):
    """A parameter on a half-line is predicted through a log link, and on an interval a logit."""

    # By the parameter that they predict, which is MAIN for the family's first.
    coefficients: Mapping[str, Sequence[str]]
    offsets: Sequence[str] = ()  # the predictors that have one
    ill_conditioned: bool = False

    @property
    def parameters(self) -> Mapping[str, Interval]:
        domains: dict[str, Interval] = {}
        for key, name in self._names.items():
            if key in self.coefficients:
                domains |= dict.fromkeys(self.coefficients[key], Real(0))
            else:
                domains[name] = self.inner.parameters[name]
        return domains

    @property
    def design(self) -> Sequence[str]:  # type: ignore[override]
        terms = [array_name(name) for own in self.coefficients.values() for name in own]
        constant = [array_name(INTERCEPT)] if self.cuts else []
        return (*constant, *terms, *map(offset_name, self.offsets), *self.inner.design)

    @property
    def cuts(self) -> Sequence[str]:
        """The family's parameters that take the place of an intercept."""
        return self.family.cuts if isinstance(self.family, Ordinal) else ()

    def guaranteed(self, quality: Any) -> bool:
        if quality != "unimodal":
            return super().guaranteed(quality)
        is_plain = type(self) is Predicted and len(self.coefficients) == 1
        return is_plain and isinstance(self.family, Family) and self.family.has_one_mode

    @property
    def _names(self) -> dict[str, str]:
        first, *others = self.inner.parameters
        return {MAIN: first} | {name: name for name in others}

    def predictor(self, data: Named, theta: Named, key: str = MAIN) -> Any:
        arrays, values = vars(data), vars(theta)
        intercept, names = coefficient(key, INTERCEPT), self.coefficients[key]
        slopes = [name for name in names if name != intercept]
        if slopes and all(isinstance(values[name], float) for name in names):  # as in a draw
            factors = np.array([values[name] for name in slopes])
            terms = [eta := np.empty(shape_of(data))]
            _combine(
                columns_of(data, slopes),
                factors,
                values[intercept] if intercept in names else 0.0,
                eta,
            )
        else:
            terms = [
                values[name] if name == intercept else values[name] * arrays[array_name(name)]
                for name in names
            ]
        terms += [arrays[offset_name(key)]] if key in self.offsets else []
        return reduce(add, terms) if terms else np.zeros(shape_of(data))

    def linked(self, data: Named, theta: Named, eta: Any = None) -> Named:
        """The family's parameters at each observation; the first from `eta`, if that is given."""
        values = {}
        for key, name in self._names.items():
            if key not in self.coefficients:
                values[name] = vars(theta)[name]
                continue
            predictor = eta if key == MAIN and eta is not None else self.predictor(data, theta, key)
            values[name] = from_predictor(self.inner.parameters[name], predictor)
        return Named(**values)

    def logpdf(self, data: Named, theta: Named) -> Array:
        return self.inner.logpdf(data, self.linked(data, theta))

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        return responses(self.inner, rng, self.linked(design, theta), design)

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Values:
        """At made-up covariates, which serve to probe the density."""
        design = {name: np.ones(size) for name in self.design}
        for key, names in self.coefficients.items():
            slopes = (name for name in names if name != coefficient(key, INTERCEPT))
            design |= {array_name(name): rng.standard_normal(size) for name in slopes}
        drawn = self.sample_given(rng, theta, Named(**design))
        seen = {"event": np.ones(size, int)} if Censored in self.classes() else {}
        return {"y": drawn["y"], **seen, **drawn, **design}

    def offers(self, method: str) -> bool:
        return isinstance(self.family, Family) if method == "starts" else super().offers(method)

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """Least squares on the family's guess at each predictor."""
        family = self.family
        assert isinstance(family, Family)
        start, spread = self._least_squares(data, MAIN, family.rough(data), known)
        for name, guess in family.others(data, np.where(spread > 0, spread, 1)).items():
            if name in self.coefficients:
                guess = np.broadcast_to(guess, spread.shape)
                guess = to_predictor(family.parameters[name], guess)
                start |= self._least_squares(data, name, guess, known)[0]
            else:
                start[name] = guess
        if self.cuts:  # the least squares had an intercept
            start |= {cut: start[cut] - start.get(INTERCEPT, 0) for cut in self.cuts}
        if shape_of(data)[1] >= SMALL * len(start):
            return [start]
        free = start.keys() - known.keys()
        return [start, *({**start, **own} for own in family.scattered if own.keys() <= free)]

    def _least_squares(
        self, data: Named, key: str, guess: Array, known: Known
    ) -> tuple[dict[str, Any], Array]:
        """The coefficients, and the SD of the residuals."""
        free, rest = self._free(key, known), guess
        held = {name: known[name] for name in self.coefficients[key] if name in known}
        if key in self.offsets:
            rest = rest - vars(data)[offset_name(key)]
        for name, value in held.items():
            rest = rest - value * vars(data)[array_name(name)]
        intercept, shift = coefficient(key, INTERCEPT), np.zeros((len(rest), 1))
        if intercept in free:  # or the residuals of a response far from 0 would be lost
            rest = rest - (shift := rest.mean(axis=1, keepdims=True))
        if not free or (intercept in free and rest.shape[1] == 1):
            start, squares = dict.fromkeys(free, shift * 0), (rest * rest).mean(axis=1)
        else:
            sums = gram_matrix(data, free, np.broadcast_to(rest, shape_of(data)))
            slopes = dot(inverse(sums[:, :-1, :-1])[0], sums[:, None, -1, :-1])
            squares = (sums[:, -1, -1] - dot(slopes, sums[:, -1, :-1])) / shape_of(data)[1]
            start = dict(zip(free, slopes.T[:, :, None], strict=True))
        start |= {intercept: start[intercept] + shift} if intercept in free else {}
        return start, np.sqrt(np.maximum(squares, 0))[:, None]

    def _free(self, key: str, known: Known) -> list[str]:
        """With an intercept for the cuts, if they can move together."""
        shifts = key == MAIN and self.cuts and not set(self.cuts) & set(known)
        free = [name for name in self.coefficients[key] if name not in known]
        return [INTERCEPT, *free] if shifts else free

    def conditioned(self, data: Named, known: Known) -> tuple[Named, Array | None]:
        if not self.ill_conditioned:
            return data, None
        names = [name for name in self.parameters if name not in known]
        arrays = dict(vars(data))
        outward = np.tile(np.eye(len(names)), (shape_of(data)[0], 1, 1))
        for key in self.coefficients:
            free = self._free(key, known)
            columns, combination = orthogonalised(design_matrix(data, free))
            for j, name in enumerate(free):
                arrays[array_name(name)] = np.ascontiguousarray(columns[:, j])
                for i, earlier in enumerate(free[:j]):
                    rows = [earlier] if earlier in names else self.cuts
                    change = combination[:, j, i, None] * (1 if earlier in names else -1)
                    outward[:, [names.index(row) for row in rows], names.index(name)] = change
        return Named(**arrays), outward

    def demands(self, data: Named, theta: Named, known: Known) -> Array | None:
        """A predictor may run off only to where it makes its observation certain."""
        names = [name for name in self.parameters if name not in known]
        free = [name for name in self.coefficients[MAIN] if name not in known]
        up, down = self.certainties(data, theta)
        if self.cuts:
            sides = [1.0 * ~down, -1.0 * ~up]
        else:
            if not (up.any() or down.any()):
                return None
            sides = [np.where(down, up - 1.0, 1), -1.0 * ~(up | down)]
        design = design_matrix(data, free)
        if not self.cuts and (held := design * sides[1][:, None]).any():
            # The observations that allow no move at all usually pin every coefficient.
            design[inverse(product(held, held.mT))[1] > 1e-9] = 0
        demands = np.zeros((len(design), len(names), len(sides), design.shape[2]))
        demands[:, [names.index(name) for name in free]] = (
            design[:, :, None] * np.stack(sides, 1)[:, None]
        )
        for j, cut in enumerate(self.cuts):
            if cut in names:
                demands[:, names.index(cut)] = np.stack([-1.0 * (data.y == j + 1), data.y == j], 1)
        return demands[:, :, : 1 + sides[1].any()].reshape(len(design), len(names), -1)

    def certainties(self, data: Named, theta: Named) -> tuple[Array, Array]:
        """(R, n) each: whose chance tends to 1 as the predictor goes up, and as it goes down."""
        if self.cuts:
            return data.y >= len(self.cuts), data.y <= 0
        return self._is_certain(data, theta, 1), self._is_certain(data, theta, -1)

    def _is_certain(self, data: Named, theta: Named, sign: int) -> Array:
        ends = (np.full(shape_of(data), sign * far) for far in FAR)
        terms = [self.inner.logpdf(data, self.linked(data, theta, eta)) for eta in ends]
        return np.asarray(np.logical_or(*(np.abs(own) < 1e-12 for own in terms)))


@compiled
def _combine(columns: tuple[Array, ...], slopes: Array, intercept: float, eta: Array) -> None:
    for r in range(len(eta)):
        eta[r] = intercept
        for j in range(len(columns)):
            eta[r] += slopes[j] * columns[j][r]


def from_predictor(domain: Interval, eta: Any) -> Any:
    if np.isfinite(domain.low) and np.isfinite(domain.high):
        return domain.low + (domain.high - domain.low) * expit(eta)
    if np.isfinite(domain.low):
        return domain.low + np.exp(eta) if domain.low else np.exp(eta)
    return domain.high - np.exp(eta) if np.isfinite(domain.high) else eta


def to_predictor(domain: Interval, value: Any) -> Any:
    if np.isfinite(domain.low) and np.isfinite(domain.high):
        return logit((value - domain.low) / (domain.high - domain.low))
    if np.isfinite(domain.low):
        return np.log(value - domain.low)
    return np.log(domain.high - value) if np.isfinite(domain.high) else value
