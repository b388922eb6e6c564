import re
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from synthetic_results import Results, cell, normal_cell, two_mode_cell

from simstudy.commands import publishing
from simstudy.engine.machines import Machines
from simstudy.errors import StudyError
from simstudy.records import Status
from simstudy.report import design, tables
from simstudy.report.figures import error_rate, estimates, kinds
from simstudy.report.figures.style import grid, house_style
from simstudy.report.mathml import mathml
from simstudy.report.terminal import show
from simstudy.study import Study, publish

AWKWARD = ["=1+1", r"<script>$\alpha^$ & 50%_|#", "_[a](b)\x1b[2J"]


@pytest.fixture
def rng():
    return np.random.default_rng(21)


def figures(path):
    return {file.stem for file in path.glob("figures/*.png")}


def test_csv_files_hold_the_frames_at_full_precision(rng, tmp_path):
    pairs = [
        normal_cell(rng, n, 200, keys={"estimator": name, "model.p": [0.2, 0.8]})
        for n in (10, 20, 40)
        for name in "ab"
    ]
    study = publish(Results(pairs, tmp_path), report=False)
    for name in ("summary", "checks", "comparisons", "statuses"):
        stored = pd.read_csv(tmp_path / f"{name}.csv", engine="pyarrow")
        pd.testing.assert_frame_equal(
            stored, getattr(study, name), check_exact=True, check_dtype=False
        )
    columns = "model estimator n model.p parameter measure value mcse theory used"
    assert list(study.summary)[:10] == columns.split()
    assert ',10,"[0.2,0.8]",theta,bias,' in (tmp_path / "checks.csv").read_text("utf-8")
    assert len(study.replicates) == 1200
    assert study.replicates.estimate[200] == pairs[1][1].estimate[0, 0]
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_report_is_the_same_bytes_anywhere_and_changes_no_settings(jobs, rng, tmp_path):
    pairs = [two_mode_cell(rng, 100, 0.01, 2000)]
    publish(Results(pairs, tmp_path / "a"), report=True)
    with matplotlib.rc_context({"lines.linewidth": 9, "savefig.dpi": 30}):
        before = matplotlib.rcParams.copy()
        publishing.publish(Results(pairs, tmp_path / "b"), True, Machines(jobs=jobs))
        assert matplotlib.rcParams.copy() == before
    for file in (tmp_path / "a").rglob("*.*"):
        assert file.read_bytes() == (tmp_path / "b" / file.relative_to(tmp_path / "a")).read_bytes()
    page = (tmp_path / "a/report.html").read_text("utf-8")
    assert not re.search(r'(src|href)="(?!data:|#)|<script', page)
    assert page.index("means exchanged") < page.index("<img") < page.index("Aims")


def test_ties_a_coverage_of_0_and_a_true_value_of_0_are_drawn(tmp_path):
    study = publish(Results([cell(np.full(60, 0.3), se=0.01)], tmp_path), report=True)
    assert figures(tmp_path) == {"histograms", "performance", "quantiles", "zip", "standard_errors"}
    coverage = study.summary.set_index("measure").loc["coverage"]
    assert (coverage.value, coverage.mcse > 0, coverage.high > 0.09) == (0, True, True)


def test_when_every_fit_failed_each_message_is_shown_once_with_its_count(tmp_path, capsys):
    message = np.array(["ValueError: <b>bad</b>"] * 30, object)
    pairs = [cell(np.full(30, np.nan), n=n, se=np.nan, message=message) for n in (5, 50, 500)]
    show(publish(Results(pairs, tmp_path), report=True))
    screen, page = capsys.readouterr().out, (tmp_path / "report.html").read_text("utf-8")
    assert screen.count("bad") == page.count("&lt;b&gt;bad") == 1
    assert "90 fits: ValueError" in screen
    assert "0 converged, 0 boundary" in screen
    assert "agrees" not in screen
    assert figures(tmp_path) == set()


def test_wild_estimates_and_empty_cells_are_reported(rng, tmp_path):
    wild = np.r_[rng.standard_normal(200), 1e300, -1e200, np.inf]
    empty = cell(np.empty(0), n=200, record={"replicates": 203})
    publish(Results([cell(wild, se=np.abs(wild)), empty], tmp_path), report=True)
    assert "This study is partial" in (tmp_path / "report.html").read_text("utf-8")
    assert "histograms" in figures(tmp_path)


def test_names_stay_text_everywhere(rng, tmp_path, capsys):
    pairs = [normal_cell(rng, count=50, keys={"estimator": name}) for name in AWKWARD]
    config = {"title": AWKWARD[1], "formula": r"\text{<script>}\href{javascript:x}{y}"}
    study = publish(Results(pairs, tmp_path, config), report=True)
    show(study)
    assert "\x1b" not in capsys.readouterr().out
    for page in ((tmp_path / "report.html").read_text("utf-8"), study._repr_html_()):
        assert "<script" not in page
        assert "javascript:" not in page
        assert "&lt;script&gt;$\\alpha^$ &amp; 50%" in page
    assert set(pd.read_csv(tmp_path / "comparisons.csv").reference) == {"'=1+1"}
    assert study.summary.estimator[0] == "=1+1"
    latex = r"\textless{}script\textgreater{}\$\textbackslash{}alpha\textasciicircum{}\$"
    assert latex in (tmp_path / "table.tex").read_text("utf-8")
    assert r"| \<script\>\$\\alpha^\$ \& 50%\_\|# |" in (tmp_path / "table.md").read_text("utf-8")


def test_a_notice_names_its_estimators_unless_it_is_about_all(rng):
    pairs = [
        normal_cell(rng, count=50, keys={"estimator": name}, record={"notices": notices})
        for name, notices in {"full": ["Few events"], "crude": ["Few events", "No x"]}.items()
    ]
    said = " ".join(str(Study(Results(pairs))).split())
    assert "No x. This concerns crude." in said
    assert "Few events." in said
    assert said.count("This concerns") == 1


def test_formulas_become_mathml_or_stay_text():
    assert "<msup><mi>θ</mi><mn>2</mn></msup>" in mathml(r"\theta^2")
    assert "<mo>∼</mo>" in mathml(r"Y \sim N")
    assert mathml("x^<b>^^").startswith("<code>x^&lt;b&gt;")


def test_a_failure_to_draw_leaves_the_tables_and_no_stale_report(rng, tmp_path, monkeypatch):
    results = Results([normal_cell(rng, count=50)], tmp_path)
    monkeypatch.setattr(kinds, "KINDS", {"histograms": kinds.KINDS["histograms"]})
    publish(results, report=True)
    (tmp_path / "figures/mine.png").write_bytes(b"")
    monkeypatch.setattr(kinds, "KINDS", {"faulty": lambda analysis: 1 / 0})
    with pytest.raises(StudyError, match="tables are safe"):
        publish(results, report=True)
    assert len(pd.read_csv(tmp_path / "summary.csv"))
    assert figures(tmp_path) == {"mine"}
    assert not (tmp_path / "report.html").exists()


def test_the_screen_fits_100_columns(rng, capsys):
    wrong = {"record": {"misspecified": True}, "sandwich_se": 1e-9}
    pairs = [
        normal_cell(
            rng, 10**7, 99, 2, spread=1e-6, keys={"estimator": f"{k} " + "long " * 40}, **wrong
        )
        for k in range(40)
    ]
    pairs[0][1].status[:9] = Status.SINGULAR
    show(Study(Results(pairs)))
    lines = capsys.readouterr().out.splitlines()
    assert max(len(line) for line in lines if "python -m" not in line) <= 100
    assert "… and 20 more rows in summary.csv." in lines
    assert "… and 18 more rows in comparisons.csv." in lines


def test_tables_need_no_plotting_library():
    code = "import sys, simstudy.study; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("count", [1, 2, 31, 5000])
def test_each_box_of_errors_holds_half_of_what_the_last_one_left(count, rng):
    errors = rng.standard_normal(count)
    _, [axes] = grid(1, 1)
    estimates._letter_values(axes, 0, errors, "red")
    for depth, box in enumerate(reversed(axes.patches), 1):
        below, above = errors < box.get_x(), errors > box.get_x() + box.get_width()
        assert [below.sum(), above.sum()] == pytest.approx([count / 2 ** (depth + 1)] * 2, abs=1)
    assert set(axes.lines[0].get_xdata()) == set(errors[below | above])
    assert (below | above).sum() <= 16


def test_a_legend_of_many_long_labels_stays_inside_its_figure(rng):
    pairs = [
        normal_cell(rng, n, 50, keys={"estimator": f"WIDE MOMENTS, zero = 0.{k}"})
        for k in range(8)
        for n in (10, 100)
    ]
    with house_style():
        [plate] = error_rate.draw(Study(Results(pairs)).analysis)
        plate.figure.draw_without_rendering()
        [box] = (legend.get_window_extent() for legend in plate.figure.legends)
    assert 0 <= box.x0 < box.x1 <= plate.figure.bbox.width


def test_many_settings_are_summed_up_in_tables(rng):
    pairs = [
        normal_cell(rng, n, spread=1 + (a == 2 and n == 10), keys={"estimator": name, "model.a": a})
        for a in (1, 2)
        for name in "xy"
        for n in (10, 100)
    ]
    pairs[0][1].estimate[:7] = np.inf  # though the estimator called them converged
    analysis = Study(Results(pairs)).analysis
    overview = tables.verdict_table(analysis, 9)
    assert overview.header == ["Setting", "n = 10", "n = 100"]
    assert overview.rows[2] == ["x, a = 2", "differs: variance, coverage, normality", "agrees"]
    assert [row[0] for row in design.estimands_table(analysis, 9).rows] == ["a = 1", "a = 2"]
    assert tables.status_table(analysis, analysis.cells).rows[0][3:6] == ["10,000", "7", "10,000"]
