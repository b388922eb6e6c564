import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

import simstudy
from simstudy.cli import main

TOBIT = {"model": "tobit", "y": "spent", "x": ["year", "income"]}


def test_files_frames_and_arrays_give_one_fit(spending):
    expected = simstudy.fit(spending, **TOBIT).table
    spending.rename(columns=str.upper).to_csv("a.csv", sep=";", decimal=",", encoding="utf-8-sig")
    y, x = spending.spent, spending[["year", "income"]]
    for result in (
        simstudy.fit(Path("a.csv"), **TOBIT),
        simstudy.fit(spending.to_dict("list"), **TOBIT),
        simstudy.fit(y.to_numpy(), x=x.to_numpy(), model="tobit"),
        simstudy.fit(y=y, x=x.set_axis(x.index[::-1]), model="tobit"),
    ):
        pd.testing.assert_frame_equal(result.table, expected)
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def test_the_command_writes_its_table_and_pictures_and_keeps_names_as_text(spending, capsys):
    expected = simstudy.fit(spending.drop([2, 5]), **TOBIT).table
    spending.loc[2, "spent"] = spending.loc[5, "income"] = np.nan
    spending.set_axis(["Spent ($)", "$\\year$", "income, \x1b[2Jnet"], axis=1).to_csv("a.csv")
    columns = ["y=spent ($)", "x=[$\\year$, 'income, \x1b[2Jnet']"]
    assert main(["fit", "a.csv", "model=tobit", *columns, "out=o"]) == 0
    screen = capsys.readouterr().out
    assert "28 observations" in screen
    assert "Left out 2 rows" in screen
    assert "\x1b" not in screen
    written = pd.read_csv("o/fit.csv")
    assert list(written)[:7] == ["parameter", "estimate", "se", "low", "high", "loglik", "status"]
    pd.testing.assert_frame_equal(written, expected, rtol=1e-12)
    assert len(list(Path("o/figures").glob("*.png"))) == 3
    assert main(["fit", "a.csv", "model=tobit", *columns, "out=o"]) == 2


def test_numpy_and_omegaconf_values_serve_as_pythons_do(spending):
    expected = simstudy.fit(spending, **TOBIT, level=0.75).table
    given = OmegaConf.create({"x": TOBIT["x"], "columns": {"y": "spent"}, "counts": [5, 2, 1]})
    for keys in (
        {"x": given.x, "columns": given.columns},
        {"x": np.array(TOBIT["x"]), "y": np.str_("spent")},
    ):
        found = simstudy.fit(spending, model=np.str_("tobit"), level=np.float32(0.75), **keys)
        pd.testing.assert_frame_equal(found.table, expected)
    for counts in (given.counts, np.array([5, 2, 1])):
        assert simstudy.fit(counts=counts, model="poisson").table.estimate[0] == 0.5


def test_a_row_of_totals_is_not_fitted():
    path = Path(__file__).with_name("total_row.csv")
    for data in (path, pd.read_csv(path), pd.read_csv(path, index_col=0).rename_axis(None)):
        result = simstudy.fit(data, model="tobit", y="spent", x=["income"])
        assert result.table.estimate[1] == pytest.approx(1.3897, abs=5e-5)
        assert "which sums up other rows" in repr(result)


def test_a_files_encoding_can_be_named(capsys):
    Path("a.csv").write_bytes("ύψος,x\n1,0\n2,0\n6,0\n".encode("cp1253"))
    arguments = ["fit", "a.csv", "model=normal", "y=ύψος", "report=false", "out=o"]
    assert main(arguments) == 2
    assert "encoding=" in capsys.readouterr().err
    assert main([*arguments, "encoding=cp1253"]) == 0
    assert pd.read_csv("o/fit.csv").estimate[0] == 3


def test_the_only_column_of_numbers_needs_no_name():
    frame = pd.DataFrame({"who": ["a", "b", "c"], "hours": [1, 2, 6]})
    assert simstudy.fit(frame, model="normal").table.estimate[0] == 3
    with pytest.raises(simstudy.InputError, match="Name a column"):
        simstudy.fit(frame.assign(who=["yes", "no", "no"]), model="normal")


def test_masked_values_are_left_out():
    result = simstudy.fit(np.ma.masked_equal([1, 2, -999, 6], -999), model="normal")
    assert result.table.estimate[0] == 3
    assert "Left out 1 row" in repr(result)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": {"name": "normal", "mu": 2, "known": ["mu"]}}, "known: mu = 2."),
        (
            {"model": "mixture", "model.weight": 0.4},
            "model.weight = 0.4, the sd of each component = 1",
        ),
        ({"model": "binomial", "model.trials": 6}, "model.trials = 6"),
        ({"model": "scipy"}, "loc = 0"),
        ({"model": "uniform"}, "no standard errors"),
    ],
)
def test_what_the_fit_takes_for_granted_is_printed(keys, words):
    assert words in " ".join(repr(simstudy.fit([1, 2, 4], **keys)).split())


@pytest.mark.usefixtures("own_models")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv model=gamma y=t", "row 5 of a.csv, 't' is −0.5, but model=gamma needs"),
        ("a.csv model=poisson y=t", "row 5 of a.csv, 't' is −0.5"),
        ("a.csv model=bernoulli y=e", "row 4 of a.csv, 'e' is 2"),
        ("a.csv model=scipy y=t", "row 5 of a.csv, 't' is −0.5, which lies outside"),
        ("a.csv model=own.py:Waiting y=t", "row 5 of a.csv, 't' is −0.5, which lies outside"),
        ("a.csv model=censored_normal y=t event=e", "row 4 of a.csv, 'e' is 2, but event="),
        ("a.csv model=censored_normal y=t", "needs 1 column in event="),
        ("a.csv model=normal y=t event=e", "no use for event="),
        ("a.csv model=normal y=[t,e]", "y= has 2 columns"),
        ("a.csv model=tobit y=e x=[e]", "both y and x"),
        ("a.csv model=normal", "with y=: t and e"),
        ("a.csv model=normal y=tt", "Did you mean 't'"),
        ("a.csv y=t", "Name the model"),
        ("model=normal y=t", "Give the data"),
        ("a.csv model=normal,cauchy y=t", "one model"),
        ("a.csv model=normal y=t model.sigma=2", "model.known=[sigma]"),
        ("a.csv model=free_mixture y=t model.means=[1,2,3]", "model.components"),
        ("a.csv model=tobit y=e model.known=[beta0]", "model.beta needs its values"),
        ("a.csv model=normal y=t levl=0.9", "Did you mean 'level'"),
        ("a.csv model=normal y=t n=50", "needs replicates="),
        ("a.csv model=linkage counts=[1,2,3,4]", "not both"),
        ("model=linkage counts=[1,2,3]", "needs 4"),
        ("model=normal counts=[1,2,3]", "draws others"),
        ("model=poisson counts=[1,-2]", "whole numbers"),
        ("model=poisson counts=[1e12,1]", "10,000,000"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(arguments, message, capsys):
    Path("a.csv").write_text("t,e\n1,1\nNA,1\n2,2\n-0.5,1\n4,1\n")
    assert main(["fit", *shlex.split(arguments)]) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": [1, 2, 3], "x": [1, 2]}, "one length"),
        ({"y": [1, -2, 3]}, "row 1 of the arrays"),
        ({"y": [1, np.inf]}, "infinite"),
        ({"y": []}, "for each observation"),
        ({"data": pd.DataFrame({"a": [1]}), "y": np.ones(1)}, "names of columns"),
    ],
)
def test_bad_arrays(arrays, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.fit(model="tobit", **arrays)


def test_help(capsys):
    assert main(["fit", "--help"]) == 0
    assert "event=died" in capsys.readouterr().out
