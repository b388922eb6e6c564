"""A cluster's likelihood, integrated over its intercept by adaptive Gauss-Hermite quadrature.

With F the sum of its rows' log densities, the integrand is exp h(z), where h = F(θ, sd·z) − z²/2.
The nodes are centred on the mode of h and scaled by its curvature there. The derivatives are those
of the rule itself, whose nodes move with the parameters, so they suit one node as well as many.

Clusters run along the last axis. Of the q parameters the last is sd, or for F the intercept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import roots_hermitenorm

from simstudy.arrays import Array

MOST_STEPS = 60
ARRIVED = 1e-10  # what a last step may leave, in the SDs of z given the data
NUDGE = 3e-4  # of z, by whose differences the Hessian of F gives two more derivatives


@dataclass(frozen=True)
class Sums:
    """F as a function of the intercepts."""

    value: Callable[[Array], Array]
    # With two or three derivatives by the intercept, for some clusters, given its rough scale.
    slopes: Callable[[Array | slice, Array, Array], Sequence[Array]]
    derivatives: Callable[[Array], tuple[Array, Array, Array]]  # (C,), (q, C) and (q, q, C)


@cache
def _rule(nodes: int) -> list[tuple[float, float]]:
    """Each node with the log of its weight, for an integrand that includes the normal density."""
    places, weights = roots_hermitenorm(nodes)
    logs = np.log(weights / weights.sum()) + places**2 / 2
    return list(zip(places.tolist(), logs.tolist(), strict=True))


def _modes(sums: Sums, sd: Array) -> tuple[Array, Array]:
    """By Halley's or Newton's steps from 0, halved where they fall. Also z's rough SD at each."""
    modes, spreads = np.full((2, len(sd)), np.nan)
    open_: Array | slice = slice(None)
    z, step, spread, top = 0 * sd, 0 * sd, np.ones(len(sd)), np.full(len(sd), -np.inf)
    for _ in range(MOST_STEPS):
        trial = z + step
        value, slope, bend, *third = sums.slopes(open_, sd * trial, sd * spread)
        height, curvature = value - trial * trial / 2, np.abs(1 - sd * sd * bend)
        onward, width = (sd * slope - trial) / curvature, 1 / np.sqrt(np.maximum(curvature, 1))
        if third:
            onward /= (1 - onward * (sd * sd * sd / 2) * third[0] / curvature).clip(0.5, 2)
        reach = 3 + np.abs(trial)
        onward = np.maximum(np.minimum(onward, reach), -reach)
        if (rose := (height >= top) & np.isfinite(onward)).all():
            z, top, spread, step = trial, height, width, onward
        else:
            rose |= (np.abs(onward) < 1e-2 * width) & (height > top - 1e-3)  # hidden by rounding
            z, top, spread = np.where(rose, [trial, height, width], [z, top, spread])
            step = np.where(rose, onward, step / 2)
        if not (far := np.abs(step) > ARRIVED ** (1 / (2 + len(third))) * spread).all():
            modes[open_], spreads[open_] = z + step, spread
            if not len(going := np.flatnonzero(far)):
                return modes, spreads
            open_ = going if isinstance(open_, slice) else open_[going]
            sd, z, step, spread, top = (each[going] for each in (sd, z, step, spread, top))
    modes[open_] = np.nan
    return modes, spreads


def log_integrals(sums: Sums, sd: Array, nodes: int) -> Array:
    """(C,)"""
    mode, spread = _modes(sums, sd)
    value, _, bend, *_ = sums.slopes(slice(None), sd * mode, sd * spread)
    top, spread, total = value - mode**2 / 2, 1 / np.sqrt(1 - sd * sd * bend), 0.0
    for x, log_weight in _rule(nodes):
        z = mode + spread * x
        height = sums.value(sd * z) - z * z / 2 if x else top
        total += np.fmax(np.exp(height - top + log_weight), 0)
    return _or_impossible(top + np.log(spread * total))


def _or_impossible(logs: Array) -> Array:
    return np.where(np.isnan(logs), -np.inf, logs)


def with_derivatives(sums: Sums, sd: Array, nodes: int, order: int) -> list[Array]:
    """The logs of the integrals (C,), their gradients (q, C) and, for order 2, Hessians.

    Each Hessian is the sum of the (q, q, C) that is given and its transpose.
    """
    mode = _Mode(sums, sd)
    top, spread = mode.value - mode.z**2 / 2, mode.spread
    total, gradient, half, tilt, stretch = (np.zeros(1) for _ in range(5))
    for x, log_weight in _rule(nodes):
        z, moves = mode.z + spread * x, mode.moves + (spread * x) * mode.widening
        value, first, second = sums.derivatives(sd * z) if x else mode.derivatives
        weight = np.exp(value - z * z / 2 - top + log_weight)
        if not (counts := weight > 0).all():  # far out, the derivatives may overflow
            weight, first, second = (np.where(counts, own, 0) for own in (weight, first, second))
        by_z, score = sd * first[-1] - z, _by_sd(first, z)
        score += by_z * moves
        total, gradient = total + weight, gradient + weight * score
        tilt, stretch = tilt + weight * by_z, stretch + weight * by_z * x
        if order > 1:
            across = sd * _by_sd(second[-1], z) + (sd * sd * second[-1, -1] - 1) / 2 * moves
            across[-1] += first[-1]
            own = second * (weight / 2)
            own[-1] *= z
            own[:, -1] *= z
            own += _outer(weight * across, moves)
            if nodes > 1:
                own += _outer(weight / 2 * score, score)
                own += half
            half = own
    gradient = gradient / total
    found = [_or_impossible(top + np.log(spread * total)), gradient + mode.widening]
    if order > 1:
        if nodes > 1:
            half /= total
            half -= _outer(gradient / 2, gradient)
        half += mode.bending(tilt / total, stretch * spread / total)
        found.append(half)
    return found


class _Mode:
    """Where the nodes are centred, how far they spread, and how both follow the parameters."""

    def __init__(self, sums: Sums, sd: Array) -> None:
        self.sd, self.z = sd, _modes(sums, sd)[0]
        self.derivatives = sums.derivatives(sd * self.z)
        self.value, first, self._second = self.derivatives
        self._slope, self._bend = first[-1], self._second[-1, -1]
        self.curvature = 1 - sd * sd * self._bend
        self.spread = 1 / np.sqrt(self.curvature)
        # Between the SDs of z with and without the data, so that neither can spoil the differences.
        self._nudge = NUDGE * np.sqrt(self.spread)
        self._up, self._down = (
            sums.derivatives(sd * (self.z + way))[2] for way in (self._nudge, -self._nudge)
        )

    @cached_property
    def moves(self) -> Array:
        """(q, C): the gradient of the mode."""
        pull = self.sd * _by_sd(self._second[-1], self.z)
        pull[-1] += self._slope
        return np.asarray(pull / self.curvature)

    @cached_property
    def _carried(self) -> Array:
        """That of the intercept there."""
        carried = self.sd * self.moves
        carried[-1] += self.z
        return np.asarray(carried)

    def _following(self, gradient: Array) -> Array:
        """The gradient of a function of θ and the intercept, if that stays at the mode."""
        whole = gradient[-1] * self._carried
        whole[:-1] += gradient[:-1]
        return np.asarray(whole)

    @cached_property
    def _third(self) -> Array:
        """sd times the gradient of F's second derivative by the intercept."""
        return np.asarray((self._up[-1] - self._down[-1]) / (2 * self._nudge))

    @cached_property
    def widening(self) -> Array:
        """(q, C): the gradient of the log of the spread."""
        fall = self._following(self._third) / 2
        fall[-1] += self._bend
        return np.asarray(fall * (self.sd / self.curvature))

    def bending(self, tilt: Array, stretch: Array) -> Array:
        """Half of what the second derivatives of the mode and the spread add to the Hessian.

        `tilt` and `stretch` are the slopes of the log of the nodes' sum, by the mode and by the log
        of the spread. They would be 0 and −1 if the rule were exact.
        """
        sd, third, carried = self.sd, self._third[-1], self._carried
        of_spread = (1 + stretch) / (2 * self.curvature)
        of_mode = (tilt + of_spread * sd * sd * third) / self.curvature
        even, odd = of_spread / (2 * self._nudge**2), of_mode / (4 * self._nudge)
        half = self._up * (even + odd)
        half += self._down * (even - odd)
        half -= self._second * (2 * even)
        across = half[-1, -1] * carried
        across[:-1] += 2 * half[-1, :-1]
        half[-1] = of_spread * (2 * self._following(self._third) + sd * third * self.moves)
        half[-1] += of_mode * (self._following(self._second[-1]) + sd * self._bend * self.moves)
        half[-1, -1] += of_spread * self._bend
        half[:-1, -1] = 0
        half += _outer(across, carried)
        half += _outer((1 + 1.5 * stretch) * self.widening, self.widening)
        return np.asarray(half)


def _by_sd(gradient: Array, z: Array) -> Array:
    """At a fixed z, from a gradient whose last entry is by the intercept."""
    found = gradient.copy()
    found[-1] *= z
    return found


def _outer(left: Array, right: Array) -> Array:
    return np.asarray(left[:, None] * right)
