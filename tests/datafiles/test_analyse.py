import re

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from scipy import stats

from simstudy.commands.analyse import KEYS, analyse, main
from simstudy.errors import InputError

COLUMNS = {"estimate": "b", "se": "se", "truth": 0.5, "method": "method", "replicate": "rep"}


@pytest.fixture
def frame():
    rng, count = np.random.default_rng(41), 300
    shared = rng.normal(0.5, 0.2, count)
    parts = (
        pd.DataFrame({"rep": np.arange(1, count + 1), "method": method, "n": n}).assign(
            b=shared + rng.normal(shift, 0.1, count), se=rng.uniform(0.15, 0.3, count)
        )
        for method, shift in (("old", 0.05), ("new", 0))
        for n in (50, 200)
    )
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def run(tmp_path_factory):
    def run(results, **options):
        defaults = {**COLUMNS, "by": "n", "report": False, "out": tmp_path_factory.mktemp("out")}
        return analyse(results, **{**defaults, **options})

    return run


def old_at_50(table):
    return table.query("estimator == 'old' and n == 50").set_index("measure")


def test_measures_follow_morris_white_and_crowther(frame, run):
    study = run(frame)
    old, new = (frame[(frame.method == name) & (frame.n == 50)] for name in ("old", "new"))
    error, z, count = old.b - 0.5, stats.norm.ppf(0.975), len(old)
    cover, model_se = (error.abs() <= z * old.se).mean(), np.sqrt((old.se**2).mean())
    expected = {
        "bias": (error.mean(), error.sem()),
        "relative_bias": (error.mean() / 0.5, error.sem() / 0.5),
        "mse": ((error**2).mean(), (error**2).sem()),
        "model_se": (model_se, np.sqrt((old.se**2).var() / (4 * count * model_se**2))),
        "coverage": (cover, np.sqrt(cover * (1 - cover) / count)),
    }
    summary = old_at_50(study.summary)
    for name, pair in expected.items():
        assert tuple(summary.loc[name, ["value", "mcse"]]) == pytest.approx(pair), name
    assert not {"variance_ratio", "law_coverage", "ks_distance"} & set(summary.index)
    assert summary.theory.isna().all()
    paired, difference = old_at_50(study.comparisons), old.b.to_numpy() - new.b.to_numpy()
    assert paired.mcse["bias"] == pytest.approx(stats.sem(difference))
    assert paired.value["relative_precision"] == pytest.approx(
        100 * (new.b.var() / old.b.var() - 1)
    )


def test_shuffled_rows_give_the_same_bits(frame, run):
    ordered, shuffled = run(frame), run(frame.sample(frac=1, random_state=1))
    for name in ("summary", "comparisons"):
        pd.testing.assert_frame_equal(
            getattr(ordered, name), getattr(shuffled, name), check_exact=True
        )


def test_without_a_replicate_column_nothing_is_paired(frame, run, capsys):
    assert run(frame, replicate=None).comparisons.empty
    assert "not compared" in capsys.readouterr().out


def test_intervals_from_degrees_of_freedom_or_limits(frame, run):
    reach = stats.t.ppf(0.95, 4) * frame.se
    frame = frame.assign(df=4, lower=frame.b - reach, upper=frame.b + reach)
    expected = ((frame.b - 0.5).abs() <= reach)[:300].mean()
    for options in ({"df": "df"}, {"df": 4}, {"low": "lower", "high": "upper", "se": None}):
        assert old_at_50(run(frame, level=0.9, **options).summary).value["coverage"] == expected
    assert old_at_50(run(frame, level=0.9).summary).value["coverage"] < expected


def test_p_values_are_given_or_come_from_the_se(frame, run):
    t = (frame.b - 0.3) / frame.se
    frame["p"] = np.where(frame.method == "old", frame.rep / 1000, np.nan)
    for options, p_values in (
        ({}, 2 * stats.norm.sf(t.abs())),
        ({"df": 4}, 2 * stats.t.sf(t.abs(), 4)),
        ({"df": 4, "p_value": "p"}, frame.p.fillna(pd.Series(2 * stats.t.sf(t.abs(), 4)))),
    ):
        rates = run(frame, null_value=0.3, **options).summary.query("measure == 'rejection_rate'")
        expected = frame.assign(rejects=p_values <= 0.05).groupby(["method", "n"]).rejects.mean()
        assert list(rates.value) == pytest.approx(list(expected))


def test_a_file_of_p_values_gives_size_and_power(tmp_path, capsys):
    uniform = (np.arange(20_000) + 1) / 20_000
    tests = {("exact", 0): uniform, ("liberal", 0): uniform / 2, ("exact", 1): uniform / 16}
    parts = (pd.DataFrame({"m": m, "effect": e, "p": p}) for (m, e), p in tests.items())
    pd.concat(parts).to_csv(tmp_path / "p.csv", index=False)
    keys = ["p_value=p", "method=m", "by=effect", "null_when.effect=0", "report=false"]
    assert main([str(tmp_path / "p.csv"), *keys, f"out={tmp_path}/o"], False) == 0
    summary, checks = (pd.read_csv(tmp_path / f"o/{name}.csv") for name in ("summary", "checks"))
    assert set(summary.parameter) == {"all"}
    assert "bias" not in set(summary.measure)
    assert list(summary.query("measure == 'rejection_rate'").value) == [0.05, 0.8, 0.1]
    size = checks.query("check == 'size'")
    assert list(zip(size.effect, size.verdict, strict=True)) == [(0, "agrees"), (0, "differs")]


def test_a_parameter_without_ses_has_no_coverage(frame, run):
    long = pd.concat([frame.assign(term="a"), frame.assign(term="z", se=np.nan)])
    summary = run(long, parameter="term").summary
    assert set(summary.query("measure == 'coverage'").parameter) == {"a"}


def test_each_row_is_judged_against_its_own_truth(frame, run):
    moved = frame.assign(true=0.5 + frame.rep, b=frame.b + frame.rep)
    found, expected = old_at_50(run(moved, truth="true").summary), old_at_50(run(frame).summary)
    for name in ("bias", "rmse", "emp_se", "coverage", "bias_eliminated_coverage"):
        assert found.value[name] == pytest.approx(expected.value[name])
    assert found.value["power"] == 1


def test_a_column_of_parameter_names(frame, run):
    long = pd.concat([frame.assign(term="a", true=0.5), frame.assign(term="z", true=0.0)])
    bias = old_at_50(run(long, parameter="term", truth="true").summary).loc["bias"]
    assert list(bias.parameter) == ["a", "z"]
    assert bias.value.diff().iloc[1] == pytest.approx(0.5)


def test_missing_values_are_counted_and_a_method_without_ses_has_no_coverage(frame, run, capsys):
    frame.loc[:2, "b"] = np.nan
    frame.loc[5, "method"] = None
    frame.loc[frame.method == "new", "se"] = np.nan
    summary = run(frame).summary
    screen = capsys.readouterr().out
    assert "1 row with a missing label" in screen
    assert "3 rows with a missing estimate" in screen
    assert old_at_50(summary).used["bias"] == 296
    assert set(summary.query("measure == 'coverage'").estimator) == {"old"}


def test_five_estimates_with_one_se_missing(run, capsys):
    five = pd.DataFrame({"b": [0.4, 0.5, 0.6, 0.7, 0.8], "se": [1, 1, np.nan, 1, 1]})
    summary = run(five, method=None, replicate=None, by=()).summary.set_index("measure")
    assert list(summary.used[["bias", "model_se", "coverage"]]) == [5, 4, 5]
    assert list(summary.value[["bias", "model_se", "coverage"]]) == pytest.approx([0.1, 1, 0.8])
    assert "1 row with an estimate but no interval" in capsys.readouterr().out


def test_rows_dropped_for_one_method_are_pointed_out_and_the_rest_are_paired(frame, run, capsys):
    study = run(frame.drop(range(10, 17)))
    assert "lacks 7 rows" in capsys.readouterr().out
    differences = np.delete(frame.b[:300].to_numpy() - frame.b[600:900].to_numpy(), range(10, 17))
    assert old_at_50(study.comparisons).value["bias"] == pytest.approx(differences.mean())
    run(frame)
    assert not capsys.readouterr().out


def test_tied_estimates_that_never_cover_a_true_value_of_0_are_reported(run):
    tied = pd.DataFrame({"b": [1.0] * 40, "se": 0.1})
    study = run(tied, truth=0, method=None, replicate=None, by=(), report=True)
    coverage = study.summary.set_index("measure").loc["coverage"]
    assert coverage.value == 0 < coverage.mcse
    assert coverage.high > 0.1
    assert "relative_bias" not in set(study.summary.measure)
    assert (study.path / "report.html").is_file()


@pytest.mark.parametrize("blank", ["", "NA", "."])
def test_a_blank_key_is_a_level(run, tmp_path, capsys, blank):
    rows = "design,rho,est a,0.3,1.0 a,0.3,1.1 a,0.3,1.2 b,_,1.0 b,_,1.2 b,_,1.4"
    (tmp_path / "a.csv").write_text(rows.replace("_", blank).replace(" ", "\n"))
    keys = {"estimate": "est", "truth": 1, "se": None, "replicate": None}
    for roles in ({"method": None, "by": ["design", "rho"]}, {"method": "rho", "by": "design"}):
        bias = run(tmp_path / "a.csv", **keys, **roles).summary.query("measure == 'bias'")
        assert dict(zip(bias.design, bias.value, strict=True)) == pytest.approx(
            {"a": 0.1, "b": 0.2}
        )
        assert "A blank 'rho' counts as a level of its own, in 3 rows" in capsys.readouterr().out


def test_the_blanks_under_merged_cells_are_no_level(frame, run):
    with pytest.raises(InputError, match=r"row 1 .* 'n' is blank, as if merged"):
        run(frame.assign(n=frame.n.where(frame.rep == 1)))


def test_numpy_and_omegaconf_values_serve_as_pythons_do(frame, run):
    expected = run(frame, df=4, level=0.75, reference="old").summary
    for by in (OmegaConf.create(["n"]), np.array(["n"]), frame.columns[2:3]):
        numbers = {"truth": np.float64(0.5), "df": np.int64(4), "level": np.float32(0.75)}
        study = run(frame, **numbers, by=by, reference=np.str_("old"))
        pd.testing.assert_frame_equal(study.summary, expected)


def test_help_names_every_key(capsys):
    assert main(["--help"], False) == 0
    assert set(KEYS) <= set(re.findall(r"\w+", capsys.readouterr().out))


def test_a_by_column_may_have_any_name(frame, run):
    for name, key in {"value": "by.value", "n.obs": "n.obs", "model": "model"}.items():
        study = run(frame.rename(columns={"n": name}), by=name)
        assert list(study.summary)[:2] == ["estimator", key]
        assert len(study.analysis.series) == 4


def test_the_command_writes_a_report_without_theory(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "r.csv", sep=";", decimal=",", index=False)
    keys = [f"{key}={value}" for key, value in COLUMNS.items()]
    arguments = [str(tmp_path / "r.csv"), *keys, "by=[n]", "reference=old", f"out={tmp_path}/o"]
    assert main(arguments, False) == 0
    assert "report.html" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "o/comparisons.csv").estimator) == {"new"}
    page = (tmp_path / "o/report.html").read_text("utf-8")
    assert not any(word in page for word in ("asymptotic", "Theory", "replay", "resume"))
    with pytest.raises(InputError, match="already holds files"):
        main(arguments, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("estimate=b truth=0 replicate=rep", "row 3 of r.csv, a replicate is repeated.* row 2"),
        ("estimate=b truth=0 se=b", "row 3 of r.csv, the standard error 'b' is negative"),
        ("estimate=b truth=0 methd=m", "Did you mean 'method'"),
        ("estimate=b truth=0 method=m reference=c", "Unknown reference method"),
        ("estimate=bb truth=0 by=[mm]", "(?s)'bb'.*'mm'"),
        ("estimate=b", "truth= is needed"),
        ("truth=0", "estimate= is needed"),
        ("p_value=b", "row 3 of r.csv, the p-value 'b' is not between"),
        ("estimate=b truth=0 null_when.m=a", "Unknown by= column"),
        ("estimate=b truth=0 by=m null_when.m=c", "Unknown value of m"),
        ("estimate=b truth=nan", "finite"),
        ("estimate=b truth=0 level=95", "Did you mean level=0.95"),
        ("estimate=b truth=0 low=b", "go together"),
        ("estimate=b truth=0 method=m by=m", "only one of the roles"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.csv").write_text("rep,m,b\n1,a,1\n1,b,-1\n")
    with pytest.raises(InputError, match=message):
        main(["r.csv", *arguments.split()], False)
    assert [path.name for path in tmp_path.iterdir()] == ["r.csv"]
