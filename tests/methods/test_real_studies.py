"""Ordinary studies of methods, each with a known answer and none with a density."""

import numpy as np
import pandas as pd
import pytest
from measured import assert_near, measured
from scipy import integrate, special, stats

from simstudy import Result


def two_groups(rng, n, effect=0.0, sd=1.0, ratio=1):
    return {"treated": rng.normal(effect, sd, n), "control": rng.normal(0, 1, ratio * n)}


def student(treated, control):
    return stats.ttest_ind(treated, control)


def welch(treated, control):
    return stats.ttest_ind(treated, control, equal_var=False)


def mann_whitney(treated, control):
    return stats.mannwhitneyu(treated, control, method="exact")


def rejection_of_t(n, m, effect, sd, is_welch):
    """Exactly: given the two sample variances, the difference of means is normal."""
    shares = (np.arange(400) + 0.5) / 400
    ours = sd**2 * stats.chi2.ppf(shares, n - 1)[:, None] / (n - 1)
    theirs = stats.chi2.ppf(shares, m - 1)[None] / (m - 1)
    if is_welch:
        variance = ours / n + theirs / m
        df = variance**2 / ((ours / n) ** 2 / (n - 1) + (theirs / m) ** 2 / (m - 1))
    else:
        df = n + m - 2
        variance = ((n - 1) * ours + (m - 1) * theirs) / df * (1 / n + 1 / m)
    reach, spread = special.stdtrit(df, 0.975) * np.sqrt(variance), np.sqrt(sd**2 / n + 1 / m)
    return (
        special.ndtr((effect - reach) / spread) + special.ndtr((-effect - reach) / spread)
    ).mean()


def test_student_and_welch_reject_at_their_exact_rates(run):
    model = {"name": two_groups, "effect": [0, 2.5], "sd": 3, "ratio": 3}
    keys = {"n": 6, "replicates": 1000, "null_when": {"model.effect": 0}}
    study = run(model=model, estimators={"student": student, "welch": welch}, **keys)
    for name in ("student", "welch"):
        for effect in (0, 2.5):
            row = measured(study, "rejection_rate", estimator=name, model__effect=effect)
            assert row.parameter == "all"
            assert_near(row, rejection_of_t(6, 18, effect, 3, name == "welch"))
    sizes = study.checks.query("check == 'size' and verdict != 'not_applicable'")
    assert set(sizes["model.effect"]) == {0}
    assert list(sizes.query("estimator == 'student'").verdict) == ["differs"]


def test_mann_whitney_has_its_exact_size_and_power(run):
    """With four in each group it rejects only if they don't overlap."""
    model = {"name": two_groups, "effect": [0, 2]}
    study = run(model=model, estimator=mann_whitney, n=4, replicates=1500)

    def all_above(shift):
        density = lambda x: 4 * stats.norm.pdf(x) * stats.norm.cdf(x) ** 3  # noqa: E731
        return integrate.quad(lambda x: density(x) * stats.norm.sf(x - shift) ** 4, -9, 9)[0]

    assert_near(measured(study, "rejection_rate", model__effect=0), 2 / 70)
    assert_near(measured(study, "rejection_rate", model__effect=2), all_above(2) + all_above(-2))


def test_a_t_interval_covers_exactly_and_a_z_interval_as_t_says(run):
    def normal(rng, n, mu=3.0):
        return rng.normal(mu, 2, n)

    def mean(y, exact=True):
        return {"mu": Result(y.mean(), y.std(ddof=1) / 2, df=3 if exact else None)}

    estimators = {"t": mean, "z": {"name": mean, "exact": False}}
    study = run(model=normal, estimators=estimators, n=4, replicates=8000, level=0.9)
    assert_near(measured(study, "coverage", estimator="t"), 0.9)
    assert_near(measured(study, "miss_below", estimator="t"), 0.05)
    assert_near(measured(study, "coverage", estimator="z"), 1 - 2 * stats.t.sf(1.644854, 3))
    mean_sd = 2 * np.sqrt(2 / 3) * special.gamma(2) / special.gamma(1.5)
    assert_near(measured(study, "width", estimator="t"), stats.t.ppf(0.95, 3) * mean_sd)
    power = stats.nct.sf(2.353363, 3, 3) + stats.nct.cdf(-2.353363, 3, 3)
    assert_near(measured(study, "rejection_rate", estimator="t"), power)
    assert "normal law" not in str(study)


def test_the_example_of_morris_white_and_crowther_through_statsmodels(run):
    import statsmodels.api as sm

    def trial(rng, n, shape=1.0, effect=-0.5):
        trt = rng.integers(0, 2, n)
        time = (rng.exponential(size=n) / (0.1 * np.exp(effect * trt))) ** (1 / shape)
        return {"y": np.minimum(time, 5), "event": time < 5, "trt": trt}

    def cox(data):
        return sm.PHReg(data.y, data[["trt"]], status=data.event).fit()

    def exponential(data):
        design = data[["trt"]].assign(constant=1)
        return sm.GLM(1 * data.event, design, sm.families.Poisson(), exposure=data.y).fit()

    model, estimands = {"name": trial, "shape": 1.5}, {"trt": "effect"}
    # statsmodels' Cox is slow. Its few fits are paired with the others, which makes up for that.
    few = run(model=model, estimands=estimands, estimators=[cox, exponential], n=300, replicates=40)
    many = run(model=model, estimands=estimands, estimator=exponential, n=300, replicates=500)
    assert_near(measured(many, "bias"), 0.0494, 0.0035)
    assert_near(measured(many, "model_se"), 0.1539, 0.0001)
    assert_near(measured(many, "coverage"), 0.96, 0.005)
    assert_near(measured(few, "model_se", estimator="cox"), 0.1542, 0.0001)
    [difference] = few.comparisons.query("measure == 'bias'").itertuples()
    assert_near(difference, 0.0494 - 0.0062, 0.0006)
    assert set(many.summary.target.dropna()) == {-0.5}


def test_weighting_finds_the_samples_own_effect(run):
    def observational(rng, n):
        x = rng.integers(0, 2, n)
        chance = 0.25 + 0.5 * x
        treated, without = rng.random(n) < chance, 2 * x + rng.normal(size=n)
        gain = rng.normal(1, 3, n)
        return {"y": without + treated * gain, "treated": treated, "chance": chance, "gain": gain}

    def weighted(y, treated, chance):
        return np.mean(y * (treated - chance) / (chance * (1 - chance)))

    def crude(y, treated):
        return y[treated].mean() - y[~treated].mean()

    estimands = {"effect": lambda gain: gain.mean()}
    keys = {"estimands": estimands, "n": 100, "replicates": 4000}
    study = run(model=observational, estimators=[weighted, crude], **keys)
    assert_near(measured(study, "bias", estimator="weighted"), 0)
    assert_near(measured(study, "bias", estimator="crude"), 1)
    # Given a row, its term has the variance ((1 − p)·y₁ + p·y₀)²/(p(1 − p)).
    variances = [(2 * x + 1 - p) ** 2 + 1 + 9 * (1 - p) ** 2 for x, p in ((0, 0.25), (1, 0.75))]
    assert_near(measured(study, "mse", estimator="weighted"), np.mean(variances) / 0.1875 / 100)
    fits = study.replicates.query("estimator == 'weighted'")
    assert fits.truth.std() == pytest.approx(0.3, rel=0.05)
    assert measured(study, "bias", estimator="crude").target == pytest.approx(fits.truth.mean())


def test_imputation_removes_the_bias_of_complete_cases(run):
    def with_gaps(rng, n, mean=1.0):
        x = rng.normal(size=n)
        y = mean + 0.8 * x + 0.6 * rng.normal(size=n)
        site = pd.Categorical(rng.choice(["north", "south"], n))
        return pd.DataFrame({"x": x, "y": np.where(x > 0, np.nan, y), "site": site})

    def complete_cases(y):
        return {"mean": np.nanmean(y)}

    def imputed(data):
        seen = data.dropna()
        assert list(data.site.cat.categories) == ["north", "south"]
        return {"mean": np.polyval(np.polyfit(seen.x, seen.y, 1), data.x.mean())}

    study = run(model=with_gaps, estimators=[complete_cases, imputed], n=60, replicates=500)
    assert_near(measured(study, "bias", estimator="complete_cases"), -0.8 * np.sqrt(2 / np.pi))
    assert_near(measured(study, "bias", estimator="imputed"), 0)
    assert study.statuses.converged.sum() == 1000


def test_least_squares_for_ar1_has_kendalls_bias(run):
    def ar1(rng, n, rho=0.5):
        from scipy.signal import lfilter

        return lfilter([1], [1, -rho], rng.normal(size=n + 100))[99:]

    def least_squares(y):
        before = y[:-1] - y[:-1].mean()
        return {"rho": before @ y[1:] / (before @ before)}

    study = run(
        model={"name": ar1, "rho": [0, 0.5]}, estimator=least_squares, n=100, replicates=4000
    )
    for rho in (0, 0.5):
        assert_near(measured(study, "bias", model__rho=rho), -(1 + 3 * rho) / 100)


def test_theory_predicts_a_wrong_models_bias_and_coverage_for_the_true_estimand(run):
    """An exponential fit to gamma data estimates rate/shape, with a variance that it overstates."""
    estimators = {"wrong": {"name": "mle", "assume": "exponential"}, "right": "mle"}
    model = {"name": "gamma", "shape": 1.05, "rate": 2}
    keys = {"estimands": {"rate": "rate"}, "n": 1000, "replicates": 2000}
    study = run(model=model, estimators=estimators, **keys)
    bias, coverage = (measured(study, name, estimator="wrong") for name in ("bias", "coverage"))
    limit = 2 / 1.05
    assert (bias.target, bias.theory) == pytest.approx((2, limit - 2), abs=1e-5)
    # The interval holds 2 if the sample mean lies between these, and its law is a gamma.
    ends = (1 + np.array([-1, 1]) * 1.959964 / np.sqrt(1000)) / 2
    exact = np.diff(stats.gamma.cdf(ends, 1050, scale=1 / 2000)).item()
    assert_near(coverage, exact)
    assert_near(bias, 2000 / 1049 - 2)
    assert coverage.theory == pytest.approx(exact, abs=0.04)
    assert measured(study, "bias", estimator="right").theory == 0
