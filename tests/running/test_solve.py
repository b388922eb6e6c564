"""`solve` from end to end, against exact answers."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.cli import main
from simstudy.commands import solving

CODE = """
import os
import numpy as np
from scipy import special
from simstudy import Result

def arms(rng, n, effect=0.5):
    return {"y": rng.normal(size=n), "z": rng.normal(effect, size=n)}

def t_test(y, z):
    t = (z.mean() - y.mean()) / np.sqrt((y.var() + z.var()) / (len(y) - 1))
    return Result(p_value=2 * special.stdtr(2 * len(y) - 2, -abs(t)))

def tosses(rng, n, chance=0.7):
    return rng.random(n) < chance

def exact_test(y):
    p_value = special.bdtrc(y.sum() - 1, len(y), 0.5)
    return Result(p_value=p_value, extra={"process": os.getpid()})

def batch(rng, count, mu=0.0):
    return rng.normal(mu, size=count)

def mean(y):
    return {"mu": y.mean()}

def spread(fits):
    return fits.estimate.to_numpy().std()
"""
POWER = {"for": "n", "between": [10, 400], "measure": "rejection_rate", "equals": 0.8}
QUIET = {"jobs": 1, "report": False}


@pytest.fixture(autouse=True)
def in_a_folder_with_code(tmp_path, monkeypatch):
    (tmp_path / "my.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)


def assert_near(row, truth):
    """Within four SEs."""
    assert row.status == "solved"
    assert abs(row.value - truth) < 4 * (row.high - row.low) / 3.92


def test_the_two_sample_t_test(capsys):
    solve = "solve={for:n,between:[10,400],measure:rejection_rate,equals:0.8}"
    assert main(["model=my.py:arms", "estimator=my.py:t_test", solve, "jobs=1", "out=out"]) == 0
    [row] = pd.read_csv("out/solutions.csv").itertuples()
    assert_near(row, 63.77)
    assert row.high - row.low < 0.04 * row.value
    assert f"which rounds up to {np.ceil(row.value):.0f}." in capsys.readouterr().out
    study = simstudy.load("out")
    assert study.solutions.value[0] == pytest.approx(row.value)
    assert "95% interval" in study._repr_html_()
    assert 'id="figure-solutions"' in (study.path / "report.html").read_text("utf-8")
    assert main(["verify", "out", "--trust-code"]) == 0


def test_the_saw_of_an_exact_test_in_one_process_apart():
    """Its power is first over 0.8 at n = 37, and last under it at 41."""
    keys = {"model": "my.py:tosses", "estimator": "my.py:exact_test", **QUIET}
    study = simstudy.run(**keys, solve=POWER | {"between": [10, 100]})
    [row] = study.solutions.itertuples()
    assert (row.status, row.monotone) == ("several solutions", False)
    assert 33 < row.low < 38
    assert 41 < row.high < 47
    assert "not monotone in n: the method is discrete" in row.note
    [process] = study.replicates.process.unique()
    assert process != os.getpid()


def test_each_setting_has_its_solution_and_theory_beside_it():
    """With σ known the z test's power is exact, and so is theory."""
    model = {"name": "normal", "known": ["sigma"], "sigma": 1}
    solve = POWER | {"for": "model.mu", "between": [0, 2]}
    sizes = range(10, 41, 3)
    study = simstudy.run(model=model, n=sizes, solve=solve, **QUIET)
    found, exact = study.solutions, stats.norm.ppf([0.975, 0.8]).sum() / np.sqrt(sizes)
    assert list(found.n) == list(sizes)
    assert list(found.theory) == pytest.approx(exact, rel=1e-3)
    covered = ((found.low < exact) & (exact < found.high)).sum()
    assert stats.binom.cdf(covered, len(sizes), 0.95) > 0.001
    errors = (found.value - exact) / (found.high - found.low) * 3.92
    assert abs(errors.mean()) < 4 / np.sqrt(len(sizes))
    shared = study.statuses.pivot(index="model.mu", columns="n", values="converged").dropna()
    assert len(shared) == 7  # the first look at the range


def test_a_key_that_counts_and_a_measure_of_ones_own():
    solve = {"for": "model.count", "between": [2, 99], "measure": "spread", "equals": 0.2}
    keys = {"model": "my.py:batch", "estimator": "my.py:mean", "measures": "my.py:spread"}
    study = simstudy.run(**keys, solve=solve | {"tolerance": 0.1}, **QUIET)
    assert_near(study.solutions.iloc[0], 25)
    assert study.statuses["error"].sum() == 0


def test_a_search_that_is_killed_ends_as_one_that_is_not(monkeypatch):
    keys = {"model": "poisson", "solve": POWER | {"measure": "rmse", "equals": 0.3}, **QUIET}
    whole, rounds, real = simstudy.run(**keys), [], solving.next_plan

    def killed(*arguments):
        rounds.append(None)
        if len(rounds) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(solving, "next_plan", killed)
    with pytest.raises(KeyboardInterrupt):
        simstudy.run(**keys, out="out")
    assert list(simstudy.load("out").solutions.status) == ["imprecise"]
    assert simstudy.resume("out", jobs=1).solutions.equals(whole.solutions)

    rate = whole.folder.cells[0].model_values["rate"]
    more = simstudy.resume("out", "model.rate=9", jobs=1).solutions
    assert more.value[0] == whole.solutions.value[0]
    for row, exact in zip(more.itertuples(), (rate / 0.09, 100), strict=True):
        assert_near(row, exact)
    finer = simstudy.resume("out", "solve.tolerance=0.01", jobs=1)
    assert ((finer.solutions.high - finer.solutions.low) <= 0.02 * finer.solutions.value).all()
    assert not (finer.path / "superseded").exists()


@pytest.mark.parametrize(
    ("between", "words"),
    [([0, 0.2], "There is no solution for mu from 0 to 0.2"), ([-2, 2], "is not monotone in mu")],
)
def test_it_says_when_there_is_not_one_solution(between, words):
    solve = POWER | {"for": "model.mu", "between": between, "parameter": "mu"}
    study = simstudy.run("model=normal", "model.sigma=1", n=20, solve=solve, **QUIET)
    assert words in " ".join(str(study).split())
    assert study.solutions[["value", "low", "high"]].isna().all(axis=None)


def test_estimators_share_their_data_where_failures_are_common():
    solve = POWER | {"measure": "emp_se", "equals": 0.2, "tolerance": 0.1, "parameter": "mu"}
    keys = {"model": "normal", "estimator": ["mle", "newton"], "failures": "common"}
    counts = simstudy.run(**keys, solve=solve, **QUIET).statuses
    counts = counts.pivot(index="n", columns="estimator", values="converged")
    assert len(counts) > 7
    assert counts.notna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"for": "model.rat"}, "Did you mean 'model.rate'"),
        ({"for": "seed"}, "n or a key of the model"),
        ({"for": "model.rate", "between": [-1, 2]}, "model.rate"),
        ({"between": [400, 10]}, r"\[low, high\]"),
        ({"between": [1.5, 10]}, "whole numbers"),
        ({"equals": 80}, "between 0 and 1"),
        ({"measure": "rejection_rat"}, "Did you mean 'rejection_rate'"),
        ({"parameter": "rat"}, "Did you mean 'rate'"),
        ({"equal": 1}, "Did you mean 'equals'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(change, message, tmp_path):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.run(model="poisson", solve=POWER | change, out="out")
    assert not (tmp_path / "out").exists()
