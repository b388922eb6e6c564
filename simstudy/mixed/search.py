"""The lowest deviance of all. With few or unequal clusters it can have several minima."""

from functools import partial
from itertools import count

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.effects import Effects
from simstudy.mixed.criterion import IN_SEARCH, Weighed, fusable, regressed
from simstudy.mixed.descent import LARGEST, Bottoms, Surface, descend
from simstudy.mixed.reduction import Reduced
from simstudy.mixed.small import each_times
from simstudy.records import Status

FEW, FEWER = 7.5, 4  # clusters of equal weight for each effect, below which the search widens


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


def minimum(surface: Surface, effects: Effects, near: Array | None = None) -> Bottoms:
    """With several effects, the Λ of a like problem that is `near` saves a wider search."""
    reduced, size = surface.reduced, len(effects.names)
    every = np.arange(len(reduced.rows))
    rows, starts = _valleys(surface, every, np.broadcast_to(np.eye(size), (len(every), size, size)))
    if size > 1 and near is not None:
        rows, starts = np.r_[rows, every], np.concatenate([starts, near])
    found = lowest(rows, descend(surface, rows, coordinates(effects, starts)))
    if size == 1 or near is not None:
        return found
    effective = np.where(found.status > Status.BOUNDARY, 0, _effective_clusters(reduced) / size)
    finer = [_rays(effects, (1, 3, 5, 7), 0.02)[size:], _rays(effects, (2, 6), 0.3)]
    for most, rays in ((FEW, _rays(effects, (2, 6), 0.02)), (FEWER, np.concatenate(finer))):
        if len(few := np.flatnonzero(effective < most)):
            rows, starts = _valleys(surface, np.tile(few, len(rays)), rays.repeat(len(few), 0))
            again = lowest(rows, descend(surface, rows, coordinates(effects, starts)))
            better = np.flatnonzero(again.deviance < found.deviance[few] - 1e-9)
            found.put(few[better], again.take(better))
    return found


def _effective_clusters(reduced: Reduced) -> Array:
    """Minima in other directions arise where a few clusters hold most of the information."""
    size = reduced.between.shape[1]
    triangles = reduced.between[:, :, :size]
    shares = each_times(triangles.swapaxes(1, 2), triangles)  # ZᵀZ, whose mean is about I
    return np.asarray(size * shares.shape[-1] ** 2 / np.square(shares).sum(axis=(1, 2, 3)))


def _rays(effects: Effects, eighths: tuple[int, ...], breadth: float) -> Array:
    """Roots of covariances that lie along one effect, or between two at these eighths of π."""
    axes, angles = np.eye(len(effects.names)), np.pi / 8 * np.array(eighths)
    turned = (np.cos(t) * axes[a] + np.sin(t) * axes[b] for a, b in effects.pairs for t in angles)
    return np.array([np.outer(way, way) + breadth * axes for way in (*axes, *turned)])


def _valleys(surface: Surface, rows: Array, rays: Array) -> tuple[Array, Array]:
    """Each row with each Λ = t·ray at which its deviance has a minimum, as t doubles.

    The walk ends when even a perfect fit between the clusters couldn't beat the best so far.
    """
    reduced, size, places = surface.reduced, rays.shape[1], np.arange(len(rows))
    traces = sum(np.square(reduced.between[:, a, b]) for b in range(size) for a in range(b + 1))
    heaviest = np.max(traces, axis=1)[rows]
    (fewest,) = _fewest(Weighed(reduced, rays, rows))
    first = np.sqrt(size / heaviest) / 2
    (best, before, last), was_falling = np.full((3, len(rows)), np.inf), np.ones(len(rows), bool)
    found = []
    for step in count():
        own, length = rows[places], first[places] * (step and 2.0 ** (step - 1))
        weighed = Weighed(reduced, length[:, None, None] * rays.take(places, axis=0), own)
        precision = None if surface.precision is None else surface.precision[own]
        deviance, bound = _heights(weighed, precision, fewest[places], surface.restricted)
        is_falling, best = (deviance < last - 1e-9) | (step == 0), np.fmin(best, deviance)
        goes_on = (bound < best) & (length < LARGEST) & np.isfinite(deviance)
        turned, ended = map(np.flatnonzero, (was_falling & ~is_falling, is_falling & ~goes_on))
        fall, rise = before[turned] - last[turned], deviance[turned] - last[turned]
        vertex = np.nan_to_num((fall - rise) / (fall + rise) / 2).clip(-0.5, 0.5) * (step > 2)
        found += [(turned := places[turned], first[turned] * 2 ** (step - 2 + vertex))]
        found += [(places[ended], length[ended])]
        if not len(kept := np.flatnonzero(goes_on)):
            break
        places, best, before, last, was_falling = (
            each[kept] for each in (places, best, last, deviance, is_falling)
        )
    places, lengths = map(np.concatenate, zip(*found, strict=True))
    return rows[places], np.maximum(lengths, first[places] / 2)[:, None, None] * rays[places]


@fusable
def _fewest(weighed: Weighed) -> tuple[Array]:
    """The residual sum of squares as Δ grows without bound."""
    return (np.maximum(regressed(weighed.within, floor=1e-20).squares, 0),)


@partial(fusable, most=IN_SEARCH)
def _heights(
    weighed: Weighed, precision: Array | None, fewest: Array, restricted: bool
) -> tuple[Array, Array]:
    return weighed.deviance(restricted, precision), weighed.deviance(restricted, precision, fewest)


def lowest(rows: Array, ends: Bottoms) -> Bottoms:
    """The best end of each row, in their order."""
    least = np.full(rows.max() + 1, np.inf)
    np.fmin.at(least, rows, ends.deviance)
    ties = np.flatnonzero((ends.deviance == least[rows]) | (least[rows] == np.inf))
    best = np.full(len(least), len(rows))
    np.minimum.at(best, rows[ties], ties)
    return ends.take(best[best < len(rows)])
