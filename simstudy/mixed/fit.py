"""Fitted mixed models, with their estimates and covariances on the scale that is reported.

The estimates are the coefficients, then `sigma` unless it is known, and the SDs and correlations
of the effects; or with known errors the coefficients and `tau2`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, pi
from typing import Self

import numpy as np

from simstudy.arrays import Array
from simstudy.mixed.criterion import Weighed
from simstudy.mixed.reduction import Design
from simstudy.mixed.scores import Values, cluster_scores
from simstudy.mixed.search import minimum
from simstudy.mixed.small import symmetric_eigen, times
from simstudy.numerics.linalg import diagonal, inverse
from simstudy.records import Status

WORST_INFLATION = 1e9  # of a variance's own variance, past which the data don't tell it


@dataclass(frozen=True, eq=False)
class MixedFit:
    design: Design
    restricted: bool
    factor: Array  # (R, q, q) Λ, symmetric
    is_interior: Array  # (R, blocks): whether each block of Δ has full rank
    ended: Array  # (R,) the status of the search
    iterations: Array | None = None
    estimates_effects: bool = True  # false if Δ was given
    moment_se: Array | None = None  # (R,) of Δ, if that is no maximum
    true_precision: Array | None = None  # stands for the estimate, in theory

    @classmethod
    def maximum(cls, design: Design, restricted: bool) -> Self:
        found = minimum(design.reduced, design.effects, restricted, design.precision)
        is_interior = found.ranks == [len(block) for block in design.effects.blocks]
        return cls(design, restricted, found.factor, is_interior, found.status, found.iterations)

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
        given = self.true_precision if self.design.precision is None else self.design.precision
        return self.weighed.best_precision(self.restricted) if given is None else given

    @cached_property
    def deviance(self) -> Array:
        return self.weighed.deviance(self.restricted, self.design.precision)

    @property
    def loglik(self) -> Array:
        """The restricted one is that of lme4."""
        constant = self.weighed.df(self.restricted) * log(2 * pi) - self.design.log_precisions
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
        bread[~self.is_identified & self._inverted(self._full_information)[1]] = np.nan
        return np.asarray(bread)

    @cached_property
    def directions(self) -> Array:
        """(R, m, q, q): those in which Δ was estimated, each about as well known."""
        stretch = (np.eye(self.factor.shape[1]) + self.factor)[:, None]
        units = self.design.effects.units
        return times(times(stretch, units), stretch)

    @property
    def variance_covariance(self) -> Array:
        """(R, 1 + m, 1 + m) of log σ² and the steps along the directions, as is expected."""
        return self._variances[0]

    @property
    def is_identified(self) -> Array:
        return self._variances[1]

    @cached_property
    def _full_information(self) -> Array:
        return self.weighed.information(self.directions, False)

    @cached_property
    def _variances(self) -> tuple[Array, Array]:
        own = self._full_information
        return self._inverted(
            self.weighed.information(self.directions, True) if self.restricted else own
        )

    def _inverted(self, information: Array) -> tuple[Array, Array]:
        """With zeros for what was given; and whether the rest is regular."""
        free = slice(int(self.design.precision is not None), None if self.estimates_effects else 1)
        inverted = np.zeros(information.shape)
        inverted[:, free, free], pivot = inverse(information[:, free, free], 1 / WORST_INFLATION)
        inflation = diagonal(inverted) * diagonal(self._full_information)
        return inverted, (pivot > 0) & (inflation.max(axis=1) < WORST_INFLATION)

    @property
    def others(self) -> list[str]:
        """The names of the estimates after the coefficients."""
        if self.design.known_errors:
            return ["tau2"] if self.estimates_effects else []
        return [*(["sigma"] if self.design.sigma is None else []), *self.design.effects.parameters]

    @cached_property
    def spreads(self) -> tuple[Array, Array]:
        """(R, v) estimates after the coefficients, and (R, v, 1 + m) their slopes."""
        design, effects = self.design, self.design.effects
        sigma = 1 / np.sqrt(self.precision)[:, None]
        outward = (design.scaling.of_z * sigma[:, :, None])[:, None]
        ways = np.concatenate([times(self.factor, self.factor)[:, None], self.directions], axis=1)
        changes = times(times(outward.mT, ways), outward)  # the first is D itself
        variances = changes.diagonal(0, 2, 3).mT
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
        if design.precision is None:
            values, slopes = [sigma[:, 0], *values], [sigma / 2 * np.eye(ways.shape[1])[0], *slopes]
        return np.stack(values, axis=1), np.stack(slopes, axis=1)

    @cached_property
    def estimate(self) -> Array:
        spreads = np.where(self.is_identified[:, None], self.spreads[0], np.nan)
        return np.hstack([self.coefficients, spreads])

    @cached_property
    def covariance(self) -> Array:
        """Of the estimates, by the expected information. It is NaN for one on a boundary."""
        size, slopes = self.contrasts.shape[1], self.spreads[1]
        covariance = np.zeros((*self.estimate.shape, self.estimate.shape[1]))
        covariance[:, :size, :size] = times(times(self.contrasts, self.bread), self.contrasts.mT)
        own = times(times(slopes, self.variance_covariance), slopes.mT)
        if self.moment_se is not None:
            own = np.square(self.moment_se[:, None, None] * self.design.scaling.of_z**2)
        covariance[:, size:, size:] = np.where(self.is_identified[:, None, None], own, np.nan)
        return covariance

    @cached_property
    def se(self) -> Array:
        return np.sqrt(diagonal(self.covariance))

    @cached_property
    def _scores(self) -> tuple[Array, Array]:
        residual = self.weighed.fit.residual
        return cluster_scores(self.design, self.weighed, residual, self.precision, self.directions)

    def influence(self, contrasts: Array) -> Array:
        """(R, c, G): how far each cluster moves these contrasts."""
        return times(times(contrasts, self.bread), self._scores[0])

    @cached_property
    def influences(self) -> Array:
        """(R, estimates, G)"""
        scores = self._scores[1]
        scores = scores - scores.mean(axis=2, keepdims=True)  # which REML's don't add up to
        own = times(times(self.spreads[1], self.variance_covariance), scores)
        own[~self.is_identified | (self.moment_se is not None)] = np.nan
        return np.concatenate([self.influence(self.contrasts), own], axis=1)

    @cached_property
    def sandwich_se(self) -> Array:
        return np.asarray(np.sqrt(np.vecdot(self.influences, self.influences)))

    @classmethod
    def at(cls, design: Design, factor: Array) -> Self:
        """At a given symmetric Λ."""
        blocks = [slice(block.start, block.stop) for block in design.effects.blocks]
        is_interior = np.stack([inverse(factor[:, own, own], 1e-7)[1] > 0 for own in blocks], 1)
        ended = np.where(is_interior.all(axis=1), Status.CONVERGED, Status.BOUNDARY)
        return cls(design, False, factor, is_interior, ended.astype(np.int8))

    @classmethod
    def at_values(cls, design: Design, values: Values) -> Self:
        """With these variances as if they were the estimates."""
        factor = values.relative_factor(design)
        squares, axes = symmetric_eigen(times(factor, factor.mT))
        roots = np.sqrt(np.where(squares > 1e-14 * squares[:, -1:], squares, 0))
        fit = cls.at(design, times(axes * roots[:, None], axes.mT))
        return replace(fit, true_precision=np.full(len(factor), values.sigma**-2))

    def as_given(self) -> Self:
        """With a Δ that was no estimate."""
        return replace(self, estimates_effects=False, ended=np.zeros_like(self.ended))
