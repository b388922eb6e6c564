"""A cluster's likelihood, integrated over its intercept by adaptive Gauss-Hermite quadrature.

With F the sum of its rows' log densities, the integrand is exp h(z), where h = F(θ, sd·z) − z²/2.
The nodes are centred on the mode of h and scaled by its curvature there. The derivatives are those
of the rule itself, whose nodes move with the parameters, so they suit one node as well as many.

Of the q parameters the last is sd, or for F the intercept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import roots_hermitenorm

from simstudy.arrays import Array
from simstudy.native.loops import compiled

MOST_STEPS = 60
ARRIVED = 1e-10  # what a last step may leave, in the SDs of z given the data
NUDGE = 3e-4  # of z, by whose differences the Hessian of F gives two more derivatives


@dataclass(frozen=True)
class Sums:
    """F for C clusters, as a function of their intercepts."""

    # (clusters, intercepts) → (C, 3 or 4): F, and its derivatives by the intercept
    slopes: Callable[[Array, Array], Array]
    # (intercepts (C, K), order) → F (C, K), and up to that order (C, K, q) and (C, K, q, q)
    derivatives: Callable[[Array, int], Sequence[Array]]


@cache
def _rule(nodes: int) -> tuple[Array, Array]:
    """The nodes and the logs of their weights, for an integrand that has the normal density."""
    places, weights = roots_hermitenorm(nodes)
    return places, np.log(weights / weights.sum()) + places**2 / 2


def log_integrals(sums: Sums, sd: Array, nodes: int, order: int) -> list[Array]:
    """(C,), and up to that order their gradients (C, q) and Hessians (C, q, q)."""
    (mode, spread), (places, log_weights) = _modes(sums, sd), _rule(nodes)
    if order:
        # Between the SDs of z with and without the data, so that neither can spoil the differences.
        nudge = NUDGE * np.sqrt(spread)
        centre = sums.derivatives(_spread_out(sd, mode, nudge, np.array([0.0, 1, -1])), 2)
        value, bend = centre[0][:, 0], centre[2][:, 0, -1, -1]
    else:
        value, _, bend = sums.slopes(np.arange(len(sd)), sd * mode).T[:3]
    # Nodes spread no wider than z does without the data, or a flat top would scatter them.
    spread = 1 / np.sqrt(1 - sd * sd * (bend if nodes == 1 else np.minimum(bend, 0)))
    logs = value - mode * mode / 2 + np.log(spread)
    if nodes == 1:
        around, shares = centre if order else [], np.ones((len(sd), 1))
    else:
        around = sums.derivatives(_spread_out(sd, mode, spread, places), order)
        squares = _spread_out(np.ones(len(sd)), mode, spread, places) ** 2
        shares = around[0] - squares / 2 + log_weights - (value - mode * mode / 2)[:, None]
        shares = np.fmax(np.exp(shares), 0)
        logs += np.log(total := np.einsum("ck->c", shares))
        shares /= total[:, None]
    logs[np.isnan(logs)] = -np.inf
    if not order:
        return [logs]
    size = centre[1].shape[2]
    gradient, hessian = np.empty((len(sd), size)), np.empty((len(sd), size, size * (order > 1)))
    at_nodes = shares, places, around[1], around[2] if order > 1 else centre[2]
    at_mode = sd, mode, nudge, centre[1], centre[2]
    _differentiate(*at_mode, *at_nodes, np.empty((9, size)), gradient, hessian)
    return [logs, gradient, hessian][: order + 1]


def _spread_out(sd: Array, mode: Array, spread: Array, places: Array) -> Array:
    _place(sd, mode, spread, places, intercepts := np.empty((len(sd), len(places))))
    return intercepts


@compiled
def _place(sd: Array, mode: Array, spread: Array, places: Array, intercepts: Array) -> None:
    for c in range(len(sd)):
        for k in range(len(places)):
            intercepts[c, k] = sd[c] * (mode[c] + spread[c] * places[k])


def _modes(sums: Sums, sd: Array) -> tuple[Array, Array]:
    """With z's rough SD at each. NaN where none is found."""
    state, open_, left = np.zeros((5, len(sd))), np.arange(len(sd)), np.array([len(sd)])
    state[1], state[2] = 1, -np.inf
    for _ in range(MOST_STEPS):
        if not (count := left[0]):
            break
        _step(sums.slopes(open_[:count], state[4, :count]), sd, state, open_, left)
    state[0, open_[: left[0]]] = np.nan
    return state[0], state[1]


@compiled
def _step(slopes: Array, sd: Array, state: Array, open_: Array, left: Array) -> None:
    """Halley's or Newton's, halved after a fall. Clusters that go on move to the front of `open_`.

    The last row of `state` is in that order too.
    """
    z, spread, top, step = state[0], state[1], state[2], state[3]
    intercepts, has_third = state[4], slopes.shape[1] > 3
    near, going = np.exp(np.log(ARRIVED) / (3.0 if has_third else 2.0)), 0
    for i in range(len(slopes)):
        c = open_[i]
        s, trial = sd[c], z[c] + step[c]
        height, curvature = slopes[i, 0] - trial * trial / 2, abs(1 - s * s * slopes[i, 2])
        onward, width = (s * slopes[i, 1] - trial) / curvature, 1 / np.sqrt(max(curvature, 1.0))
        if has_third:
            onward /= min(max(1 - onward * s * s * s * slopes[i, 3] / (2 * curvature), 0.5), 2.0)
        reach = 3 + abs(trial)
        onward = min(max(onward, -reach), reach)
        is_hidden = abs(onward) < 1e-2 * width and height > top[c] - 1e-3  # by rounding
        if (height >= top[c] and np.isfinite(onward)) or is_hidden:
            z[c], top[c], spread[c], step[c] = trial, height, width, onward
        else:
            step[c] /= 2
        if abs(step[c]) > near * spread[c]:
            open_[going], intercepts[going] = c, s * (z[c] + step[c])
            going += 1
        else:
            z[c] += step[c]
    left[0] = going


@compiled
def _differentiate(
    sd: Array,
    mode: Array,
    nudge: Array,
    first: Array,  # (C, 3, q) at the mode, a nudge above it and a nudge below
    second: Array,
    shares: Array,  # (C, K) of each node in the integral
    places: Array,
    firsts: Array,  # (C, K, q) at the nodes
    seconds: Array,
    room: Array,
    gradient: Array,
    hessian: Array,  # it has no entries if it isn't wanted
) -> None:
    # Gradients: of the mode, of the intercept there, and of the log of the spread.
    moves, carried, widening = room[0], room[1], room[2]
    third, by_sd, score = room[3], room[4], room[5]
    with_moves, with_widening, with_carried = room[6], room[7], room[8]  # factors in the Hessian
    size, wanted = room.shape[1], hessian.shape[2]
    last = size - 1
    for c in range(len(sd)):
        s, middle, up, down, out = sd[c], second[c, 0], second[c, 1], second[c, 2], hessian[c]
        slope, bend, across = first[c, 0, last], middle[last, last], 0.5 / nudge[c]
        variance = 1 / (1 - s * s * bend)
        follows = variance if len(places) == 1 or bend < 0 else 0.0  # whether the spread does
        spread = np.sqrt(variance) if follows else 1.0
        skew = (up[last, last] - down[last, last]) * across
        for j in range(size):
            is_sd = j == last
            moves[j] = (s * bend * mode[c] + slope if is_sd else s * middle[last, j]) * variance
            carried[j] = s * moves[j] + (mode[c] if is_sd else 0.0)
            # sd times the gradient of F's second derivative by the intercept, at the moving mode
            third[j] = skew * carried[j] + (
                0.0 if is_sd else (up[last, j] - down[last, j]) * across
            )
            widening[j] = (third[j] / 2 + (bend if is_sd else 0.0)) * s * follows
            gradient[c, j], with_moves[j], with_widening[j], by_sd[j] = 0.0, 0.0, 0.0, 1.0
            for i in range(wanted):
                out[j, i] = 0.0

        # The slopes of the log of the nodes' sum, by the mode and by the log of the spread.
        # They would be 0 and −1 if the rule were exact.
        tilt, stretch = 0.0, 0.0
        for k in range(len(places)):
            share, way = shares[c, k], spread * places[k]
            if not share > 0:  # far out, the derivatives may overflow
                continue
            z, rise, bends = mode[c] + way, firsts[c, k, last], seconds[c, k if wanted else 0]
            by_z, by_sd[last] = s * rise - z, z
            tilt, stretch = tilt + share * by_z, stretch + share * by_z * way
            for j in range(size):
                move = moves[j] + way * widening[j]
                score[j] = firsts[c, k, j] * by_sd[j] + by_z * move
                gradient[c, j] += share * score[j]
                if wanted:
                    own = s * bends[last, j] * by_sd[j] + (s * s * bends[last, last] - 1) / 2 * move
                    own = share * (own + rise if j == last else own)
                    with_moves[j] += own
                    with_widening[j] += own * way
                    for i in range(j + 1):
                        out[j, i] += share * (
                            bends[j, i] * by_sd[j] * by_sd[i] + score[j] * score[i]
                        )

        # What the second derivatives of the mode and the spread add.
        of_spread = (1 + stretch) * follows / 2
        of_mode = (tilt + of_spread * s * s * skew) * variance
        even, odd = 2 * of_spread * across * across, of_mode * across / 2
        corner = _mixed(up, middle, down, last, last, even, odd)
        for j in range(wanted):
            with_carried[j] = corner * carried[j]
            score[j] = of_spread * (2 * third[j] + s * skew * moves[j])
            score[j] += of_mode * bend * (carried[j] + s * moves[j])
            if j < last:
                with_carried[j] += 2 * _mixed(up, middle, down, last, j, even, odd)
                score[j] += of_mode * middle[last, j]
            with_widening[j] += (1 + 1.5 * stretch) * widening[j]
            for i in range(j + 1):
                own = out[j, i] - gradient[c, j] * gradient[c, i]
                own += with_moves[j] * moves[i] + with_moves[i] * moves[j]
                own += with_widening[j] * widening[i] + with_widening[i] * widening[j]
                own += with_carried[j] * carried[i] + with_carried[i] * carried[j]
                if j < last:
                    own += 2 * _mixed(up, middle, down, j, i, even, odd)
                else:
                    own += score[i] if i < last else 2 * (score[i] + of_spread * bend)
                out[j, i] = out[i, j] = own
        for j in range(size):
            gradient[c, j] += widening[j]


def _mixed(up: Array, middle: Array, down: Array, i: int, j: int, even: float, odd: float) -> float:
    """A second and a first difference of one entry."""
    return float(even * (up[i, j] + down[i, j] - 2 * middle[i, j]) + odd * (up[i, j] - down[i, j]))
