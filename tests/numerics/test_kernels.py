"""The quick routes give what the plain ones give."""

import numpy as np
import pytest
from engine import cell, run, scenario
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simstudy.arrays import Named
from simstudy.numerics import fused
from simstudy.numerics.inversion import draw_by_inversion

compiled = pytest.mark.skipif(not fused.CAN_COMPILE, reason="llvmlite is not installed")


def formula(y, shift):
    moved = np.maximum(y - shift, -5)
    return np.exp(y), y, moved / (1 + y * y), np.exp(np.minimum(moved, 3))


@compiled
@given(rows=st.integers(0, 9), n=st.integers(1, 70), scale=st.sampled_from([1e-8, 1, 100]))
def test_row_sums_match_numpy(rows, n, scale):
    rng = np.random.default_rng(n)
    y, shift = scale * rng.standard_normal((rows, 2 * n))[:, ::2], rng.random((rows, 1))
    expected = np.sum([y, *formula(y, shift)[1:]], axis=2)
    np.testing.assert_allclose(fused.row_sums(formula, y, shift), expected, rtol=1e-12, atol=1e-12)


@compiled
def test_the_compiled_exponential_is_good_to_the_last_places():
    x = np.r_[np.linspace(-700, 700, 100_001), np.nan]
    _, sums = fused.row_sums(lambda y: (y * y + 1, np.exp(y)), x[:, None].repeat(8, axis=1))
    np.testing.assert_allclose(sums / 8, np.exp(x), rtol=1e-15)


@compiled
@pytest.mark.parametrize("values", [{}, {"mu1": 60}, {"mu0": 1e6, "mu1": 1e6 - 2, "weight": 0.9}])
def test_a_mixture_study_is_the_same_without_the_kernel(values, monkeypatch):
    one = cell(scenario("mixture", **values), 101, 300, "em")
    quick = run(one)
    monkeypatch.setattr(fused, "CAN_COMPILE", False)
    for name, expected in vars(run(one)).items():
        if expected is not None and name != "iterations":
            np.testing.assert_allclose(getattr(quick, name), expected, 1e-9, 1e-7, err_msg=name)


@given(st.lists(st.sampled_from([0, 1e-5, 0.25, 1, 3]), min_size=2, max_size=30).filter(sum))
def test_inversion_is_a_search_in_the_distribution_function(weights):
    cumulative = np.cumsum(weights)[:-1] / sum(weights)
    drawn = draw_by_inversion(np.random.default_rng(1), cumulative, (20, 1000))
    expected = np.searchsorted(cumulative, np.random.default_rng(1).random((20, 1000)), "right")
    np.testing.assert_array_equal(drawn, expected)


@pytest.mark.parametrize("rate", [0, 0.01, 3, 100])
def test_poisson_draws_are_the_quantiles_of_their_uniforms(rate):
    model, size = scenario("poisson").model, (10, 2000)
    drawn = model.sample(np.random.default_rng(1), Named(rate=rate), size)
    expected = stats.poisson.ppf(np.random.default_rng(1).random(size), rate)
    np.testing.assert_array_equal(drawn, expected)
