"""What `fit` estimates, what it must be told, and how it ends."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.cli import main
from simstudy.spec.locations import option_files

CENSORED = Path(__file__).with_name("censored.csv")
SPREAD = [-10, -9, 9, 10, 11]
MODELS = sorted(set(option_files("model")) - {"regression", "meta_analysis"})  # they name columns
UNTOLD = {
    "binomial": "model.trials",
    "disequilibrium": "model.sigma_x and model.sigma_y",
    "mixture": "model.weight",
    "rainfall": "model.capacity",
}


def test_the_sd_of_censored_data_is_estimated():
    table = simstudy.fit(CENSORED, model="censored_normal", y="y", event="event").table
    assert list(table.estimate) == pytest.approx([49.559, 9.690], abs=5e-4)
    assert table.se[0] == pytest.approx(0.704, abs=5e-4)


@pytest.mark.parametrize("model", MODELS)
def test_no_value_of_a_study_is_taken_for_granted(model):
    y = np.array([0, 1, 1, 0, 1, 1, 1, 0])
    arrays = {
        "censored_normal": {"y": y, "event": [1, 1, 0] * 2 + [1, 1]},
        "neyman_scott": {"y": np.c_[y, y[::-1]]},
        "panel_logit": {"y": np.c_[y, y[::-1]]},
        **{name: {"y": y + 0.5} for name in ("gamma", "scipy", "exponential", "uniform")},
    }.get(model, {"y": y})
    if model in UNTOLD:
        with pytest.raises(simstudy.InputError, match=f"doesn't estimate {UNTOLD[model]},"):
            simstudy.fit(model=model, **arrays)
    else:
        assert "Held as known" not in repr(simstudy.fit(model=model, **arrays))


def test_a_parameter_is_held_only_by_the_user(tmp_path):
    y = stats.cauchy.rvs(3, 5, 40, random_state=1)
    free = simstudy.fit(y, model="cauchy").table
    assert list(free.estimate) == pytest.approx(stats.cauchy.fit(y), abs=1e-3)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/wide.yaml").write_text("name: cauchy\nscale: 2\n")
    (tmp_path / "model/dice.yaml").write_text("name: binomial\ntrials: 6\n")
    for held in (
        simstudy.fit(y, "model.known=[scale]", "model.scale=2", model="cauchy"),
        simstudy.fit(y, "model.scale=2", model="cauchy"),
        simstudy.fit(y, model="wide", config_dir=tmp_path),
    ):
        expected = stats.cauchy.fit(y, fscale=2)[:1]
        assert list(held.table.estimate) == pytest.approx(expected, abs=1e-3)
    assert simstudy.fit([2, 4], model="dice", config_dir=tmp_path).table.estimate[0] == 0.5


@pytest.mark.parametrize(
    ("family", "params", "held"),
    [("gumbel_r", [], {}), ("norm", ["model.params={loc:0}"], {}), ("gamma", [], {"floc": 0})],
)
def test_a_scipy_familys_location_and_scale_are_estimated(family, params, held):
    y = stats.gamma.rvs(9, scale=4, size=50, random_state=2)
    table = simstudy.fit(y, f"model.distribution={family}", *params, model="scipy").table
    expected = [value for value in getattr(stats, family).fit(y, **held) if value]
    assert list(table.estimate) == pytest.approx(expected, rel=1e-4)


def test_a_maximum_from_a_given_start_is_called_local():
    held = "model.known=[scale]", "model.scale=1"
    local = simstudy.fit(SPREAD, *held, "estimator.start=-9", model="cauchy")
    assert local.table.estimate[0] == pytest.approx(-9.340, abs=5e-4)
    assert local.modes.value[0] == pytest.approx(9.8966, abs=5e-5)
    assert "only local: the likelihood is higher at location = 9.8966" in repr(local)
    assert "global maximum" not in repr(local)
    assert "only local" not in repr(
        simstudy.fit(SPREAD, *held, "estimator.start=9", model="cauchy")
    )


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        ("model=normal y=same", "no_maximum", 1),
        ("model=tobit y=y x=[same]", "singular", 1),
        (
            "model=gamma y=y estimator=newton estimator.start=[90,1] estimator.max_iterations=1",
            "iteration_limit",
            1,
        ),
        ("model=normal y=y estimator=own.py:resampled", "error", 1),
        ("model=bernoulli y=same", "boundary", 0),
    ],
)
@pytest.mark.usefixtures("own_models")
def test_a_fit_without_an_estimate_exits_with_1(arguments, status, code):
    Path("a.csv").write_text("y,same\n2,1\n3,1\n7,1\n")
    assert main(["fit", "a.csv", *arguments.split(), "report=false", "out=o"]) == code
    assert pd.read_csv("o/fit.csv").status[0] == status


def test_a_cell_in_which_every_fit_raised_exits_with_1(capsys):
    Path("e.py").write_text("def small(y):\n    assert len(y) < 9\n    return y.mean()\n")
    study = ["model=poisson", "estimator=e.py:small", "replicates=20", "jobs=1", "report=false"]
    assert main([*study, "n=5", "out=o"]) == 0
    assert main(["resume", "o", "n=10", "jobs=1", "--trust-code"]) == 1
    assert "Every fit ended in an error in 1 cell: 'n = 10'" in capsys.readouterr().err
