"""A user's likelihood in `fit`, and a user's measure, never run in the process that called."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import simstudy

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these faults are made with signals")

Y = np.array([0.4, 1.1, 2.5, 0.2, 3.3, 0.9])
FATAL, ENDLESS = 1234.5, 2345.5


class Fragile(simstudy.Model):
    parameters = {"rate": simstudy.Positive(1)}
    support = simstudy.Positive()

    def sample(self, rng, theta, size):
        return rng.exponential(1 / theta.rate, size)

    def logpdf(self, data, theta):
        Path(f"pid-{os.getpid()}").touch()
        y = np.asarray(data.y, float)
        if FATAL in y:
            os.abort()
        if ENDLESS in y:
            time.sleep(600)
        return np.log(theta.rate) - theta.rate * y


@pytest.mark.parametrize("forks", [True, False])
def test_the_likelihood_stays_apart(forks, monkeypatch):
    if not forks:
        monkeypatch.setitem(sys.modules, "jpype", sys)  # a library that can't be forked
        monkeypatch.syspath_prepend(Path(__file__).parents[1])
    fit = simstudy.fit(Y, model=Fragile)
    assert fit.table.estimate[0] == pytest.approx(1 / Y.mean())
    assert fit.covariance.rate["rate"] == pytest.approx(Y.mean() ** -2 / len(Y), rel=1e-4)
    if forks:
        assert fit.figures()["fit-profiles"].axes[0].get_xlabel() == "rate"
    assert list(Path().glob("pid-*"))
    assert not Path(f"pid-{os.getpid()}").exists()


@pytest.mark.parametrize(("value", "status"), [(FATAL, "error"), (ENDLESS, "timeout")])
def test_a_likelihood_that_crashes_or_hangs_ends_in_a_status(value, status):
    fit = simstudy.fit([*Y, value], model=Fragile, timeout=0.5 if status == "timeout" else None)
    assert fit.status == status


def test_a_measure_that_crashes_costs_only_its_own_values():
    def crashing(fits):
        os.abort()

    def pid(fits):
        return os.getpid()

    study = simstudy.run(model="poisson", n=5, replicates=9, measures=[crashing, pid], report=False)
    [found] = study.summary.query("measure == 'pid'").value
    assert found != os.getpid()
    assert "The measure crashing failed" in str(study)
    assert "SIGABRT" in str(study)
