"""What an estimator may return, and how it is read."""

import random
import re
import warnings
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from measured import measured
from running.tools import assert_same
from scipy import stats

import simstudy
from simstudy import Estimator, Fits, InputError, Result
from simstudy.methods.base import Question
from simstudy.methods.foreign import Context
from simstudy.methods.naming import Naming
from simstudy.methods.reading import read


def line(rng, n, slope=0.5):
    x = rng.normal(size=n)
    return {"y": 1 + slope * x + rng.normal(size=n), "x": x}


def one_fit(run, estimator, **keys):
    """The stored rows of one replicate, and its data."""
    keys = {"model": line, "n": 30, "replicates": 1} | keys
    study = run(estimator=estimator, **keys)
    code = [keys["model"], estimator]
    data = simstudy.replay(study.path, 0, objects=filter(callable, code)).data
    return study.replicates.set_index("parameter"), data


LIMITS = ["estimate", "se", "low", "high", "p_value"]


@pytest.mark.parametrize("covariance", ["nonrobust", "HC3"])
def test_statsmodels_gives_its_own_limits_and_p_values(run, covariance):
    import statsmodels.formula.api as smf

    def ols(data):
        return smf.ols("y ~ x", data).fit(cov_type=covariance)

    hypotheses = {"both": ["Intercept", "x"]}
    fits, data = one_fit(run, ols, estimands={"x": "slope"}, level=0.9, hypotheses=hypotheses)
    own = ols(data)
    expected = own.params.x, own.bse.x, *own.conf_int(0.1).loc["x"], own.pvalues.x
    assert list(fits.loc["x", LIMITS]) == pytest.approx(expected)
    assert fits.p_value.both == pytest.approx(own.wald_test("Intercept, x", scalar=True).pvalue)
    fits, _ = one_fit(run, ols, estimands={"x": "slope"}, null_value=0.5)
    assert fits.p_value.x == pytest.approx(own.t_test("x = 0.5").pvalue)


def test_statsmodels_warnings_and_failures_to_converge_are_counted(run):
    import statsmodels.api as sm

    def rare(rng, n, x1=3.0):
        x = rng.normal(size=n)
        return {"y": 1 * (rng.logistic(size=n) < x1 * x), "x": x}

    def logit(y, x):
        return sm.Logit(y, sm.add_constant(x)).fit(disp=0)

    study = run(model=rare, estimator=logit, n=12, replicates=30)
    fits = study.replicates
    for row in fits.iloc[[0, fits.status.ne("converged").argmax()]].itertuples():
        data = simstudy.replay(study.path, row.replicate, objects=[rare, logit]).data
        overlap = data.x[data.y == 0].max() > data.x[data.y == 1].min()
        assert (row.status == "converged") == overlap
    stopped = fits.query("status == 'iteration_limit'")
    assert len(stopped)
    assert stopped.warning.str.contains("ConvergenceWarning").all()
    assert measured(study, "warning_rate").value == fits.warning.notna().mean()


def test_only_users_code_has_a_warning_rate_even_if_it_never_warns(run):
    def mean(y):
        return {"rate": y.mean()}

    study = run(model="poisson", estimators={"own": mean, "ours": "mle"}, n=5, replicates=9)
    row = measured(study, "warning_rate")
    assert (row.estimator, row.value) == ("own", 0)
    assert study.replicates.warning.isna().all()


def test_lifelines_is_read_by_its_terms(run):
    lifelines = pytest.importorskip("lifelines")

    def lifetimes(rng, n, x=0.5):
        covariate = rng.normal(size=n)
        return {"time": rng.exponential(np.exp(-x * covariate)), "x": covariate}

    def cox(data):
        return lifelines.CoxPHFitter().fit(data, "time")

    fits, data = one_fit(run, cox, model=lifetimes)
    own = cox(data).summary.loc["x", ["coef", "se(coef)", "coef lower 95%", "coef upper 95%", "p"]]
    assert list(fits.loc["x", LIMITS]) == pytest.approx(list(own))


def test_scipys_results_are_read(run):
    keys = {"estimands": {"mean": 1}, "level": 0.8}
    fits, data = one_fit(run, lambda y: stats.ttest_1samp(y, 0), **keys)
    own = stats.ttest_1samp(data.y, 0)
    expected = data.y.mean(), *own.confidence_interval(0.8), own.pvalue
    assert list(fits.loc["mean", ["estimate", *LIMITS[2:]]]) == pytest.approx(expected)

    def bootstrap(y, level):
        return stats.bootstrap([y], np.mean, n_resamples=99, confidence_level=level, random_state=1)

    fits, _ = one_fit(run, bootstrap, **keys)
    assert list(fits.loc["mean", ["low", "high"]]) == list(
        bootstrap(data.y, 0.8).confidence_interval
    )
    assert list(fits.status) == ["converged"]

    fits, _ = one_fit(run, lambda x, y: stats.linregress(x, y))
    own = stats.linregress(data.x, data.y)
    assert fits.p_value.slope == pytest.approx(own.pvalue)
    assert fits.high.slope == pytest.approx(own.slope + stats.t.ppf(0.975, 28) * own.stderr)


def read_as(returned, names, **hypotheses):
    """By label and column, with no study around it."""
    question = Question(0.95, dict.fromkeys(names, 0.0), hypotheses)
    return read(returned, Context(question, Naming(names, names, True), list))


@pytest.fixture
def sample():
    data = pd.DataFrame(line(np.random.default_rng(1), 60))
    return data.assign(g=data.index // 5, time=np.exp(data.y), z=np.sin(data.index))


def test_the_fields_of_a_result_are_read_by_label(sample):
    import statsmodels.formula.api as smf

    fit = smf.ols("y ~ x", sample).fit()
    found = read_as(Result(fit.params, fit.bse[::-1], 58, fit.conf_int()), ["x", "Intercept"])
    expected = fit.params.x, fit.bse.x, 58, *fit.conf_int().loc["x"]
    assert [found["x", c] for c in ("estimate", "se", "df", "low", "high")] == list(expected)


def test_statsmodels_other_results_are_read(sample):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    small, fit = (smf.ols(formula, sample).fit() for formula in ("y ~ x", "y ~ x + z"))
    for test, label in [
        (fit.f_test("z = 0"), None),
        (sm.stats.anova_lm(small, fit), None),
        (sm.stats.anova_lm(fit), "z"),
        (fit.wald_test_terms(scalar=True), "z"),
    ]:
        assert read_as(test, ["x"])[label, "p_value"] == pytest.approx(fit.pvalues.z)
    ridge = fit.model.fit_regularized(alpha=0.1)
    assert read_as(ridge, ["x"])["x", "estimate"] == ridge.params.x
    mixed = smf.mixedlm("I(3 * y + g) ~ x", sample, groups="g").fit()
    assert read_as(mixed, ["x"])["g Var", "estimate"] == pytest.approx(mixed.cov_re.iloc[0, 0])


def test_lifelines_gives_joint_tests(sample):
    import statsmodels.api as sm

    lifelines = pytest.importorskip("lifelines")

    fitted = lifelines.CoxPHFitter().fit(sample[["time", "x", "z"]], "time")
    other = sm.PHReg(sample.time, sample[["x", "z"]]).fit().wald_test(np.eye(2), scalar=True)
    found = read_as(fitted, ["x"], both=["x", "z"])
    assert found["both", "p_value"] == pytest.approx(other.pvalue, rel=1e-3)


@pytest.mark.parametrize("noise", [1, 1e-4])
@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_linregress_keeps_its_degrees_of_freedom_and_p_value(noise, alternative):
    x, errors = np.random.default_rng(1).normal(size=(2, 200))
    fit = stats.linregress(x, x + noise * errors, alternative=alternative)
    found = read_as(fit, ["slope"])
    assert (found["slope", "df"], found["slope", "p_value"]) == (198, fit.pvalue)


def test_scipys_ratios_are_read():
    risk = stats.contingency.relative_risk(3, 10, 5, 12)
    assert list(read_as(risk, ["rr"]).values()) == pytest.approx(
        [0.72, *risk.confidence_interval()]
    )


def test_a_built_in_estimator_with_hypotheses_needs_no_estimand(run):
    keys = {"hypotheses": {"flat": ["x"]}}
    fits, data = one_fit(run, {"name": "ols", "formula": "y ~ x"}, **keys)
    assert dict(fits.p_value) == pytest.approx({"flat": stats.linregress(data.x, data.y).pvalue})


def test_failed_fits_are_not_given_as_the_cause_of_a_power(run):
    def test(y):
        return None if y[0] > 1.5 else Result(p_value=0.5)

    text = " ".join(str(run(model=line, estimator=test, n=5, replicates=40)).split())
    assert "have no estimate" in text
    assert "because" not in text


def test_kinds_and_extras_get_columns_and_measures(run):
    def mean(y):
        intervals = {"range": (y.min(), y.max()), "narrow": (y.mean(), y.mean() + 1e-9)}
        return Result(y.mean(), intervals=intervals, p_values={"sure": 0}, extra={"big": y[0] > 1})

    study = run(model=line, estimands={"mean": 1}, estimator=mean, n=30, replicates=50)
    fits = study.replicates
    assert (fits.low == fits.range_low).all()
    assert measured(study, "range_coverage").value == 1
    assert measured(study, "narrow_coverage").value == 0
    assert measured(study, "sure_rejection_rate").value == 1
    assert 0 < measured(study, "mean_big").value == fits.big.mean() < 1
    assert {"narrow_high", "big"} <= set(pd.read_parquet(study.path / "replicates"))


def test_a_missing_p_value_does_not_reject(run):
    study = run(
        model=line,
        estimator=lambda y: Result(p_value=0 if y[0] > 1 else np.nan),
        n=2,
        replicates=40,
    )
    row = measured(study, "rejection_rate")
    assert 0 < row.value == study.replicates.p_value.notna().mean() < 1
    assert row.used == 40


@pytest.mark.parametrize(
    "form",
    [
        lambda mu, sigma: pd.Series({"sigma": sigma, "mean": 99, "mu": mu}),
        lambda mu, sigma: namedtuple("Fit", "sigma mu")(sigma, mu),
        lambda mu, sigma: {"sigma": (sigma, 1), "note": "text", "mu": Result(mu)},
        lambda mu, sigma: (pd.Series({"sigma": sigma, "mu": mu}), np.ones(2)),
        lambda mu, sigma: pd.Series([mu, sigma]),
        lambda mu, sigma: Result(pd.Series({"sigma": sigma, "mu": mu}), se=[1, 2]),
        lambda mu, sigma: pd.DataFrame({"estimate": {"sigma": sigma, "mu": mu}}),
        lambda mu, sigma: {"sigma": pd.Series({"y": sigma}), "mu": mu},
    ],
)
def test_whatever_has_labels_is_read_by_label(run, form):
    fits, data = one_fit(run, lambda y: form(y.mean(), y.std()), model="normal")
    assert dict(fits.estimate) == pytest.approx({"mu": data.y.mean(), "sigma": data.y.std(ddof=0)})


def test_an_unknown_label_shifts_nothing(run):
    fits, data = one_fit(
        run, lambda y: pd.Series({"sigma": y.std(), "mean": y.mean()}), model="normal"
    )
    assert dict(fits.estimate) == pytest.approx({"sigma": data.y.std(ddof=0)})


def test_an_estimand_without_a_standard_error_has_no_coverage(run):
    def partly(y):
        return {"mu": y.mean(), "sigma": y.std()}, {"mu": y.std(ddof=1) / np.sqrt(len(y))}

    study = run(model="normal", estimator=partly, n=400, replicates=1000)
    row = measured(study, "coverage")
    assert row.parameter == "mu"
    assert abs(row.value - 0.95) < 4 * row.mcse
    assert "no interval" not in str(study)


@pytest.mark.parametrize(
    ("model", "function", "cause"),
    [
        ("cauchy", lambda y: (y[0], 2 * stats.norm.sf(abs(y[0]))), "z statistic and its p-value"),
        ("exponential", lambda y: stats.expon.fit(y, floc=0), "first number is always 0"),
        (
            {"name": "cauchy", "location": -5},
            lambda y: tuple(np.quantile(y, [0.4, 0.6])),
            "negative",
        ),
    ],
)
def test_a_pair_that_is_no_estimate_and_se_is_refused(run, model, function, cause):
    with pytest.raises(InputError, match=rf"{cause}.*simstudy\.Result"):
        run(model=model, estimator=function, n=20)


def test_limits_in_place_of_an_estimate_and_se_get_a_notice(run, capsys):
    keys = {"model": "poisson", "n": 50, "replicates": 5}
    run(estimator=lambda y: (y.mean(), y.std() / 7), **keys)
    assert "either side" not in capsys.readouterr().err
    run(estimator=lambda y: (y.mean() - 0.5, y.mean() + 0.5), **keys)
    assert "either side of the true rate" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y: {"beta": 1.0}, "estimates beta, but .* settings are slope"),
        (lambda y: y.mean(), "one number without names, but no estimand is declared"),
        (lambda y: "fine", "returned text"),
        (lambda y: {"slope": [1, 2]}, "2 values of slope"),
        (lambda y: np.ones((2, 2)), r"array of shape \(2, 2\)"),
        (lambda y: Result(p_value=3), "not between 0 and 1"),
        (lambda y: {"slope": Result(1, interval=(2, 0))}, "low end is above"),
        (lambda y: {"slope": Result(1, extra={"se": 1})}, "the name 'se'"),
        (lambda y: {"slope": Result(1, intervals={"law": (0, 2)})}, "the name 'law'"),
        (lambda y: {"estimate": 1, "pvalue": 0.5}, "Did you mean 'p_value'"),
        (lambda y: {"slope": {"a": 1, "b": 2}}, "'slope' holds a, b"),
        (lambda y: Result([1, 2], interval=np.eye(2)), "rows or columns"),
        (lambda y, z: 1, "argument 'z'.* y, x"),
    ],
)
def test_a_result_of_the_wrong_form_is_refused_before_the_study(run, tmp_path, function, message):
    with pytest.raises(InputError, match=message):
        run(model=line, estimator=function, n=5)
    assert not list(tmp_path.iterdir())


@dataclass(frozen=True)
class Batched(Estimator):
    as_fits: bool = True

    def fit(self, likelihood, data):
        if (data.y[:, 0] > 2).any():
            warnings.warn("large", stacklevel=1)
        form = Fits if self.as_fits else Result
        mean, first = data.y.mean(axis=1), data.y[:, 0]
        return form(mean, se=data.y.std(axis=1), df=4, converged=first > 0, extra={"first": first})


@pytest.mark.parametrize("as_fits", [True, False])
def test_a_batched_estimator_gives_what_a_function_does(run, as_fits):
    def ragged(rng, n):
        return rng.normal(1, 1, rng.integers(2, n))

    def single(y):
        if y[0] > 2:
            warnings.warn("large", stacklevel=1)
        return Result(y.mean(), y.std(), df=4, converged=y[0] > 0, extra={"first": y[0]})

    keys = {"model": ragged, "estimands": {"mean": 1}, "n": 6, "replicates": 60}
    one, other = (run(estimators={"m": e}, **keys).replicates for e in (single, Batched(as_fits)))
    assert set(one.status) == {"converged", "iteration_limit"}
    assert one.warning.notna().equals(one["first"] > 2)
    pd.testing.assert_frame_equal(one, other)


class Jittered(Estimator):
    def fit(self, likelihood, data):
        return Fits(data.y.mean(axis=1) + np.random.normal(size=len(data.y)))  # noqa: NPY002


@pytest.mark.parametrize("method", [lambda y: np.random.choice(y) + random.random(), Jittered])  # noqa: NPY002
def test_the_global_generators_are_seeded_for_each_fit(run, method):
    few, many = (run(model="poisson", estimator=method, n=9, replicates=r) for r in (7, 40))
    assert_same(few.replicates, many.replicates[:7])
    assert many.replicates.estimate.nunique() == 40


def test_a_comparison_quotes_the_bias_that_it_judged(run):
    estimators = {"right": "mle", "wrong": {"name": "mle", "assume": "exponential"}}
    study = run(model="gamma", n=20, replicates=200, estimators=estimators)
    text = " ".join(str(study).split())
    assert "Bias for rate about each method's own target" in text
    quoted = float(re.search(r"For right.*? the bias \w+ ([\d.]+) ", text)[1])
    sharp = study.summary.query("estimator == 'right' and measure == 'bias_controlled'").value
    assert min(abs(sharp - quoted)) < 0.006


def test_the_model_se_stands_beside_the_intervals_that_use_it(run):
    estimator = {"name": "ols", "formula": "y ~ x", "inference": ["hc3", "wald"]}
    study = run(model=line, estimands={"x": "slope"}, estimator=estimator, n=10, replicates=40)
    first = next(row for row in str(study).splitlines() if row.startswith("wald"))
    assert re.match(r"wald +– +– +0\.\d+", first)


def test_a_derived_quantity_that_cannot_be_0_is_not_tested_against_it():
    y = np.arange(9.0)
    tested = simstudy.fit(y, model="normal").table.dropna(subset="p_value")
    assert list(tested.parameter) == ["mu"]
    tested = simstudy.fit(y, model="normal", null_value={"variance": 4}).table
    assert list(tested.dropna(subset="p_value").parameter) == ["mu", "variance"]


def test_a_hypothesis_that_a_function_does_not_test_gets_a_notice(run, capsys):
    run(model="normal", estimator=lambda y: {"mu": y[0]}, hypotheses={"h": ["mu"]}, replicates=2)
    assert "no test of hypotheses.h" in capsys.readouterr().err
