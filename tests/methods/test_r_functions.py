"""Functions in R as estimators, beside the same methods in Python."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import statsmodels.formula.api as smf
from running.tools import assert_same, cli, fits, write
from scipy import stats

import simstudy
from simstudy.errors import InputError
from simstudy.rlang.session import rscript

pytestmark = pytest.mark.usefixtures("_in_a_project")


def has_r():
    try:
        return bool(rscript())
    except InputError:
        return False


needs_r = pytest.mark.skipif(not has_r(), reason="R is not installed")
NORMAL = "model=normal n=5 replicates=8 report=false jobs=1"


@pytest.fixture
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def by_estimator(study):
    return {label: rows.reset_index() for label, rows in fits(study.path).groupby("estimator")}


def assert_alike(ours, theirs, columns=("estimate", "se", "low", "high", "p_value"), rtol=1e-9):
    assert set(ours.status) == {"converged"}
    assert list(ours.parameter) == list(theirs.parameter)
    for column in columns:
        assert theirs[column].notna().any()
        np.testing.assert_allclose(ours[column], theirs[column], rtol=rtol, atol=1e-12)


def trial(rng, n):
    x, arm = rng.normal(size=n), np.arange(n) % 3
    return {
        "y": x + rng.normal(size=n),
        "hit": (rng.random(n) < 0.5).astype(int),
        "x": x,
        "arm": pd.Categorical.from_codes(arm, ["placebo", "low", "high"]),
    }


def test_without_r_the_message_says_what_to_install(monkeypatch, capsys):
    write("methods.R", "f <- function(data) mean(data$y)")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("R_HOME", raising=False)
    assert cli(f"{NORMAL} estimator=methods.R:f") == 2
    assert "conda install -c conda-forge r-base" in capsys.readouterr().err


@needs_r
def test_every_form_of_one_result(run):
    forms = {
        "fields": "list(estimate = m, se = s, df = 7)",
        "vector": "c(estimate = m, se = s, df = 7)",
        "labelled": "list(mean = list(estimate = c(x = m), se = s, df = 7), other = 1)",
        "frame": "data.frame(estimate = m, se = s, df = 7)",
        "limits": "list(estimate = m, se = s, interval = test$conf.int, p_value = test$p.value)",
        "htest": "test",
        "kinds": "list(estimate = m, se = s, df = 7, intervals = list(range = range(d$y)),"
        " p_values = c(one = 1), extra = list(big = m > 0))",
    }
    numbers = {"number": "m", "named": "c(mean = m, other = 0)", "stray": "c(`50%` = m)"}
    start = "m <- mean(d$y); s <- sd(d$y) / sqrt(8); test <- t.test(d$y, conf.level = level)"
    lines = [f"{k} <- function(d, level) {{ {start}; {v} }}" for k, v in (forms | numbers).items()]
    write("methods.R", "\n".join(lines))

    def python(y):
        return simstudy.Result(y.mean(), stats.sem(y), df=7)

    rows = by_estimator(
        run(
            model=lambda rng, n: rng.normal(size=n),
            estimands={"mean": 0},
            estimator=[python, *(f"methods.R:{name}" for name in forms | numbers)],
            **{"n": 8, "replicates": 6, "level": 0.9},
        )
    )
    for name in forms:
        assert_alike(rows[name], rows["python"])
    for name in numbers:
        assert_alike(rows[name], rows["python"], ["estimate"])
    kinds = rows["kinds"]
    assert ((kinds.range_low < kinds.estimate) & (kinds.estimate < kinds.range_high)).all()
    assert set(kinds.one_p_value) == {1}
    assert list(kinds.big) == list(kinds.estimate > 0)


@needs_r
def test_fitted_models_are_read_as_statsmodels_reads_its_own(run):
    write(
        "methods.R",
        """
        linear <- function(data) lm(y ~ x + arm, data)
        logistic <- function(data) glm(hit ~ x + arm, binomial, data, epsilon = 1e-14)
        by_hand <- function(data) {
          fit <- linear(data)
          list(estimate = coef(fit), se = rev(sqrt(diag(vcov(fit)))), interval = confint(fit))
        }
        hasty <- function(data) glm(hit ~ x + arm, binomial, data, maxit = 1)
        """,
    )

    def ols(data):
        return smf.ols("y ~ x + arm", data).fit()

    def logit(data):
        return smf.logit("hit ~ x + arm", data).fit(disp=0)

    names = ("linear", "logistic", "by_hand", "hasty")
    rows = by_estimator(
        run(
            model=trial,
            estimands={"Intercept": 0, "x": 1, "arm[T.high]": 0, "arm[T.low]": 0},
            hypotheses={"arms": ["arm[T.low]", "arm[T.high]"]},
            estimator=[ols, logit, *(f"methods.R:{name}" for name in names)],
            **{"n": 60, "replicates": 4},
        )
    )
    assert "arms" in set(rows["linear"].parameter)
    assert_alike(rows["linear"], rows["ols"])
    assert_alike(rows["logistic"], rows["logit"], rtol=1e-5)
    terms = rows["ols"].query("parameter != 'arms'")
    assert_alike(rows["by_hand"], terms, ["estimate", "se", "low", "high"])
    assert set(rows["hasty"].status) == {"iteration_limit"}


@needs_r
def test_data_and_settings_arrive_intact(run):
    write(
        "methods.R",
        """
        expected <- data.frame(
          y = c(1.5, NA, Inf), count = 1:3, big = c(2^40, 0, 0), flag = c(TRUE, FALSE, TRUE),
          text = c("é", NA, "NA"), fixed = c("a", "b", "ü"), maybe = c(TRUE, NA, FALSE),
          some = c(1L, NA, 3L), loose = c(TRUE, NA, FALSE),
          dose = factor(c("low", NA, "high"), c("low", "high", "none"), ordered = TRUE),
          x0 = c(0, 2, 4), x1 = c(1, 3, 5), k = 7L
        )
        f <- function(d, lambda = 2, na.rm = FALSE, how = c("a", "b"), cuts = c(1, 2), x) {
          stopifnot(identical(d, expected), identical(x, cbind(c(0, 2, 4), c(1, 3, 5))))
          stopifnot(isTRUE(na.rm), identical(cuts, c(3, 4, 5)), is.double(lambda))
          lambda + 10 * (match.arg(how) == "b")
        }
        """,
    )

    def awkward(rng):
        return {
            "y": np.array([1.5, np.nan, np.inf]),
            "count": np.arange(1, 4),
            "big": np.array([2**40, 0, 0]),
            "flag": np.array([True, False, True]),
            "text": pd.Series(["é", None, "NA"]),
            "fixed": ["a", "b", "ü"],
            "maybe": pd.array([True, None, False], "boolean"),
            "some": pd.array([1, None, 3], "Int64"),
            "loose": np.array([True, pd.NA, False], object),
            "dose": pd.Categorical(["low", None, "high"], ["low", "high", "none"], ordered=True),
            "x": np.arange(6.0).reshape(3, 2),
            "k": 7,
        }

    settings = ["lambda=1,2.5", "how=a,b", "na_rm=true", "cuts=[3,4,5]"]
    study = run(
        *(f"estimator.{setting}" for setting in settings),
        **{"model": awkward, "estimands": {"m": 0}, "estimator": "methods.R:f", "replicates": 2},
    )
    rows = fits(study.path)
    assert rows.groupby("estimator").estimate.first().to_dict() == {
        "f(lambda=1, how=a)": 1,
        "f(lambda=1, how=b)": 11,
        "f(lambda=2.5, how=a)": 2.5,
        "f(lambda=2.5, how=b)": 12.5,
    }, rows.message[0]


@needs_r
def test_whatever_r_does_costs_one_fit(run, capfd):
    first = fits(run(model="normal", n=5, replicates=9, estimator=lambda y: {"mu": y[0]}).path)
    troubles = [
        "NULL",
        'stop("no luck")',
        '{ warning("careful"); log(-1) }',
        'cat("hello from R\\n")',
        "quit(status = 3)",
        'base::quit("no", 3)',
        "tools::pskill(Sys.getpid(), tools::SIGKILL)",
        "repeat {}",
    ]
    lines = [
        f"if (y[1] == {value.hex()}) {trouble}"
        for value, trouble in zip(first.estimate, troubles, strict=False)
    ]
    # Loading takes longer than a fit may.
    body = "\n".join(lines)
    write("methods.R", f"Sys.sleep(0.4)\nf <- function(y) {{\n{body}\nc(mu = y[1])\n}}")
    before = set(psutil.pids())
    study = run(model="normal", n=5, replicates=9, estimator="methods.R:f", timeout=0.3)
    rows = fits(study.path)
    fine = "converged"
    assert list(rows.status) == [fine, "error", fine, fine, *["error"] * 3, "timeout", fine]
    assert list(rows.estimate[[0, 2, 3, 8]]) == list(first.estimate[[0, 2, 3, 8]])
    assert rows.message[1] == "RError: in f(): no luck"
    assert "careful" in rows.warning[2]
    assert "NaNs produced" in rows.warning[2]
    assert rows.warning.notna().sum() == 1
    assert "quit()" in rows.message[4]
    assert "exited with code 3" in rows.message[5]
    assert "SIGKILL" in rows.message[6]
    assert "hello from R" in (study.path / "output.log").read_text()
    assert "hello from R" not in capfd.readouterr().out
    assert not [own for own in psutil.Process().children(True) if own.pid not in before]


@needs_r
def test_random_numbers_belong_to_the_replicate(run):
    write(
        "methods.R",
        """
        drawn_once <- runif(1)
        f <- function(y) {
          on.exit({ RNGkind("Wichmann-Hill"); set.seed(1) })
          c(mu = rnorm(1) + drawn_once)
        }
        process <- function(y) c(mu = Sys.getpid())
        """,
    )
    keys = {"model": "normal", "n": 5, "replicates": 300}
    both = by_estimator(run(**keys, estimator=["methods.R:f", "methods.R:process"]))
    assert both["process"].estimate.nunique() == 1
    draws = both["f"].estimate
    assert draws.nunique() == 300
    assert stats.kstest(draws - draws.mean(), "norm").pvalue > 1e-3
    for other in ({"jobs": 2}, {"isolate": False}):
        assert list(fits(run(**keys | other, estimator="methods.R:f").path).estimate) == list(draws)


@needs_r
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("f <- function(data) {\n  1 +* 2\n}", "methods.R:2:6: unexpected '*'"),
        ("library(absentpackage)", "no package called"),
        ("ff <- function(data) 1", "Did you mean 'ff'"),
        ("f <- function(data) 'one'", "list(estimate ="),
        ("f <- function(data) t.test(data$y, conf.level = 0.5)", "conf.level = level"),
    ],
)
def test_bad_code_is_refused_with_its_cause(source, message, capsys):
    write("methods.R", source)
    assert cli(f"{NORMAL} estimands.mu=mu estimator=methods.R:f") == 2
    assert message in capsys.readouterr().err


@needs_r
def test_an_edit_recomputes_only_what_used_it(capsys, monkeypatch):
    def project(shift, comment=""):
        write("lib/helpers.R", f"{comment}\nshift <- function() {shift}\nsame <- function() 0")
        write("k.csv", f"k\n{shift}\n")
        write("early.txt", f"{shift}\n")
        monkeypatch.setenv("STUDY_SHIFT", str(shift))
        ways = {
            "edited": shift,
            "sourced": "shift()",
            "reads": "read.csv('k.csv')$k",
            "loaded": "early",
            "variable": "as.numeric(Sys.getenv('STUDY_SHIFT'))",
            "named": "sapply(1, by)",
            "other": "do.call(same, list())",
        }
        lines = [f"{k} <- function(y, by = 'c') c(mu = y[1] + {v})" for k, v in ways.items()]
        start = "source('lib/helpers.R')\nearly <- scan('early.txt', quiet = TRUE)"
        write("methods.R", "\n".join([comment, start, f"add <- function(x) {shift}", *lines]))
        return ways

    def shifts(folder):
        estimates = fits(folder).groupby("estimator").estimate.mean()
        return set((estimates.drop("other") - estimates["other"]).round(9))

    def superseded():
        parts = Path("a").glob("superseded/*/replicates/*.parquet")
        return {label for part in parts for label in pd.read_parquet(part).estimator}

    ways = project(1)
    chosen = {name: {"name": f"methods.R:{name}"} for name in ways}
    chosen["named"]["by"] = "add"
    simstudy.run(*NORMAL.split(), estimators=chosen, out="a")
    assert cli("resume a") == 2
    assert "--trust-code" in capsys.readouterr().err
    project(1, comment="# A remark.")
    assert cli("resume a replicates=10 --trust-code") == 0
    assert not superseded()
    project(2)
    assert cli("resume a --trust-code") == 0
    assert superseded() == set(ways) - {"other"}
    assert shifts("a") == {2}

    # The folder's copies serve once the project is gone.
    shutil.move("a", "../moved")
    monkeypatch.chdir("..")
    shutil.rmtree("project")
    assert cli("verify moved --all --trust-code") == 0
    before = fits("moved")
    assert cli("resume moved replicates=12 --trust-code") == 0
    assert_same(fits("moved").query("replicate < 10"), before)
    assert shifts("moved") == {2}


@needs_r
def test_bootstraps_fit_and_replay(run):
    write("methods.R", "average <- function(data) c(mu = mean(data$y))")

    def python(y):
        return {"mu": y.mean()}

    study = run(
        *("estimator.inference=[bca]", "estimator.resamples=99"),
        **{"model": "normal", "n": 8, "replicates": 3, "estimator": [python, "methods.R:average"]},
    )
    rows = by_estimator(study)
    assert_alike(rows["average"], rows["python"], ["estimate", "bca_low", "bca_high"])
    again = simstudy.replay(study.path, 2, estimator="average", trust_code=True, objects=[python])
    assert again.table.estimate.iloc[0] == rows["average"].estimate[2]
    fitted = simstudy.fit([1.0, 2.0, 6.0], model="normal", estimator="methods.R:average")
    assert fitted.table.estimate.iloc[0] == 3
