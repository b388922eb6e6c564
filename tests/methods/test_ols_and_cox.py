"""`ols` and `cox` in studies: exact laws, theory, and data sets that go wrong."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import simstudy
from simstudy.arrays import Named
from simstudy.errors import InputError
from simstudy.estimators.cox import Cox
from simstudy.estimators.ols import OLS
from simstudy.formulas.prepared import array_name
from simstudy.records import Status

ARMS = {"name": "arms", "levels": ["a", "b", "c"]}


@pytest.fixture
def run(tmp_path):
    def run(**keys):
        return simstudy.run(**{"jobs": 1, "report": False, "out": tmp_path / "out"} | keys)

    return run


def measured(study, measure, parameter):
    rows = study.summary
    return rows[(rows.measure == measure) & (rows.parameter == parameter)].squeeze(axis=0)


def assert_near(row, value):
    assert abs(row.value - value) < 4 * row.mcse, (row, value)


def test_the_predicted_power_is_that_of_t_and_f(run):
    model = {"name": "regression", "formula": "y ~ g", "covariates": {"g": ARMS}}
    study = run(
        model=model | {"beta": {"g[T.c]": 2}},
        estimator="ols",
        hypotheses={"g": ["g[T.b]", "g[T.c]"]},
        n=9,
        replicates=8000,
    )
    critical, t = stats.t.isf(0.025, 6), stats.nct(6, 2 / (2 / 3) ** 0.5)
    exact = {
        "g[T.b]": 0.05,
        "g[T.c]": t.sf(critical) + t.cdf(-critical),
        "g": stats.ncf.sf(stats.f.isf(0.05, 2, 6), 2, 6, 9 * np.var([0, 0, 2])),
    }
    for name, power in exact.items():
        row = measured(study, "rejection_rate", name)
        assert row.theory == pytest.approx(power, rel=1e-6)
        assert_near(row, power)


def test_t_and_f_are_exact_in_a_tiny_sample(run):
    model = {"name": "regression", "formula": "y ~ g + x", "covariates": {"g": ARMS, "x": "norm"}}
    hypotheses = {"g": ["g[T.b]", "g[T.c]"]}
    study = run(
        model=model | {"beta": {"x": 1}},
        estimator="ols",
        hypotheses=hypotheses,
        n=7,
        replicates=8000,
    )
    assert_near(measured(study, "coverage", "x"), 0.95)
    assert_near(measured(study, "rejection_rate", "g"), 0.05)
    assert stats.kstest(study.replicates.query("parameter == 'g'").p_value, "uniform").pvalue > 1e-3


def test_least_squares_has_the_textbook_bias_of_an_omitted_covariate(run):
    covariates = {"x": {"name": "norm", "columns": 2, "correlation": 0.6}}
    model = {"name": "regression", "formula": "y ~ x0 + x1", "covariates": covariates}
    estimator = {"name": "ols", "formula": "y ~ x0"}
    study = run(
        model=model | {"beta": {"x0": 1, "x1": 0.2}}, estimator=estimator, n=200, replicates=2000
    )
    bias, sd = 0.6 * 0.2, ((1 + 0.2**2 * (1 - 0.6**2)) / 200) ** 0.5
    coverage = stats.norm.cdf(1.96 - bias / sd) - stats.norm.cdf(-1.96 - bias / sd)
    for measure, value in (("bias", bias), ("emp_se", sd), ("coverage", coverage)):
        assert measured(study, measure, "x0").theory == pytest.approx(value, rel=0.01)
        assert_near(measured(study, measure, "x0"), value)


def test_unequal_variances_give_the_sandwich(run):
    """A fifth are treated, with SD 2. The pooled variance is 1.6."""
    model = {"name": "regression", "formula": "y ~ trt", "formulas": {"sigma": "~ trt"}}
    model["covariates"] = {"trt": {"name": "arms", "shares": [0.8, 0.2]}}
    model["beta"] = {"trt": 0.5, "sigma_trt": np.log(2)}
    estimator = {"name": "ols", "inference": ["wald", "hc3"]}
    study = run(model=model, estimator=estimator, n=400, replicates=2000)
    sd, believed = (4 / 80 + 1 / 320) ** 0.5, (1.6 / 80 + 1.6 / 320) ** 0.5
    coverage = 2 * stats.norm.cdf(1.96 * believed / sd) - 1
    wanted = {"emp_se": sd, "coverage": coverage, "hc3_coverage": 0.95}
    for measure, value in wanted.items():
        assert measured(study, measure, "trt").theory == pytest.approx(value, rel=0.005)
        assert_near(measured(study, measure, "trt"), value)


def test_cox_under_no_effect_has_the_variance_of_the_log_rank_test(run):
    model = {"name": "regression", "family": "weibull", "shape": 2, "formula": "y ~ trt"}
    model |= {"covariates": {"trt": "arms"}, "censoring": {"at": 1}}
    kinds = ["wald", "profile", "score", "sandwich"]
    study = run(model=model, estimator={"name": "cox", "inference": kinds}, n=200, replicates=1000)
    assert set(study.summary.parameter) - {"all"} == {"trt"}
    sd = (4 / (200 * (1 - np.exp(-1)))) ** 0.5
    assert measured(study, "emp_se", "trt").theory == pytest.approx(sd, rel=0.005)
    for kind in kinds:
        assert_near(measured(study, f"{kind}_coverage", "trt"), 0.95)


def test_cox_without_a_prognostic_covariate_tends_to_the_marginal_effect(run):
    model = {"name": "regression", "family": "exponential", "formula": "y ~ trt + x"}
    model |= {"covariates": {"trt": "arms", "x": "norm"}, "beta": {"trt": 1, "x": 1}}
    study = run(
        model=model, estimator={"name": "cox", "formula": "y ~ trt"}, n=1000, replicates=500
    )
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    time = np.exp(np.linspace(-12, 9, 2000))[:, None]
    left = [np.exp(-time * np.exp(z + arm)) @ weights for arm in (0, 1)]
    died = [(time * np.exp(z + arm - time * np.exp(z + arm))) @ weights for arm in (0, 1)]

    def score(beta):
        share = left[1] * np.exp(beta) / (left[0] + left[1] * np.exp(beta))
        return (died[1] - (died[0] + died[1]) * share).sum()

    bias = measured(study, "bias", "trt")
    assert bias.theory == pytest.approx(optimize.brentq(score, 0, 1) - 1, abs=0.005)
    assert_near(bias, bias.theory)
    assert_near(spread := measured(study, "emp_se", "trt"), spread.theory)
    assert "marginal and conditional effects differ" in " ".join(str(study).split())


def visits(rng, n, effect=0.4):
    site = rng.choice(["a", "b", "rare"], n, p=[0.48, 0.48, 0.04])
    x = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    time = np.ceil(5 * rng.exponential(size=n) / np.exp(effect * np.nan_to_num(x)))
    return {"time": time, "event": rng.random(n) < 0.8, "x": x, "site": site}


@pytest.mark.parametrize("name", ["ols", "cox"])
def test_a_functions_data_are_fitted_as_by_fit_whatever_levels_they_lack(run, name):
    estimator = {"name": name, "formula": "time ~ x + site"}
    estimands = {"x": "effect", "site[T.rare]": 0}
    study = run(model=visits, estimator=estimator, estimands=estimands, n=25, replicates=60)
    fits = study.replicates.set_index(["status", "parameter"]).sort_index()
    assert fits.estimate["singular", "site[T.rare]"].isna().all()
    for status in ("singular", "converged"):
        one = fits.loc[status, "x"].iloc[0]
        data = simstudy.replay(study.path, replicate=int(one.replicate), objects=[visits]).data
        own = simstudy.fit(data, estimator=estimator).table.set_index("parameter").loc["x"]
        assert [own.estimate, own.se] == pytest.approx([one.estimate, one.se])


def test_without_a_formula_they_are_refused(run):
    with pytest.raises(InputError, match=r"estimator\.formula"):
        run(model="normal", estimator="ols")


def prepared(x, **arrays):
    return Named(**arrays, **{array_name(f"x{j}"): column for j, column in enumerate(x)})


@pytest.mark.parametrize("estimator", [OLS(), Cox()], ids=["ols", "cox"])
def test_no_data_set_changes_a_bit_of_another(estimator):
    rng = np.random.default_rng(1)
    x, time = rng.normal(size=(2, 12, 37)), rng.exponential(size=(12, 37))
    time[::3], x[0, 1], x[1, 2], x[0, 4] = time[::3].round(1), -time[1], 3, x[0, 4] + 1e9
    strata = rng.integers(0, 3, time.shape) * (np.arange(12)[:, None] % 2)
    arrays = {"y": time, "event": rng.random(time.shape) < 0.7, "strata": strata}
    whole = estimator.solve(prepared(x, **arrays))
    for row in range(12):
        one = estimator.solve(prepared(x[:, [row]], **{k: a[[row]] for k, a in arrays.items()}))
        for part in ("status", "estimate", "se"):
            np.testing.assert_array_equal(getattr(one, part)[0], getattr(whole, part)[row])


ROW = st.tuples(
    st.integers(0, 2), st.integers(0, 2), st.integers(1, 4), st.booleans(), st.booleans()
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(ROW, min_size=2, max_size=9))
def test_no_maximum_is_exactly_where_some_direction_rises_for_ever(rows):
    """With two covariates of 0 to 2, a cone that isn't empty holds a direction within ±4."""
    d = pd.DataFrame(rows, columns=["a", "b", "y", "event", "strata"])
    x, time, strata = d[["a", "b"]].to_numpy(float), d.y.to_numpy(float), d.strata.to_numpy()
    at_risk = (time[:, None] <= time) & (strata[:, None] == strata) & d.event.to_numpy()[:, None]
    directions = np.array(list(itertools.product(range(-4, 5), repeat=2)))
    margins = (x[:, None] - x)[at_risk] @ directions.T
    rises = ((margins >= 0).all(axis=0) & (margins > 0).any(axis=0)).any()
    data = prepared(x.T[:, None], y=time[None], event=d.event.to_numpy()[None], strata=strata[None])
    [status] = Cox().solve(data).status
    assert status in ([Status.NO_MAXIMUM] if rises else [Status.CONVERGED, Status.SINGULAR])
