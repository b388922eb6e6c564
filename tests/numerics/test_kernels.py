"""The quick routes give what the plain ones give."""

import numpy as np
import pytest
from engine import scenario
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from simstudy.arrays import Named
from simstudy.numerics.inversion import draw_by_inversion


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
