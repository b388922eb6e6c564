"""Whole cells, against exact laws and reference simulations."""

from itertools import pairwise

import numpy as np
import pytest
from engine import MODELS, assert_mean, cell, run, scenario
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from user_models import Laplace, Weibull

from simstudy.arrays import Named
from simstudy.design.describe import describe
from simstudy.engine.blocks import draw
from simstudy.engine.replicates import simulate
from simstudy.engine.routes import method_of
from simstudy.generators.datasets import Stacked
from simstudy.records import Replicates, Status

Z = stats.norm.ppf(0.975)

# Of the global MLE, with Monte Carlo SEs: bias, variance ratio, law coverage, means exchanged.
MIXTURE = {
    100: [
        ([0.049825, -0.020560], [0.00091, 0.00050]),
        ([2.92224, 2.52923], [0.0391, 0.0331]),
        ([0.93044, 0.93701], [0.00057, 0.00054]),
        (0.011075, 0.00023),
    ],
    1000: [
        ([0.001618, -0.000353], [0.00038, 0.00022]),
        ([1.01740, 1.01147], [0.0073, 0.0071]),
        ([0.9477, 0.947725], [0.0011, 0.0011]),
        (0, 0),
    ],
}


@pytest.mark.parametrize(("n", "replicates"), [(100, 60_000), (1000, 10_000)])
def test_the_mixture_matches_the_reference(n, replicates):
    fits = run(cell(scenario("mixture"), n, replicates, "em"))
    assert (fits.status == Status.CONVERGED).all()
    error, variance = fits.estimate - [0, 2.5], np.array([5.675039, 1.994264]) / n
    found = [
        error,
        (error - error.mean(axis=0)) ** 2 / variance,
        np.abs(error) <= Z * np.sqrt(variance),
        fits.on_other_mode,
    ]
    for values, expected in zip(found, MIXTURE[n], strict=True):
        assert_mean(values, *expected)


@pytest.mark.parametrize(
    ("n", "p", "expected"),
    [
        (10, 0.05, (0.4002345628, 0.9138616441, 0.9884964426, 0.5987369392)),
        (17, 0.5, (0.9509582520, 0.9509582520, 0.9509582520, 0.0000152588)),
        (40, 0.5, (0.9193095322, 0.9615226917, 0.9615226917, 0)),
        (30, 0.2, (0.9463278927, 0.9638612543, 0.9302047595, 0.0012379400)),
        (98, 0.2, (0.9280996393, 0.9575963998, 0.9421854652, 0.0000000003)),
        (591, 0.005, (0.9449482207, 0.9690760093, 0.9173819400, 0.0516940693)),
        (592, 0.005, (0.7921552544, 0.9688358897, 0.9174002908, 0.0514355990)),
    ],
)
def test_bernoulli_coverages_by_enumeration(n, p, expected):
    one = cell(scenario("bernoulli", p=p), n, n + 1)
    record, successes = describe(one), np.arange(n + 1)
    every_sample = Stacked(successes, Named(y=1 * (np.arange(n) < successes[:, None])))
    with one.guard().on_duty() as guard:
        [answers] = method_of(one).answer(every_sample, one.question(record), guard)
    fits = answers.fits
    events = [
        (fits.low[:, 0] <= p) & (p <= fits.high[:, 0]),
        np.abs(fits.estimate[:, 0] - p) <= Z * record.estimands[0].variance ** 0.5,
        fits.lr_statistic <= Z**2,
        fits.status == Status.BOUNDARY,
    ]
    assert np.array(events) @ stats.binom.pmf(successes, n, p) == pytest.approx(expected, abs=1e-9)


def test_the_exponential_rate_has_its_exact_bias_with_and_without_the_control():
    fits = run(cell(scenario("exponential"), 200, 20_000))
    assert_mean(fits.estimate - 2, 2 / 199)
    assert_mean(fits.estimate - 2 - fits.linear_error, 2 / 199)


def test_statistics_of_a_normal_sample_are_the_textbook_ones():
    one = cell(scenario("normal", mu=1, sigma=2), 12, 50)
    fits, y = run(one), draw(one, 0, 50).y
    shift, ratio = (y.mean(axis=1) - 1) / 2, y.var(axis=1) / 4
    expected = {
        "lr_statistic": ratio + shift**2 - 1 - np.log(ratio),
        "wald_statistic": shift**2 / ratio + 2 * (1 - ratio**-0.5) ** 2,
        "score_statistic": shift**2 + (ratio + shift**2 - 1) ** 2 / 2,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(fits, name), 12 * values, rtol=1e-8)
    np.testing.assert_allclose(fits.se[:, 2], y.var(axis=1) * (2 / 12) ** 0.5, rtol=1e-6)


def assert_same_bits(one, other):
    for name, values in other.columns.items():
        np.testing.assert_array_equal(one.columns[name], values, name)


@pytest.mark.parametrize("model", [*MODELS, Weibull, Laplace])
def test_no_fit_depends_on_its_neighbours(model):
    one = cell(scenario(model), 23, 40)
    record = describe(one)
    parts = [simulate(one, record, *ends) for ends in ((0, 1), (1, 8), (8, 40))]
    assert_same_bits(Replicates.join(parts), run(one))


@settings(max_examples=10)
@given(st.lists(st.integers(1, 199), min_size=1, max_size=4, unique=True))
def test_cuts_across_blocks_change_no_bit(cuts):
    one, ends = cell(scenario("mixture"), 1500, 200, "em"), [0, *sorted(cuts), 200]
    parts = [simulate(one, describe(one), a, b) for a, b in pairwise(ends)]
    assert_same_bits(Replicates.join(parts), run(one))


def test_data_depend_on_the_law_and_the_seed_alone():
    def data(method="mle", seed=1, **values):
        return draw(cell(scenario("normal", **values), 5, 9, method, seed=seed), 0, 9).y

    np.testing.assert_array_equal(data(mu=3), data("newton", mu=3.0, known=["sigma"]))
    assert not np.isin(data(seed=2), data()).any()
