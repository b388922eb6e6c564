"""The least deviance at which some SDs or correlations of the effects have given values.

Λ is then a triangle L in a frame whose first axes are the effects that those values name. A row of
L has its effect's SD as its length, and the partial correlations as the sines of its angles.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array
from simstudy.formulas.effects import Effects
from simstudy.mixed.descent import Bottoms, Surface, descend
from simstudy.mixed.reduction import Reduced
from simstudy.mixed.search import lowest
from simstudy.mixed.small import times
from simstudy.numerics.linalg import diagonal
from simstudy.records import Status

ITSELF, SQUARE, SINE, COSINE = range(1, 5)  # of a coordinate, as a factor of an entry; 0 is none


@dataclass(frozen=True, kw_only=True)
class Held(Surface):
    """The first entries are products of functions of the first coordinates; the others are free."""

    constants: Array  # (R, e)
    functions: Array  # (e, c)

    def at(self, rows: Array, point: Array, contrasts: Array | None = None) -> tuple[Array, ...]:
        (bound, size), count = self.functions.shape, point.shape[1]
        deviance, gradient, hessian, *growth = super().at(
            rows, self._entries(rows, point), contrasts
        )
        ones, slopes = np.eye(size, dtype=int), np.zeros((*gradient.shape, count))
        slopes[:, :bound, :size] = self._derivatives(rows, point, ones)
        slopes[:, bound:, size:] = np.eye(count - size)
        bends = self._derivatives(rows, point, (ones[:, None] + ones).reshape(size**2, size))
        hessian = times(slopes.mT, hessian, slopes)
        hessian[:, :size, :size] += times(gradient[:, None, :bound], bends).reshape(
            len(rows), size, size
        )
        gradient = times(gradient[:, None], slopes)[:, 0]
        return deviance, gradient, hessian, *(times(own, slopes) for own in growth)

    def located(self, rows: Array, point: Array) -> tuple[Array, Array | None]:
        return super().located(rows, self._entries(rows, point))

    def _entries(self, rows: Array, point: Array) -> Array:
        size = self.functions.shape[1]
        bound = self._derivatives(rows, point, np.zeros((1, size), int))[:, :, 0]
        return np.hstack([bound, point[:, size:]])

    def _derivatives(self, rows: Array, point: Array, orders: Array) -> Array:
        """(R, e, d) of the bound entries, of these (d, c) orders in each coordinate."""
        found = np.repeat(self.constants[rows, :, None], len(orders), axis=2)
        for x, functions, own in zip(point.T, self.functions.T, orders.T, strict=False):
            zero, one, sin, cos = 0 * x, 0 * x + 1, np.sin(x), np.cos(x)
            table = [one, zero, zero, x, one, zero, x * x, 2 * x, 2 * one]
            table += [sin, cos, -sin, cos, -sin, -cos]
            found *= np.stack(table, axis=1)[:, 3 * functions[:, None] + own]
        return found


def leading(effects: Effects, names: Collection[str]) -> list[int] | None:
    """The effects that these parameters name, in an order that serves. None if there is none."""
    pairs = [
        p for p, name in zip(effects.pairs, effects.correlations, strict=True) if name in names
    ]
    ties = [sum(a in pair for pair in pairs) for a in range(len(effects.names))]
    named = [a for a, name in enumerate(effects.sds) if ties[a] or name in names]
    order = sorted(named, key=lambda a: -ties[a])
    free = {frozenset(pair) for pair in effects.pairs if pair not in pairs}
    # A partial correlation is known only if all those are that it is made from.
    is_known = all(
        {a, earlier} not in free
        for pair in pairs
        for earlier in order[: min(map(order.index, pair))]
        for a in pair
    )
    return order if is_known else None


def held_minimum(
    reduced: Reduced,
    restricted: bool,
    effects: Effects,
    of_z: Array,
    values: Mapping[str, Array],
    near: tuple[Array, Array],
    most: int,
) -> tuple[Surface, Bottoms]:
    """`values` may hold `sigma` too. `near` has the Λ and the precision of a like problem."""
    first = leading(effects, values)
    assert first is not None
    order, count = [*first, *(a for a in range(len(effects.names)) if a not in first)], len(of_z)
    is_lost = ~(diagonal(of_z).min(axis=1) > 0)  # where the effects' columns are collinear
    of_z = np.where(is_lost[:, None, None], np.eye(len(order)), of_z)
    lengths = np.sqrt(np.square(of_z[:, :, order]).sum(axis=1))
    frame = np.linalg.qr(of_z[:, :, order])[0]
    frame[:, :, : len(first)] = (of_z[:, :, order] / lengths[:, None])[:, :, : len(first)]
    own = np.nan_to_num(times(frame.mT, near[0]), posinf=0, neginf=0)
    covariance = times(own, own.mT)
    ridge = 0.01 + 1e-12 * np.trace(covariance, axis1=1, axis2=2)
    triangle = np.linalg.cholesky(covariance + ridge[:, None, None] * np.eye(len(order)))
    rests = np.sqrt(np.square(triangle)[:, :, ::-1].cumsum(axis=2))[:, :, ::-1]
    is_entry = np.tril(effects.units.sum(axis=0)[np.ix_(order, order)]) > 0

    scales = "sigma" not in values and any(name in values for name in effects.sds)
    precision = values["sigma"] ** -2.0 if "sigma" in values else near[1] if scales else None
    start = [np.ones(count)] if scales else []  # the old σ over the new
    wider: dict[int, Array | float] = {0: 0.5} if scales else {}
    changes = [wider]  # each makes another start
    entries = [(np.ones(count), {0: ITSELF})] if scales else []
    cosines = np.zeros((count, len(first), len(first)))
    for a, effect in enumerate(first):
        if (sd := values.get(effects.sds[effect])) is not None:
            assert precision is not None
            length, parts = sd * np.sqrt(precision) / lengths[:, a], {0: ITSELF} if scales else {}
        else:  # as a square, it keeps the sign of its correlations
            length, parts = np.ones(count), {len(start): SQUARE}
            changes.append({len(start): np.sqrt(rests[:, a, 0]) / 10})
            wider[len(start)] = np.sqrt(1 + 3 * rests[:, a, 0])
            start.append(np.sqrt(rests[:, a, 0]))
        left = np.ones(count)
        for b in np.flatnonzero(is_entry[a, :a]):
            pair = min(effect, first[b]), max(effect, first[b])
            name = effects.correlations[effects.pairs.index(pair)]
            if name in values:
                gap = values[name] - np.vecdot(cosines[:, a], cosines[:, b])
                cosines[:, a, b] = np.where(np.abs(gap) < 1e-14, 0, gap / cosines[:, b, b])
                entries.append((length * cosines[:, a, b], parts))
                left = np.sqrt((left**2 - cosines[:, a, b] ** 2).round(14))
            else:
                entries.append((length * left, parts | {len(start): SINE}))
                parts = parts | {len(start): COSINE}
                changes += [{len(start): angle} for angle in (-1.4, 1.4)]
                start.append(np.arcsin(triangle[:, a, b] / rests[:, a, b]))
        cosines[:, a, a] = left
        entries.append((length * left, parts))

    places = np.argwhere(is_entry)
    basis = np.zeros((count, scales + len(places), len(order), len(order)))
    basis[:, scales + np.arange(len(places)), places[:, 0], places[:, 1]] = 1
    functions = [[parts.get(j, 0) for j in range(len(start))] for _, parts in entries]
    surface = Held(
        reduced,
        restricted,
        times(np.linalg.inv(frame).mT[:, None], basis),
        precision,
        scales,
        constants=np.where(is_lost, np.nan, [constant for constant, _ in entries]).T,
        functions=np.array(functions, int),
    )
    free = places[places[:, 0] >= len(first)]
    starts = [np.column_stack([*start, triangle[:, *free.T]])]
    if not starts[0].size:
        deviance = surface.at(np.arange(count), starts[0])[0]
        status = np.where(np.isfinite(deviance), Status.CONVERGED, Status.NO_MAXIMUM)
        return surface, Bottoms(starts[0], deviance, status, np.zeros(count, np.int32))
    for change in filter(None, changes):
        starts.append(starts[0].copy())
        for j, value in change.items():
            starts[-1][:, j] = value
    is_shared = free[:, 1] == 0
    if is_shared.any() and effects.sds[first[0]] in values:
        # A small SD is best at a correlation of ±1, which is a long way round.
        for sign in (1, -1):
            rest = np.where(is_shared, sign * rests[:, free[:, 0], 0], triangle[:, *free.T] / 9)
            starts.append(np.column_stack([*start, rest]))
    rows = np.tile(np.arange(count), len(starts))
    return surface, lowest(rows, descend(surface, rows, np.concatenate(starts), most))
