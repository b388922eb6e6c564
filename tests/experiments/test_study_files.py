"""Probes in a study: mistakes refused before any work, users' code, and the stored rows."""

import json

import numpy as np
import pytest

import simstudy
from simstudy.cli import main
from simstudy.probes.job import ProbeJob

OWN_PROBE = """
def spread(scenario, rng, n, replicates, power: float = 2):
    '''A moment of the sample mean.'''
    moments = scenario.sample(rng, (replicates, n)).y.mean(axis=1) ** power
    yield {"quantity": "moment", "value": moments.mean(), "mcse": moments.std() / replicates**0.5}
"""
STUDY = """
model: normal
estimators: {}
n: [4, 16]
replicates: 400
report: false
probes: {own: "own.py:spread"}
claims: [{quantity: moment, falls_with: n}]
figures: {moment: {quantity: moment}}
"""
BASE = {"model": "gamma", "n": [5, 10], "replicates": 50, "probes": "score_moments"}


@pytest.fixture(autouse=True)
def _with_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN_PROBE)
    (tmp_path / "study.yaml").write_text(STUDY)


def run_own(*overrides, out="out"):
    return simstudy.run("experiment=study.yaml", *overrides, trust_code=True, out=out)


def claim(**keys):
    return {"claims": [{"quantity": "mean_score", "below": 1} | keys]}


def figure(**keys):
    return {"figures": {"one": {"quantity": "mean_score"} | keys}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"probes": "score_moment"}, "Did you mean 'score_moments'"),
        ({"probes": 3}, "give each a name"),
        ({"probes": {"likelihood_curves": {"sample": 3}}}, "'probes.likelihood_curves.samples'"),
        ({"probes": {"likelihood_curves": {"samples": 0}}}, "from 1 to 100"),
        ({"probes": {"surface": {"where": {"model": "gama"}}}}, "Did you mean 'gamma'"),
        ({"probes": {"surface": {"where": {"modle": "gamma"}}}}, "Did you mean 'model'"),
        ({"probes": {"surface": {"parameters": ["shap"]}}}, "Did you mean 'shape'"),
        ({"probes": {"surface": {"n": 0}}}, "whole number"),
        ({"probes": "shared_statistic"}, "statistic needs a value"),
        ({"probes": {"shared_statistic": {"statistic": "maxi"}}}, "Did you mean 'max'"),
        ({"probes": "em_starts"}, "no E and M steps"),
        ({"probes": "kl_to_assumed"}, "add assume="),
        ({"probes": "parameter_powers"}, "model.known=[rate]"),
        ({"probes": "exact_coverage"}, "bernoulli or binomial"),
        ({"probes": "kl_curve", "model": "uniform"}, "support depends on a parameter"),
        ({"probes": "classical_tests", "model": "sum_of_means"}, "singular"),
        ({"probes": "censoring", "model": "tobit"}, "a single number"),
        (
            {"probes": {"em_convergence": {"counts": [1, 1, 1]}}, "model": "latent_multinomial"},
            "from 0 to 1",
        ),
        ({"probes": None, "estimators": {}}, "nothing to run"),
        ({"claims": {"measure": "bias"}}, "must be a list"),
        ({"claims": ["bias < 1"]}, "key: value"),
        ({"claims": [{"measure": "bais", "below": 1}]}, "Did you mean 'bias'"),
        ({"claims": [{"measure": "bias", "belwo": 1}]}, "Did you mean 'below'"),
        ({"claims": [{"measure": "bias"}]}, "exactly one of"),
        ({"claims": [{"below": 1}]}, "needs one of"),
        ({"claims": [{"measure": "bias", "between": [1, 0]}]}, "[low, high]"),
        ({"claims": [{"check": "bias", "verdict": "agree"}]}, "Did you mean 'agrees'"),
        ({"claims": [{"measure": "bias", "verdict": "agrees"}]}, "only a plain check"),
        ({"claims": [{"comparison": "mse", "below": 0}]}, "two estimators"),
        ({"claims": [{"measure": "bias", "below": 0}], "estimators": {}}, "an estimator"),
        ({"claims": [{"measure": "bias", "rises_with": "model"}]}, "two values"),
        (claim(below="1/n"), "must be one finite number"),
        (claim(quantity="mean_scor"), "Did you mean 'mean_score'"),
        (claim(per="theroy"), "Did you mean 'theory'"),
        (claim(where={"paramter": "rate"}), "Did you mean 'parameter'"),
        (claim(where={"parameter": "rat"}), "Did you mean 'rate'"),
        (claim(where={"n": [5, 7]}), "Unknown n '7'"),
        (claim(where={"n": "larget"}), "Did you mean 'largest'"),
        (claim(unless={"model": "gamma"}), "nothing in the study"),
        (
            claim(quantity="quantile", where={"statistic": "walt"}) | {"probes": "classical_tests"},
            "Did you mean 'wald'",
        ),
        (figure(kind="line"), "Did you mean 'lines'"),
        (figure(color="n"), "Did you mean 'colour'"),
        (figure(x="paramter"), "Did you mean 'parameter'"),
        (figure(kind="surface"), "Unknown key 'at'"),
        (figure(styles={"mean_score": "dashes"}), "Did you mean 'dashed'"),
        ({"figures": {"../outside": {"measure": "bias"}}}, "becomes a file's"),
    ],
)
def test_mistakes_are_refused_before_any_work(keys, message, tmp_path):
    with pytest.raises(simstudy.InputError) as refusal:
        simstudy.run(**BASE | keys, out="out")
    assert message in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_an_override_excuses_no_other_mistake(tmp_path):
    text = "model: [gamma, poisson]\nclaims: [{measure: bias, below: 1, where: {model: gama}}]"
    (tmp_path / "typo.yaml").write_text(text)
    for override in ("n=5", "model=poisson"):
        with pytest.raises(simstudy.InputError, match="Did you mean 'gamma'"):
            simstudy.run("experiment=typo.yaml", override)


def test_overrides_that_leave_no_claim_are_refused():
    with pytest.raises(simstudy.InputError, match="no claim to check"):
        simstudy.run("experiment=uniqueness", "model=cauchy")


def test_a_users_probe_needs_trust_only_to_run(tmp_path, capsys):
    assert main(["experiment=study.yaml", "out=out"]) == 2
    assert "--trust-code" in capsys.readouterr().err
    assert main(["experiment=study.yaml", "probes.own=own.py:spread", "out=out"]) == 0
    assert "Probes: own, with 2 rows" in capsys.readouterr().out
    rows = simstudy.load("out").probes
    assert (abs(rows.value - 1 / rows.n) < 4 * rows.mcse).all()

    (tmp_path / "own.py").unlink()
    assert main(["report", "out"]) == 0
    page = (tmp_path / "out/report.html").read_text()
    assert "A moment of the sample mean." in page
    assert "Verdicts" not in page
    assert simstudy.load("out").summary.empty
    assert main(["resume", "out"]) == 2
    assert main(["experiment=out/config.yaml", "out=again", "--trust-code"]) == 0
    assert simstudy.load("again").probes.equals(rows)


def test_rows_follow_the_seed_and_nothing_else():
    first = run_own().probes.set_index("n").value
    assert run_own("n=16,2", out="b").probes.set_index("n").value[16] == first[16]
    assert run_own("seed=1", out="c").probes.set_index("n").value[16] != first[16]


@pytest.mark.parametrize("estimators", ["estimators={}", "estimator=mle"])
def test_resume_after_a_kill_before_the_probes_were_stored(estimators, monkeypatch, capsys):
    def killed(job):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ProbeJob, "run", killed)
        assert (
            main(["experiment=study.yaml", estimators, "jobs=1", "out=out", "--trust-code"]) == 130
        )
    assert "have not run" in simstudy.load("out").claims.found[0]
    assert main(["report", "out"]) == 1
    assert "partial" in capsys.readouterr().out
    resumed, unbroken = simstudy.resume("out", trust_code=True, jobs=1), run_own(out="whole")
    assert resumed.probes.equals(unbroken.probes)
    assert resumed.claims.met.all()


def test_an_extension_runs_the_probes_again_and_old_rows_never_pass_for_new(tmp_path, monkeypatch):
    run_own()
    with monkeypatch.context() as patch:
        patch.setattr(ProbeJob, "run", lambda job: 1 / 0)
        simstudy.resume("out", trust_code=True)  # nothing is missing, so nothing runs
        with pytest.raises(simstudy.StudyError, match="ZeroDivisionError"):
            simstudy.resume("out", "n=64", "replicates=900", trust_code=True)
    assert simstudy.load("out").probes.empty
    extended = simstudy.resume("out", trust_code=True).probes
    assert extended.equals(run_own("n=4,16,64", "replicates=900", out="whole").probes)


def test_verify_notices_a_changed_row(tmp_path, capsys):
    stored = run_own().path / "probes.json"
    assert main(["verify", "out", "--trust-code"]) == 0
    document = json.loads(stored.read_text())
    document["probes"][0]["rows"][0]["value"] *= 1.01
    stored.write_text(json.dumps(document))
    assert main(["verify", "out", "--trust-code"]) == 1
    stored.write_text("{")
    assert main(["report", "out"]) == 2
    assert "probes.json is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: [3], "A row must be a dict"),
        (lambda: [{"quantity": "q", "value": 1, "model": "x"}], "key 'model'"),
        (lambda: [{"quantity": "q", "value": 1, "mcse": -1}], "negative"),
        (lambda: [{"quantity": "q", "value": 1, "key": {}}], "numbers or text"),
        (lambda: [{"quantity": "q", "value": np.zeros(300_000)}], "the limit"),
    ],
)
def test_a_faulty_probe_gets_one_message_and_leaves_the_folder_usable(result, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.run(**BASE | {"probes": result}, out="out")
    assert len(simstudy.run(**BASE, estimators={}, report=False, out="out").probes)


def test_figures_take_names_along_x_and_text_as_text(tmp_path):
    figures = {
        "named": {"measure": "bias", "x": "parameter", "colour": "n", "xlabel": r"$\frac{$"},
        "empty": {"quantity": "mean_score", "where": {"row": "shape"}, "title": "<i>none</i>"},
        "usual": {"kind": "zip_plot", "where": {"n": "largest", "parameter": "rate"}},
    }
    simstudy.run(**BASE, figures=figures, jobs=1, out="out")
    assert {path.stem for path in (tmp_path / "out/figures").iterdir()} == set(figures)
    assert "<i>none" not in (tmp_path / "out/report.html").read_text()
