"""A swept key of an estimator is a column of the tables, and its variants stay paired."""

from pathlib import Path

import pandas as pd
from running.tools import cli, write

import simstudy

METHODS = """
def shifted(y, by=0, how="a, b"): return {"mu": y.mean() + by}
def plain(y): return {"mu": y.mean()}
"""
STUDY = "model=normal n=5 replicates=40 report=false jobs=1 estimator=m.py:plain,m.py:shifted"


def test_the_key_becomes_a_column_on_resume_as_in_a_fresh_study():
    write("m.py", METHODS)
    assert cli(f"{STUDY} out=a") == 0
    assert "estimator.by" not in pd.read_csv("a/summary.csv")
    assert cli("resume a estimator.by=0.5 --trust-code") == 0
    assert cli(f"{STUDY} estimator.by=0,0.5 out=b") == 0
    resumed, fresh = simstudy.load("a"), simstudy.load("b")
    pd.testing.assert_frame_equal(resumed.summary, fresh.summary)
    for table in (pd.read_csv("a/summary.csv"), pd.read_csv("a/checks.csv"), fresh.replicates):
        values = table.groupby("estimator")["estimator.by"].mean().fillna(-1).to_dict()
        assert values == {"plain": -1, "shifted(by=0)": 0, "shifted(by=0.5)": 0.5}
    paired = pd.read_csv("a/comparisons.csv").query("measure.str.contains('bias')")
    assert list(paired.value.round(12)) == list(paired["estimator.by"]) == [0, 0.5]


def test_a_table_is_laid_out_by_the_key():
    write("m.py", METHODS)
    keys = "estimator.by=0,2 \"estimator.how='x, y',z\""
    layout = (
        "tables.t.rows=[estimator.by] tables.t.columns=[estimator.how] tables.t.measures=[bias]"
    )
    assert cli(f"{STUDY.replace('m.py:plain,', '')} {keys} {layout} out=a") == 0
    assert set(pd.read_csv("a/summary.csv")["estimator.how"]) == {"x, y", "z"}
    assert "shifted(" not in Path("a/tables/t.md").read_text("utf-8")
