"""Fits a covariate that lies far from 0, such as a date, by its distance from its first value.

Such a covariate is nearly a multiple of the intercept's, and a Hessian loses the difference to
rounding. Which parameters are its slope and the intercept is found from `logpdf`.
"""

from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from simstudy.arrays import Array, Named, response, take
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.starts import observation_scale, starts
from simstudy.numerics.linalg import product

FAR = 300  # a covariate's size, as a multiple of its range
GLANCE = 4  # observations that show most covariates to be near


@dataclass(frozen=True)
class Centring:
    """Centred data, on which other intercepts give the same laws. It serves theta and u alike."""

    data: Named
    shear: Array | None = None  # (R, p, p): what each slope (column) adds to each intercept (row)
    origins: dict[str, Array] = field(default_factory=dict)  # of the arrays that were moved
    back: Array | None = None  # as `shear`, for the way back

    def moved(self, data: Named) -> Named:
        """Other data, centred by the same amounts."""
        return _moved(data, self.origins)

    def of_rows(self, rows: Array) -> "Centring":
        """For the points of these data sets."""
        if self.shear is None or self.back is None:
            return self
        return Centring(self.data, self.shear[rows], back=self.back[rows])

    def inward(self, points: Array) -> Array:
        """Points (…, R, p) for the centred data, from those for the data as given."""
        return points if self.shear is None else points + _added(self.shear, points)

    def outward(self, points: Array) -> Array:
        return points if self.back is None else points + _added(self.back, points)

    def by_centred(self, jacobian: Array) -> Array:
        """(R, q, p): derivatives by the centred parameters, from those by the given ones."""
        return jacobian if self.back is None else jacobian + product(jacobian, self.back)


def _added(shear: Array, points: Array) -> Array:
    return np.asarray(np.where(shear == 0, 0, shear * points[..., None, :]).sum(-1))


def centred(likelihood: Likelihood, data: Named) -> Centring:
    """Each data set is centred, or left alone, by its own values."""
    if likelihood.model.offers("conditioned"):
        data, outward = likelihood.model.conditioned(data, likelihood.space.known)
        if outward is None:
            return Centring(data)
        identity = np.eye(likelihood.space.size)
        return Centring(data, np.linalg.inv(outward) - identity, back=outward - identity)
    origins = {
        name: origin
        for name, array in vars(data).items()
        if array is not response(data) and (origin := _origins(array)) is not None
    }
    if not origins or (~likelihood.space.bounded).sum() < 2:
        return Centring(data)
    trial = _moved(data, origins)
    size = likelihood.space.size
    shear = np.zeros((len(response(data)), size, size))
    for name, origin in origins.items():
        for column in np.ndindex(origin.shape[1:]):
            shift = origin[:, *column]
            if len(rows := np.flatnonzero(shift)):
                pair = _intercept_and_slope(likelihood, take(trial, rows[:1]), name, column)
                if pair:
                    shear[:, *pair] = shift
                else:
                    shift[:] = 0
    if not shear.any():
        return Centring(data)
    return Centring(_moved(data, origins), shear, origins, -shear)


def _origins(array: Array) -> Array | None:
    """(R, …): the first value of each covariate that is far from 0, and 0 for the others."""
    if array.dtype.kind not in "fiu" or array.ndim < 2:
        return None
    first = array[:, 0].astype(float)
    far = first != 1  # as an intercept's column is, which need not be read
    for i in range(1, min(GLANCE, array.shape[1])):
        far &= np.abs(first) > FAR * np.abs(array[:, i] - first)
    if not far.any():
        return None
    width = np.ptp(np.moveaxis(array, 1, -1)[far].astype(float, copy=False), axis=-1)
    far[far] = (width > 0) & (np.abs(first[far]) > FAR * width)
    return np.where(far, first, 0) if far.any() else None


def _moved(data: Named, origins: dict[str, Array]) -> Named:
    moved = {name: vars(data)[name] - origin[:, None] for name, origin in origins.items()}
    return Named(**vars(data) | moved)


def _intercept_and_slope(
    likelihood: Likelihood, data: Named, name: str, column: tuple[int, ...]
) -> tuple[int, int] | None:
    """The pair that undoes a shift of this covariate in one centred data set, if any does."""
    space = likelihood.space
    u = starts(likelihood, data, 1)[0]
    u = u + 0.1 * observation_scale(likelihood, data, u) * np.cos(np.arange(space.size))
    array = vars(data)[name].copy()
    shift = np.ptp(array[0, :, *column])
    array[0, :, *column] += shift
    shifted = Named(**vars(data) | {name: array})
    pairs = list(permutations(np.flatnonzero(~space.bounded).tolist(), 2))
    points = np.tile(u, (len(pairs), 1))
    for point, (intercept, slope) in zip(points, pairs, strict=True):
        point[intercept] -= shift * point[slope]
    here, there = (likelihood.objective(d)(np.zeros(1, int), u) for d in (data, shifted))
    misses = np.abs(likelihood.objective(shifted)(np.zeros(len(pairs), int), points) - here)
    undone = np.flatnonzero(misses < 1e-8 * np.abs(there - here))
    return (pairs[undone[0]][0], pairs[undone[0]][1]) if len(undone) else None
