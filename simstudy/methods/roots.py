"""The signed roots that improve on the likelihood ratio's, or stand in for it.

Each is 0 or nearly so at the estimate, and rises with the value that is held.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.arrays import Array
from simstudy.likelihood.cumulants import bartlett_factor, expected_information
from simstudy.likelihood.nodes import Nodes, summed_by_theta
from simstudy.likelihood.outcomes import EVENT, outcomes_of
from simstudy.likelihood.profile import Restricted, Ridges, likelihood_root
from simstudy.methods.maxima import Maxima
from simstudy.numerics.linalg import diagonal, dot, inverse

NEAR = 0.05  # in standard errors; any nearer to the estimate, and r* is 0/0
CREDIBLE = (0.5, 4.0)  # Bartlett factors; beyond them the later terms of the series can't be small
LEEWAY = 1.5
AT_OPEN_EDGE = 1e-4  # a slope and curvature by u; they leave a hundredth of a standard error to go
BEYOND_DOUBT = 6.0  # a root so large that a correction which can't be had there doesn't matter


def score_root(maxima: Maxima, fits: Restricted) -> Array:
    """By the expected information where there is one, except under censoring."""
    likelihood, data = maxima.likelihood, maxima.centring.data
    space, theta = likelihood.space, _centred(maxima, fits.rows, fits.theta)
    _, score, hessian = likelihood.provider(data).hessian(data, theta, fits.rows)
    information, u = -hessian, space.unconstrain(fits.theta)
    slopes, bends = space.derivatives_by_u(u, score, hessian)
    is_level = np.maximum(np.abs(slopes), np.abs(diagonal(bends))) < AT_OPEN_EDGE
    on_edge = space.on_closed_edge(u) | (is_level & space.to_open_edge(u))
    on_edge[:, fits.places] = False  # a nuisance parameter on its edge counts as known
    usual = (
        "observed" if EVENT in vars(data) or outcomes_of(likelihood, data).obstacle else "expected"
    )
    if (maxima.information or usual) == "expected":
        theta = np.where(np.isfinite(fits.deviance)[:, None], theta, np.nan)
        information = expected_information(maxima.expectations, fits.rows, theta, on_edge)
    across = on_edge[:, :, None] | on_edge[:, None]
    covariance, pivot = inverse(np.where(across, np.eye(space.size), information))
    score = np.where(on_edge, 0, score)
    square = np.where(pivot > 0, dot(score, dot(covariance, score[:, None])), np.nan)
    square[np.isnan(fits.deviance)], square[fits.deviance == np.inf] = np.nan, np.inf
    return np.asarray(fits.sign * np.sqrt(square))


@dataclass(frozen=True)
class BartlettRoot:
    """The factor is that of the hypothesis at its own fit, as long as that is like the estimate's.

    Either is right to order 1/n. But the former may grow without bound, as where events become
    rare, and would then accept values that the data rule out.
    """

    maxima: Maxima
    places: Sequence[int]
    only_beside: float | None = None  # a z, if all that counts is on which side of it a root lies

    def __call__(self, fits: Restricted) -> Array:
        maxima, root = self.maxima, likelihood_root(fits)
        held, usual = _if_regular(maxima, fits), self._at_estimate[fits.rows]
        held[np.isnan(usual)] = np.nan
        is_regular, contrasts = np.isfinite(held[:, 0]), maxima.contrasts[fits.rows][:, self.places]
        if self.only_beside:
            share = (root / self.only_beside) ** 2 / usual
            held[(share < 1 / LEEWAY) | (share > LEEWAY)] = np.nan

        def own(nodes: Nodes, some: Array) -> Array:
            return bartlett_factor(nodes, contrasts[some, None])

        factor = maxima.expectations.of(own, fits.rows, _centred(maxima, fits.rows, held), 1)[:, 0]
        factor = factor.clip(usual / LEEWAY, usual * LEEWAY)
        factor = np.where(np.isnan(factor) & is_regular, usual, factor)
        return _or_plain(maxima, fits, root / np.sqrt(factor))

    @cached_property
    def _at_estimate(self) -> Array:
        if len(self.places) == 1:
            factor = self.maxima.own_bartlett_factors[:, self.places[0]]
        else:
            factor = self.maxima.bartlett_factors(np.array([self.places]))[:, 0]
        return np.where((CREDIBLE[0] < factor) & (factor < CREDIBLE[1]), factor, np.nan)


@dataclass(frozen=True)
class ModifiedRoot:
    """Barndorff-Nielsen's r* = r + log(u/r)/r for parameter j, with Skovgaard's (1996) u."""

    maxima: Maxima
    j: int
    z: float
    has_limits: bool = True  # if not, most data sets need nothing near their estimates

    def __call__(self, fits: Restricted) -> Array:
        root = likelihood_root(fits)
        near = (
            self._all_beside if self.has_limits else self._beside(fits.rows[abs(root) < 5 * NEAR])
        )
        roots, shifts = near[:, :, fits.rows]
        is_near = (roots[0] < root) & (root < roots[1])
        shift = np.where(is_near, self._between(root, roots, shifts), self._shift(fits, ~is_near))
        shift[~self._serves[fits.rows]] = np.nan
        return _or_plain(self.maxima, fits, root + shift)

    @property
    def at_estimate(self) -> Array:
        """(R,)"""
        return np.where(self._serves, self._between(0.0, *self._all_beside), np.nan)

    @cached_property
    def _serves(self) -> Array:
        """(R,): the expansion is about one mode, and knows nothing of another that is as likely."""
        _, rows = self.maxima.profiles.high_modes(self.z)
        return np.asarray(np.bincount(rows, minlength=len(self.maxima.theta)) == 1)

    @cached_property
    def _all_beside(self) -> Array:
        return self._beside(np.arange(len(self.maxima.theta)))

    def _beside(self, rows: Array) -> Array:
        """(2, 2, R): r and r* − r, just below and above the estimate."""
        maxima, j = self.maxima, self.j
        space, rows = maxima.likelihood.space, rows[(self._serves & maxima.is_interior)[rows]]
        both = np.tile(rows, 2)
        ridges, estimate = Ridges(maxima.profiles, j, 0 * both, both, 0), maxima.theta[both, j]
        room = np.minimum(estimate - space.low[j], space.high[j] - estimate)
        way = np.repeat([-1, 1], len(rows)) * np.minimum(NEAR * ridges.se, room / 2)
        found = np.full((2, 2, len(maxima.theta)), np.nan)
        if len(rows):
            fits = ridges.follow(np.arange(len(both)), estimate + way)
            own = np.array([likelihood_root(fits), self._shift(fits, np.ones(len(both), bool))])
            found[:, :, rows] = own.reshape(2, 2, -1)
        return found

    @staticmethod
    def _between(root: Array | float, roots: Array, shifts: Array) -> Array:
        share = (root - roots[0]) / (roots[1] - roots[0])
        return np.asarray(shifts[0] + share * (shifts[1] - shifts[0]))

    def _shift(self, fits: Restricted, wanted: Array) -> Array:
        """log(u/r)/r. Bordered determinants give the parts that concern parameter j."""
        maxima, rows = self.maxima, fits.rows
        likelihood, data = maxima.likelihood, maxima.centring.data
        held = _centred(maxima, rows, _if_regular(maxima, fits))
        contrast = maxima.contrasts[rows, self.j]
        asked = np.flatnonzero(wanted & np.isfinite(held).all(axis=1))

        def tangent_part(nodes: Nodes, some: Array) -> Array:
            some = asked[some]
            there, slopes = nodes.elsewhere(held[some]), nodes.terms.by[0]
            assert there.design is not None
            fall = np.where(nodes.weights > 0, nodes.terms.value - there.value, 0)
            q = np.vecdot(nodes.design, nodes.mean(slopes, fall[:, None])).sum(axis=1)
            s = summed_by_theta(nodes.mean(slopes, there.by[0]), nodes.design, there.design)
            scale = np.sqrt(diagonal(nodes.information))
            sign, size = _bordered(s, q, contrast[some], scale)
            return np.column_stack([sign, size - np.linalg.slogdet(nodes.information)[1]])

        sign, size = tangent = np.full((2, len(rows)), np.nan)
        tangent[:, asked] = maxima.expectations.at_home(tangent_part, rows[asked], 2).T
        bends, top = -likelihood.provider(data).hessian(data, held, rows)[2], maxima.observed[rows]
        is_peak, nuisance = _bordered(bends, contrast, contrast, np.sqrt(diagonal(top)))
        log_u, root = size + (np.linalg.slogdet(top)[1] - nuisance) / 2, likelihood_root(fits)
        is_sound = (sign == -fits.sign) & (is_peak > 0)
        return np.where(is_sound, (log_u - np.log(np.abs(root))) / root, np.nan)


def _bordered(matrix: Array, column: Array, row: Array, scale: Array) -> tuple[Array, Array]:
    """The sign and log of |matrix|·rowᵀ·matrix⁻¹·column, even where the matrix is singular."""
    size = matrix.shape[1]
    whole = np.zeros((len(matrix), size + 1, size + 1))
    whole[:, :size, :size] = matrix / (scale[:, :, None] * scale[:, None])
    whole[:, :size, size], whole[:, size, :size] = column / scale, -row / scale
    sign, log = np.linalg.slogdet(whole)
    return sign, log + 2 * np.log(scale).sum(axis=1)


def _centred(maxima: Maxima, rows: Array, theta: Array) -> Array:
    return maxima.centring.of_rows(rows).inward(theta)


def _if_regular(maxima: Maxima, fits: Restricted) -> Array:
    """The held fits, or NaN where they or the estimate lie on an edge."""
    space = maxima.likelihood.space
    is_inside = (np.abs(space.unconstrain(fits.theta)) < space.edge).all(axis=1)
    is_inside &= maxima.is_interior[fits.rows] & np.isfinite(fits.deviance)
    return np.where(is_inside[:, None], fits.theta, np.nan)


def _or_plain(maxima: Maxima, fits: Restricted, corrected: Array) -> Array:
    root = likelihood_root(fits)
    is_clear = (np.abs(root) > BEYOND_DOUBT) & maxima.is_interior[fits.rows]
    return np.where(np.isnan(corrected) & is_clear, root, corrected)
