import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from running.tools import WAITING, assert_same, cli, fits, write

import simstudy
from simstudy.engine import worker
from simstudy.generators import model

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
    assert sum(counts) == 4 * 60 - 40
    assert cli(f"{SMALL} replicates=60 n=30,50 estimator=em,newton out=b") == 0
    assert_same(fits("a"), fits("b"))
    for name in ("summary.csv", "comparisons.csv", "config.yaml"):
        assert Path("a", name).read_text() == Path("b", name).read_text()


@pytest.mark.parametrize(
    ("change", "whole"),
    [
        ("model.mu1=3", "model.mu1=2.5,3"),
        ("model=linkage", "model=mixture,linkage"),
        ("assume=mixture", "assume=null,mixture"),
        ("estimator.accelerate=false", "estimator.accelerate=true,false"),
        ("+estimators.other=newton", "estimators={em:em,other:newton}"),
    ],
)
def test_any_key_can_gain_a_value(change, whole, capsys):
    assert cli(f"{SMALL} out=a") == 0
    capsys.readouterr()
    assert cli(f"resume a {change}") == 0
    assert "To compute: 40 of 80 fits" in capsys.readouterr().err
    assert not Path("a/superseded").exists()
    assert cli(f"{SMALL} {whole} out=b") == 0
    assert_same(fits("a"), fits("b"))
    assert Path("a/summary.csv").read_text() == Path("b/summary.csv").read_text()
    assert cli("verify a") == 0


def test_a_functions_default_is_kept_when_its_argument_is_swept(capsys):
    write("est.py", "def f(y, by=1.0): return y.mean() / by")
    line = "model=poisson n=5 replicates=8 report=false estimator=mle,est.py:f"
    assert cli(f"{line} reference=f out=a") == 0
    assert cli("resume a estimator.by=2 --trust-code") == 0
    assert "To compute: 8 of 24 fits" in capsys.readouterr().err
    assert set(simstudy.load("a").comparisons.reference) == {"f(by=1)"}


def test_a_dropped_estimator_leaves_the_tables_and_can_come_back(capsys):
    write("est.py", "def f(y): return y.mean()")
    assert (
        cli("model=poisson n=5 replicates=8 estimator=mle,est.py:f reference=f report=false out=a")
        == 0
    )
    whole = fits("a")
    write("est.py", "def g(y): return y[0]")
    assert cli("resume a ~estimators.ff") == 2
    assert "Did you mean 'f'" in capsys.readouterr().err
    assert cli("resume a ~estimators.f") == 0
    assert set(simstudy.load("a").summary.estimator) == set(fits("a").estimator) == {"mle"}
    assert not Path("a/comparisons.csv").exists()
    assert set(simstudy.load("a/superseded/1").summary.estimator) == {"f"}
    assert cli("verify a/superseded/1 --trust-code") == 0
    assert cli("resume a ~estimators.mle") == 2
    write("est.py", "def f(y): return y.mean()")
    capsys.readouterr()
    assert cli("resume a estimator=est.py:f") == 0
    assert "f: 8 valid again" in capsys.readouterr().err
    assert_same(fits("a"), whole)


def test_retry_computes_only_the_failed_fits(capsys):
    write("est.py", "import os\ndef f(y): return 1 / int(y[0] < 3 or os.path.exists('up'))")
    line = "model=poisson n=5 replicates=30 estimator=mle,est.py:f report=false"
    assert cli(f"{line} out=a") == 0
    failed = fits("a").query("status == 'error'")
    write("up", "")
    assert cli("resume a --trust-code") == 0
    assert_same(fits("a").query("status == 'error'"), failed)
    assert cli("resume a --retry --trust-code") == 0
    assert f"To compute: {len(failed)} of 60 fits" in capsys.readouterr().err
    assert_same(fits("a/superseded/1"), failed)
    assert cli(f"{line} out=b") == 0
    assert_same(fits("a"), fits("b"))


def test_a_dry_run_tells_and_changes_nothing(capsys):
    assert cli(f"{SMALL} out=a") == 0
    before = files("a")
    assert cli("resume a n=50 --dry-run") == 0
    assert "em: 40 missing" in capsys.readouterr().err
    assert files("a") == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("seed=1", "seed was"),
        ("level=0.9", "level was 0.95"),
        ("~n", "edit"),
        ("replicates=10", "drops none"),
    ],
)
def test_unlike_results_are_never_mixed(change, cause, capsys):
    assert cli(f"{SMALL} out=a") == 0
    before = files("a")
    assert cli(f"resume a {change}") == 2
    assert cause in capsys.readouterr().err
    assert files("a") == before


def test_an_edited_config_replaces_what_it_no_longer_has():
    assert cli(f"{SMALL} out=a") == 0
    before = fits("a")
    write("a/config.yaml", Path("a/config.yaml").read_text().replace("mu1: 2.5", "mu1: 3"))
    assert cli("verify a") == 0
    assert cli("resume a") == 0
    assert cli(f"{SMALL} model.mu1=3 out=b") == 0
    assert_same(fits("a"), fits("b"))
    assert_same(fits("a/superseded/1"), before)


def test_a_file_may_gain_comments_and_functions(capsys):
    write("mine.py", WAITING)
    assert cli(f"{SMALL} model=mine.py:Waiting out=a") == 0
    write("mine.py", f"# A comment\n{WAITING}\ndef middle(y): return 1 / np.median(y)")
    assert cli("resume a estimator=mine.py:middle") == 0
    assert "To compute: 40 of 80 fits" in capsys.readouterr().err
    assert Path("a/code/mine.py").read_text() == Path("mine.py").read_text()
    write("mine.py", Path("mine.py").read_text().replace("1 / theta.rate", "theta.rate"))
    assert cli("resume a --trust-code") == 1
    assert "Waiting fails its checks" in capsys.readouterr().err
    assert len(fits("a")) == 80


def test_a_changed_copy_is_refused(capsys):
    write("mine.py", WAITING)
    assert cli(f"{SMALL} model=mine.py:Waiting out=a") == 0
    write("a/code/mine.py", WAITING + "# changed")
    assert cli("resume a replicates=50 --trust-code") == 2
    assert "mine.py has changed" in capsys.readouterr().err


def test_a_version_that_draws_other_numbers_is_refused(monkeypatch, capsys):
    assert cli(f"{SMALL} out=a") == 0
    manifest = json.loads(Path("a/manifest.json").read_text())
    manifest["versions"]["numpy"] = "1.0"
    write("a/manifest.json", json.dumps(manifest))
    assert cli("resume a replicates=45") == 0
    monkeypatch.setattr(model, "stream", lambda *key: np.random.default_rng(0))
    assert cli("resume a replicates=50") == 2
    assert "numpy was 1.0" in capsys.readouterr().err


def test_objects_are_resumed_from_python():
    def mean(y):
        return y.mean()

    study = simstudy.run(model="poisson", estimator=mean, n=5, replicates=10, report=False)
    assert len(simstudy.resume(study.path, objects=[mean], replicates=20).replicates) == 20
    assert len(simstudy.resume(study.path, estimator=[mean, "mle"]).replicates) == 40

    def mean(y):
        return y.mean() + 1000

    table = simstudy.resume(study.path, objects=[mean], replicates=30).replicates
    assert (table.estimate > 1000).sum() == 30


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
