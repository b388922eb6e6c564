"""The lowest deviance of all. With few or unequal clusters it can have several minima."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.effects import Effects
from simstudy.mixed.criterion import Weighed, misfit, regressed
from simstudy.mixed.descent import LARGEST, Bottoms, Surface, descend
from simstudy.mixed.reduction import Reduced
from simstudy.mixed.small import each_times, symmetric_eigen, times
from simstudy.numerics.driver import Batch
from simstudy.records import Status

ENOUGH_CLUSTERS = 7.5  # of equal weight, for each effect
ZERO = 1e-6  # an eigenvalue of Λ, where the standard error of its square is about 1/√G


@dataclass
class Minimum(Batch):
    factor: Array  # (R, q, q) Λ, symmetric
    ranks: Array  # (R, blocks)
    deviance: Array
    status: Array
    iterations: Array


def surface_of(
    reduced: Reduced, effects: Effects, restricted: bool, precision: Array | None
) -> Surface:
    """Λ is the symmetric root of Δ, which favours no order of the effects."""
    units = effects.units
    basis = np.broadcast_to(units, (len(reduced.rows), *units.shape))
    return Surface(reduced, restricted, basis, precision)


def coordinates(effects: Effects, factor: Array) -> Array:
    """(R, m) of symmetric (R, q, q)."""
    _, rows, columns = np.nonzero(np.triu(effects.units))
    return factor[:, rows, columns]


def minimum(
    reduced: Reduced,
    effects: Effects,
    restricted: bool,
    precision: Array | None,
    near: Array | None = None,
) -> Minimum:
    """With several effects, the Λ of a like problem that is `near` saves a wider search."""
    surface, size = surface_of(reduced, effects, restricted, precision), len(effects.names)
    every = np.arange(len(reduced.rows))
    rows, starts = _valleys(surface, every, np.broadcast_to(np.eye(size), (len(every), size, size)))
    if size > 1 and near is not None:
        rows, starts = np.r_[rows, every], np.concatenate([starts, near])
    found = _lowest(effects, rows, descend(surface, rows, coordinates(effects, starts)))
    if size > 1 and near is None and len(doubtful := np.flatnonzero(_is_doubtful(found, reduced))):
        rays = _rays(effects)
        rows, starts = _valleys(
            surface, np.tile(doubtful, len(rays)), rays.repeat(len(doubtful), 0)
        )
        again = _lowest(effects, rows, descend(surface, rows, coordinates(effects, starts)))
        better = np.flatnonzero(again.deviance < found.deviance[doubtful] - 1e-9)
        found.put(doubtful[better], again.take(better))
    return found


def _is_doubtful(found: Minimum, reduced: Reduced) -> Array:
    """Minima in other directions arise where a few clusters hold most of the information."""
    size = reduced.between.shape[1]
    triangles = reduced.between[:, :, :size]
    shares = each_times(triangles.swapaxes(1, 2), triangles)  # ZᵀZ, whose mean is about I
    effective = size * shares.shape[-1] ** 2 / np.square(shares).sum(axis=(1, 2, 3))
    return np.asarray((effective < ENOUGH_CLUSTERS * size) | (found.status > Status.BOUNDARY))


def _rays(effects: Effects) -> Array:
    """Roots of covariances that lie nearly along one effect, or along the sum of two."""
    axes = np.eye(len(effects.names))
    ways = [*axes, *((axes[a] + s * axes[b]) / 2**0.5 for a, b in effects.pairs for s in (1, -1))]
    return np.array([np.outer(way, way) + 0.02 * axes for way in ways])


def _valleys(surface: Surface, rows: Array, rays: Array) -> tuple[Array, Array]:
    """Each row with each Λ = t·ray at which its deviance has a minimum, as t doubles.

    The walk ends when even a perfect fit between the clusters couldn't beat the best so far.
    """
    reduced, restricted, size = surface.reduced.take(rows), surface.restricted, rays.shape[1]
    precision = None if surface.precision is None else surface.precision[rows]
    heaviest = np.square(reduced.between[:, :, :size]).sum(axis=(1, 2)).max(axis=1)
    first, places = np.sqrt(size / heaviest) / 2, np.arange(len(rows))
    fewest = np.maximum(regressed(reduced.within, 1e-20).squares, 0)
    best, last, was_falling = *np.full((2, len(rows)), np.inf), np.ones(len(rows), bool)
    found = []
    for step in count():
        length = first[places] * (step and 2.0 ** (step - 1))
        weighed = Weighed(reduced, length[:, None, None] * rays[places])
        deviance = weighed.deviance(restricted, precision)
        bound = weighed.log_dets(restricted) + misfit(fewest, weighed.df(restricted), precision)
        is_falling, best = (deviance < last - 1e-9) | (step == 0), np.fmin(best, deviance)
        goes_on = (bound < best) & (length < LARGEST) & np.isfinite(deviance)
        turned, ended = was_falling & ~is_falling, is_falling & ~goes_on
        found += [(places[turned], length[turned] / 2), (places[ended], length[ended])]
        if not goes_on.any():
            break
        last, was_falling = deviance, is_falling
        if len(kept := np.flatnonzero(goes_on)) < len(places):
            reduced, precision = reduced.take(kept), None if precision is None else precision[kept]
            places, fewest, best, last, was_falling = (
                each[kept] for each in (places, fewest, best, last, was_falling)
            )
    places, lengths = map(np.concatenate, zip(*found, strict=True))
    return rows[places], np.maximum(lengths, first[places] / 2)[:, None, None] * rays[places]


def _lowest(effects: Effects, rows: Array, ends: Bottoms) -> Minimum:
    """The best end of each row, in their order, with a Λ that is exactly on a boundary it nears."""
    order = np.lexsort((ends.deviance, rows))
    best = ends.take(order[np.diff(rows[order], prepend=-1) > 0])
    factor = (best.point[:, :, None, None] * effects.units).sum(axis=1)
    ranks = np.empty((len(factor), len(effects.blocks)), int)
    for j, block in enumerate(effects.blocks):
        own = slice(block.start, block.stop)
        values, axes = symmetric_eigen(factor[:, own, own])
        values = np.where(np.abs(values) > ZERO, np.abs(values), 0)
        factor[:, own, own] = times(axes * values[:, None], axes.mT)
        ranks[:, j] = np.count_nonzero(values, axis=1)
    on_boundary = (best.status == Status.CONVERGED) & (ranks.sum(axis=1) < len(effects.names))
    status = np.where(on_boundary, Status.BOUNDARY, best.status).astype(np.int8)
    return Minimum(factor, ranks, best.deviance, status, best.iterations)
