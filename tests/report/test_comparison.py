"""What a comparison says, on tests and intervals whose true levels are known."""

import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from synthetic_results import Results, cell, method

import simstudy
from simstudy.study import Study, publish

ENDS = [("low", -1), ("high", 1)]
NULL = {"null_when": {"model.effect": 0}}


def words(pairs, **config):
    return " ".join(str(Study(Results(pairs, config=config))).split())


def z_tests(scales, effects=(0, 2), count=20_000, keys=(), seed=1):
    """Tests that divide one standard normal statistic by their scale, so 1 is exact."""
    rng = np.random.default_rng(seed)
    return [
        method(name, {"model.effect": effect, **dict(keys)}, p_value=2 * stats.norm.sf(abs(z) / s))
        for effect in effects
        for z in [rng.normal(effect, 1, count)]
        for name, s in scales.items()
    ]


def test_a_liberal_test_is_not_the_most_powerful_and_a_conservative_one_keeps_its_level():
    pairs = z_tests({"exact": 1, "liberal": 0.8, "timid": 1.2})
    checks = Study(Results(pairs, config=NULL)).checks.set_index("estimator")
    assert set(checks.check) == {"size"}
    assert list(checks.verdict) == ["agrees", "differs", "differs"]
    exact = 2 * stats.norm.sf(1.959964 * np.array([1, 0.8, 1.2])) / 0.05
    assert ((checks.low < exact) & (exact < checks.high)).all()
    text = words(pairs, **NULL)
    assert text.startswith("Tests at 5%: exact keeps its level.")
    assert "timid keeps its level, and is conservative" in text
    assert "liberal doesn't keep its level" in text
    assert "exact is the most powerful" in text
    assert "normal" not in text
    assert "timid is the most powerful" in words(z_tests({"timid": 1.2, "timider": 1.3}), **NULL)


def test_a_level_belongs_to_the_nearest_null_setting():
    pairs = z_tests({"a": 1, "b": 1.1}, keys={"model.sd": 1})
    pairs += z_tests({"a": 0.7, "b": 1.1}, keys={"model.sd": 3})
    text = words(pairs, **NULL)
    assert "a is the most powerful at effect = 2, sd = 1" in text
    assert "only b can be ranked at effect = 2, sd = 3" in text


def test_in_a_large_grid_of_few_replicates_chance_neither_faults_nor_crowns_a_test():
    scales = {"exact": 1, "liberal": 0.88, "timid": 1.1}
    pairs = [p for k in range(200) for p in z_tests(scales, count=200, keys={"model.k": k}, seed=k)]
    text = words(pairs, **NULL)
    assert "liberal doesn't keep its level" in text
    assert "undecided whether exact and timid keep their level" in text
    assert "exact is the most powerful" in text


def test_without_a_null_setting_no_level_is_claimed():
    text = words(z_tests({"a": 1, "b": 0.5}), null_when={"model.efect": 0})
    assert "the level of a and b is not checked" in text
    assert "No cell matches null_when" in text
    assert "keeps its level" not in text


def test_pairing_decides_a_lead_that_is_within_the_error_of_each_value():
    pairs = z_tests({"a": 1, "b": 1.003}, effects=[2])
    found = Study(Results(pairs)).summary.query("measure == 'rejection_rate'")
    assert np.ptp(found.value) < found.mcse.min()
    assert "a is the most powerful" in words(pairs)


def test_equally_good_methods_seldom_have_a_winner():
    rng = np.random.default_rng(2)
    pairs = [
        method(name, {"model.k": k}, estimate=rng.standard_normal(200))
        for k in range(300)
        for name in "ab"
    ]
    winners = sum(bool(contest.beats) for contest in Study(Results(pairs)).analysis.contests)
    assert winners <= 10  # 3 are expected, with an SD of 1.7


def test_the_narrowest_intervals_are_chosen_among_those_that_keep_their_level():
    estimate = np.random.default_rng(3).standard_normal(20_000)
    reaches = {"short": 1.5, "right": 1.96, "long": 2.5}
    kinds = {f"{k}_{end}": estimate + sign * r for k, r in reaches.items() for end, sign in ENDS}
    plain = {"low": kinds["short_low"], "high": kinds["short_high"]}
    text = words([method("m", estimate=estimate, **plain, **kinds)])
    assert "right has the narrowest intervals" in text
    assert "short doesn't keep its level" in text


def test_errors_about_different_pseudo_true_values_are_not_ranked():
    rng, wrong = np.random.default_rng(4), {"pseudo_true": True}
    pairs = [
        cell(rng.normal(target, sd, 999), target, keys={"estimator": name}, estimand=wrong)
        for name, target, sd in [("a", 0.0, 1), ("b", 5.0, 2)]
    ]
    assert "smallest RMSE" not in words(pairs)


def test_the_page_opens_with_the_comparison_and_never_speaks_of_a_normal_law(tmp_path):
    rng, pairs = np.random.default_rng(5), []
    for effect in (0, 1, 2):
        z, keys = rng.normal(effect, 1, 300), {"model.effect": effect}
        p_value, warning = 2 * stats.norm.sf(abs(z)), np.where(z > 9 - 99 * effect, "<odd>", None)
        pairs += [
            method(name, keys, {"target": effect}, estimate=z, se=se, p_value=p_value)
            for name, se in [("_a", 1), ("b", 2)]
        ]
        pairs.append(method("ranks", keys, p_value=p_value, warning=warning))
    study = publish(Results(pairs, tmp_path, NULL), report=True)
    page = (tmp_path / "report.html").read_text("utf-8")
    order = ["Tests at 5%", "<table", "figure-rejection", "Aims", "Estimands", "None of the 2,700"]
    assert sorted(order, key=page.index) == order
    drawn = {file.stem for file in tmp_path.glob("figures/*.png")}
    assert drawn >= {"rejection", "size", "methods", "width", "estimates", "zip"}
    assert not drawn & {"histograms", "quantiles", "performance"}
    for text in (page, study._repr_html_()):
        assert "600 fits warned: <code>&lt;odd&gt;" in text
        assert not re.search("normal law|normality|asymptotic|n = None", text)


columns = st.sets(st.sampled_from(["estimate", "se", "p_value", "k_p_value", "x"]), min_size=1)
value = st.sampled_from([np.nan, np.inf, 0, 0.01, 1, -2.5])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(columns, min_size=1, max_size=3),
    st.lists(value, min_size=1, max_size=4),
    st.sampled_from(["each", "common", "fallback"]),
    st.sampled_from([1, 40]),
)
def test_any_mix_of_methods_can_be_told(gives, values, rule, count):
    rng = np.random.default_rng(6)
    pairs = [
        method(
            f"m{index}",
            {"model.effect": effect},
            status=rng.choice([0, 0, 5], count).astype(np.int8),
            **{name: rng.choice(values, count) for name in sorted(names)},
        )
        for effect in (0, 1)
        for index, names in enumerate(gives)
    ]
    study = Study(Results(pairs, config={"failures": rule, **NULL}))
    assert not any(word in str(study).split() for word in ("nan", "None", "nan%"))
    assert "<table" in study._repr_html_()
    assert (study.summary.used <= count).all()


@pytest.mark.parametrize(("scale", "outcome"), [(1, "keeps its level"), (1.3, "is conservative")])
def test_one_test_alone_is_told_by_its_size_and_power(scale, outcome):
    text = words(z_tests({"a": scale}), **NULL)
    assert f"The test {outcome}." in text
    assert "The test rejects in" in text


def test_a_regression_is_told_by_the_coefficient_that_it_moves(tmp_path):
    """null_when can't make a type I error of rejecting an intercept of 3."""
    study = simstudy.run(
        "model.beta.x=0,1",
        "null_when.model.beta.x=0",
        model={"name": "regression", "beta": {"Intercept": 3}},
        estimator={"name": "ols", "inference": ["wald", "hc3"]},
        n=50,
        replicates=300,
        report=False,
        jobs=1,
        out=tmp_path / "out",
    )
    assert set(study.checks.query("check == 'size'").parameter) == {"x"}
    text = " ".join(str(study).split())
    assert text.startswith("Tests at 5% for x:")
    assert "Power for x:" in text
    assert "Intervals and tests are of the kind wald." in study.table(measures="coverage").text.note


def test_a_large_study_draws_what_matters_and_no_arbitrary_slice(tmp_path):
    rng = np.random.default_rng(7)
    pairs = [
        method(name, {"model.a": a, "model.b": b, "model.c": c}, estimate=rng.normal(c, 1, 40))
        for a, b, c in product(range(5), range(5), range(5))
        for name in "xy"
    ]
    publish(Results(pairs, tmp_path), report=True)
    assert {file.stem for file in tmp_path.glob("figures/*.png")} == {"factors", "nested_loop"}
    assert "Bias depends on c (9" in (tmp_path / "report.html").read_text("utf-8")


def test_of_many_methods_the_worst_is_told_and_long_labels_stay_distinct():
    scales = {f"{'a long label ' * 3}{k}": 0.85 - 0.02 * k for k in range(8)}
    text = words(z_tests(scales, effects=[0], count=5000), **NULL)
    assert re.search(r"level\. For (a long label ){3}7 the type I error", text)
    assert all(f"label {k} !" in text for k in range(8))
