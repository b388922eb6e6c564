"""The data that a seed gives are part of the stored format: first_draws.json never changes."""

import json
from pathlib import Path

import numpy as np
import pytest

import simstudy

FIRST_DRAWS = json.loads(Path(__file__).with_name("first_draws.json").read_text("utf-8"))


@pytest.mark.parametrize("model", FIRST_DRAWS)
def test_a_model_draws_the_data_of_the_first_release(model, tmp_path):
    simstudy.run(model=model, n=12, replicates=1, report=False, jobs=1, out=tmp_path)
    data = simstudy.replay(tmp_path, 1).data
    for name, expected in FIRST_DRAWS[model].items():
        drawn = data.filter(regex=rf"^{name}\d*$").to_numpy(float).ravel()[:12]
        np.testing.assert_allclose(drawn, expected, rtol=1e-9)
