import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from running.tools import WAITING, assert_same, cli, fits, write

import simstudy
from simstudy.engine import blocks, worker

SMALL = "model=mixture n=30 replicates=40 report=false"


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def altering(monkeypatch, change):
    simulate = worker.simulate
    monkeypatch.setattr(worker, "simulate", lambda *arguments: change(simulate(*arguments)))


def test_an_extension_runs_only_what_is_missing(monkeypatch):
    assert cli(f"{SMALL} out=a") == 0
    counts = []
    altering(monkeypatch, lambda found: counts.append(len(found.status)) or found)
    assert cli("resume a replicates=60 n=50 estimator=newton jobs=1") == 0
    spot_check = 4
    assert sum(counts) == 4 * 60 - 40 + spot_check
    assert cli(f"{SMALL} replicates=60 n=30,50 estimator=em,newton out=b") == 0
    assert_same(fits("a"), fits("b"))
    for name in ("summary.csv", "comparisons.csv", "config.yaml"):
        assert Path("a", name).read_text() == Path("b", name).read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("model.mu1=3", "model.mu1 was 2.5 and is now 3"),
        ("model=poisson", "model was mixture and is now poisson"),
        ("seed=1", "seed was"),
        ("level=0.9", "level was 0.95"),
        ("assume=normal", "assume was null"),
        ("estimator.accelerate=false", "estimator.accelerate was true and is now false"),
        ("replicates=10", "drops none"),
    ],
)
def test_unlike_results_are_never_mixed(change, cause, capsys):
    assert cli(f"{SMALL} out=a") == 0
    before = files("a")
    assert cli(f"resume a {change}") == 2
    assert cause in capsys.readouterr().err
    assert files("a") == before


def test_an_edited_config_is_held_to_the_same_rules(capsys):
    assert cli(f"{SMALL} out=a") == 0
    config = Path("a/config.yaml").read_text()
    write("a/config.yaml", config.replace("mu1: 2.5", "mu1: 3"))
    assert cli("resume a") == 2
    assert "model.mu1 was 2.5" in capsys.readouterr().err
    write("a/config.yaml", config.replace("replicates: 40", "replicates: 45"))
    assert cli("resume a model=mixture model.mu1=2.5") == 0
    assert fits("a").replicate.max() == 44


@pytest.mark.parametrize("edited", ["mine.py", "a/code/mine.py"])
def test_a_changed_model_file_is_refused(edited, capsys):
    write("mine.py", WAITING)
    assert cli(f"{SMALL} model=mine.py:Waiting out=a") == 0
    write(edited, WAITING + "# changed")
    assert cli("resume a replicates=50 --trust-code") == 2
    assert f"{Path(edited).absolute()} has changed" in capsys.readouterr().err


def test_a_version_that_draws_other_numbers_is_refused(monkeypatch, capsys):
    assert cli(f"{SMALL} out=a") == 0
    manifest = json.loads(Path("a/manifest.json").read_text())
    manifest["versions"]["numpy"] = "1.0"
    write("a/manifest.json", json.dumps(manifest))
    assert cli("resume a replicates=45") == 0
    monkeypatch.setattr(blocks, "stream", lambda *key: np.random.default_rng(0))
    assert cli("resume a replicates=50") == 2
    assert "numpy was 1.0" in capsys.readouterr().err


def test_objects_are_resumed_from_python():
    def mean(y):
        return y.mean()

    study = simstudy.run(model="poisson", estimator=mean, n=5, replicates=10, report=False)
    assert len(simstudy.resume(study.path, objects=[mean], replicates=20).replicates) == 20
    assert len(simstudy.resume(study.path, estimator=[mean, "mle"]).replicates) == 40

    def mean(y):
        return min(y.mean(), 1000)

    with pytest.raises(simstudy.InputError, match="code of mean has changed"):
        simstudy.resume(study.path, objects=[mean], replicates=30)


def test_a_damaged_part_is_named_and_recomputed(capsys):
    assert cli(f"{SMALL} out=a") == 0
    assert cli("resume a replicates=80") == 0
    whole, part = fits("a"), Path("a/replicates/part-00000.parquet")
    content = bytearray(part.read_bytes())
    content[len(content) // 4] ^= 1
    part.write_bytes(content)
    for command, code in (("report", 1), ("verify", 1), ("resume", 0)):
        assert cli(f"{command} a") == code
        assert part.name in capsys.readouterr().err
    assert_same(fits("a"), whole)


def test_a_partial_study_says_so(capsys):
    assert cli(f"{SMALL} out=a") == 0
    assert cli("resume a replicates=80") == 0
    Path("a/replicates/part-00000.parquet").unlink()
    capsys.readouterr()
    assert cli("verify a") == 0
    assert "partial: it holds 40 of 80" in capsys.readouterr().out
    assert simstudy.load("a").summary.used.max() == 40


def test_the_fits_are_safe_when_drawing_fails(monkeypatch, capsys):
    def fail(*arguments, **options):
        raise RuntimeError("no ink")

    with monkeypatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", fail)
        assert cli("model=poisson n=30 replicates=40 out=a") == 1
    assert "no ink" in capsys.readouterr().err
    assert len(fits("a")) == 40
    assert cli("report a") == 0
    assert Path("a/report.html").stat().st_size


@pytest.mark.parametrize(
    ("factor", "verdict", "code"),
    [(1, "identical", 0), (1 + 1e-12, "equal up to rounding", 0), (1.001, "different", 1)],
)
def test_verify_tells_three_outcomes_apart(factor, verdict, code, monkeypatch, capsys):
    assert cli(f"{SMALL} replicates=1000 out=a") == 0
    altering(monkeypatch, lambda found: replace(found, estimate=found.estimate * factor))
    assert cli("verify a jobs=1") == code
    assert f"300 of 1,000 fits: {verdict}." in capsys.readouterr().out


def test_verify_all_finds_one_wrong_fit_and_a_wrong_target(monkeypatch, capsys):
    assert cli(f"{SMALL} replicates=1000 out=a") == 0
    with monkeypatch.context() as patch:
        altering(
            patch, lambda found: replace(found, loglik=found.loglik + (found.replicate == 222))
        )
        assert cli("verify a jobs=1") == 0
        assert cli("verify a jobs=1 --all") == 1
    assert "replicate 222 has loglik" in capsys.readouterr().out
    theory = Path("a/theory.json")
    write(theory, theory.read_text().replace('"target": 2.5', '"target": 2.6'))
    assert cli("verify a") == 1
    assert "mu1 has target 2.6" in capsys.readouterr().out
