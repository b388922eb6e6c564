"""The check that no data set in a batch changes the fit of another."""

import numpy as np
import pytest
from engine import scenario

from simstudy import Model, Real
from simstudy.conformance.suite import check_scenario


class Mean(Model):
    parameters = {"mean": Real(1)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.mean, size=size)

    def logpdf(self, data, theta):
        return -((data.y - theta.mean) ** 2 + np.log(2 * np.pi)) / 2


class PooledDensity(Mean):
    def logpdf(self, data, theta):
        return super().logpdf(data, theta) + theta.mean * data.y.mean(axis=0) / 1000


class PooledFormula(Mean):
    def mle(self, data):
        return {"mean": np.full(len(data.y), data.y.mean())}


@pytest.mark.parametrize("model", [Mean, PooledDensity, PooledFormula])
def test_a_model_that_pools_its_data_sets_is_found_out(model):
    passed = {found.check: found.passed for found in check_scenario(scenario(model), quick=True)}
    assert passed["independent rows"] == (model is Mean)
