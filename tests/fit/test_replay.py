import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy import Model, Real
from simstudy.cli import main
from simstudy.generators.scenario import Scenario

QUICK = {"jobs": 1, "report": False, "out": "s"}


def test_the_commands_that_a_study_prints_replay_its_stored_fits(capsys):
    Path("s.yaml").write_text(
        "model: mixture\nn: [60]\nreplicates: 600\nreport: false\n"
        "scenarios: {'the \"usual\", one': {}, apart: {model.mu1: [2.6, 2.7]}}\n"
        "estimator: {name: em, tolerance: [1.0e-8, 1.0e-6]}\n"
    )
    assert main(["experiment=s.yaml", "jobs=1", "out=my study"]) == 0
    commands = [line for line in capsys.readouterr().out.splitlines() if "simstudy replay" in line]
    assert any("usual" in command for command in commands)
    assert any("model.mu1=2.7" in command for command in commands)
    for number, command in enumerate(commands):
        assert main([*shlex.split(command)[3:], f"out={number}", f"report={number == 0}"]) == 0
        assert "The stored fit is identical." in capsys.readouterr().out
        mu0, mu1 = pd.read_csv(f"{number}/fit.csv").estimate
        assert mu0 > mu1  # which is why the study pointed it out
    assert Path("0/figures/fit-likelihood.png").is_file()

    y, iterates = pd.read_csv("0/data.csv").y, pd.read_csv("0/iterates.csv")
    for _, step in iterates.groupby(["start", "iterate"]):
        mu0, mu1 = step.value
        loglik = np.log(0.3 * stats.norm.pdf(y, mu0) + 0.7 * stats.norm.pdf(y, mu1)).sum()
        assert step.loglik.iloc[0] == pytest.approx(loglik)


class Misled(Model):
    """Its first start leads to a lower peak, at 1."""

    parameters = {"a": Real(-2.2)}

    def sample(self, rng, theta, size):
        return rng.normal(theta.a**3 - 3 * theta.a, 1, size)

    def logpdf(self, data, theta):
        return stats.norm.logpdf(data.y, theta.a**3 - 3 * theta.a)

    def starts(self, data, known):
        return [{"a": 2.0}]

    def further_starts(self, data, theta, loglik, known):
        return [{"a": -3.0}]


def test_no_climb_is_shown_as_the_winner_where_a_further_start_won():
    simstudy.run(model=Misled, n=20, replicates=2, **QUICK)
    text = str(simstudy.replay("s", 0, objects=[Misled]))
    assert "One of the first climbs. Another, from a further start, won" in text


def test_components_are_matched_to_the_truth_as_in_the_study():
    model = {"name": "free_mixture", "means": [2, -2]}
    fits = simstudy.run(model=model, n=80, replicates=3, **QUICK).replicates
    stored, again = fits[fits.replicate == 2], simstudy.replay("s", 2).table
    np.testing.assert_array_equal(again[["estimate", "se"]], stored[["estimate", "se"]])
    assert again.estimate[1] > 0


@pytest.mark.parametrize("model", ["tobit", "censored_normal"])
def test_an_assumed_model_is_drawn_against_the_arrays_that_it_uses(model):
    simstudy.run(model=model, assume="normal", n=20, replicates=1, **QUICK)
    result = simstudy.replay("s", 0)
    assert result.table.estimate[0] == pytest.approx(result.data.y.mean())
    assert result.figures()["fit-data"].axes[0].get_ylabel() == "Density"


def test_replicate_ten_million_costs_one_block_and_is_what_a_study_would_draw(monkeypatch):
    simstudy.run(model="exponential", n=[100, 1000], replicates=2, **QUICK)
    drawn, sample = [], Scenario.sample
    monkeypatch.setattr(Scenario, "sample", lambda *a: drawn.append(np.prod(a[2])) or sample(*a))
    far = simstudy.replay("s", 1e7, n=1e2)
    assert sum(drawn) < 10**6
    assert far.table.estimate[0] == pytest.approx(1 / far.data.y.mean())
    assert "doesn't hold this replicate" in repr(far)
    early = simstudy.replay("s", 700, n=100).table.estimate[0]
    fits = simstudy.resume("s", replicates=701, jobs=1).replicates
    assert fits.query("n == 100 and replicate == 700").estimate.item() == early


@pytest.mark.usefixtures("own_models")
def test_users_code_runs_only_if_trusted_and_gets_the_same_random_numbers(capsys):
    fits = simstudy.run(model="normal", estimator="own.py:resampled", n=9, replicates=30, **QUICK)
    by_status = fits.replicates.groupby("status").replicate.max()
    command = ["replay", "s", f"replicate={by_status['converged']}", "report=false"]
    assert main(command) == 2
    assert "--trust-code" in capsys.readouterr().err
    assert main([*command, "--trust-code"]) == 0
    assert "identical" in capsys.readouterr().out
    printed = [line for line in str(fits).splitlines() if "python -m simstudy" in line]
    assert {line.split()[-1] for line in printed} == {"--trust-code"}
    assert "ValueError: too large" in repr(
        simstudy.replay("s", by_status["error"], trust_code=True)
    )


def test_a_fit_that_is_not_the_stored_one_is_an_error():
    simstudy.run(model="normal", n=9, replicates=3, **QUICK)
    theory = json.loads(Path("s/theory.json").read_text("utf-8"))
    theory["config"]["seed"] = 5
    Path("s/theory.json").write_text(json.dumps(theory))
    Path("s/config.yaml").write_text(json.dumps(theory["config"]).replace("1e-08", "1.0e-8"))
    with pytest.raises(simstudy.StudyError, match="can't be replayed"):
        simstudy.replay("s", 1)


def test_a_cell_that_is_not_one_is_named_with_the_choices(capsys):
    simstudy.run(model={"name": "poisson", "rate": [1, 2]}, n=[5, 10], replicates=2, **QUICK)
    for arguments, message in {
        "n=5 replicate=0": "Say which model.rate: 1 and 2",
        "n=7 replicate=0": "It has 5 and 10",
        "n=5 model.rat=1 replicate=0": "Did you mean 'model.rate'",
        "n=5 model.rate=1": "replicate=",
        "n=5 model.rate=1 replicate=-1": "whole number",
        "n=5 model.rate=1 replicate=1,2": "whole number",
    }.items():
        assert main(["replay", "s", *arguments.split()]) == 2
        assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x + (1 | g)"])
def test_a_formula_on_a_functions_data_is_replayed_with_its_covariance(formula):
    def draw(rng, n, x=0.0):
        g = np.arange(n) % 5
        return {"y": rng.normal(size=n) + g, "x": rng.normal(size=n), "g": g}

    estimator = {"name": "mle", "formula": formula}
    study = simstudy.run(model=draw, estimator=estimator, n=20, replicates=1, report=False)
    fit = simstudy.replay(study.path, 0, objects=[draw])
    assert ("C(g)[T.1]" in fit.covariance) == ("C(g)" in formula)
    assert fit.covariance.x["x"] ** 0.5 == pytest.approx(study.replicates.se[0])
