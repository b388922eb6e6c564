"""Measures of intervals and tests, rules for failed fits, and users' own measures."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_results import Results, cell, method

import simstudy
from simstudy.analysis.own_measures import compute
from simstudy.cli import main
from simstudy.records import Status
from simstudy.store.measures import write_measures
from simstudy.study import Study, publish

NAN, INF = np.nan, np.inf


def summary(*pairs, **config):
    return Study(Results(list(pairs), config=config)).summary.set_index(["estimator", "measure"])


def failing(count, *rows):
    status = np.zeros(count, np.int8)
    status[list(rows)] = Status.ITERATION_LIMIT
    return status


def test_intervals_and_p_values_match_a_case_worked_by_hand():
    columns = {
        "low": [-1, 1, -INF, -3, NAN],
        "high": [1, 5, 1, -2, NAN],
        "p_value": [0.05, 0.050001, NAN, 0, 1],
    }
    extra = {"exact_p_value": 0.01, "steps": [1, 2, NAN, 3, 6]}
    warning = np.array([None, "UserWarning: a\nUserWarning: b", None, None, None])
    found = summary(method("m", estimate=np.zeros(5), warning=warning, **columns, **extra)).loc["m"]
    expected = {
        **{"coverage": 0.4, "miss_below": 0.2, "miss_above": 0.2, "width": 7 / 3},
        **{"infinite_rate": 0.2, "rejection_rate": 0.4, "exact_rejection_rate": 1},
        **{"mean_steps": 3, "warning_rate": 0.2},
    }
    assert dict(found.value[list(expected)]) == pytest.approx(expected)
    assert found.used["width"] == 3
    assert not {"exact_coverage", "model_se", "ks_distance"} & set(found.index)


def test_a_test_and_a_bare_interval_have_no_measure_of_estimates():
    test = method("test", p_value=[0.01, 0.5, 0.01], status=failing(3, 2))
    bare = method("bare", estimand={"name": "delta", "target": 1.0}, low=[0, 2, 0], high=3)
    found = summary(test, bare)
    assert dict(found.loc["test"].value) == {"rejection_rate": 0.5, "failure_rate": 1 / 3}
    assert found.value["bare", "coverage"] == 2 / 3
    assert "bias" not in found.loc["bare"].index


def test_a_parameter_that_never_has_an_se_has_no_coverage_and_no_sentence_on_it():
    estimate = np.random.default_rng(1).standard_normal((20_000, 2))
    record, fits = cell(estimate, se=[[1, NAN]], record={"maximises_likelihood": False})
    first, second = record.estimands
    record = replace(record, estimands=[first, replace(second, lacks=["se"])])
    study = Study(Results([(record, fits)]))
    assert list(study.summary.query("measure == 'coverage'").parameter) == ["theta0"]
    assert list(study.checks.query("check == 'coverage'").verdict) == ["agrees"]
    assert "no interval" not in str(study)


def test_with_a_truth_for_each_replicate_errors_are_from_it_and_the_target_is_its_mean():
    truth = np.array([0.0, 10, 20])
    estimate = truth + np.arange(1, 4)
    pair = method("m", estimand={"target": NAN}, estimate=estimate, truth=truth, se=1.1)
    found = summary(pair).loc["m"]
    assert list(found.value[["bias", "variance", "coverage"]]) == [2, 1, 2 / 3]
    assert set(found.target) == {10}
    assert list(Study(Results([pair])).replicates.target) == [0, 10, 20]


def test_theory_predicts_every_measure_of_a_fit_that_tends_to_another_value():
    estimate = np.random.default_rng(2).normal(0.42, 0.2, (200_000, 1))
    about = {"model_variance": 0.0225, "tends_to": 0.42, "null_value": 0.1}
    p_value = 2 * stats.norm.sf(np.abs(estimate - 0.1) / 0.15)
    fields = {"se": 0.15, "sandwich_se": 0.2, "p_value": p_value, "record": {"misspecified": True}}
    pair = cell(estimate, 0.3, 0.04, estimand=about, **fields)
    found = summary(pair).loc["mle"]
    assert found.theory["bias"] == pytest.approx(0.12)
    assert ((found.value - found.theory).abs() <= 4 * found.mcse + 1e-12).all()
    text = " ".join(str(Study(Results([pair]))).split())
    assert "sandwich law holds, but the estimates are biased" in text
    assert "tend to 0.42, where the truth is 0.3" in text
    assert "pseudo-true" not in text


def test_every_table_says_that_a_target_is_pseudo_true(tmp_path):
    rng, wrong = np.random.default_rng(3), {"estimand": {"pseudo_true": True}}
    pairs = [cell(rng.standard_normal(99), keys={"estimator": name}, **wrong) for name in "ab"]
    study = publish(Results(pairs, tmp_path), report=False)
    for name in ("table.md", "table.tex"):
        assert "theta is pseudo-true" in (tmp_path / name).read_text("utf-8")
    assert all(f.pseudo_true.all() for f in (study.summary, study.checks, study.comparisons))
    assert "pseudo_true" not in summary(cell([1.0, 2.0]))


@pytest.mark.parametrize(
    ("rule", "biases", "coverage"),
    [("each", (7 / 3, 25), 0), ("common", (1, 10), 0), ("fallback", (7 / 3, 14), 0.5)],
)
def test_the_rule_for_failures_says_which_replicates_count(rule, biases, coverage):
    first = method("a", estimate=[1, 2, 4, 8, 16], se=9, status=failing(5, 3, 4))
    second = method("b", estimate=[10, 20, 30, 40, 50], se=1, status=failing(5, 1, 2, 4))
    found = summary(first, second, failures=rule).value
    assert (found["a", "bias"], found["b", "bias"]) == pytest.approx(biases)
    assert found["b", "coverage"] == coverage
    assert (found["a", "failure_rate"], found["b", "failure_rate"]) == (0.4, 0.6)
    study = Study(Results([first, second], config={"failures": rule}))
    assert list(study.statuses.iteration_limit) == [2, 3]


def test_a_reference_without_p_values_does_not_stand_in_for_a_test():
    test = method("test", p_value=[0, 0, 0], status=failing(3, 0))
    found = summary(method("a", estimate=[1, 2, 3]), test, failures="fallback")
    assert tuple(found.loc[("test", "rejection_rate"), ["value", "used"]]) == (1, 2)


def test_a_test_is_paired_with_the_only_estimand():
    first = method("t", estimate=np.zeros(4), low=-1, high=1, p_value=[0, 0, 0, 1])
    wider = method("z", estimate=np.zeros(4), low=[-2, -2, -2, -INF], high=1)
    ranks = method("ranks", p_value=[0, 1, 1, 1])
    found = Study(Results([first, wider, ranks])).comparisons.set_index(["estimator", "measure"])
    assert dict(found.loc["ranks"].value) == {"rejection_rate": -0.5}
    assert (found.value["z", "width"], found.used["z", "width"]) == (1, 3)


def middle(fits):
    return (fits.estimate - fits.target).mean()


def with_measure(results, label, function):
    values = compute(results, results.config, label, function)
    write_measures(results.path, results.config, results.manifest, values)
    return publish(results, report=False)


def test_an_own_measure_has_the_mcse_of_the_bootstrap_under_every_rule(tmp_path):
    rng = np.random.default_rng(4)
    pairs = [
        method("a", estimand={"target": 1.0}, estimate=rng.exponential(size=400), status=status)
        for status in (failing(400), failing(400, *range(100)))
    ]
    pairs[1][0].keys["estimator"] = "b"
    config = {"measures": ["my.py:middle"], "seed": 1}
    with_measure(Results(pairs, tmp_path, config), "middle", middle)
    for rule in ("each", "common", "fallback"):
        found = Study(Results(pairs, tmp_path, config | {"failures": rule})).summary
        own, bias = (found[found.measure == name] for name in ("middle", "bias"))
        assert list(own.value) == pytest.approx(list(bias.value))
        assert list(own.mcse) == pytest.approx(list(bias.mcse), rel=4 / np.sqrt(2 * 200))


def test_own_measures_of_other_fits_or_other_code_are_not_shown(tmp_path):
    pair, config = method("a", estimate=[1.0, 2, 3]), {"measures": ["my.py:f"], "seed": 1}
    results = Results([pair], tmp_path, config)
    study = with_measure(results, "f", lambda fits: {"top": fits.estimate.max()})
    assert study.summary.set_index("measure").value["top"] == 3
    edited = replace(results, manifest={"code": {"my.py": "new"}})
    for stale in (edited, replace(results, pairs=[method("a", estimate=[1.0, 2, 4])])):
        assert "top" not in set(Study(stale).summary.measure)
        assert "not up to date" in str(Study(stale))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda fits: fits.nothing, "AttributeError"),
        (lambda fits: fits.estimate.to_numpy(), "a number or a dict of numbers"),
        (lambda fits: {"bias": 9}, "must not be called bias"),
    ],
)
def test_a_faulty_own_measure_is_named_and_costs_nothing_else(tmp_path, function, message):
    results = Results([method("a", estimate=[1.0, 3])], tmp_path, {"measures": ["f"], "seed": 1})
    study = with_measure(results, "f", function)
    assert message in " ".join(str(study).split())
    assert study.summary.set_index("measure").value["bias"] == 2


OWN_STUDY = """
import simstudy

def draw(rng, n):
    return rng.normal(size=n)

def mean(y):
    return simstudy.Result(estimate=y.mean(), se=len(y) ** -0.5, p_values={"sure": 0.0})

def picky(y):
    return simstudy.Result(estimate=y.mean(), converged=y.mean() < 0, extra={"size": len(y)})

def positive(fits):
    return (fits.estimate > fits.target).mean()
"""
OWN_CLAIMS = """
model: own.py:draw
n: 4
replicates: 400
estimands: {mu: 0}
estimator: [own.py:mean, own.py:picky]
measures: [own.py:positive]
claims:
  - {measure: positive, where: {estimator: mean}, between: [0.3, 0.7]}
  - {measure: sure_rejection_rate, where: {estimator: mean}, above: 0.9}
  - {measure: width, where: {estimator: mean}, between: [1.95, 1.97]}
  - {check: sure_size, where: {estimator: mean}, verdict: differs}
"""


def test_claims_take_the_new_measures_and_the_rule_changes_with_no_code_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN_STUDY)
    (tmp_path / "own.yaml").write_text(OWN_CLAIMS)
    assert main(["experiment=./own.yaml", "report=false", "jobs=1", "out=s", "--trust-code"]) == 0
    monkeypatch.setattr("simstudy.study._report_files", lambda study, share: {})
    main(["report", "s", "failures=common"])
    for found in (pd.read_csv("s/summary.csv"), simstudy.load("s").summary):
        assert list(found.query("measure == 'positive'").value) == [0, 0]
        assert list(found.query("measure == 'mean_size'").value) == [4]
    assert main(["report", "s", "failures=all"]) == 2
