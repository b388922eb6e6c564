"""Fitted mixed models, with their estimates and covariances on the scale that is reported.

The estimates are the coefficients, then those of `sigma` and of the effects' SDs and correlations
that aren't known; or with known errors the coefficients and `tau2`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import log, pi
from typing import Any, Self

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.basis import basis_of
from simstudy.mixed.criterion import Weighed, fusable
from simstudy.mixed.descent import MOST_ITERATIONS, Bottoms, Surface
from simstudy.mixed.fusing import ByCluster, over_clusters
from simstudy.mixed.held import held_minimum
from simstudy.mixed.reduction import Design, Reduced
from simstudy.mixed.scores import Values, cluster_scores
from simstudy.mixed.search import coordinates, minimum, surface_of
from simstudy.mixed.small import symmetric_eigen, symmetric_root, times
from simstudy.numerics.linalg import across, diagonal, inverse
from simstudy.records import Status

WORST_INFLATION = 1e9  # of a variance's own variance, past which the data don't tell it
CANCELLED = 1e-13  # of y's squares within clusters: with less left, σ is only rounding
ZERO = 1e-6  # an eigenvalue of Λ, where the standard error of its square is about 1/√G


@dataclass(frozen=True, eq=False)
class MixedFit:
    design: Design
    restricted: bool
    factor: Array  # (R, q, q) Λ, symmetric
    is_interior: Array  # (R, blocks): whether each block of Δ has full rank, or is known
    ended: Array  # (R,) the status of the search
    iterations: Array | None = None
    estimates_effects: bool = True  # false if Δ was given
    moment_se: Array | None = None  # (R,) of Δ, if that is no maximum
    given_precision: Array | None = None  # (R,) if it is neither known nor the best for this Δ
    bottom: tuple[Surface, Array] | None = None  # where it lies, if SDs or correlations are known

    @classmethod
    def maximum(cls, design: Design, restricted: bool) -> Self:
        surface = surface_of(design.reduced, design.effects, restricted, design.precision)
        found = minimum(surface, design.effects)
        rows = np.arange(len(found.point))
        fit = cls.at(design, surface.located(rows, found.point)[0], restricted, found)
        if design.precision is None and not design.held:
            is_exact = ~(fit.weighed.fit.squares > CANCELLED * design.reduced.within[:, -1, -1])
            fit.ended[is_exact] = Status.NO_MAXIMUM
        if not design.held:
            return fit
        surface, found = fit.least(rows, design.reduced, {}, MOST_ITERATIONS)
        factor, precision = surface.located(rows, found.point)
        fit = cls.at(design, symmetric_root(factor), restricted, found)
        return replace(fit, given_precision=precision, bottom=(surface, found.point))

    @classmethod
    def at(
        cls, design: Design, factor: Array, restricted: bool = False, found: Bottoms | None = None
    ) -> Self:
        """At a symmetric Λ. One that a search has `found` is put on a boundary that it nears."""
        effects, factor, is_interior = design.effects, factor.copy(), []
        for block in effects.blocks:
            own = slice(block.start, block.stop)
            values, axes = symmetric_eigen(factor[:, own, own])
            values = np.abs(values)
            values[values <= (ZERO if found else 1e-7 * values[:, -1:])] = 0
            factor[:, own, own] = times(axes * values[:, None], axes.mT)
            is_known = all(name in design.known for name in effects.of_block(block))
            is_interior.append((across(np.minimum, values) > 0) | is_known)
        ended = np.where(np.all(is_interior, axis=0), Status.CONVERGED, Status.BOUNDARY)
        if found:
            ended = np.where(found.status == Status.CONVERGED, ended, found.status)
        iterations = found.iterations if found else None
        return cls(
            design, restricted, factor, np.stack(is_interior, 1), ended.astype(np.int8), iterations
        )

    @classmethod
    def at_values(cls, design: Design, values: Values) -> Self:
        """With these variances as if they were the estimates."""
        fit = cls.at(design, symmetric_root(values.relative_factor(design)))
        return replace(fit, given_precision=np.full(len(fit.factor), values.sigma**-2))

    def as_given(self) -> Self:
        """With a Δ that was no estimate."""
        return replace(self, estimates_effects=False, ended=np.zeros_like(self.ended))

    def least(
        self, rows: Array, reduced: Reduced, values: Mapping[str, Array], most: int = 40
    ) -> tuple[Surface, Bottoms]:
        """The lowest deviance of problems like those of `rows`, with these values known too."""
        design, near = self.design, self.factor[rows]
        values = {k: np.full(len(rows), value) for k, value in design.known.items()} | dict(values)
        if values.keys() <= {"sigma"}:
            precision = values["sigma"] ** -2.0 if values else None
            surface = surface_of(reduced, design.effects, self.restricted, precision)
            return surface, minimum(surface, design.effects, near)
        of_z, like = design.scaling.of_z[rows], (near, self.precision[rows])
        return held_minimum(reduced, self.restricted, design.effects, of_z, values, like, most)

    @property
    def place(self) -> tuple[Surface, Array]:
        """The surface that it is the bottom of, and its coordinates there."""
        design = self.design
        surface = surface_of(design.reduced, design.effects, self.restricted, design.precision)
        return self.bottom or (surface, coordinates(design.effects, self.factor))

    def under(self, restricted: bool) -> "MixedFit":
        """The same data's fit by this criterion."""
        is_same = restricted == self.restricted and self.moment_se is None
        return self if is_same or not self.estimates_effects else self._others[restricted]

    @cached_property
    def _others(self) -> dict[bool, "MixedFit"]:
        criteria = (False, True) if self.moment_se is not None else (not self.restricted,)
        return {each: MixedFit.maximum(self.design, each) for each in criteria}

    @cached_property
    def weighed(self) -> Weighed:
        return Weighed(self.design.reduced, self.factor)

    @cached_property
    def precision(self) -> Array:
        """(R,) 1/σ²"""
        given = self.given_precision if self.design.precision is None else self.design.precision
        return self.weighed.best_precision(self.restricted) if given is None else given

    @cached_property
    def deviance(self) -> Array:
        return self.weighed.deviance(self.restricted, self.precision)

    @property
    def loglik(self) -> Array:
        """The restricted one is that of lme4."""
        constant = self.weighed.df(self.restricted) * log(2 * pi) + self.design.log_variances
        if self.restricted:
            constant = constant - 2 * np.log(diagonal(self.design.scaling.of_x)).sum(axis=1)
        return np.asarray(-(self.deviance + constant) / 2)

    @cached_property
    def status(self) -> Array:
        is_flat = (self.ended <= Status.BOUNDARY) & ~self.is_identified
        return np.where(is_flat, Status.SINGULAR, self.ended).astype(np.int8)

    @cached_property
    def contrasts(self) -> Array:
        """(R, p, k): the coefficients, as linear functions of those of the scaled columns."""
        of_x = self.design.scaling.of_x
        return np.concatenate([of_x.mT, np.zeros((*of_x.shape[:2], 1))], axis=2)

    @cached_property
    def coefficients(self) -> Array:
        point = self.design.scaling.origin - self.weighed.fit.residual[:, :-1]
        return np.asarray((self.design.scaling.of_x * point[:, :, None]).sum(axis=1))

    @cached_property
    def bread(self) -> Array:
        """(R, k, k): the covariance of the scaled columns' coefficients."""
        bread = self.weighed.fit.bread / self.precision[:, None, None]
        # If only V's parts can't be told apart, V itself can still be estimated.
        if not self.is_identified.all():
            bread[~self.is_identified & self._inverted(self._information[0])[1]] = np.nan
        return np.asarray(bread)

    @cached_property
    def directions(self) -> Array:
        """(R, m, q, q): those in which Δ was estimated, each about as well known."""
        stretch = (np.eye(self.factor.shape[1]) + self.factor)[:, None]
        units = self.design.effects.units
        return times(stretch, units, stretch)

    @property
    def variance_covariance(self) -> Array:
        """(R, 1 + m, 1 + m) of log σ² and the steps along the directions, as is expected."""
        return self._variances[0]

    @property
    def is_identified(self) -> Array:
        return self._variances[1]

    @cached_property
    def _information(self) -> tuple[Array, Array]:
        return self.weighed.information(self.directions)

    @cached_property
    def _variances(self) -> tuple[Array, Array]:
        return self._inverted(self._information[self.restricted])

    def _inverted(self, information: Array) -> tuple[Array, Array]:
        """With zeros for what was given; and whether the rest is regular."""
        free = slice(int(self.design.precision is not None), None if self.estimates_effects else 1)
        inverted, own = np.zeros(information.shape), information[:, free, free]
        if self.design.held:
            pinned = basis_of(self._pinned[:, :, free]).vectors
            along = np.eye(own.shape[1]) - times(pinned.mT, pinned)
            along[np.abs(along) < 1e-14] = 0
            own = times(along, own, along) + times(pinned.mT, pinned)
        own, pivot = inverse(own, 1 / WORST_INFLATION)
        inverted[:, free, free] = times(along, own, along) if self.design.held else own
        inflation = across(np.maximum, diagonal(inverted) * diagonal(self._information[0]))
        return inverted, (pivot > 0) & (inflation < WORST_INFLATION)

    @cached_property
    def _pinned(self) -> Array:
        """(R, h, 1 + m): combinations of the steps that the known values leave at 0."""
        effects, held, changes = self.design.effects, self.design.held, self._changes
        pinned = [changes[:, :, a, a] for a, name in enumerate(effects.sds) if name in held]
        for (a, b), name in zip(effects.pairs, effects.correlations, strict=True):
            first, second, both = changes[:, :, a, a], changes[:, :, b, b], changes[:, :, a, b]
            if 0 in (held.get(name), held.get(effects.sds[a]), held.get(effects.sds[b])):
                pinned.append(both)
            elif name in held:
                squares = first * second[:, :1] + second * first[:, :1]
                pinned.append(2 * both * both[:, :1] - held[name] ** 2 * squares)
        return np.stack(pinned, axis=1)

    @cached_property
    def _changes(self) -> Array:
        """(R, 1 + m, q, q): the slopes of the effects' covariance D. The first is D itself."""
        outward = (self.design.scaling.of_z / np.sqrt(self.precision)[:, None, None])[:, None]
        ways = np.concatenate([times(self.factor, self.factor)[:, None], self.directions], axis=1)
        changes = times(outward.mT, ways, outward)
        if self.design.held:  # only then can one SD of several be 0, which rounding has blurred
            unit = (
                np.square(outward[:, 0]).sum(axis=1)
                * (1 + np.square(self.factor).sum((1, 2)))[:, None]
            )
            is_there = diagonal(changes[:, 0]) > 10 * ZERO**2 * unit
            changes[:, 0][~(is_there[:, :, None] & is_there[:, None])] = 0
        return changes

    @property
    def others(self) -> list[str]:
        """The names of the estimates after the coefficients."""
        if self.design.known_errors:
            return ["tau2"] if self.estimates_effects else []
        names = ["sigma", *self.design.effects.parameters]
        return [name for name in names if name not in self.design.known]

    @cached_property
    def spreads(self) -> tuple[Array, Array]:
        """(R, v) estimates after the coefficients, and (R, v, 1 + m) their slopes."""
        design, effects, changes = self.design, self.design.effects, self._changes
        variances, sigma = changes.diagonal(0, 2, 3).mT, 1 / np.sqrt(self.precision)[:, None]
        if design.known_errors:
            kept = slice(None if self.estimates_effects else 0)
            return variances[:, kept, 0], variances[:, kept]
        sds = np.sqrt(variances[:, :, 0])
        growth = variances / (2 * variances[:, :, :1])  # of each log SD
        values, slopes = list(sds.T), list((growth * sds[:, :, None]).swapaxes(0, 1))
        for block, is_interior in zip(effects.blocks, self.is_interior.T, strict=True):
            for a, b in (pair for pair in effects.pairs if pair[0] in block):
                scaled = changes[:, :, a, b] / (sds[:, a] * sds[:, b])[:, None]
                is_whole = ~is_interior & (np.abs(scaled[:, 0]) > 1 - 1e-9)
                values.append(np.where(is_whole, np.sign(scaled[:, 0]), scaled[:, 0].clip(-1, 1)))
                slope = scaled - scaled[:, :1] * (growth[:, a] + growth[:, b])
                slopes.append(np.where(is_whole[:, None], np.nan, slope))
        values, slopes = [sigma[:, 0], *values], [sigma / 2 * np.eye(changes.shape[1])[0], *slopes]
        is_free = [name not in design.known for name in ("sigma", *effects.parameters)]
        return np.stack(values, axis=1)[:, is_free], np.stack(slopes, axis=1)[:, is_free]

    @cached_property
    def estimate(self) -> Array:
        spreads = np.where(self.is_identified[:, None], self.spreads[0], np.nan)
        return np.hstack([self.coefficients, spreads])

    @cached_property
    def covariance(self) -> Array:
        """Of the estimates, by the expected information. It is NaN for one on a boundary."""
        size, slopes = self.contrasts.shape[1], self.spreads[1]
        covariance = np.zeros((*self.estimate.shape, self.estimate.shape[1]))
        covariance[:, :size, :size] = times(self.contrasts, self.bread, self.contrasts.mT)
        own = times(slopes, self.variance_covariance, slopes.mT)
        if self.moment_se is not None:
            own = np.square(self.moment_se[:, None, None] * self.design.scaling.of_z**2)
        covariance[:, size:, size:] = np.where(self.is_identified[:, None, None], own, np.nan)
        return covariance

    @cached_property
    def se(self) -> Array:
        return np.sqrt(diagonal(self.covariance))

    @cached_property
    def _sandwich(self) -> tuple[Array | ByCluster, ...]:
        """The arguments of `_influences`."""
        residual = self.weighed.fit.residual
        by_scores = times(self.spreads[1], self.variance_covariance)
        by_scores[~self.is_identified | (self.moment_se is not None)] = np.nan
        own = ByCluster(self.design.within_products(residual)), ByCluster(self.design.cluster_rows)
        return *own, residual, self.precision, self.directions, self.bread, by_scores

    def influences(self, contrasts: Array | None = None) -> Array:
        """(R, c + v, G): how far each cluster moves the coefficients, or these, and the others."""
        contrasts = self.contrasts if contrasts is None else contrasts
        return _influences(self.weighed, contrasts, *self._sandwich)  # type: ignore[arg-type]

    @cached_property
    def sandwich_se(self) -> Array:
        return np.sqrt(_squares(self.weighed, self.contrasts, *self._sandwich)[0])


def _influences(
    weighed: Weighed,
    contrasts: Array,
    within: ByCluster,
    rows: ByCluster,
    residual: Array,
    precision: Array,
    directions: Array,
    bread: Array,
    by_scores: Array,
) -> Array:
    products, scores = cluster_scores(
        weighed, within.array, rows.array, residual, precision, directions
    )
    is_there = (1.0 * (rows.array > 0))[:, None]
    mean = over_clusters(scores) / over_clusters(is_there)  # not 0 for REML
    own = times(by_scores, scores - mean[:, :, None] * is_there)
    return np.concatenate([times(contrasts, bread, products), own], axis=1)


@fusable
def _squares(weighed: Weighed, *arguments: Any) -> tuple[Array]:
    return (over_clusters(np.square(_influences(weighed, *arguments))),)
