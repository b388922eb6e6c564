"""A normal observation that is either seen, or only known to lie beyond its recorded value.

Everything is in terms of z, the recorded value's distance from the mean in standard deviations,
signed so that a censored observation lies above it. With h = φ(z)/(1 − Φ(z)), a censored one has
log-likelihood log(1 − Φ(z)), mean h and mean square 1 + zh.
"""

import numpy as np
from scipy.special import ndtr

from simstudy.arrays import Array
from simstudy.models.composed.families import Normal
from simstudy.models.composed.wrappers import Censored
from simstudy.numerics.special import log_normal_density, normal_hazard

CENSORED_NORMAL = Censored(Normal())


def censored_moments(z: Array, censored: Array) -> tuple[Array, Array]:
    """The mean and the variance of the unrecorded z, given what was recorded."""
    mean = z.copy()
    mean[censored] = normal_hazard(z[censored])
    return mean, np.where(censored, 1 - mean * (mean - z), 0)


def censored_information(limit: Array) -> tuple[Array, Array, Array]:
    """Sigma² times the information on (mean, mean), (mean, sigma), (sigma, sigma), at z = limit."""
    density, seen = np.exp(log_normal_density(limit)), ndtr(limit)
    excess = density * (normal_hazard(limit) - limit)
    cross = limit * excess - density
    return seen + excess, cross, 2 * seen + limit * cross
