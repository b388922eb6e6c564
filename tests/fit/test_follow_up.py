"""`fit … replicates=`: the simulation from the fitted values."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import simstudy
from simstudy.cli import main

QUICK = {"jobs": 1, "report": False, "out": "o", "remedies": False}
Z = stats.norm.ppf(0.975)


def text_of(result):
    return " ".join(repr(result).split())


def measured(study, measure, parameter):
    rows = study.summary.query("measure == @measure and parameter == @parameter")
    return rows.set_index("n")


def exact_coverages_of_sigma(n):
    """With r the estimate over sigma, n·r² is χ² with n − 1 degrees of freedom."""

    def excess(square):
        return n * (square - 1 - np.log(square)) - Z**2

    wald = (1 + Z / np.sqrt(2 * n) * np.array([1, -1])) ** -2
    profile = np.array([optimize.brentq(excess, *ends) for ends in ((1e-6, 1), (1, 50))])
    return [np.diff(stats.chi2.cdf(n * squares, n - 1))[0] for squares in (wald, profile)]


def test_coverage_is_the_exact_one_and_n_doubles_until_the_intervals_cover():
    y = np.random.default_rng(1).normal(50, 7, 8)
    result = simstudy.fit(y, model="normal", replicates=20_000, **QUICK)
    wald, profile = (measured(result.study, m, "sigma") for m in ("coverage", "profile_coverage"))
    assert list(wald.index) == [8 * 2**k for k in range(len(wald))]
    for n in wald.index:
        for found, exact in zip((wald, profile), exact_coverages_of_sigma(n), strict=True):
            assert abs(found.value[n] - exact) < 4 * found.mcse[n]
    last = wald.index[-1]
    assert exact_coverages_of_sigma(last)[0] > 0.935
    assert exact_coverages_of_sigma(last // 4)[0] < 0.935
    text = text_of(result)
    assert "At n = 8, the 95% Wald intervals don't cover as claimed" in text
    assert "At n = 8, the 95% profile intervals don't cover as claimed" in text
    assert re.search(rf"would cover as claimed from n = {last}\b", text)
    assert result.study.folder.config["model"]["sigma"] == pytest.approx(y.std())


def test_intervals_that_cover_need_no_larger_n():
    keys = {"model": {"name": "normal", "sigma": 2, "known": ["sigma"]}, "precision": 0.002}
    result = simstudy.fit([1, 2, 6], **keys, **QUICK | {"report": True})
    assert "Profile coverage" in Path("o/report.html").read_text("utf-8")
    simstudy.resume("o", report=False, jobs=1)
    assert Path("o/figures/fit-data.png").is_file()
    assert set(result.study.summary.n) == {3}
    assert text_of(result).count("intervals cover as claimed") == 2


def test_the_study_is_an_ordinary_one_at_the_datas_covariates(spending, capsys):
    spending.to_csv("a.csv")
    arguments = (
        "a.csv model=tobit y=spent x=[year,income] replicates=60 n=45 jobs=1 out=o remedies=false"
    )
    assert main(["fit", *arguments.split(), "report=false"]) == 0
    assert Path("o/fit.txt").read_text("utf-8") == capsys.readouterr().out
    Path("a.csv").unlink()
    shutil.move("o", "moved")
    assert main(["verify", "moved", "--all", "jobs=1"]) == 0
    study = simstudy.resume("moved", replicates=80, jobs=1, report=False)
    assert set(study.replicates.n) == {30, 45}

    estimates = pd.read_csv("moved/fit.csv").estimate
    targets = [estimand.target for estimand in study.folder.cells[0].estimands]
    assert targets == pytest.approx(list(estimates), rel=1e-12)
    # What the study counts as covered is what `fit` would have printed for those data.
    fits = study.replicates.query("n == 30")
    missed = fits[fits.profile_statistic > Z**2].replicate.unique()[:3]
    assert len(missed)
    for replicate in missed:
        data = simstudy.replay("moved", replicate, n=30).data
        np.testing.assert_array_equal(data[["x0", "x1"]], spending[["year", "income"]])
        again = simstudy.fit(data, model="tobit", x=["x0", "x1"]).table
        holds = (again.profile_low <= estimates) & (estimates <= again.profile_high)
        assert list(holds) == list(fits[fits.replicate == replicate].profile_statistic <= Z**2)


def test_one_limit_is_taken_from_the_data():
    y = np.minimum(np.random.default_rng(2).normal(10, 1, 25), 10.4)
    simstudy.fit(y, event=y < 10.4, model="censored_normal", replicates=20, **QUICK)
    data = simstudy.replay("o", 0, n=25).data
    assert set(data.y[data.event == 0]) == {10.4}


@pytest.mark.usefixtures("own_models")
def test_a_users_design_and_censoring_are_kept():
    t1 = np.array([10, 20, 40, 30.0])
    keys = {"model": "own.py:Exposure", "replicates": 40, "n": 4}
    study = simstudy.fit([3, 9, 12, 6], columns={"t1": t1}, **keys, **QUICK).study
    assert measured(study, "variance", "rate").theory[4] == pytest.approx(0.3 / t1.sum(), 0.01)
    keys |= {"model": {"name": "own.py:Trial", "end": 5}, "out": "p"}
    assert simstudy.fit([1, 2, 5, 4], event=[1, 1, 0, 1], **QUICK | keys).study


@pytest.mark.usefixtures("own_models")
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("a.csv model=censored_normal y=t event=some", "censoring can't be simulated"),
        ("a.csv model=censored_normal y=t event=first", "censoring can't be simulated"),
        ("a.csv model=censored_normal y=t event=all", "don't tell model.limit"),
        ("a.csv model=censored_normal y=t event=some model.limit=5", "every value at 5"),
        ("a.csv model=own.py:Trial y=t event=all", "every value at 3"),
        ("a.csv model=own.py:Dropout model.end=0.01 y=t event=all", "censors 100% of the values"),
        ("a.csv model=own.py:Logit y=some x=t", "covariates of its own"),
        ("a.csv model=normal y=all", "no estimate"),
        ("model=bernoulli counts=[10,0]", "every data set would be the same"),
    ],
)
def test_what_cannot_be_simulated_is_said_and_the_fit_is_kept(arguments, reason, capsys):
    Path("a.csv").write_text("t,some,first,all\n1,1,0,1\n2,0,1,1\n3,1,1,1\n4,1,1,1\n5,0,1,1\n")
    assert main(["fit", *arguments.split(), "replicates=50", "report=false", "out=o"]) == 1
    assert reason in capsys.readouterr().err
    assert Path("o/fit.csv").is_file()
    assert not Path("o/manifest.json").exists()


def test_python_keeps_the_fit_and_warns():
    with pytest.warns(UserWarning, match="Nothing was simulated"):
        result = simstudy.fit(
            [1, 2, 3], event=[0, 1, 1], model="censored_normal", replicates=9, **QUICK
        )
    assert (result.status, result.study) == ("converged", None)


def test_the_folder_holds_no_response():
    simstudy.fit(np.array([1.25, 271828.5, 3]), model="normal", replicates=10, **QUICK)
    texts = (path.read_text("utf-8") for path in Path("o").glob("*.json"))
    assert not any("271828" in text for text in texts)


def test_it_ends_with_intervals_that_cover_for_the_users_data():
    """For a normal mean, r* is all but the t interval."""
    y = np.array([4.1, 5.3, 2.2, 6.8, 5.0, 3.9, 4.4, 7.1])
    keys = QUICK | {"remedies": ["profile", "rstar"], "n": 8, "bands": {"coverage": [0.6, 1.4]}}
    result = simstudy.fit(y, model="normal", replicates=3000, **keys)
    mean = pd.read_csv("o/fit.csv").set_index("parameter").loc["mu"]
    exact = stats.t.interval(0.95, 7, y.mean(), stats.sem(y))
    assert [mean.rstar_low, mean.rstar_high] == pytest.approx(exact, abs=0.05 * stats.sem(y))
    assert result.table.rstar_low[0] == pytest.approx(mean.rstar_low)
    ending = repr(result).split("For your data")[1].splitlines()
    assert ending[2].startswith("mu")
    assert "r*" in ending[2]
    assert set(result.study.remedies.remedy) == {"profile", "rstar"}
