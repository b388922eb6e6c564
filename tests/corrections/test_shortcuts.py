"""Newton's steps in all parameters find what the fits along a ridge do."""

import numpy as np
import pandas as pd
import pytest
from user_models import Gamma, TwoSlopes

import simstudy
from simstudy.likelihood import profile


def assert_same_without_shortcuts(monkeypatch, table_of):
    quick = table_of()
    monkeypatch.setattr(profile, "shortcuts_for", lambda *_: None)
    held = table_of()
    assert not quick.equals(held)  # they did take another route
    pd.testing.assert_frame_equal(quick, held, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("n", "origin"), [(200, 0), (25, 1e6)])
def test_in_a_penalised_fit(monkeypatch, n, origin):
    x, z, noise = np.random.default_rng(n).standard_normal((3, n))
    data = pd.DataFrame({"x": x + origin, "z": z, "y": 1 * (0.5 * x + noise > 0)})
    keys = {"family": "bernoulli", "estimator": {"name": "firth", "inference": ["profile"]}}
    assert_same_without_shortcuts(
        monkeypatch, lambda: simstudy.fit(data, formula="y ~ x + z", **keys).table
    )


@pytest.mark.parametrize("model", [Gamma, TwoSlopes])
def test_in_a_study_of_small_samples(monkeypatch, tmp_path_factory, model):
    estimator = {"name": "mle", "inference": ["profile"]}
    keys = {"n": 12, "replicates": 200, "estimator": estimator, "jobs": 1, "report": False}

    def table_of():
        study = simstudy.run(model=model, out=tmp_path_factory.mktemp("study"), **keys)
        return study.replicates.filter(["low", "high", "p_value"])

    assert_same_without_shortcuts(monkeypatch, table_of)
