"""A fit depends on the data, and not on the values that stand in for the parameters."""

import numpy as np
import pytest
from scipy import optimize, stats

import simstudy


def pareto_fit(y, placeholder):
    params = {"c": placeholder, "scale": 1}
    return simstudy.fit(y, model={"name": "scipy", "distribution": "genpareto", "params": params})


@pytest.mark.parametrize("placeholder", [0.1, -0.1])
@pytest.mark.parametrize("shape", [0.6, -0.6])
def test_intervals_are_given_where_the_fitted_support_is_fixed(shape, placeholder):
    table = pareto_fit(stats.genpareto.rvs(shape, 0, 50, 80, random_state=1), placeholder).table
    assert np.sign(table.estimate[0]) == np.sign(shape)
    assert table.se.notna().all() == (shape > 0)


def test_a_profile_is_followed_into_values_where_the_support_ends():
    y = stats.genpareto.ppf((np.arange(40) + 0.5) / 40, 0.1, 0, 50)
    found = pareto_fit(y, 0.1)
    low = found.table.profile_low[0]

    def cost(log_room):
        return -stats.genpareto.logpdf(y, low, 0, -low * y.max() + np.exp(log_room)).sum()

    held = optimize.minimize_scalar(cost, bounds=(-25, 6), method="bounded").fun
    assert low < 0
    assert 2 * (found.loglik + held) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)
