"""The search of `solve`, on curves whose crossings are known."""

import numpy as np
import pytest
from known_curves import searched, t_test_power
from scipy import optimize, special, stats


def z_test_power(effect):
    return special.ndtr(5 * effect - 1.96) + special.ndtr(-5 * effect - 1.96)


@pytest.mark.parametrize(
    ("curve", "key", "between", "equals", "sd"),
    [
        (t_test_power, "n", [10, 400], 0.8, None),
        (lambda n: t_test_power(n, 2), "n", [2, 100], 0.8, None),
        (z_test_power, "model.effect", [0, 5], 0.9, None),
        (lambda x: 20 - np.exp(3 * x), "model.x", [-1, 3], 0, 100),
    ],
)
def test_the_interval_covers_and_is_as_narrow_as_asked(curve, key, between, equals, sd):
    root = optimize.brentq(lambda x: curve(x) - equals, *between)
    rng, runs = np.random.default_rng(8), 200
    found = [searched(curve, rng, key, between, equals, sd) for _ in range(runs)]
    value, low, high = np.array([crossing.interval for crossing in found]).T
    assert {crossing.ending for crossing in found} == {"solved"}
    assert ((low < root) & (root < high)).mean() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs)
    assert (np.maximum(high - value, value - low) <= 0.02 * value).all()
    assert np.mean([crossing.rises and crossing.falls for crossing in found]) < 0.03


def test_replicates_are_spent_near_the_answer():
    """Were the answer known, 10,300 replicates at it would give ±2%."""
    rng = np.random.default_rng(9)
    found = [searched(t_test_power, rng, "n", [10, 400], 0.8) for _ in range(20)]
    assert np.mean([crossing.replicates for crossing in found]) < 1.5 * 10_300
    points = [point for crossing in found for point in crossing.points]
    near = np.average([abs(p.x - 64) < 16 for p in points], weights=[p.replicates for p in points])
    assert near > 0.85


@pytest.mark.parametrize(
    ("curve", "between", "equals", "ending"),
    [
        (z_test_power, [0, 0.4], 0.8, "no solution"),
        (z_test_power, [0.7, 2], 0.8, "no solution"),
        (z_test_power, [-1, 1], 0.8, "several solutions"),
        (z_test_power, [-1, 1], 0.01, "no solution"),
        (lambda x: 0.05, [0, 1], 0.05, "undecided"),
    ],
)
def test_no_solution_is_made_up(curve, between, equals, ending):
    found = searched(curve, np.random.default_rng(10), "model.effect", between, equals)
    assert found.ending == ending
    assert (found.rises and found.falls) == (between[0] < 0)


def test_a_jump_is_closed_in_on():
    rng = np.random.default_rng(11)
    for jump in (1.234, 3.3, 7.77):
        found = searched(lambda x, at=jump: 0.3 + 0.6 * (x > at), rng, "model.x", [0, 10], 0.8)
        _, low, high = found.interval
        assert low <= jump <= high < 1.05 * low


def test_a_saw_is_not_monotone():
    def power(n):
        return stats.binom.sf(stats.binom.isf(0.05, n, 0.5), n, 0.7)

    found = searched(power, np.random.default_rng(12), "n", [10, 100], 0.8, tolerance=0.005)
    assert found.rises
    assert found.falls


def test_the_budget_holds_and_the_interval_says_what_it_bought():
    found = searched(t_test_power, np.random.default_rng(13), "n", [10, 400], 0.8, budget=2000)
    value, low, high = found.interval
    assert (found.ending, found.replicates <= 2000) == ("imprecise", True)
    assert high - low > 0.06 * value
