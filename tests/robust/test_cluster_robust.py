"""Cluster-robust errors, against R's sandwich and survival and against their definitions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from measured import assert_near, measured
from scipy import stats

import simstudy
from simstudy import InputError

HERE = Path(__file__).parent
CLINICS = pd.read_csv(HERE / "clinics.csv")
FROM_R = json.loads((HERE / "from_r.json").read_text())
CASES = {
    "ols": {"name": "ols", "formula": "y ~ trt + x"},
    "poisson": {"name": "mle", "formula": "count ~ trt + x", "family": "poisson"},
    "cox": {"name": "cox", "formula": "time ~ trt + x", "event": "seen"},
}


def fitted(tmp_path, estimator, kinds, data=CLINICS):
    keys = {"estimands": {"trt": 0, "x": 0}, "hypotheses": {"both": ["trt", "x"]}, "replicates": 2}
    estimator = {**estimator, "cluster": "clinic", "inference": kinds}
    machine = {"report": False, "jobs": 1, "out": tmp_path / "study"}
    study = simstudy.run(model=lambda rng: data, estimator=estimator, **keys, **machine)
    return study.replicates.query("replicate == 1").set_index("parameter")


@pytest.mark.parametrize("case", CASES)
def test_limits_and_joint_tests_are_those_of_r(tmp_path, case):
    r, ours = FROM_R[case], fitted(tmp_path, CASES[case], ["cr0", "cr1", "cr3"])
    estimate = np.array(r["estimate"])[-2:]
    for kind in ("cr0", "cr1", "cr3"):
        covariance = np.array(r[kind])[-2:, -2:]
        se = np.sqrt(np.diag(covariance))
        high = ours[f"{kind}_high"][["trt", "x"]]
        np.testing.assert_allclose((high - estimate) / se, stats.t.ppf(0.975, 8), rtol=1e-5)
        statistic = estimate @ np.linalg.solve(covariance, estimate) / 2
        assert ours[f"{kind}_p_value"].both == pytest.approx(stats.f.sf(statistic, 2, 8), rel=1e-4)


@pytest.mark.parametrize("dummies", [False, True])
def test_cr2_is_bell_and_mccaffreys_by_its_definition(tmp_path, dummies):
    """With a dummy for each cluster, I − H is singular there, and its pseudo-inverse serves."""
    data = CLINICS.assign(trt=CLINICS.seen) if dummies else CLINICS
    others = pd.get_dummies(data.clinic) if dummies else np.ones(len(data))
    x = np.column_stack([data.trt, data.x, others]).astype(float)
    weights = np.linalg.pinv(x)[:2]
    residual_maker = np.eye(len(x)) - x @ np.linalg.pinv(x)
    parts = []  # for each cluster (2, N): its part of the two estimates' errors, from y
    for rows in data.groupby("clinic").indices.values():
        sizes, axes = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        root = (axes * np.where(sizes > 1e-9, np.abs(sizes) + 1e-300, np.inf) ** -0.5) @ axes.T
        parts.append(weights[:, rows] @ root @ residual_maker[rows])
    parts, estimate = np.array(parts), weights @ data.y
    shifts = parts @ data.y.to_numpy()
    covariance = shifts.T @ shifts
    formula = "y ~ trt + x + clinic" if dummies else "y ~ trt + x"
    ours = fitted(tmp_path, {"name": "ols", "formula": formula}, None, data)
    for j, name in enumerate(("trt", "x")):
        sizes = np.linalg.eigvalsh(parts[:, j] @ parts[:, j].T)
        reach = stats.t.ppf(0.975, sizes.sum() ** 2 / (sizes**2).sum()) * covariance[j, j] ** 0.5
        assert ours.high[name] == ours.cr2_high[name] == pytest.approx(estimate[j] + reach, 1e-8)
    # The joint test takes the covariance for a Wishart matrix with the same total variance.
    unit = np.linalg.inv(np.linalg.cholesky(weights @ weights.T)) @ parts
    forms = np.einsum("gsi,gtj->stij", unit, unit)
    total = (forms * (forms + forms.mT)).sum()
    df = 6 / total - 1
    statistic = estimate @ np.linalg.solve(covariance, estimate) / 2 * df / (df + 1)
    assert ours.cr2_p_value.both == pytest.approx(stats.f.sf(statistic, 2, df), rel=1e-6)


def test_what_one_cluster_alone_determines_gets_no_interval(tmp_path):
    data = CLINICS.assign(trt=1 * (CLINICS.clinic == "c7"))
    ours = fitted(tmp_path, CASES["ols"], ["cr2", "cr3"], data)
    assert ours.loc["trt", ["cr2_low", "cr3_low"]].isna().all()
    assert ours.loc["x", ["cr2_low", "cr3_low"]].notna().all()


def test_in_a_balanced_trial_cr2_is_the_exact_t_test_of_cluster_means(tmp_path):
    model = {
        "name": "regression",
        "formula": "y ~ trt + (1 | clinic)",
        "groups": {"clinic": {"size": 5}},
        "covariates": {"trt": {"name": "arms", "shares": [0.5, 0.5], "per": "clinic"}},
        "random": {"clinic": {"sd": 1}},
    }
    estimator = {"name": "ols", "inference": ["cr2", "cr0"]}
    keys = {"n": 6, "replicates": 8000, "report": False, "jobs": 1, "out": tmp_path}
    study = simstudy.run(model=model, estimator=estimator, **keys)
    assert_near(measured(study, "cr2_rejection_rate", parameter="trt"), 0.05)
    liberal = 2 * stats.t.sf(stats.t.ppf(0.975, 5) * np.sqrt(4 / 6), 4)
    assert_near(measured(study, "cr0_rejection_rate", parameter="trt"), liberal)


def test_fit_takes_the_column_of_clusters():
    table = simstudy.fit(
        CLINICS, formula="count ~ trt + x", family="poisson", cluster="clinic"
    ).table
    reach = stats.t.ppf(0.975, 8) * np.sqrt(np.diag(FROM_R["poisson"]["cr1"]))
    np.testing.assert_allclose(table.high, FROM_R["poisson"]["estimate"] + reach, rtol=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "normal", "estimator": {"name": "mle", "inference": "cr1"}}, "formula"),
        ({"model": "regression", "estimator": {"name": "ols", "inference": "cr2"}}, "cluster=NAME"),
    ],
)
def test_robust_errors_need_clusters(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        simstudy.run(out=tmp_path, **keys)


def test_fit_says_why_robust_errors_are_missing_or_worthless():
    def said(data, formula="count ~ x"):
        keys = {"family": "poisson", "cluster": "clinic", "inference": ["cr1", "cr3"]}
        return " ".join(str(simstudy.fit(data, formula=formula, **keys)).split())

    assert "in 9 clusters" in said(CLINICS)
    assert "CR3 interval" not in said(CLINICS)
    assert "from 1 cluster can't be trusted" in said(CLINICS.assign(clinic="a"))
    alone = CLINICS.assign(z=1 * (CLINICS.clinic == CLINICS.clinic[CLINICS["count"].idxmax()]))
    assert "no CR3 interval of" in said(alone, "count ~ x + z")


@pytest.mark.parametrize("formula", ["time ~ x", "time ~ x + (1 | clinic)"])
def test_a_bootstrap_from_the_model_needs_the_law_of_the_censoring(formula):
    keys = {"family": "weibull", "event": "seen", "inference": ["percentile"], "resample": "model"}
    with pytest.raises(InputError, match="law of the censoring"):
        simstudy.fit(CLINICS, formula=formula, **keys)


def test_the_sandwich_over_rows_is_judged_only_where_no_errors_are_over_clusters(tmp_path):
    model = {"name": "regression", "family": "poisson", "formula": "y ~ x + (1 | g)"}
    model |= {"groups": {"g": {"size": 40}}, "random": {"g": {"sd": 0.5}}}
    fit = {"name": "mle", "formula": "y ~ x"}
    estimators = {"rows": fit, "clusters": fit | {"inference": ["cr1"]}}
    keys = {"n": 10, "replicates": 40, "report": False, "jobs": 1, "out": tmp_path}
    checks = simstudy.run(model=model, estimators=estimators, **keys).checks
    assert set(checks.query("check == 'sandwich_coverage'").estimator) == {"rows"}
