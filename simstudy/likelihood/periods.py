"""Starts for a frequency or a period, whose likelihood has a narrow peak among many."""

from functools import partial

import numpy as np
from scipy import fft

from simstudy.arrays import Array, Named, response, shape_of
from simstudy.compiler.waves import Wave
from simstudy.likelihood.chunks import in_chunks
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.steps import Point, Stepper
from simstudy.likelihood.sweep import refitted

PEAKS = 6  # of a periodogram
SLOW = (0.25, 0.75)  # cycles over the data, which pass for a trend
CYCLES = 100  # that are looked for, or half as many as there are observations
FINENESS = 8  # frequencies for each further cycle over the data
STEPS = 2  # of Newton's, by which to compare two frequencies
LEEWAY = 1  # in log-likelihood, which further steps may yet gain


def tuned(likelihood: Likelihood, data: Named, rows: Array, u: Array) -> Array:
    """From u, with each frequency in turn at the cycle of the data that fits best."""
    if likelihood.has_own_starts or not likelihood.use_formulas:
        return u
    space, found = likelihood.space, likelihood.compilation(data).waves
    for j, wave in ((j, found[name]) for j, name in enumerate(space.names) if name in found):
        theta = space.constrain(u)
        best = np.fmax(likelihood.objective(data)(rows, u) - LEEWAY, -np.inf)
        of_some = partial(_frequencies, likelihood, wave)
        for frequency in in_chunks(of_some, data, Named(theta=theta), rows):
            theta[:, j] = (frequency / wave.rate.factor) ** wave.rate.power
            start = _in_phase(likelihood, data, rows, theta, j, wave)
            at = _settled(likelihood, data, rows, refitted(likelihood, data, rows, start, j), j)
            is_better = (at.loglik > best) & (np.abs(at.u[:, j]) < space.edge[j])
            u, best = np.where(is_better[:, None], at.u, u), np.where(is_better, at.loglik, best)
    return u


def _settled(likelihood: Likelihood, data: Named, rows: Array, u: Array, j: int) -> Point:
    """The frequency is held at first, lest it slip to a side lobe."""
    u = Stepper(likelihood, data, held=j).after_steps(rows, u, STEPS).u
    return Stepper(likelihood, data).after_steps(rows, u, STEPS)


def _in_phase(
    likelihood: Likelihood, data: Named, rows: Array, theta: Array, j: int, wave: Wave
) -> Array:
    """U with the best of four quarter turns, as the best amplitude out of phase is 0."""
    space = likelihood.space
    phases = [(k, wave.phases[name]) for k, name in enumerate(space.names) if name in wave.phases]
    if not phases:
        return space.unconstrain(theta)
    (k, rate), turned = phases[0], np.tile(theta, (4, 1, 1))
    middle = (space.low[k] + space.high[k]) / 2
    turns = np.outer([-3, -1, 1, 3], np.pi / 4 / rate.factor / theta[:, j] ** rate.power)
    turned[:, :, k] = turns + (middle if np.isfinite(middle) else theta[:, k])
    points = np.array([space.unconstrain(each) for each in turned])
    heights = np.array([likelihood.objective(data)(rows, u) for u in points])
    heights[~(np.abs(points[:, :, k]) < space.edge[k])] = -np.inf
    return np.asarray(points[heights.argmax(axis=0), np.arange(len(rows))])


def _frequencies(likelihood: Likelihood, wave: Wave, data: Named, at: Named) -> list[Array]:
    """Each (R,), in radians a unit of the datum: in the response, and in what the fit leaves."""
    given, (name, place) = response(data), wave.datum
    along = vars(data).get(name, given)
    x, y = (a.reshape(*shape_of(data), -1).astype(float) for a in (along, given))
    x, y = x[:, :, place], y[:, :, 0]
    # The density's slope by the response stands in for a residual.
    step = (
        given.dtype.type(1)
        if given.dtype.kind != "f"
        else 1e-3 * np.ptp(given, axis=1, keepdims=True)
    )
    moved = Named(**{key: a + step if a is given else a for key, a in vars(data).items()})
    here, there = (likelihood.terms(each, at.theta, 0).value for each in (data, moved))
    slope = there - here
    series = (y, np.where(np.isfinite(slope), slope, 0))
    cycles = np.vstack([*(_strongest(x, each) for each in series), np.outer(SLOW, [1] * len(x))])
    return list(2 * np.pi * cycles / np.ptp(x, axis=1))


def _strongest(x: Array, y: Array) -> Array:
    """(PEAKS, R) in cycles over the range of x. Rounding x to a fine grid lets an FFT do it."""
    count, n = x.shape
    x = x - x.min(axis=1, keepdims=True)
    width, centred = x.max(axis=1), x - x.mean(axis=1, keepdims=True)
    y = y - y.mean(axis=1, keepdims=True)
    y = np.nan_to_num(y - centred * (np.vecdot(centred, y) / np.vecdot(centred, centred))[:, None])
    cells = fft.next_fast_len(4 * (fastest := max(CYCLES, n // 2)), real=True)
    places = np.rint(np.nan_to_num(x / width[:, None]) * cells).astype(int)
    sums = np.zeros((count, cells + 1))
    np.add.at(sums, (np.arange(count)[:, None], places), y)
    height = np.abs(fft.rfft(sums, FINENESS * cells)[:, : FINENESS * fastest + 1])
    cycles = np.arange(1, height.shape[1] - 1) / FINENESS
    # Past half a cycle for each step of x, an even design only repeats the slower ones.
    gaps = np.diff(np.sort(x, axis=1), axis=1)
    most = (width / 2 / gaps.min(axis=1, where=gaps > 0, initial=np.inf))[:, None]
    inner = height[:, 1:-1]
    is_peak = (inner >= height[:, :-2]) & (inner > height[:, 2:]) & (cycles <= most)
    order = np.argsort(-inner * is_peak, axis=1, kind="stable")[:, :PEAKS]
    return np.asarray(cycles[order].T)
