"""Whether a singular information comes from a ridge of equal laws, or only from a slow start."""

import numpy as np

from simstudy.arrays import Array
from simstudy.generators.pilot import long_pilot
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood

MOVE = 0.3  # in logs or logits, or in what one observation can tell
SAME_LAW = 1e-9  # the root mean square of the log ratio of two densities


def has_ridge(scenario: Scenario, information: Array) -> bool:
    """Whether the other parameters can undo a real move of one, in every draw's density."""
    from scipy.optimize import least_squares  # slow to import, and few studies need it

    space = scenario.space
    likelihood, data = Likelihood(scenario.model, space), long_pilot(scenario, 1 << 12)
    u = space.unconstrain(scenario.theta[None])
    own, free = likelihood.logpdf(data, scenario.theta[None]), ~space.on_closed_edge(u)[0]
    sizes = np.sqrt(np.diag(information))
    sizes = np.where(sizes > 1e-6 / (1 + np.abs(scenario.theta)), sizes, np.inf)
    units = np.where(space.bounded | np.isinf(sizes), 1, 1 / sizes)
    values, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
    flatness = np.square(axes[:, values <= max(values[0], 1e-8)]).sum(axis=1) * free
    moved = np.arange(space.size) == flatness.argmax()
    others = free & ~moved

    def log_ratio(shifts: Array, move: float) -> Array:
        shift = move * moved
        shift[others] = shifts
        there = likelihood.logpdf(data, space.constrain(u + shift * units))
        return np.asarray(np.nan_to_num(there - own, nan=1e3).clip(-1e3, 1e3)[0])

    def least_change(move: float) -> float:
        shifts = np.zeros(others.sum())
        if others.any():
            shifts = least_squares(log_ratio, shifts, args=(move,), gtol=1e-15, xtol=1e-14).x
        return float(np.sqrt(np.square(log_ratio(shifts, move)).mean()))

    return bool(flatness.max() > 1e-6) and any(least_change(m) < SAME_LAW for m in (MOVE, -MOVE))
