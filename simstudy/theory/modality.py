"""Whether a likelihood that comes without starts needs more than one."""

from dataclasses import replace
from enum import Flag, auto

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.estimators.mle import MLE
from simstudy.generators.pilot import pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.centring import centred
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import ROUGHLY, SAME_HEIGHT, Ends, same_height, same_law, same_place
from simstudy.likelihood.starts import can_glimpse, observation_scale, starts
from simstudy.numerics.linalg import inverse
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of, of_rows

# Data sets, and climbs on each, by `regular`. A few come first, as they show most second modes.
TRIALS = {True: ((8, 200), 9), False: ((8, 60), 5)}
LONGEST_CLIMB = 60
SIZE = 5  # observations for each parameter: small samples have the most modes
LARGER, MORE_TRIALS = (25, 50, 100, 200), 500  # where those have several: sizes, and more sets
REMOTE, SELDOM = 0.2, 0.03  # in log-likelihood for each observation; a share of the climbs


class Modes(Flag):
    """What climbs from scattered starts reach."""

    ONE = 0
    COPIES = auto()  # one law, in several places, as with an angle
    HIDDEN = auto()  # a maximum on the way to which the first climb failed
    MANY = auto()


def with_modes(
    likelihood: Likelihood, generating: Scenario, fitted: Scenario, n: int = 0
) -> Likelihood:
    """The likelihood of `fitted`, knowing what many small samples show.

    Where those have several modes, larger ones of at most half of `n` may have one.
    """
    size, scenarios = (
        SIZE * max(of_rows(fitted).space.size, 1),
        (of_rows(generating), of_rows(fitted)),
    )
    modes = _modes(*scenarios, size)
    if 0 < n < size and Modes.MANY not in modes:
        modes |= _modes(*scenarios, n)
    larger = max((m for m in LARGER if size < m <= n / 2), default=0)
    if is_rare := Modes.MANY in modes and larger > 0 and likelihood.smooth:
        modes = _modes(*scenarios, larger)
    return replace(
        likelihood,
        one_mode=Modes.MANY not in modes,
        has_copies=Modes.MANY not in modes and Modes.COPIES in modes,
        has_rare_modes=is_rare,
        has_hidden_modes=is_rare or Modes.HIDDEN in modes,
    )


@remembered
def _modes(generating: Scenario, fitted: Scenario, n: int) -> Modes:
    likelihood = replace(likelihood_of(fitted), one_mode=True)  # with the first start it would get
    if likelihood.has_own_starts or not (likelihood.smooth or likelihood.fixed_support):
        return Modes.MANY
    (counts, climbs), found = TRIALS[likelihood.regular], Modes.ONE
    for count in (*counts, MORE_TRIALS):
        if count == MORE_TRIALS and n <= SIZE * fitted.space.size and Modes.HIDDEN not in found:
            break
        try:
            data = pilot(generating, (count, n), "modes" if count in counts else "more modes")
            with np.errstate(all="ignore"):
                found |= _shown(likelihood, centred(likelihood, data).data, climbs)
        except Exception:  # in the user's density; the study will count it
            return Modes.MANY
        if Modes.MANY in found:
            break
    return found


def _shown(likelihood: Likelihood, data: Named, climbs: int) -> Modes:
    points, count, space = starts(likelihood, data, climbs), shape_of(data)[0], likelihood.space
    # Those are near the first. A correlation may peak again with its other sign.
    points[-2] = np.where(space.bounded & ~space.half_line, -points[0], points[-2])
    rows, start = np.tile(np.arange(count), climbs), np.concatenate(points)
    if likelihood.regular and _is_concave(likelihood, data, rows, start):
        return Modes.ONE
    if not (likelihood.fixed_support or likelihood.exact(data)):  # only the slow search is left
        return Modes.MANY
    # A grid may find a mode that lies beyond the scattered starts.
    start[-count:] = starts(replace(likelihood, one_mode=False), data, 1)[0]
    limit = LONGEST_CLIMB if likelihood.regular else None
    end = MLE(max_iterations=limit).climb(likelihood, data, rows, start)
    counts = end.is_peak & ~end.pole[rows]  # a fit looks past a pole
    if can_glimpse(likelihood, data):  # only then do the study's fits confirm their starts
        counts &= ~_are_remote(end, rows, shape_of(data)[1])
    peaks = np.flatnonzero(counts)
    firsts = end.is_peak.reshape(climbs, count).argmax(axis=0) * count + np.arange(count)
    hidden = Modes.HIDDEN if (firsts[rows[peaks]] >= count).any() else Modes.ONE
    to_limit = (end.status == Status.NO_MAXIMUM) & ~end.pole  # as Student's law tends to the normal
    is_passed = to_limit & end.is_peak[rows] & (end.loglik > end.loglik[rows] + ROUGHLY)
    if is_passed.any() or (hidden and not likelihood.regular):
        return Modes.MANY
    return hidden | _compared(likelihood, data, end.take(peaks), end.take(firsts), rows[peaks])


def _are_remote(end: Ends, rows: Array, n: int) -> Array:
    """Peaks so low that they never win, if they are so narrow that a fair start never leads there.

    They lie on a plateau, as where an inverse Gaussian's mean is all but infinite.
    """
    is_low = end.is_peak & end.is_peak[rows] & (end.loglik < end.loglik[rows] - REMOTE * n)
    is_large = n > SIZE * end.u.shape[1]  # as for `has_rare_modes`
    return np.asarray(is_low & (is_large and is_low.sum() < 3 + SELDOM * len(rows)))


def _compared(likelihood: Likelihood, data: Named, found: Ends, first: Ends, own: Array) -> Modes:
    """The maxima `found` on the data sets `own`, beside the `first` of each."""
    unit, first = observation_scale(likelihood, data, first.u)[own], first.take(own)
    if not len(apart := np.flatnonzero(~same_place(found.u, first.u, unit))):
        return Modes.ONE
    own, found, first = own[apart], found.take(apart), first.take(apart)
    here, there = (likelihood.space.constrain(ends.u) for ends in (found, first))
    heights = np.array([found.loglik, likelihood.loglik(data, (here + there) / 2, own)])
    if (level := same_height(heights, first.loglik, 10 * SAME_HEIGHT).all(axis=0)).all():
        return Modes.ONE
    return (
        Modes.COPIES if (level | same_law(likelihood, data, here, there, own)).all() else Modes.MANY
    )


def _is_concave(likelihood: Likelihood, data: Named, rows: Array, u: Array) -> bool:
    """At all of these points. It spares the climbs, which are long where there is no maximum."""
    hessian = likelihood.derivatives_by_u(data, u, rows)[2]
    bends = -hessian + 1e-9 * np.abs(hessian) * np.eye(u.shape[1])
    return bool((inverse(bends)[1] > 0).all())
