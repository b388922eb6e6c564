"""A user's family in a regression is held to the same checks as a user's model."""

import numpy as np
import pytest

import simstudy


class Slipped(simstudy.Model):
    """It draws with the rate for a scale."""

    parameters = {"rate": simstudy.Positive(1)}

    def sample(self, rng, theta, size):
        return rng.exponential(theta.rate, size)

    def logpdf(self, data, theta):
        return np.log(theta.rate) - theta.rate * data.y


def test_a_faulty_sampler_is_not_taken_for_a_failing_theorem():
    model = {"name": "regression", "family": Slipped, "beta": {"Intercept": 1}}
    with pytest.raises(simstudy.StudyError, match="Slipped fails its checks"):
        simstudy.run(model=model, n=30, replicates=30, report=False)


def test_a_faulty_sampler_is_not_taken_for_intervals_that_miss(spending):
    with pytest.raises(simstudy.StudyError, match="Slipped fails its checks"):
        simstudy.fit(spending, family=Slipped, formula="income ~ 1", replicates=30, report=False)
