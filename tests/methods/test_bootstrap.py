"""Bootstraps of any estimator."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from measured import assert_near, measured
from running.tools import assert_same
from scipy import stats

import simstudy
from simstudy import Estimator, Fits, InputError
from simstudy.generators.resamples import indices
from simstudy.numerics.bootstrap import BOOTSTRAPS, Resampled

MEAN = {"estimands": {"mean": 1}}


def lifetimes(rng, n):
    return rng.exponential(size=n)


class Mean(Estimator):
    def fit(self, likelihood, data):
        return Fits(data.y.mean(axis=1), se=data.y.std(axis=1, ddof=1) / data.y.shape[1] ** 0.5)


def mean(y):
    return simstudy.Result(y.mean(), y.std(ddof=1) / len(y) ** 0.5)


@pytest.mark.parametrize("sizes", [(12,), (9, 14)])
def test_limits_are_scipys_on_the_same_resamples(run, sizes):
    def samples(rng):
        return {name: rng.lognormal(size=size) for name, size in zip("ab", sizes, strict=False)}

    def statistic(a, b=(1.0,)):
        return np.std(a) / np.mean(b)

    seen = []

    def recording(a, b=(1.0,)):
        seen.append((a, b))
        return statistic(a, b)

    kinds = ["percentile", "basic", "bca"]
    estimator = {"name": recording, "inference": kinds, "resamples": 199}
    keys = {"replicates": 1, "level": 0.9, "isolate": False}
    [fit] = run(model=samples, estimator=estimator, **MEAN, **keys).replicates.itertuples()
    data, *others = seen[-(1 + 199 + sum(sizes)) :]
    data = data[: len(sizes)]
    before = stats.bootstrap(data, statistic, n_resamples=2, method="basic")
    before.bootstrap_distribution = np.array([statistic(*own) for own in others[:199]])
    for kind in kinds:
        keys = {"n_resamples": 0, "bootstrap_result": before, "confidence_level": 0.9}
        limits = stats.bootstrap(data, statistic, method=kind, **keys).confidence_interval
        ours = getattr(fit, f"{kind}_low"), getattr(fit, f"{kind}_high")
        assert ours == pytest.approx(tuple(limits), rel=1e-9)
    assert fit.low == fit.percentile_low


def test_misses_are_the_published_ones_for_an_exponential_mean(run):
    """From the study in zrimseku/Bootstrap-CI-analysis, which had 10,000 replicates."""
    estimator = {"name": Mean, "inference": ["basic", "percentile", "bca"]}
    study = run(
        model={"name": "exponential", "rate": 1}, estimator=estimator, n=8, replicates=3000, **MEAN
    )
    published = {"basic": (0.0144, 0.1678), "percentile": (0.0193, 0.1374), "bca": (0.0277, 0.1112)}
    for kind, shares in published.items():
        for side, share in zip(("above", "below"), shares, strict=True):
            error = np.sqrt(share * (1 - share) / 10_000)
            assert_near(measured(study, f"{kind}_miss_{side}"), share, error)


def test_a_studentized_pivot_from_the_model_is_exact(run):
    estimator = {"name": "mle", "inference": ["studentized", "wald"], "resample": "model"}
    study = run(model="normal", estimator=estimator, n=4, replicates=1200)
    for name in ("mu", "sigma"):
        assert_near(measured(study, "coverage", parameter=name), 0.95)
    assert_near(measured(study, "rejection_rate", parameter="mu"), 0.05)
    wald = 1 - 2 * stats.t.sf(1.959964 * np.sqrt(3 / 4), 3)
    assert_near(measured(study, "wald_coverage", parameter="mu"), wald)


def test_a_function_and_a_batch_get_the_same_resamples_however_the_work_is_cut(run):
    def fits(method, replicates):
        estimator = {"name": method, "inference": list(BOOTSTRAPS), "resamples": 49}
        keys = {"n": 6, "replicates": replicates}
        return run(model=lifetimes, estimators={"m": estimator}, **MEAN, **keys).replicates

    batched = fits(Mean, 30)
    assert_same(fits(Mean, 7), batched[:7])
    columns = [name for name in batched if not name.startswith("studentized")]
    pd.testing.assert_frame_equal(fits(mean, 7)[columns], batched[:7][columns])


def test_failed_resamples_are_counted_and_cost_no_replicate(run):
    def needs_the_first(y, first):
        return y.mean() if first.any() else 1 / 0

    def marked(rng):
        return {"y": rng.exponential(size=5), "first": np.arange(5) == 0}

    estimator = {"name": needs_the_first, "inference": "percentile", "resamples": 100}
    study = run(model=marked, estimator=estimator, replicates=40, **MEAN)
    assert_near(measured(study, "mean_failed_resamples"), 100 * 0.8**5)
    assert set(study.replicates.status) == {"converged"}
    assert study.replicates.low.notna().all()


def test_clusters_are_resampled_whole_and_relabelled(run):
    def clinics(rng):
        sizes, labels = [1, 2, 3, 4], list("dcba")
        return pd.DataFrame({"y": np.repeat(sizes, sizes), "clinic": np.repeat(labels, sizes)})

    def mean_of_means(data):
        groups = data.groupby("clinic").y
        assert (groups.size() == groups.mean()).all()
        return groups.mean().mean() + 100 * (groups.ngroups != 4)

    keys = {"inference": "percentile", "resample": "clusters", "cluster": "clinic", "resamples": 60}
    study = run(model=clinics, estimator={"name": mean_of_means, **keys}, replicates=2, **MEAN)
    fits = study.replicates
    assert not fits.failed_resamples.any()
    assert ((fits.low >= 1) & (fits.low < 2.5) & (fits.high > 2.5) & (fits.high <= 4)).all()


def test_fit_gives_bootstrap_limits():
    y = np.random.default_rng(1).exponential(size=400)
    estimator = {"name": "mle", "inference": ["bca", "profile"], "resamples": 4000}
    row = simstudy.fit(y, model="exponential", estimator=estimator).table.iloc[0]
    assert (row.low, row.high) == pytest.approx(
        (row.profile_low, row.profile_high), abs=0.4 * row.se
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inference": "studentized"}, "gives its SE"),
        ({"inference": "bca", "resample": "model"}, "resample=model needs"),
        ({"inference": "bca", "resample": "clusters"}, "estimator.cluster"),
        ({"inference": "bca", "resamples": 1}, "resamples"),
        ({"inference": "profile"}, "Unknown kind"),
        ({"resamples": 99}, "estimator.inference"),
    ],
)
def test_a_bootstrap_that_makes_no_sense_is_refused(run, keys, message):
    with pytest.raises(InputError, match=message):
        run(model=lifetimes, estimator={"name": np.median, **keys}, n=5, **MEAN)


@given(st.integers(0, 10**6), st.sampled_from(list(BOOTSTRAPS)), st.floats(0.3, 0.97))
def test_a_test_rejects_what_its_interval_excludes(seed, kind, level):
    rng = np.random.default_rng(seed)
    again, errors, jackknife = rng.gamma(4, size=(3, 1, 4000))
    found = Resampled(np.array([4.0]), again, np.ones(1), errors / 4, [jackknife[:, :20]])
    for limit in BOOTSTRAPS[kind](found, level, np.zeros(1))[:2]:
        assert BOOTSTRAPS[kind](found, level, limit)[2] == pytest.approx(1 - level, abs=0.003)


def test_every_row_is_drawn_equally_often():
    drawn = indices(np.random.default_rng(1), 10_001, 7)
    assert stats.chisquare(np.bincount(drawn.ravel(), minlength=7)).pvalue > 1e-4
    assert stats.chi2_contingency(pd.crosstab(drawn[:, 0], drawn[:, 1])).pvalue > 1e-4


@pytest.mark.parametrize("resample", ["rows", "model"])
def test_whole_weights_are_resampled_as_the_rows_that_they_count(resample):
    table = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "count": [60, 40, 30, 70]})
    keys = {"inference": ["percentile", "wald"], "resample": resample, "resamples": 2000}
    fit = simstudy.fit(table, formula="y ~ x", family="bernoulli", weights="count", **keys)
    row = fit.table.set_index("parameter").loc["x"]
    woolf = np.sqrt((1 / table["count"]).sum())
    assert (row.high - row.low) / (2 * 1.96) == pytest.approx(woolf, rel=0.1)
    assert str(fit).index("Percentile") < str(fit).index("Wald")
