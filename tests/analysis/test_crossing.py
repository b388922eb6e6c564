"""The search of `solve`, on curves whose crossings are known."""

import os

import numpy as np
import pytest
from known_curves import means, rejections, searched, shares, t_test_power
from scipy import optimize, special, stats

from simstudy.analysis.margins import summarised

RUNS = 400 if os.environ.get("THOROUGH") else 25


def z_test_power(effect):
    return special.ndtr(5 * effect - 1.96) + special.ndtr(-5 * effect - 1.96)


def t_tests(rng, n, count, effect=0.5):
    df = 2 * n - 2
    t = rng.normal(effect * np.sqrt(n / 2), size=count) / np.sqrt(rng.chisquare(df, count) / df)
    return 2 * special.stdtr(df, -np.abs(t))


def binomial_tests(rng, n, count, chance=0.7):
    return stats.binom.sf(np.arange(-1, n), n, 0.5)[rng.binomial(n, chance, count)]


def jumping(at, below, above, slope):
    return lambda x: special.ndtr(special.ndtri(above if x > at else below) + slope * (x - at))


def assert_covers(found, first, last):
    _, low, high = np.array([crossing.interval for crossing in found]).T
    covered = ((low <= first) & (last <= high)).sum()
    assert stats.binom.cdf(covered, len(found), 0.95) > 0.001


@pytest.mark.parametrize(
    ("problem", "goal", "root"),
    [
        (rejections(t_tests), ("n", [10, 400], 0.8), 63.766),
        (
            shares(lambda n: t_test_power(n, 2)),
            ("n", [2, 100], 0.8),
            optimize.brentq(lambda n: t_test_power(n, 2) - 0.8, 2, 100),
        ),
        (shares(z_test_power), ("model.effect", [0, 5], 0.9), (1.96 + special.ndtri(0.9)) / 5),
        (means(lambda x: 20 - np.exp(3 * x), 30), ("model.x", [-1, 3], 0, "bias"), np.log(20) / 3),
        (shares(jumping(5, 0.7, 0.85, 0.1)), ("model.x", [0, 10], 0.8), 5),
        (shares(jumping(4.21, 0.78, 0.83, 0.3)), ("model.x", [0, 10], 0.8), 4.21),
    ],
)
def test_the_interval_covers_and_is_as_narrow_as_asked(problem, goal, root):
    rng = np.random.default_rng(8)
    found = [searched(problem, rng, *goal) for _ in range(RUNS)]
    value, low, high = np.array([crossing.interval for crossing in found]).T
    assert {crossing.ending for crossing in found} == {"solved"}
    assert_covers(found, root, root)
    assert (np.maximum(high - value, value - low) <= 0.02 * value).all()
    assert np.mean([crossing.is_monotone for crossing in found]) > 0.95


def test_replicates_are_spent_near_the_answer():
    """Were the answer known, 10,300 rejections at it would give ±2%."""
    rng = np.random.default_rng(9)
    found = [searched(rejections(t_tests), rng, "n", [10, 400], 0.8) for _ in range(20)]
    assert np.mean([crossing.replicates for crossing in found]) < 1.5 * 10_300
    points = [point for crossing in found for point in crossing.points]
    near = np.average([abs(p.x - 64) < 16 for p in points], weights=[p.replicates for p in points])
    assert near > 0.85


@pytest.mark.parametrize(
    ("law", "is_smooth"),
    [(stats.nct(6, 3), True), (stats.gamma(6, scale=0.5), True), (stats.binom(12, 0.25), False)],
)
def test_neighbouring_levels_sharpen_a_share_only_if_its_margins_are_smooth(law, is_smooth):
    drawn = law.rvs((300, 2000), random_state=np.random.default_rng(14)) - 1.96
    found = [summarised(margins >= 0, margins) for margins in drawn]
    probit, se = np.array([(own.probit, own.se) for own in found]).T
    assert (np.mean(se > 0) > 0.9) == is_smooth == (not found[0].atoms)
    if is_smooth:
        errors = ((probit - special.ndtri(law.sf(1.96))) / se)[se > 0]
        assert abs(errors.mean()) < 0.25
        assert errors.std() == pytest.approx(1, abs=3 / np.sqrt(2 * len(errors)))
        assert np.nanmean(se) < 0.93 * np.sqrt(law.sf(1.96) * law.cdf(1.96) / 2000) / (
            stats.norm.pdf(special.ndtri(law.sf(1.96)))
        )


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
    found = searched(shares(curve), np.random.default_rng(10), "model.effect", between, equals)
    assert found.ending == ending
    assert found.is_monotone == (between[0] >= 0)


def test_a_saw_is_always_told_and_its_interval_holds_every_crossing():
    """The exact binomial test first has 80% power at n = 37, and last lacks it at 41."""
    rng = np.random.default_rng(12)
    found = [searched(rejections(binomial_tests), rng, "n", [10, 100], 0.8) for _ in range(RUNS)]
    assert {(own.ending, own.is_monotone) for own in found} == {("several solutions", False)}
    assert_covers(found, 37, 41)
    assert np.mean([own.interval[2] - own.interval[1] for own in found]) < 10


def test_a_discrete_test_has_no_teeth_along_its_effect():
    problem = rejections(lambda rng, chance, count: binomial_tests(rng, 40, count, chance))
    found = searched(problem, np.random.default_rng(15), "model.p", [0.5, 0.95], 0.8)
    assert (found.ending, found.is_monotone) == ("solved", True)


def test_the_budget_holds_and_the_interval_says_what_it_bought():
    rng = np.random.default_rng(13)
    found = searched(shares(t_test_power), rng, "n", [10, 400], 0.8, budget=2000)
    value, low, high = found.interval
    assert (found.ending, found.replicates <= 2000) == ("imprecise", True)
    assert high - low > 0.06 * value


@pytest.mark.filterwarnings("error")
def test_any_curve_ends_a_search_within_its_budget():
    """Curves of random pieces, with and without steps and noise, over long and tiny ranges."""
    rng = np.random.default_rng(16)
    for _ in range(RUNS):
        key = rng.choice(["n", "model.x"])
        first = int(rng.choice([1, 5, 1000] if key == "n" else [-3, 0, 1]))
        between = [first, first + int(rng.choice([1, 3, 40, 5000]))]
        knots, grain = np.sort(rng.uniform(*between, 4)), rng.choice([0.2, 1e-9])
        heights = rng.random(4) if rng.random() < 0.3 else np.sort(rng.random(4))

        def curve(x, knots=knots, heights=heights, grain=grain):
            return round(np.interp(x, knots, heights) / grain) * grain

        sd = rng.choice([np.nan, 0, 0.3])
        problem, measure = (means(curve, sd), "bias") if sd >= 0 else (shares(curve), "power")
        found = searched(problem, rng, key, between, rng.choice([0.4, 0.5]), measure, budget=30_000)
        value, low, high = found.interval
        assert found.replicates <= 30_000
        assert low <= value <= high or found.ending not in ("solved", "imprecise")
        assert found.ending != "no solution" or not found.brackets
