"""Whether a likelihood that comes without starts needs more than one."""

import numpy as np

from simstudy.estimators.mle import MLE
from simstudy.likelihood.starts import has_own_starts, observation_scale, starts
from simstudy.records import Status
from simstudy.simulation.pilot import pilot, remembered
from simstudy.simulation.regularity import likelihood_of
from simstudy.simulation.scenario import Scenario

DATA_SETS, CLIMBS = 200, 9
SIZE = 5  # observations for each parameter: small samples have the most modes


@remembered
def has_one_mode(generating: Scenario, fitted: Scenario) -> bool:
    """Whether, in many small samples, no start ever finds anything but what the first does."""
    likelihood, size = likelihood_of(fitted), fitted.space.size
    if has_own_starts(likelihood) or not likelihood.regular:
        return False
    data = pilot(generating, (DATA_SETS, SIZE * size), "modes")
    try:
        with np.errstate(all="ignore"):
            points = starts(likelihood, data, CLIMBS)
            rows = np.tile(np.arange(DATA_SETS), CLIMBS)
            end = MLE().climb(likelihood, data, rows, points.reshape(-1, size))
            scale = observation_scale(likelihood, data, end.u[:DATA_SETS])
    except Exception:  # in the user's density; the study will count it
        return False
    u, is_peak = end.u.reshape(points.shape), (end.status <= Status.BOUNDARY).reshape(CLIMBS, -1)
    as_first = is_peak[0] & (np.abs(u - u[0]) <= 0.01 * scale).all(axis=2)
    return bool((as_first | ~is_peak).all())
