"""Profiles with a random intercept, beside a search over a likelihood by direct quadrature."""

import numpy as np
import pytest
from regressions import cell, drawn, run
from scipy import optimize, special, stats

from simstudy.methods.maxima import maximise

UNEQUAL = {
    "family": "poisson",
    "formula": "y ~ trt + x + (1 | g)",
    "groups": {"g": {"size": [1, 2, 3, 5, 8, 24]}},
    "covariates": {
        "trt": {"name": "arms", "shares": [0.5, 0.5], "per": "g"},
        "x": {"name": "norm"},
    },
    "beta": {"trt": 0.4, "x": 0.3},
    "random": {"g": {"sd": 0.5}},
}
Z = np.linspace(-7, 7, 281)


def highest(data, j=None, value=None):
    """With parameter j held, from several SDs."""
    y, members = data["y"][:, None], 1.0 * (data["g"] == np.unique(data["g"])[:, None])
    weights = stats.norm.logpdf(Z) + np.log(Z[1] - Z[0])

    def fall(free):
        theta = free if j is None else np.insert(free, j, value)
        eta = (theta[0] + theta[1] * data["trt"] + theta[2] * data["x"])[:, None] + theta[3] * Z
        logs = members @ (y * eta - np.exp(eta.clip(max=30))) + weights
        return -np.logaddexp.reduce(logs, axis=1).sum()

    starts = (np.delete([0, 0, 0, sd], [] if j is None else j) for sd in (0, 0.5, 1.5))
    return -min(
        optimize.minimize(fall, start, method="L-BFGS-B", tol=1e-10).fun for start in starts
    )


def test_limits_and_tests_follow_the_higher_of_two_maxima():
    one = cell(6, {"name": "mle", "inference": ["profile"], "nodes": 25}, **UNEQUAL)
    fits, columns = run(one, 185), drawn(one, 185)
    # Held fits of the last two have one maximum at an SD of 0, and a higher one away from it.
    for row in (0, 183, 184):
        data = {name: column[row] for name, column in columns.items()}
        top = highest(data)
        for j in range(4):
            low, high, at_zero = (
                2 * (top - highest(data, j, value))
                for value in (fits.low[row, j], fits.high[row, j], 0)
            )
            assert high == pytest.approx(special.chdtri(1, 0.05), abs=2e-3)
            if fits.low[row, j]:
                assert low == pytest.approx(high, abs=2e-3)
            else:
                assert low < high
            if fits.estimate[row, j]:
                p_value = special.chdtrc(1, at_zero) / (2 if j == 3 else 1)
                assert fits.p_value[row, j] == pytest.approx(p_value, abs=1e-3)


@pytest.mark.parametrize(
    ("nodes", "model"),
    [(1, {}), (4, {}), (3, {"formula": "y ~ 0 + (1 | g)", "beta": {}, "covariates": {}})],
)
@pytest.mark.loops("likelihood.blocks", "likelihood.hermite", "likelihood.shortcuts")
def test_with_any_rule_the_limits_are_those_of_a_plain_climb(nodes, model):
    one = cell(6, {"name": "mle", "nodes": nodes}, **UNEQUAL | model)
    with np.errstate(all="ignore"):
        data = one.fitting.reader.prepared(drawn(one, 2))
        maxima = maximise(one.estimator, one.likelihood, data, None)
        for j, estimate in enumerate(maxima.theta.T):
            found = maxima.profile_intervals(j, 1.96)
            assert ((found.low <= estimate) & (estimate < found.high)).all()
            for row, high in enumerate(found.high):
                climbed = maxima.profiles.at([j], np.array([high]), rows=np.array([row]))
                assert climbed.deviance[0] == pytest.approx(1.96**2, abs=1e-4)
