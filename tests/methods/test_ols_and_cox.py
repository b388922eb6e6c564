"""`ols` and `cox` in studies: exact laws, theory, and data sets that go wrong."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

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


@pytest.mark.loops(
    "formulas.prepared", "formulas.basis", "formulas.aliasing", "estimators.least_squares"
)
def test_least_squares_is_numpys_for_any_shape_and_type_of_column():
    rng = np.random.default_rng(1)
    for count, size, n in itertools.product((0, 1, 3), (1, 4, 14), (17, 600)):
        x = list(rng.normal(size=(size, n, count)).mT)  # no data set lies in one piece
        x[1:4] = [np.broadcast_to(True, (count, n)), rng.poisson(3, (count, n)), x[0] ** 3 + 1e3][
            : size - 1
        ]
        y = rng.poisson(5, (count, n)) + 10**6 * (size == 4)
        found = OLS().solve(prepared(x, y=y))
        for row, design in enumerate(np.stack(x, axis=2)):
            inverted = np.linalg.pinv(design)
            slopes = inverted @ y[row]
            variance = np.square(y[row] - design @ slopes).sum() / (n - size)
            se = np.sqrt(variance * np.square(inverted).sum(axis=1))
            assert found.se[row] == pytest.approx(se, 1e-7)
            assert np.abs((found.estimate[row] - slopes) / se).max() < 1e-5


def efron(slopes, x, time, event, strata, weights, offset):
    """The log partial likelihood by its definition."""
    predictor, total = slopes @ x + offset, 0
    for now, stratum in {*zip(time[event], strata[event], strict=True)}:
        at_risk = (time >= now) & (strata == stratum)
        dying, top = at_risk & event & (time == now), predictor[at_risk].real.max()
        risks, count = weights * np.exp(np.where(at_risk, predictor - top, -np.inf)), dying.sum()
        totals = risks.sum() - np.arange(count) / count * risks[dying].sum()
        total += weights[dying] @ (predictor[dying] - top - np.log(totals).mean())
    return total


NEARLY_MONOTONE = {
    "event": [0, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1],
    "a": list("qpqrqrrrqrrppp"),
    "x": [4.28, 1.98, 3.2, 3.25, 1.91, 3.32, 3.75, 3.22, 3.04, 1.71, 4.32, 3.14, 3.77, 3.7],
    "z": [3.21, 1.93, 2.73, 2.49, 4.43, 2.86, 2.86, 1.92, 5.1, 2.48, 2.45, 4.09, 2.55, 2.57],
}


def test_profile_limits_of_cox_hold_where_the_information_vanishes_along_a_ridge():
    data = pd.DataFrame(NEARLY_MONOTONE).assign(y=np.arange(1, 15))
    estimator = {"name": "cox", "formula": "y ~ a*x + z", "inference": ["profile"]}
    table = simstudy.fit(data, estimator=estimator).table.set_index("parameter")
    q, r = data.a == "q", data.a == "r"
    names = ["a[T.q]", "a[T.r]", "x", "z", "a[T.q]:x", "a[T.r]:x"]
    x = np.array([q, r, data.x, data.z, q * data.x, r * data.x], float).T
    gaps = [x[i:] - x[i] for i in np.flatnonzero(data.event)]

    def cost(slopes):
        parts = [(gap, special.softmax(gap @ slopes)) for gap in gaps]
        return (
            sum(special.logsumexp(gap @ slopes) for gap in gaps),
            sum(shares @ gap for gap, shares in parts),
            sum(np.cov(gap.T, aweights=shares, ddof=0) for gap, shares in parts),
        )

    def least(slopes, free):
        """By Levenberg and Marquardt's method."""
        damping, best = 1.0, cost(slopes)
        for _ in range(70):
            trial, curvature = slopes.copy(), best[2][free][:, free]
            trial[free] -= np.linalg.solve(curvature + damping * np.eye(5), best[1][free])
            if (found := cost(trial))[0] < best[0]:
                slopes, best, damping = trial, found, damping / 25
            damping = max(5 * damping, 1e-13)
        return best[0]

    estimate = table.estimate[names].to_numpy()
    for name, side in (("a[T.r]", "low"), ("x", "low"), ("a[T.r]:x", "high")):
        free = np.array(names) != name
        height = least(np.where(free, estimate, table.loc[name, side]), free)
        assert 2 * (height - cost(estimate)[0]) == pytest.approx(stats.chi2.isf(0.05, 1), abs=1e-4)


def test_cox_keeps_only_what_a_top_that_is_level_to_rounding_can_tell():
    """The rows that hold z back on either side have risks of e⁻⁶⁰."""
    rng = np.random.default_rng(4)
    x, time = rng.normal(size=(1, 22)), np.r_[rng.random(20), 2, 2][None]
    arrays = {"y": time, "event": time < 1, "offset": -60.0 * (time > 1)}
    z = np.r_[np.zeros(20), 1, -1][None]
    alone = Cox().solve(prepared([x], **arrays)).fits
    found = Cox().solve(prepared([x, z], **arrays)).fits
    assert found.status == Status.SINGULAR
    np.testing.assert_allclose(found.estimate[0], [alone.estimate[0, 0], np.nan], 1e-6)
    np.testing.assert_allclose(found.se[0], [alone.se[0, 0], np.nan], 1e-6)


@pytest.mark.loops("estimators.risk_order", "estimators.risk_sets", "estimators.partial_likelihood")
def test_cox_maximises_efrons_likelihood_with_ties_strata_weights_and_huge_risks():
    rng = np.random.default_rng(2)
    for size, spread, n in itertools.product((1, 3), (0, 900), (30, 61)):
        x, time = rng.normal(size=(size, 4, n)), rng.exponential(size=(4, n))
        time[1], time[2], time[3] = time[1].round(1), time[2] - 1, np.ceil(3 * time[3])
        offset = rng.normal(size=time.shape) - spread * (time > 1) - spread * (time > 2)
        arrays = {"y": time, "event": rng.random(time.shape) < 0.7}
        arrays["strata"] = rng.integers(0, 3, time.shape) * (np.arange(4)[:, None] % 2)
        arrays |= {"weights": rng.integers(1, 4, time.shape), "offset": offset}
        found = Cox().solve(prepared(x, **arrays))
        for row, slopes in enumerate(found.estimate):
            own = x[:, row], *(array[row] for array in arrays.values())

            def score(at, own=own):
                return np.array([efron(at + 1e-20j * e, *own).imag * 1e20 for e in np.eye(len(at))])

            information = [score(slopes - e) - score(slopes + e) for e in 1e-5 * np.eye(size)]
            se = np.sqrt(np.diag(np.linalg.inv(np.array(information) / 2e-5)))
            assert found.loglik[row] == pytest.approx(efron(slopes, *own), abs=1e-9)
            assert found.se[row] == pytest.approx(se, 1e-5)
            assert np.abs([score(slopes), found.scores[row].sum(axis=1)]).max() < 1e-7
    assert Cox().solve(prepared([np.ones((1, 1))], y=np.ones((1, 1)))).status == Status.SINGULAR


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
