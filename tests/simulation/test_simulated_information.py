"""Information that is simulated with Bartlett's identities as control variates."""

import numpy as np
import pytest
from engine import scenario

from simstudy import Model, Positive, Real
from simstudy.theory.information import information


class Line(Model):
    parameters = {"level": Real(1), "slope": Real(2), "sd": Positive(1)}

    def sample(self, rng, theta, size):
        x = rng.exponential(size=size)
        return {"x": x, "y": rng.normal(theta.level + theta.slope * x, theta.sd)}

    def logpdf(self, data, theta):
        return (
            -np.log(theta.sd) - ((data.y - theta.level - theta.slope * data.x) / theta.sd) ** 2 / 2
        )


def test_it_is_as_precise_as_it_says():
    found = [information(scenario(Line, level=level), True) for level in range(8)]
    errors = np.array([np.diag(each.inverse) / [2, 1, 0.5] - 1 for each in found])
    mcse = np.array([each.relative_mcse for each in found])
    assert mcse.max() < 1e-3
    assert np.abs(errors[:, :2] / mcse[:, None]).max() < 4
    assert np.abs(errors[:, 2]).max() < 1e-9  # the Hessian and the score tell all of the SD's


class Overdispersed(Model):
    """Its score has mean 0, but twice the variance that its Hessian implies."""

    parameters = {"slope": Real(0)}

    def sample(self, rng, theta, size):
        x = rng.choice([-1.0, 1], size)
        return {"x": x, "y": rng.normal(theta.slope * x, 2**0.5)}

    def logpdf(self, data, theta):
        return -((data.y - theta.slope * data.x) ** 2) / 2


def test_identities_that_fail_are_not_used():
    found = information(scenario(Overdispersed), True)
    assert found.matrix[0, 0] == pytest.approx(2, 4 * found.relative_mcse)
