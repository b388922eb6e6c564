"""Whether a likelihood that comes without starts needs more than one."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Named, shape_of
from simstudy.estimators.mle import MLE
from simstudy.generators.pilot import pilot, remembered
from simstudy.generators.scenario import Scenario
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.maxima import same_place
from simstudy.likelihood.starts import has_own_starts, observation_scale, starts
from simstudy.theory.regularity import likelihood_of

DATA_SETS = (8, 200)  # a few first, as they show most second modes
CLIMBS, LONGEST_CLIMB = 9, 60
SIZE = 5  # observations for each parameter: small samples have the most modes


@remembered
def has_one_mode(generating: Scenario, fitted: Scenario) -> bool:
    """Whether, in many small samples, no start ever finds anything but what the first does."""
    likelihood = replace(likelihood_of(fitted), one_mode=True)  # with the first start it would get
    if has_own_starts(likelihood) or not likelihood.regular:
        return False
    trials = (pilot(generating, (count, SIZE * fitted.space.size), "modes") for count in DATA_SETS)
    try:
        with np.errstate(all="ignore"):
            return all(_climbs_meet(likelihood, data) for data in trials)
    except Exception:  # in the user's density; the study will count it
        return False


def _climbs_meet(likelihood: Likelihood, data: Named) -> bool:
    points, count = starts(likelihood, data, CLIMBS), shape_of(data)[0]
    rows = np.tile(np.arange(count), CLIMBS)
    end = MLE(max_iterations=LONGEST_CLIMB).climb(likelihood, data, rows, np.concatenate(points))
    u, is_peak = end.u.reshape(points.shape), end.is_peak.reshape(CLIMBS, -1)
    scale = observation_scale(likelihood, data, u[0])
    as_first = is_peak[0] & same_place(u, u[0], scale)
    return bool((as_first | ~is_peak).all())
