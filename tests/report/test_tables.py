"""Tables of chosen rows and columns, and every table's LaTeX in a real TeX."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from synthetic_results import Results, method, normal_cell

import simstudy
from simstudy.cli import main
from simstudy.report.latex import latex
from simstudy.report.table import Table
from simstudy.study import Study, publish

LABELS = [
    *("λ", "a_b", "race[T.white]", "50%", "[x]", "*", "σ²", "θ̂", "β₁", "a--b!`", r"\end{x}#&$^~"),
    *("Größe", "Łódź ą", "Оценка", "最尤推定", "تقدير", "वर्ग", "🙂", "\u0301", "a\nb\x1b", '"<|>"'),
    *("W" * 70, "_".join(["long"] * 40), "many words " * 30),
]
DOCUMENT = r"""\documentclass[%dpt]{article}\usepackage{booktabs}
\begin{document}%s\end{document}"""


def grid(rng):
    """The errors of `wide` have twice the spread that its SEs claim."""
    return [
        normal_cell(rng, n, 4000, spread=spread, keys={"estimator": name, "model.shape": shape})
        for shape in (2, 1.5)
        for name, spread in (("right", 1), ("wide", 2))
        for n in (100, 25)
    ]


@pytest.fixture(scope="module")
def study():
    return Study(Results(grid(np.random.default_rng(3))))


def test_each_value_stands_in_its_row_and_column(study):
    table = study.table(rows=["measure", "shape"], columns="estimator", measures=["emp_se", "bias"])
    frame = table.frame
    assert list(frame) == [
        "n",
        "measure",
        "model.shape",
        "right",
        "right mcse",
        "wide",
        "wide mcse",
    ]
    assert frame.iloc[:3, :3].to_numpy().tolist() == [
        [25, "emp_se", 1.5],
        [25, "emp_se", 2],
        [25, "bias", 1.5],
    ]
    keys = ["n", "measure", "model.shape"]
    for name in ("right", "wide"):
        both = frame.merge(study.summary.query("estimator == @name"), on=keys)
        assert len(both) == 8
        assert both[name].equals(both.value)
        assert both[f"{name} mcse"].equals(both.mcse)
    # The SDs are 0.2 and 0.4, with MCSEs of 0.0022 and 0.0045.
    assert re.fullmatch(r"0\.\d{4} \(0\.002\d\)", table.text.rows[0][3])
    assert re.fullmatch(r"0\.\d{3} \(0\.00\d\)", table.text.rows[0][4])


def test_values_outside_their_band_are_marked(study):
    keys = {"columns": ["estimator"], "measures": "coverage", "where": {"n": "largest"}}
    text = study.table(**keys).text
    assert text.header == ["shape", "right", "wide"]
    assert [(row[1][:3], row[2][:5]) for row in text.rows] == [("0.9", "! 0.6")] * 2
    assert text.note.startswith("Coverage; n = 100.")
    assert "! marks" in text.note


def test_labels_rename_keys_values_and_measures_but_not_in_the_csv(study):
    labels = {"shape": "γ", "wide": "Naive", "bias": "Mean error", "n=25": "small"}
    layout = {"rows": ["measure", "shape"], "columns": ["n", "estimator"]}
    table = study.table(**layout, measures=["bias", "mse"], labels=labels)
    assert table.text.titles[:4] == ["Measure", "γ", "small, right", "small, Naive"]
    assert table.text.titles[-1] == "n = 100, Naive"
    assert [row[0] for row in table.text.rows] == ["Mean error", "Mean error", "MSE", "MSE"]
    assert table.frame.equals(study.table(**layout, measures=["bias", "mse"]).frame)


def test_labels_wrap_before_a_table_is_cut_into_panels():
    header = ["groups.school.size", "random.school.sd", "Measure", "n", "LMM", "GEE"]
    rows = [["5", "0.1", "Empirical SE", n, *["? −0.0256 (0.0021)"] * 2] for n in ("6", "12")]
    assert latex(Table(header, rows, 4)).count(r"\toprule") == 1


def test_kinds_are_columns_and_only_a_true_null_has_a_band():
    rng = np.random.default_rng(4)

    def tests(effect):
        p = rng.random(4000) ** (1 + 5 * effect)
        return method("ols", {"model.effect": effect}, p_value=p, t_p_value=p, hc0_p_value=p / 3)

    results = Results([tests(0), tests(1)], config={"null_when": {"model.effect": 0}})
    text = Study(results).table(columns="kind", measures="rejection_rate").text
    assert text.header == ["effect", "t", "hc0"]
    assert [[value[0] for value in row[1:]] for row in text.rows] == [["0", "!"], ["0", "0"]]


def test_tables_follow_a_study_and_leave_other_files_alone(tmp_path, capsys):
    out = tmp_path / "out"
    tables = {"main": {"rows": "n", "measures": ["bias"], "title": "<Bias>"}}
    simstudy.run(model="poisson", n=10, replicates=99, tables=tables, report=False, jobs=1, out=out)
    assert main(["table", str(out), "rows=measure", "columns=n", "measures=rmse,coverage"]) == 0
    assert "n = 10" in capsys.readouterr().out
    (out / "tables/main_edited.tex").write_text("mine")
    simstudy.resume(out, "n=20", "~tables.main", "tables.other.title=<Other>", "report=true")
    assert {file.stem for file in out.glob("tables/*.tex")} == {"table", "other", "main_edited"}
    assert "n = 20" in pd.read_csv(out / "tables/table.csv")
    assert "<h3>&lt;Other&gt;" in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"t": {"rows": ["estimater"]}}, "Did you mean 'estimator'"),
        ({"t": {"row": ["n"]}}, "Did you mean 'rows'"),
        ({"t": {"measures": ["covrage"]}}, "Did you mean 'coverage'"),
        ({"t": {"rows": "n", "columns": "n"}}, "in both rows and columns"),
        ({"../t": {}}, "becomes a file's"),
        ({"t": {}, "T": {}}, "differ only in case"),
        ({"rows": ["n"]}, "must hold lines"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tables, message, tmp_path):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.run(model="poisson", tables=tables, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_measure_that_the_study_lacks_is_named(study):
    with pytest.raises(simstudy.InputError, match="hc3_coverage"):
        study.table(measures=["bias", "hc3_coverage"])


def random_table(rng):
    def texts(count):
        return [str(rng.choice(LABELS)) for _ in range(count)]

    labels, numbers = rng.integers(0, 7), rng.integers(1, 9)
    values = [f"! −{x:.{rng.integers(1, 9)}f} (0.0012)" for x in rng.random(numbers)]
    rows = [[*texts(labels), *values] for _ in range(rng.integers(1, 12))]
    above = [[""] * labels + sorted(texts(numbers)) for _ in range(rng.integers(3))]
    return Table(texts(labels + numbers), rows, labels, " ".join(texts(3)), labels // 2, above)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX with booktabs")
@pytest.mark.parametrize("points", [10, 11, 12])
def test_every_table_compiles_and_fits_its_pages(points, tmp_path):
    rng = np.random.default_rng(points)
    pairs = [
        normal_cell(rng, n, 40, 2, keys={"estimator": label, "model.λ_1": 0.5 * n})
        for label in LABELS
        for n in (10, 100)
    ]
    tables = {
        "long": {"rows": ["measure", "estimator"], "columns": ["n"]},
        "wide": {"rows": ["measure"], "columns": ["estimator", "parameter"], "where": {"n": 10}},
    }
    publish(Results(pairs, tmp_path, {"tables": tables}), report=False)
    inputs = [rf"\input{{{name}}}" for name in ("table.tex", "tables/long", "tables/wide")]
    small = latex(Table(["n", "Bias"], [["10", "0.1 (0.2)"]], 1))
    floated = rf"\begin{{table}}\caption{{Small}}{small}\end{{table}}"
    body = "\n".join([*inputs, floated, *(latex(random_table(rng)) for _ in range(15))])
    (tmp_path / "paper.tex").write_text(DOCUMENT % (points, body), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    log = (tmp_path / "paper.log").read_text("latin-1")
    assert ended.returncode == 0, log[-1500:]
    assert re.findall(r"Overfull.*|Missing character.*|Float too large.*", log) == []
    assert (tmp_path / "tables/long.tex").read_text("utf-8").count(r"\toprule") > 5
