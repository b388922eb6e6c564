"""The search of `solve` on curves whose crossings are known, with no data drawn."""

from functools import cache

import numpy as np
from scipy import special, stats

from simstudy.analysis.crossing import Crossing, Point
from simstudy.analysis.goal import Goal
from simstudy.analysis.margins import summarised
from simstudy.analysis.montecarlo import Measured, share_of


@cache
def t_test_power(n, effect=0.5):
    df, shift = 2 * n - 2, effect * np.sqrt(n / 2)
    critical = stats.t.ppf(0.975, df)
    return stats.nct.sf(critical, df, shift) + stats.nct.sf(critical, df, -shift)


def shares(curve):
    """Of replicates that say only yes or no."""

    def draw(rng, x, count):
        return rng.random(count) < curve(x)

    return draw, lambda x, events: Point(x, len(events), share_of(events))


def means(curve, sd):
    def draw(rng, x, count):
        return rng.normal(curve(x), sd, count)

    def point(x, values):
        count = len(values)
        return Point(x, count, Measured.around(values.mean(), sd / np.sqrt(count), count))

    return draw, point


def rejections(p_values):
    """`p_values` is a function of `rng`, the key's value and a count."""

    def point(x, p):
        margins = summarised(p <= 0.05, special.ndtri(0.025) - special.ndtri(p / 2))
        return Point(x, len(p), share_of(p <= 0.05), margins)

    return p_values, point


def searched(problem, rng, key, between, equals, measure="rejection_rate", **more):
    draw, point = problem
    goal = Goal(key, between, measure, equals, whole=False, **more)
    step, drawn, points, rounds = Crossing(goal, ()).first_step(), {}, {}, 0
    while step:
        for x, count in step.items():
            drawn[x] = np.append(drawn.get(x, []), draw(rng, x, count))
            points[x] = point(x, drawn[x])
        found, rounds = Crossing(goal, list(points.values())), rounds + 1
        step = found.next_step()
    found.rounds = rounds
    return found
