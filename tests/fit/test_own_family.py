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


class Swapped(Slipped):
    def logpdf(self, theta, data):
        return np.log(theta.rate) - theta.rate * data.y


def test_swapped_arguments_are_told_their_order():
    with pytest.raises(simstudy.InputError, match=r"Swapped.logpdf .* logpdf\(data, theta\)"):
        simstudy.run(model=Swapped, n=30, replicates=30, report=False)


def test_a_faulty_sampler_is_not_taken_for_intervals_that_miss(spending):
    with pytest.raises(simstudy.StudyError, match="Slipped fails its checks"):
        simstudy.fit(spending, family=Slipped, formula="income ~ 1", replicates=30, report=False)


def test_a_term_that_pools_rows_is_no_fault_of_the_family():
    model = {"name": "regression", "formula": "y ~ center(x)", "beta": {"Intercept": 1}}
    narrow = {"covariates": {"x": {"name": "norm", "scale": 0.001}}, "beta": {"center(x)": 300}}
    simstudy.check_model(model | narrow | {"family": "poisson"})
    with pytest.raises(AssertionError, match="not the density"):
        simstudy.check_model(model | {"family": Slipped})
