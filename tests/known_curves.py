"""The search of `solve` on curves whose crossings are known, with no data drawn."""

from functools import cache

import numpy as np
from scipy import stats

from simstudy.analysis.crossing import Crossing, Point
from simstudy.analysis.goal import Goal
from simstudy.analysis.montecarlo import Measured, share_of


@cache
def t_test_power(n, effect=0.5):
    df, shift = 2 * n - 2, effect * np.sqrt(n / 2)
    critical = stats.t.ppf(0.975, df)
    return stats.nct.sf(critical, df, shift) + stats.nct.sf(critical, df, -shift)


def searched(curve, rng, key, between, equals, sd=None, **more):
    """The curve is a share or, with an `sd`, the mean of normal values."""
    goal = Goal(
        key, between, "rejection_rate" if sd is None else "bias", equals, whole=False, **more
    )
    step, counts, sums = Crossing(goal, ()).first_step(), {}, {}

    def measured(total, count):
        if sd is None:
            return share_of(np.arange(count) < total)
        return Measured.around(total / count, sd / np.sqrt(count), count)

    while step:
        for x, count in step.items():
            if sd is None:
                drawn = rng.binomial(count, min(curve(x), 1))
            else:
                drawn = rng.normal(count * curve(x), sd * np.sqrt(count))
            counts[x], sums[x] = counts.get(x, 0) + count, sums.get(x, 0) + drawn
        found = Crossing(goal, [Point(x, r, measured(sums[x], r)) for x, r in counts.items()])
        step = found.next_step()
    return found
