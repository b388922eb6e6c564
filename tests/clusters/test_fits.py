"""What mixed models make of awkward data, and what they refuse."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dense_likelihood import deviance, least_deviance
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy import InputError
from simstudy.formulas.clusters import Clusters
from simstudy.formulas.effects import Effects
from simstudy.mixed.descent import descend
from simstudy.mixed.fit import MixedFit
from simstudy.mixed.reduction import Design
from simstudy.realdata.trust import coverages

HERE = Path(__file__).parent
WARDS, STUDIES = pd.read_csv(HERE / "wards.csv"), pd.read_csv(HERE / "studies.csv")
SLOPE = "y ~ arm + time + (1 + time | ward)"


def table(data, formula=SLOPE, inference=("kenward_roger",), **keys):
    fit = simstudy.fit(data, formula=formula, inference=list(inference), **keys)
    return fit.table.set_index("parameter")


def held(values):
    keys = {f"model.{name}": value for name, value in values.items()}
    return keys | {"model.known": list(values), "estimator": "mle"}


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(-8, 8), st.integers(-4, 4), st.sampled_from([0, 2000]), st.integers(0, 99))
def test_units_origins_labels_and_order_change_nothing(of_y, of_time, origin, seed):
    other = WARDS.assign(
        y=(WARDS.y + 1000) * 10.0**of_y,
        time=(WARDS.time + origin) * 10.0**of_time,
        ward=pd.factorize(WARDS.ward)[0] * -2.5,
    )
    usual, found = table(WARDS), table(other.sample(frac=1, random_state=seed))
    columns, ratio = ["estimate", "se", "low", "high"], 10.0 ** (of_y - of_time)
    assert list(found.loc["time", columns]) == pytest.approx(
        list(usual.loc["time", columns] * ratio), rel=1e-6
    )
    assert found.estimate.sd_time == pytest.approx(usual.estimate.sd_time * ratio, rel=1e-6)


def test_a_balanced_trial_gets_the_t_test_of_its_clusters_means():
    rng, clinic = np.random.default_rng(1), np.repeat(np.arange(8), 5)
    for spread in (2, 1e6):
        y = spread * rng.normal(size=8)[clinic] + rng.normal(size=40)
        means = y.reshape(8, 5).mean(axis=1)
        data, kinds = {"y": y, "trt": clinic % 2, "g": clinic}, ["satterthwaite", "kenward_roger"]
        found = table(data, "y ~ trt + (1 | g)", kinds).loc["trt"]
        exact = stats.ttest_ind(means[1::2], means[::2]).pvalue
        assert [found[f"{kind}_p_value"] for kind in kinds] == pytest.approx([exact] * 2, rel=1e-6)


def test_weights_count_rows():
    repeated = WARDS.loc[WARDS.index.repeat(WARDS["count"])]
    columns = ["estimate", "se", "low", "loglik"]
    pd.testing.assert_frame_equal(table(WARDS, weights="count")[columns], table(repeated)[columns])


def test_neyman_scott_and_the_default_are_reml():
    reml = table(WARDS, estimator="reml")
    pd.testing.assert_frame_equal(table(WARDS, estimator="neyman_scott"), reml)
    pd.testing.assert_frame_equal(table(WARDS), reml)


def test_known_values_are_held():
    free = table(WARDS, inference=["profile"], estimator="mle")
    for name, key in (("sigma", "model.sigma"), ("time", "model.beta.time")):
        held = {key: free.high[name], "model.known": [name]}
        found = table(WARDS, inference=["profile"], estimator="mle", **held)
        assert 2 * (free.loglik.iloc[0] - found.loglik.iloc[0]) == pytest.approx(3.841459, abs=1e-5)
        assert (found.low <= found.estimate).all()


def test_the_sandwich_adds_up_clusters():
    found = table(WARDS, "y ~ time + (1 | ward)", ["sandwich"])
    x, same = (
        np.column_stack([np.ones(len(WARDS)), WARDS.time]),
        pd.get_dummies(WARDS.ward, dtype=float).to_numpy(),
    )
    variance = found.estimate.sd_Intercept**2 * same @ same.T + found.estimate.sigma**2 * np.eye(
        len(x)
    )
    errors = np.linalg.solve(variance, WARDS.y - x @ found.estimate.iloc[:2])
    influence = np.linalg.solve(x.T @ np.linalg.solve(variance, x), (x.T * errors) @ same)
    reach = (found.high - found.estimate).iloc[:2]
    assert list(reach) == pytest.approx(1.959964 * np.linalg.norm(influence, axis=1), rel=1e-6)


def test_clusters_of_one_row_leave_least_squares():
    found = table(WARDS.assign(row=range(len(WARDS))), "y ~ time + (1 | row)", ["satterthwaite"])
    plain = table(WARDS, "y ~ time", ["wald"], estimator="ols")
    assert set(found.status) == {"singular"}
    assert found.estimate.iloc[2:].isna().all()
    pd.testing.assert_frame_equal(found[["estimate", "low"]][:2], plain[["estimate", "low"]])


@pytest.mark.parametrize("seed", range(6))
def test_an_exact_fit_within_the_clusters_is_no_estimate(seed):
    """The slope fits the only pair, so the likelihood rises for ever as sigma falls."""
    x, y = np.random.default_rng(seed).normal(size=(2, 4))
    data = pd.DataFrame({"x": x, "y": y, "g": [0, 0, 1, 2]})
    found = table(data, "y ~ x + (1 | g)", ["wald"], estimator="mle")
    is_local_peak = found.estimate["sigma"] > 1e-3
    assert is_local_peak or set(found.status) == {"no_maximum"}


@pytest.mark.parametrize("as_file", [False, True])
def test_long_identifiers_stay_apart(as_file, tmp_path):
    data = WARDS.assign(ward=pd.factorize(WARDS.ward)[0] + 2**60)
    data.to_csv(path := tmp_path / "wards.csv", index=False)
    found = table(path if as_file else data, inference=["wald"])
    assert list(found.se) == pytest.approx(list(table(WARDS, inference=["wald"]).se), rel=1e-6)


@pytest.mark.parametrize("keys", [{"estimator": "ols"}, {"formula": "y ~ time + (1 | ward)"}])
def test_a_column_whose_squares_overflow_gives_no_other_models_estimates(keys):
    data = WARDS.assign(time=WARDS.time * 1e170)
    found = table(data, inference=["wald"], **{"formula": "y ~ time"} | keys)
    assert found.estimate[["Intercept", "time"]].isna().all()


def test_as_many_clusters_as_coefficients_give_no_interval():
    found = table(WARDS, "y ~ arm + (1 | arm)")
    assert set(found.status) == {"singular"}
    assert found.low.isna().all()


def test_a_meta_analysis_takes_y_in_place_of_a_formula():
    by_name = simstudy.fit(STUDIES, model="meta_analysis", y="y", x=["dose"]).table
    pd.testing.assert_frame_equal(
        by_name, simstudy.fit(STUDIES, formula="y ~ dose", variance="v").table
    )


@pytest.mark.parametrize(
    ("data", "keys", "n"),
    [
        (WARDS, {"formula": "flat ~ x + (1 + x | ward)"}, 14),
        (STUDIES, {"formula": "y ~ dose", "variance": "v"}, 13),
    ],
)
def test_simulating_from_a_fit_counts_clusters(data, keys, n, tmp_path):
    more = {"replicates": 60, "n": [n, 2 * n], "remedies": False, "jobs": 1, "report": False}
    fit = simstudy.fit(data, **keys, inference=["wald"], **more, out=tmp_path / "fit")
    summary = fit.study.summary.query("measure == 'model_se'").set_index(["parameter", "n"])
    slope = fit.table.iloc[1]
    assert summary.target[slope.parameter, n] == slope.estimate
    assert summary.theory[slope.parameter, n] == pytest.approx(slope.se, rel=1e-6)
    assert summary.theory[slope.parameter, 2 * n] == pytest.approx(slope.se / 2**0.5, rel=1e-6)


@pytest.mark.parametrize("resample", [None, "model"])
def test_bootstraps_keep_the_clusters(resample):
    keys = {"estimator.resamples": 199, "estimator.resample": resample}
    found = table(WARDS, "y ~ arm + (1 | ward)", ["percentile", "wald"], **keys).loc["Intercept"]
    assert found.high - found.low == pytest.approx(found.wald_high - found.wald_low, rel=0.4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"formula": "y ~ x + (1 | ward) + (1 | arm)"}, "two grouping factors.*function"),
        ({"formula": "y ~ x + (1 | arm/ward)"}, "two grouping factors.*function"),
        ({"formula": "y ~ (1 | ward) + (1 + x | ward)"}, "Intercept twice"),
        ({"formula": "y ~ x", "estimator": "reml"}, r"\(1 \| clinic\)"),
        ({"formula": SLOPE, "estimator": "paule_mandel"}, "meta_analysis"),
        ({"formula": SLOPE, "inference": ["hartung_knapp"]}, "kind of inference"),
        ({"formula": SLOPE, "inference": ["bca"], "estimator.resample": "rows"}, "break up"),
        ({"formula": "y ~ 1", "variance": "x"}, "variance= must be"),
        ({"model": "meta_analysis"}, "known variances"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        simstudy.fit(WARDS, **keys)


def test_n_doubles_from_a_design_where_intervals_fail(tmp_path):
    keys = {
        "replicates": 400,
        "remedies": False,
        "jobs": 1,
        "report": False,
        "out": tmp_path / "fit",
    }
    fit = simstudy.fit(STUDIES, formula="y ~ 1", variance="v", inference=["wald"], **keys)
    assert sorted(set(fit.study.summary.n))[:2] == [13, 26]


@pytest.mark.loops("mixed.reduction", "formulas.clusters")
def test_awkward_clusters_have_the_likelihood_of_the_definition():
    """Unsorted, of one row, with a slope that is constant in some, and with whole numbers."""
    data = pd.DataFrame({"g": list("cabcdbcceeaff"), "x": [0, 1, 2, 3, 1, 2, 1, 5, 0, 4, 1, 2, 0]})
    data = data.assign(y=np.random.default_rng(0).normal(size=13) + data.x % 3, w=1)
    values = {"sigma": 0.8, "sd_Intercept": 0.5, "sd_x": 0.3, "cor_Intercept_x": -0.4}
    x, labels = np.column_stack([np.ones(13), data.x]), pd.factorize(data.g)[0]
    for more in ({}, {"weights": "w"}):
        found = table(data, "y ~ x + (1 + x | g)", ["sandwich"], **held(values), **more)
        exact = deviance(data.y.to_numpy(), x, x, labels, 0.8, [0.5, 0.3], -0.4)
        assert -2 * found.loglik.iloc[0] == pytest.approx(exact, abs=1e-10)
    assert Clusters(labels[None]).positions().tolist() == [data.groupby("g").cumcount().tolist()]


@pytest.mark.parametrize(
    "values",
    [
        {"sd_time": 0},
        {"cor_Intercept_time": -0.9},  # which leaves a second minimum at an SD of 0
        {"sd_Intercept": 0.7, "sd_time": 0.3},
        {"sigma": 1.1, "sd_time": 0.3, "cor_Intercept_time": 0.4},
    ],
)
def test_known_sds_and_correlations_are_held(values):
    found = table(WARDS, "y ~ time + (1 + time | ward)", ["wald"], **held(values))
    x, labels = np.column_stack([np.ones(len(WARDS)), WARDS.time]), pd.factorize(WARDS.ward)[0]
    names = ["sigma", "sd_Intercept", "sd_time", "cor_Intercept_time"]
    known = {names.index(name): value for name, value in values.items()}
    least = least_deviance(WARDS.y.to_numpy(), x, x, labels, known)
    assert -2 * found.loglik.iloc[0] == pytest.approx(least, abs=1e-6)
    assert list(found.index[2:]) == [name for name in names if name not in values]


def test_a_known_sd_leaves_sigma_its_own_information():
    values = {"sd_Intercept": 0.7}
    found = table(WARDS, "y ~ time + (1 | ward)", ["profile", "kenward_roger"], **held(values))
    sigma, sizes = found.estimate.sigma, WARDS.groupby("ward").size()
    information = 2 * sigma**2 * ((sizes - 1) / sigma**4 + (sigma**2 + 0.49 * sizes) ** -2).sum()
    assert found.se.sigma == pytest.approx(information**-0.5)
    there = table(
        WARDS, "y ~ time + (1 | ward)", ["wald"], **held(values | {"sigma": found.low.sigma})
    )
    assert 2 * (found.loglik.iloc[0] - there.loglik.iloc[0]) == pytest.approx(3.841459, abs=1e-5)


def test_a_variances_coverage_is_not_put_down_to_a_kind_that_gives_it_no_interval(tmp_path):
    keys = {"replicates": 20, "n": 14, "remedies": False, "jobs": 1, "report": False}
    keys |= {"formula": "y ~ (1 | ward)", "inference": ["kenward_roger"], "out": tmp_path / "fit"}
    found = coverages(simstudy.fit(WARDS, **keys).study.analysis)
    assert {kind: list(own[0].shares) for kind, own in found.items()} == {
        "Kenward-Roger": ["Intercept"],
        "Wald": ["sigma", "sd_Intercept"],
    }


def test_no_random_start_finds_a_lower_minimum_with_few_clusters():
    """Four rays alone miss it in about one of 1,000 such data sets."""
    count, rng, g = 1500, np.random.default_rng(1), np.arange(20) // 4
    x, ones = rng.normal(size=(count, 20)) + rng.normal(size=(count, 5))[:, g], np.ones((count, 20))
    a, b = rng.choice([0, 0.3, 1, 3], (2, count, 1)) * rng.normal(size=(2, count, 5))
    columns = [ones, x, ones, x, ones * (g % 2), a[:, g] + b[:, g] * x + rng.normal(size=x.shape)]
    effects = Effects(("Intercept", "x"), (range(2),))
    design = Design(effects, Clusters(np.tile(g, (count, 1))), columns, recurs=True)
    with np.errstate(all="ignore"):
        fit, rows = MixedFit.maximum(design, False), np.tile(np.arange(count), 6)
        ends = descend(fit.place[0], rows, 2 * rng.normal(size=(len(rows), 3)))
    assert (fit.deviance[rows] < ends.deviance + 1e-8).all()
