"""Versions 0.1.0 and 0.2.0 stored these. Every later one must open them: never make them again."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from running.tools import assert_same, cli, fits, write

import simstudy
from simstudy.engine import worker

FORMAT_1 = Path(__file__).with_name("format1")


def test_format_1_is_measured_as_its_parquet_files_say():
    study = simstudy.load(FORMAT_1)
    stored = pd.read_parquet(FORMAT_1 / "replicates")
    assert len(study.replicates) == len(stored) == 2 * 40 * (4 + 1)
    fits = stored[(stored["model.sigma"] == 2) & (stored.parameter == "sigma")]
    found = study.summary[
        (study.summary["model.sigma"] == 2) & (study.summary.parameter == "sigma")
    ]
    value = found.set_index("measure").value
    assert value["bias"] == pytest.approx(fits.estimate.mean() - 2)
    assert value["variance_ratio"] == pytest.approx(fits.estimate.var() / (2**2 / (2 * 5)))
    assert value["coverage"] == ((fits.low <= 2) & (fits.high >= 2)).mean()
    assert study.statuses.error.sum() == stored.message.notna().sum() > 0
    assert set(study.comparisons.reference) == {"mle"}
    assert "mean_score" in set(study.probes.quantity)


def test_format_1_is_reported_without_its_code(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "moved")
    assert cli(f"report '{folder}'") == 0
    page = (folder / "report.html").read_text("utf-8")
    assert "A stored study" in page
    assert "the first value is too large" in page
    assert list(pd.read_csv(folder / "claims.csv").met) == [True, True]


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FORMAT_1, tmp_path / "old")


def test_format_1_is_verified_and_extended(copy, capsys):
    before = fits(copy)
    assert cli("verify old --trust-code") == 0
    assert cli("resume old replicates=50 model.mu=1 --trust-code") == 0
    assert "To compute: 240 of 400 fits" in capsys.readouterr().err
    after = fits(copy)
    assert_same(after[(after["model.mu"] == 0) & (after.replicate < 40)][before.columns], before)
    assert not (copy / "superseded").exists()
    assert cli("verify old --all --trust-code") == 0
    study = simstudy.run(experiment=copy, out="new", trust_code=True)
    both = simstudy.load(copy).summary.merge(
        study.summary, on=["estimator", "model.mu", "model.sigma", "parameter", "measure"]
    )
    assert both.value_x.to_numpy() == pytest.approx(both.value_y.to_numpy(), 1e-5, nan_ok=True)


def test_format_1_follows_an_edit_of_one_function(copy):
    source = (copy / "code/methods.py").read_text()
    write("methods.py", f"{source}\ndef first(y): return {{'mu': y[0]}}")
    assert cli("resume old estimator=methods.py:first --trust-code") == 0
    assert not (copy / "superseded").exists()
    write("methods.py", Path("methods.py").read_text().replace("> 1", "> 2"))
    assert cli("resume old --trust-code") == 0
    assert set(fits(copy / "superseded/1").estimator) == {"picky"}


def test_format_1_is_not_extended_where_one_late_fit_differs(copy, monkeypatch, capsys):
    def altered(cell, *arguments):
        found = simulate(cell, *arguments)
        shift = (found.replicate == 37) & (cell.keys["estimator"] == "mle")
        return replace(found, estimate=found.estimate + shift[:, None])

    simulate = worker.simulate
    monkeypatch.setattr(worker, "simulate", altered)
    assert cli("resume old replicates=50 jobs=1 --trust-code") == 2
    assert "replicate 37 has estimate" in capsys.readouterr().err
    assert_same(fits(copy), fits(FORMAT_1))


def test_format_2_opens_whole_verifies_and_grows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(FORMAT_1.with_name("format2"), tmp_path / "old")
    before, summary = fits(copy), simstudy.load(copy).summary
    value = summary[summary["model.effect"] == 1].set_index(["estimator", "measure"]).value
    stored = before[(before["model.effect"] == 1) & (before.status == "converged")]
    mean, ols = (stored[stored.estimator == name] for name in ("mean", "ols"))
    assert value["mean", "bias"] == pytest.approx((mean.estimate - mean.truth).mean())
    assert value["mean", "mean_first"] == pytest.approx(mean["first"].mean())
    assert value["mean", "warning_rate"] == mean.warning.notna().sum() / 40 > 0
    assert value["ols", "hc3_rejection_rate"] == (ols.hc3_p_value <= 0.05).mean()
    assert value["ols", "largest"] == ols.estimate.max()
    assert cli("verify old --all --trust-code") == 0
    assert cli("resume old replicates=45 --trust-code") == 0
    assert_same(fits(copy).query("replicate < 40")[before.columns], before)
    assert not (copy / "superseded").exists()
