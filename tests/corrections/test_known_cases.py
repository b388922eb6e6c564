"""Corrections that are known in closed form, from `logpdf` and `sample` alone."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from measured import assert_near, measured
from regressions import cell
from scipy import optimize, special, stats
from user_models import BySigma, ByVariance, Censored, Gamma, Untraced, Waiting

import simstudy
from simstudy import tools
from simstudy.design.describe import describe
from simstudy.engine.replicates import simulate

Y = np.array([0.3, 1, 2, 0.1, 4, 0.7])
N, Z = len(Y), stats.norm.ppf(0.975)


def fitted(y, model, name="mle", **settings):
    table = simstudy.fit(y, model=model, estimator={"name": name, **settings}).table
    return table.set_index("parameter")


def limits(table, parameter, kind):
    return table.loc[parameter, [f"{kind}_low", f"{kind}_high"]].to_numpy(float)


@pytest.fixture
def run(tmp_path):
    return lambda **keys: simstudy.run(**{"report": False, "jobs": 1, "out": tmp_path} | keys)


@settings(max_examples=4, phases=[Phase.generate])
@given(st.integers(3, 40), st.integers(-8, 8))
def test_an_exponential_rate_in_any_units(n, power):
    y = 10.0**power * np.random.default_rng(n).exponential(size=n)
    unbiased, firth = (fitted(y, Waiting, name) for name in ("cox_snell", "firth"))
    assert list(unbiased.estimate) == pytest.approx([(n - 1) / y.sum(), y.mean()], 1e-6, 0)
    assert list(firth.estimate) == pytest.approx([(n - 1) / y.sum(), y.sum() / (n - 1)], 1e-6, 0)
    assert firth.se.rate == pytest.approx(firth.estimate.rate / n**0.5, 1e-6, 0)
    median = fitted(y, Waiting, "median_firth").estimate.rate
    assert median == pytest.approx((n - 1 / 3) / y.sum(), 1e-6, 0)

    table = fitted(y, Waiting, inference=["score", "bartlett"])
    ratios = limits(table, "rate", "bartlett") * y.mean()
    assert 2 * n * (ratios - 1 - np.log(ratios)) == pytest.approx(Z**2 * (1 + 1 / (6 * n)), 1e-5)
    by_score = np.maximum(1 + np.array([-Z, Z]) / n**0.5, 0)
    assert limits(table, "rate", "score") * y.mean() == pytest.approx(by_score, 1e-6)


@pytest.mark.parametrize("level", [0.95, 0.02])  # the latter's interval lies beside the estimate
def test_rstar_is_nearly_exact_at_five_observations(level):
    estimator = {"name": "mle", "inference": ["rstar"]}
    row = simstudy.fit(Y[:5], model=Waiting, estimator=estimator, level=level).table.iloc[0]
    tails = stats.gamma.cdf(np.array([row.low, row.high]) * Y[:5].sum(), 5)
    assert tails == pytest.approx(0.5 + np.array([-level, level]) / 2, abs=5e-4)


def test_rstar_is_smooth_through_the_estimate(run):
    study = run(
        model=Waiting,
        n=5,
        replicates=1000,
        estimator={"name": "mle", "inference": ["rstar"]},
        null_value={"rate": 2},
    )
    fits = study.replicates.query("parameter == 'rate'")
    below = stats.gamma.cdf(2 * 5 / fits.estimate, 5)
    assert (np.abs(fits.estimate / 2 - 1) < 0.01).sum() > 3
    np.testing.assert_allclose(fits.p_value, 2 * np.minimum(below, 1 - below), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "name", "power", "divisor"),
    [(ByVariance, "variance", 1, N - 1), (BySigma, "sigma", 2, N - 1.5)],
)
def test_firths_divisor_depends_on_the_parameter(model, name, power, divisor):
    estimate = fitted(Y, model, "firth").estimate
    assert [estimate.mu, estimate[name] ** power] == pytest.approx(
        [Y.mean(), N * Y.var() / divisor]
    )


def test_a_normal_mean_beside_its_nuisance():
    table = fitted(Y, BySigma, inference=["score", "bartlett", "rstar"])
    t = {k: (limits(table, "mu", k) - Y.mean()) / Y.std() for k in ("score", "bartlett", "rstar")}
    assert N * t["score"] ** 2 / (1 + t["score"] ** 2) == pytest.approx(Z**2)
    assert N * np.log1p(t["bartlett"] ** 2) == pytest.approx(Z**2 * (1 + 1.5 / N))
    r = np.sign(t["rstar"]) * np.sqrt(N * np.log1p(t["rstar"] ** 2))
    u = N**0.5 * t["rstar"] / (1 + t["rstar"] ** 2)
    assert r + np.log(u / r) / r == pytest.approx([-Z, Z])


def test_the_joint_tests_of_a_linear_model(run):
    kinds, n = ["profile", "score", "bartlett", "rstar"], 12
    model = {"name": "regression", "formula": "y ~ x0 + x1 + x2"}
    study = run(
        model=model | {"covariates": {"x": {"name": "norm", "columns": 3}}},
        n=n,
        replicates=5,
        estimator={"name": "mle", "inference": kinds},
        hypotheses={"both": ["x1", "x2"]},
    )
    fits = study.replicates.query("parameter == 'both'")
    ratio, score, corrected = (stats.chi2.isf(fits[f"{k}_p_value"], 2) for k in kinds[:3])
    assert score == pytest.approx(-n * np.expm1(-ratio / n))
    assert ratio / corrected == pytest.approx(1 + (2 * 4 - 2 + 2) / (2 * n))
    assert fits.rstar_p_value.isna().all()


def test_a_second_order_bias_is_bowman_and_shentons(run):
    summary = run(model=Gamma, n=[20, 50], replicates=2).summary
    shape = 2.5
    first, second = special.polygamma([1, 2], shape)
    constant = (shape * (first - shape * second) - 2) / (2 * (shape * first - 1) ** 2)
    rows = summary.query("measure == 'bias' and parameter == 'shape'")
    assert list(rows.second_order * rows.n) == pytest.approx([constant] * 2, 1e-6)
    assert summary.query("measure != 'bias'").second_order.isna().all()


def test_the_prediction_covers_derived_quantities_and_names_a_sample_size(run):
    study = run(model=Waiting, n=[5, 10], replicates=200)
    rows = study.summary.query("measure == 'bias'")
    assert list(rows.second_order) == pytest.approx([0.4, 0, 0.2, 0], abs=1e-6)
    # The bias is 1/√n standard errors, whose size is itself simulated for this model.
    assert re.search("is 2/n. It becomes negligible by n = 1[01]0", " ".join(str(study).split()))


def test_a_regressions_prediction_is_near_the_simulated_bias(run):
    model = {"name": "regression", "family": "poisson", "formula": "y ~ x", "beta": {"x": 0.5}}
    study = run(model=model | {"covariates": {"x": "norm"}}, n=50, replicates=2)
    # −½ Σ h x, carried by the inverse information, for x tilted to N(0.5, 1).
    expected = -np.array([1, 0]) / (50 * np.exp(0.125))
    found = study.summary.query("measure == 'bias'").second_order
    assert list(found) == pytest.approx(expected, abs=5e-4)


def test_simulated_expectations_are_near_the_exact_ones_and_say_so():
    data = tools.sample(simstudy.scenario(Censored), n=20, seed=1)
    result = simstudy.fit(data.y[0], event=data.event[0], model=Censored, estimator="cox_snell")
    row, rate = result.table.iloc[0], data.event.sum() / data.y.sum()
    assert abs(row.estimate - rate * (1 - 1 / 20)) < 0.02 * row.se
    assert row.se == pytest.approx(np.sqrt(row.estimate * (row.estimate + 1) / 20), 0.015)
    assert "simulated from 32,768" in " ".join(repr(result).split())


def test_wilsons_interval_is_the_score_interval_also_on_an_edge():
    for successes in (0, 3):
        estimator = {"name": "mle", "inference": ["score"]}
        result = simstudy.fit(
            model="bernoulli", counts=[10 - successes, successes], estimator=estimator
        )
        wilson = stats.binomtest(successes, 10).proportion_ci(method="wilson")
        assert list(result.table.loc[0, ["low", "high"]]) == pytest.approx(list(wilson), abs=1e-7)


def test_a_score_that_fades_gives_no_limit():
    """As the scale grows the shape k falls to 0, and the statistic tends to n·k."""
    low, high = limits(fitted(Y, Gamma, inference=["score"]), "scale", "score")
    assert (0 < low < Y.mean(), high) == (True, np.inf)


def test_a_cell_of_a_multinomial_has_the_intervals_of_a_binomial():
    estimator = {"name": "mle", "inference": ["profile", "score", "bartlett"]}
    columns = [f"{kind}_{end}" for kind in estimator["inference"] for end in ("low", "high")]
    cell = simstudy.fit(model="multinomial", counts=[9, 12, 7, 12], estimator=estimator).table
    alone = simstudy.fit(model="bernoulli", counts=[28, 12], estimator=estimator).table
    assert list(cell.loc[1, columns[:4]]) == pytest.approx(list(alone.loc[0, columns[:4]]))
    assert list(cell.loc[1, columns[4:]]) == pytest.approx(list(alone.loc[0, columns[4:]]), 0.01)


def test_bartletts_factor_cannot_make_an_absurd_value_acceptable():
    table = fitted([0, 0, 1, 0, 1], "poisson", inference=["profile", "bartlett"])
    assert table.profile_low.iloc[0] / 3 < table.bartlett_low.iloc[0] < table.profile_low.iloc[0]


def test_a_density_without_a_trace_gives_the_same():
    kinds = ["score", "bartlett", "rstar"]
    for settings_ in ({"inference": kinds}, {"name": "median_firth"}):
        exact, rough = (fitted(Y, model, **settings_) for model in (BySigma, Untraced))
        columns = [c for c in exact if c.endswith(("low", "high", "estimate"))]
        np.testing.assert_allclose(rough[columns], exact[columns], rtol=1e-4)


def test_corrections_take_out_the_bias_in_a_study(run):
    study = run(model=Gamma, n=30, replicates=3000, estimators=["mle", "firth", "median_firth"])
    plain = measured(study, "bias", estimator="mle", parameter="shape")
    assert plain.value > 10 * plain.mcse
    assert_near(measured(study, "bias", estimator="firth", parameter="shape"), 0)
    assert_near(measured(study, "median_bias", estimator="median_firth", parameter="shape"), 0)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"model": "uniform", "estimator": "firth"}, "support moves"),
        ({"model": "ferguson", "estimator": {"name": "mle", "inference": ["rstar"]}}, "smooth"),
        ({"model": "neyman_scott", "estimator": "cox_snell"}, "normal law"),
        (
            {"model": "normal", "estimator": {"name": "firth", "inference": ["profile"]}},
            "penalised",
        ),
        ({"model": "normal", "estimator": {"name": "firth", "inference": ["score"]}}, "mle"),
    ],
)
def test_what_does_not_apply_is_refused(run, keys, reason):
    with pytest.raises(ValueError, match=reason):
        run(n=10, replicates=2, **keys)


def test_an_estimate_on_an_edge_gets_no_correction():
    keys = {"model": "bernoulli", "counts": [10, 0]}
    refused = simstudy.fit(estimator="cox_snell", **keys)
    assert np.isnan(refused.table.estimate[0])
    assert "edge of the domain" in " ".join(repr(refused).split())
    plain = simstudy.fit(estimator={"name": "mle", "inference": ["rstar"]}, **keys)
    assert np.isnan(plain.table.high[0])
    assert "lies on an edge" in " ".join(repr(plain).split())
    assert simstudy.fit(estimator="firth", **keys).table.estimate[0] == 0


def test_an_unknown_censoring_is_refused():
    event = [0, 1, 0, 1, 1, 0]
    for keys in (
        {"data": Y, "event": event, "model": "censored_normal"},
        {"data": {"t": Y, "d": event}, "formula": "t ~ 1", "event": "d", "family": "exponential"},
    ):
        with pytest.raises(ValueError, match="law of the censoring"):
            simstudy.fit(estimator="firth", **keys)


def test_the_way_a_study_is_cut_changes_no_bit(tmp_path):
    estimators = {
        "ml": {"name": "mle", "inference": ["profile", "score", "bartlett", "rstar"]},
        "median": "median_firth",
    }
    keys = {"model": Gamma, "n": 8, "estimators": estimators, "report": False, "jobs": 1}
    few, many = (simstudy.run(replicates=r, out=tmp_path / str(r), **keys) for r in (1, 40))
    first = many.replicates.query("replicate == 0").reset_index(drop=True)
    assert few.replicates.equals(first)


def test_grouped_data_have_no_prediction(run):
    model = {"name": "regression", "formula": "y ~ 1 + (1 | g)", "groups": {"g": {"size": 5}}}
    study = run(model=model | {"random": {"g": {"sd": 1}}}, estimator="mle", n=10, replicates=2)
    assert study.summary.second_order.isna().all()


GAMMA_REGRESSION = {"family": "gamma", "formula": "y ~ x", "beta": {"x": 0.5}}


@pytest.mark.parametrize("kind", ["bartlett", "rstar"])
def test_coverage_alone_is_that_of_the_limits(kind):
    one = cell(6, {"name": "mle", "inference": [kind]}, keys={"level": 0.6}, **GAMMA_REGRESSION)
    record = describe(one)
    targets = np.array([estimand.target for estimand in record.estimands])
    fits, quick = (simulate(one, replace(record, coverage_only=only), 0, 60) for only in (0, 1))
    covers = (fits.low <= targets) & (targets <= fits.high)
    assert 0.4 < covers.mean() < 0.8
    assert (np.isinf(quick.high) == covers).all()


@pytest.mark.loops("likelihood.nodes")
def test_nodes_that_are_not_kept_give_the_same_bits(monkeypatch):
    one = cell(5, {"name": "mle", "inference": ["rstar"]}, **GAMMA_REGRESSION)
    record = describe(one)
    kept = simulate(one, record, 0, 2)
    monkeypatch.setattr("simstudy.likelihood.nodes.KEPT_NODES", 1)
    assert (simulate(one, record, 0, 2).high == kept.high).all()


@pytest.mark.parametrize("largest", [(4, 3), (9, 6), (40, 310), (900, 7000, *[30_000] * 9)])
def test_the_score_interval_of_counts_whose_tail_falls_like_a_power(largest):
    y = np.array([1, 1, 2, 1, 3, 1, 3, 1, 2, 1, 5, 1, 2, *largest], np.int16)

    def root(shape):
        """Of Yule and Simon's law. Its tail is summed as an integral from where the sum ends."""
        k, last = np.arange(1, 100_001), 100_000.5
        terms = special.polygamma(1, k + shape + 1) * stats.yulesimon.pmf(k, shape)
        tail = shape * special.gamma(shape + 1) * last ** -(shape + 1) / (shape + 1)
        information = 1 / shape**2 - special.polygamma(1, shape + 1) + terms.sum() + tail
        score = 1 / shape + special.psi(shape + 1) - special.psi(y + shape + 1)
        return score.sum() / np.sqrt(len(y) * information)

    model = {"name": "scipy", "distribution": "yulesimon", "params": {"alpha": 1.0}}
    found = limits(fitted(y, model, inference=["wald", "score"]), "alpha", "score")
    wanted = [optimize.brentq(lambda shape, z=z: root(shape) - z, 0.1, 9) for z in (Z, -Z)]
    np.testing.assert_allclose(found, wanted, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, np.float32])
@pytest.mark.parametrize("rate", [0.05, 90])
def test_counts_of_a_narrow_type_have_their_exact_information_and_score_limits(run, dtype, rate):
    class Counts(simstudy.Model):
        parameters = {"rate": simstudy.Positive(rate)}

        def sample(self, rng, theta, size):
            return np.minimum(rng.poisson(theta.rate, size), 126).astype(dtype)

        def logpdf(self, data, theta):
            return data.y * np.log(theta.rate) - theta.rate - special.gammaln(data.y + 1)

    study = run(
        model=Counts, n=200, replicates=3, estimator={"name": "mle", "inference": ["score"]}
    )
    assert measured(study, "emp_se").theory == pytest.approx((rate / 200) ** 0.5, 1e-9)
    fits = study.replicates
    np.testing.assert_allclose((fits.estimate - fits.low) / np.sqrt(fits.low / 200), Z, 1e-5)


def test_true_and_false_have_their_exact_information(run):
    class Coin(simstudy.Model):
        parameters = {"chance": simstudy.Interval(0, 1, 0.2)}

        def sample(self, rng, theta, size):
            return rng.random(size) < theta.chance

        def logpdf(self, data, theta):
            return np.log(np.where(data.y, theta.chance, 1 - theta.chance))

    study = run(model=Coin, n=100, replicates=10)
    assert measured(study, "emp_se").theory == pytest.approx(0.04, 1e-9)
