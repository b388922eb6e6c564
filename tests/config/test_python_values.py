"""NumPy's and OmegaConf's values serve wherever Python's do."""

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from running.tools import assert_same

import simstudy
from simstudy import tools

KEYS = {
    "model": {"name": "normal", "mu": [0.5, 1.0], "known": ["sigma"]},
    "estimators": {"a": {"name": "mle", "starts": 2}},
    "n": [5, 9],
    "replicates": 6,
    "level": 0.5,
    "bands": {"bias": [-1, 1]},
    "report": False,
}


def as_numpy(value):
    if isinstance(value, dict):
        return {np.str_(key): as_numpy(item) for key, item in value.items()}
    return pd.Series(value) if isinstance(value, list) else np.array(value)[()]


def as_omegaconf(value):
    return OmegaConf.create(value) if isinstance(value, dict | list) else value


@pytest.mark.parametrize("foreign", [as_numpy, as_omegaconf])
def test_a_study_is_run_resumed_and_replayed(foreign):
    study = simstudy.run(**{key: foreign(value) for key, value in KEYS.items()})
    study = simstudy.resume(study.path, n=foreign([12]), replicates=foreign(8))
    expected = simstudy.run(**KEYS | {"n": [5, 9, 12], "replicates": 8})
    assert_same(study.summary, expected.summary)
    manifest = (study.path / "manifest.json").read_text()
    assert "n=[5, 9], replicates=6, level=0.5" in manifest
    replayed = simstudy.replay(study.path, foreign(3), n=foreign(9), **{"model.mu": foreign(0.5)})
    assert "identical" in str(replayed)


@pytest.mark.parametrize("foreign", [as_numpy, as_omegaconf])
def test_the_tools_take_them(foreign):
    def results(given):
        truth = simstudy.scenario(given("mixture"), mu1=given(3), known=given([]))
        data = tools.sample(truth, given(20), given(1), given(4))
        y, at = given(data.y[0].tolist()), given({"mu0": 0.25, "mu1": 2.0})
        return [
            data.y,
            tools.loglik(truth, y, mu1=given([1.0, 2.0])),
            tools.loglik(truth, given({"y": data.y[0].tolist()}), mu1=given(1.5)),
            tools.q_function(truth, y, at, mu0=given([0, 1])),
            *vars(tools.trace(truth, y, at, given("em"))).values(),
            *vars(tools.trace(truth, y, given([0.25, 2.0]))).values(),
        ]

    for found, expected in zip(results(foreign), results(lambda value: value), strict=True):
        np.testing.assert_equal(found, expected)
