"""format1/ was stored by version 0.1.0. Every later version must open it: never make it again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from running.tools import cli

import simstudy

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
