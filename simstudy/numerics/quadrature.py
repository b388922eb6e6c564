"""A quadrature rule for a law on the line that is known only by its draws and its density."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from simstudy.arrays import Array, widest_like

Density = Callable[[Array], Array]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
MOST_NODES = 200_000
UNDERFLOW = 1e-100


def gauss_legendre(left: Array, right: Array) -> tuple[Array, Array]:
    """The nodes of panels, along a new last axis, and the width that each stands for."""
    half = (right - left)[..., None] / 2
    return left[..., None] + half * (1 + _NODES), half * _WEIGHTS


def last_inside(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Where a condition stops holding, by bisection."""
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def quadrature_rule(draws: Array, density: Density, pieces: int = 1) -> tuple[Array, Array]:
    """Nodes, and the probability that each stands for.

    The draws say where to look: whole numbers and repeated values are atoms, and the rest is cut
    into panels at its quantiles. The weights add up to 1 only if `density` is the draws' own.
    Cutting each panel into `pieces` serves an integrand with kinks of its own.
    """
    values, counts = np.unique(draws.astype(float), return_counts=True)
    negligible = 30 / len(draws)  # more beyond the last draw, and the formula has left its support
    truncated = np.empty(0)
    if draws.dtype == bool:
        parts, tails = [(both := np.array([False, True]), density(both))], []
    elif (values == np.round(values)).all() and np.ptp(values) < MOST_NODES:
        reach = np.arange(1, 20 * np.ptp(values) + 100)[:MOST_NODES]
        inner = np.arange(values[0], values[-1] + 1)
        sets = [widest_like(x, draws) for x in (inner, values[0] - reach, values[-1] + reach)]
        parts = [(nodes, density(nodes)) for nodes in sets]
        tails, parts = parts[1:], parts[:1]
    else:
        atoms, spread = values[counts > 2], values[counts <= 2]
        parts, tails = [(atoms, density(atoms))] if len(atoms) else [], []
        if len(spread) > 1:
            ranks = np.round(expit(np.linspace(-14, 14, 150)) * (len(spread) - 1)).astype(int)
            cuts = spread[np.unique(ranks)]
            places = np.arange((len(cuts) - 1) * pieces + 1) / pieces
            parts.append(_panels(np.interp(places, np.arange(len(cuts)), cuts), density))
            ends = (cuts[0], cuts[1]), (cuts[-1], cuts[-2])
            plain = [_tail(end, neighbour, density) for end, neighbour in ends]
            truncated = cuts[[0, -1]][[tail[1].sum() >= negligible for tail in plain]]
            tails = [
                _best_tail(tail, *at, density, negligible)
                for tail, at in zip(plain, ends, strict=True)
            ]
    parts += [tail for tail in tails if tail[1].sum() < negligible]
    nodes, weights = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    if len(truncated) and 1e-9 < (rest := 1 - weights.sum()) < negligible:
        # What is missing lies between those draws and the points of truncation.
        nodes = np.append(nodes, truncated)
        weights = np.append(weights, np.full(len(truncated), rest / len(truncated)))
    counted = weights > 1e-18
    return nodes[counted], weights[counted]


def _best_tail(
    plain: tuple[Array, Array], end: float, neighbour: float, density: Density, most: float
) -> tuple[Array, Array]:
    """A support mostly ends at 0 or 1, where a formula may run on, or have a pole."""
    tails, edge = [plain], float(np.round(end))
    if (edge - end) * (end - neighbour) > 0:
        gaps = (end - edge) * 2.0 ** -np.arange(100)
        if len(gaps := gaps[np.abs(gaps) > 1e-14 * abs(edge)]) > 1:  # or they would round to it
            tails.append(_panels(np.sort(edge + gaps), density))
    return max(tails, key=lambda tail: tail[1].sum() if tail[1].sum() < most else -1)


def _tail(end: float, neighbour: float, density: Density) -> tuple[Array, Array]:
    """Panels that widen outwards, or that narrow towards an edge at which the density fades."""
    cuts = end + (end - neighbour) * (2.0 ** np.arange(50) - 1)
    nodes, weights = _panels(np.sort(cuts), density)
    order = np.argsort(np.abs(nodes - end))
    last = np.flatnonzero(weights[order] > 0)[-1:]
    if not (len(last) and last[0] + 1 < len(order) and weights[order[last[0]]] > UNDERFLOW):
        return nodes, weights
    inside, outside = nodes[order[last[0] : last[0] + 2]]
    at_end, at_last = density(np.array([end, inside]))
    if not at_last < at_end / 2:
        return nodes, weights
    edge = last_inside(lambda point: density(np.array([point]))[0] > 0, inside, outside)
    return _panels(np.sort(edge + (end - edge) * 2.0 ** -np.arange(50)), density)


def _panels(cuts: Array, density: Density) -> tuple[Array, Array]:
    """Gauss-Legendre on each panel, halving those where that changes the mass."""

    def rule(left: Array, right: Array) -> tuple[Array, Array]:
        nodes, widths = gauss_legendre(left, right)
        return nodes, widths * density(nodes.ravel()).reshape(nodes.shape)

    left, right = cuts[:-1], cuts[1:]
    nodes, weights = rule(left, right)
    finished = []
    for _ in range(30):
        if not 0 < nodes.size < MOST_NODES:
            break
        coarse, middle = weights.sum(axis=1), (left + right) / 2
        left, right = np.concatenate([left, middle]), np.concatenate([middle, right])
        nodes, weights = rule(left, right)
        fine = weights.sum(axis=1).reshape(2, -1).sum(axis=0)
        rough = np.tile((np.abs(fine - coarse) > 1e-11) & (fine < 2), 2)
        finished.append((nodes[~rough], weights[~rough]))
        left, right, nodes, weights = left[rough], right[rough], nodes[rough], weights[rough]
    finished.append((nodes, weights))
    nodes, weights = (np.concatenate(columns).ravel() for columns in zip(*finished, strict=True))
    return nodes, weights
