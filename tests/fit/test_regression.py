"""`fit` with a formula. R's values come from from_r.R, on the made-up clinic.csv."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.cli import main
from simstudy.errors import InputError

CLINIC = Path(__file__).parent / "clinic.csv"
FROM_R = json.loads((CLINIC.parent / "from_r.json").read_text())
ARMS = {"arms": ["arm[T.high]", "arm[T.low]"]}
FITS = {
    "ols": {"estimator": "ols", "inference": ["wald", "hc3"]},
    "cox": {"estimator": "cox", "event": "died", "inference": ["wald", "profile", "sandwich"]},
    "mle": {"family": "weibull", "event": "died", "inference": ["wald"]},
}


@pytest.fixture
def clinic():
    return pd.read_csv(CLINIC).dropna().reset_index(drop=True)


def table(data, formula, **keys):
    return simstudy.fit(data, formula=formula, **keys).table.set_index("parameter")


@pytest.mark.parametrize("case", FROM_R)
def test_agrees_with_r(case):
    theirs = FROM_R[case]
    fit = simstudy.fit(CLINIC, **theirs["keys"], inference=list(theirs["kinds"]), hypotheses=ARMS)
    ours, se = fit.table.set_index("parameter"), pd.Series(theirs["se"])
    assert set(ours.index) == {*se.index, "arms"}
    wanted = {"estimate": theirs["estimate"], "se": theirs["se"]}
    for kind, own in theirs["kinds"].items():
        wanted |= {f"{kind}_{end}": own[end] for end in ("low", "high")}
        p_values = pd.Series(own["p_value"])
        np.testing.assert_allclose(ours[f"{kind}_p_value"][p_values.index], p_values, rtol=1e-4)
    for column, values in wanted.items():
        np.testing.assert_array_less(abs(ours[column][se.index] - pd.Series(values)) / se, 1e-4)
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-6)
    np.testing.assert_allclose(np.diag(fit.covariance.loc[se.index, se.index]), se**2, rtol=1e-4)


def test_the_command_counts_missing_rows_and_draws_its_figures(tmp_path, capsys):
    keys = ["estimator=cox", "formula=months ~ arm + age", "event=died", f"out={tmp_path}/out"]
    assert main(["fit", str(CLINIC), *keys]) == 0
    printed = capsys.readouterr().out
    assert "87 observations, 23 censored" in printed
    assert "Left out 3 rows with a missing value (1 in arm, 2 in age)" in printed
    assert "Compared with arm = control" in printed
    assert list(pd.read_csv(tmp_path / "out/fit.csv").parameter) == [*ARMS["arms"], "age"]
    assert len(list(tmp_path.glob("out/figures/*.png"))) == 2


@pytest.mark.parametrize("keys", FITS.values(), ids=FITS)
def test_scale_and_origin_change_nothing(clinic, keys):
    plain = table(clinic, "months ~ arm + age", **keys)
    moved = table(clinic.assign(age=1.7e9 + clinic.age / 8), "months ~ arm + age", **keys)
    for name, unit in (("age", 8), ("arm[T.low]", 1)):
        for column in plain.filter(regex="estimate|se|low|high").dropna(axis=1):
            assert moved[column][name] / unit == pytest.approx(plain[column][name], rel=1e-5)


@pytest.mark.parametrize("keys", FITS.values(), ids=FITS)
def test_an_aliased_term_loses_only_itself_and_its_twin(clinic, keys):
    plain = table(clinic, "months ~ arm + dose", **keys, hypotheses=ARMS)
    formula = "months ~ arm + dose + twice"
    fit = simstudy.fit(
        clinic.assign(twice=2 * clinic.dose), formula=formula, **keys, hypotheses=ARMS
    )
    found = fit.table.set_index("parameter")
    assert fit.status == "singular"
    assert "can't tell dose, twice" in str(fit)
    assert found.estimate[["dose", "twice"]].isna().all()
    assert fit.covariance["dose"].isna().all()
    for column in ("estimate", "se", "p_value"):
        np.testing.assert_allclose(
            found[column][plain.index.drop("dose")], plain[column].drop("dose")
        )


def test_cox_loses_a_term_that_is_constant_within_strata(clinic):
    keys = {"estimator": "cox", "event": "died", "strata": "site"}
    fit = simstudy.fit(clinic, formula="months ~ site + age", **keys)
    found, plain = fit.table.set_index("parameter"), table(clinic, "months ~ age", **keys)
    assert "site[T.s], site[T.w]" in str(fit)
    assert found.estimate.dropna().to_dict() == pytest.approx(plain.estimate.to_dict())
    assert found.profile_low["age"] == pytest.approx(plain.profile_low["age"])


@pytest.mark.parametrize(
    ("spared", "named"), [("high", "by arm[T.high]."), ("control", "arm[T.high], arm[T.low].")]
)
def test_an_arm_without_events_has_no_maximum(clinic, spared, named, tmp_path, capsys):
    clinic.assign(died=clinic.died * (clinic.arm != spared)).to_csv(tmp_path / "d.csv", index=False)
    keys = ["estimator=cox", "formula=months ~ arm + age", "event=died", f"out={tmp_path}/out"]
    assert main(["fit", f"{tmp_path}/d.csv", *keys]) == 1
    assert named in " ".join(capsys.readouterr().out.split())
    written = pd.read_csv(tmp_path / "out/fit.csv")
    assert (written.status == "no_maximum").all()
    assert written.estimate.isna().all()


def test_an_outlier_whose_risk_overflows_leaves_the_others_fit(clinic):
    """It dies first, and its hazard is e^1000 times the others', so it tells nothing."""
    keys = {"estimator": "cox", "event": "died"}
    outlier = clinic.head(1).assign(months=0.5, died=1, dose=-5000)
    both = table(pd.concat([outlier, clinic]), "months ~ dose + age", **keys)
    np.testing.assert_allclose(
        both.estimate, table(clinic, "months ~ dose + age", **keys).estimate, 1e-5
    )


def test_a_row_with_a_coefficient_to_itself_costs_only_that_its_hc3(clinic):
    alone = clinic.assign(first=clinic.index == 0)
    found = table(alone, "score ~ age + first", estimator="ols", inference=["hc3"])
    without = table(clinic[1:], "score ~ age", estimator="ols", inference=["hc3"])
    assert np.isnan(found.low["first"])
    assert found.low["age"] == pytest.approx(without.low["age"])


def test_whole_weights_count_as_rows_and_zero_as_none(clinic):
    counts = clinic.assign(w=clinic.tries % 3)
    keys = {"formula": "visits ~ arm + age", "family": "poisson", "inference": ["wald"]}
    weighted = simstudy.fit(counts, weights="w", **keys)
    repeated = simstudy.fit(counts.loc[counts.index.repeat(counts.w)], **keys)
    np.testing.assert_allclose(
        weighted.table[["estimate", "se"]], repeated.table[["estimate", "se"]]
    )
    assert f"Left out {(counts.w == 0).sum()} rows of weight 0" in str(weighted)


def test_weights_in_robust_kinds_mean_what_the_output_says(clinic):
    """R's sandwiches of weighted fits are in from_r.json and in regression/from_r.json."""
    counts = clinic.assign(w=1 + clinic.tries % 3, row=clinic.index)
    repeated = counts.loc[counts.index.repeat(counts.w)]
    keys = {"formula": "visits ~ arm + age", "family": "poisson"}
    by_site = keys | {"cluster": "site", "inference": ["cr0", "cr1", "cr3"]}
    weighted, whole = (
        simstudy.fit(counts, weights="w", **by_site),
        simstudy.fit(repeated, **by_site),
    )
    for kind in by_site["inference"]:
        np.testing.assert_allclose(weighted.table[f"{kind}_low"], whole.table[f"{kind}_low"], 1e-6)
    sampled = simstudy.fit(counts, weights="w", inference=["sandwich"], **keys)
    units = simstudy.fit(repeated, cluster="row", inference=["cr0"], **keys).table
    np.testing.assert_allclose(
        (sampled.table.high - sampled.table.estimate) / stats.norm.ppf(0.975),
        (units.high - units.estimate) / stats.t.ppf(0.975, len(counts) - 1),
        1e-6,
    )
    assert "sandwich takes them as sampling weights" in " ".join(str(sampled).split())
    assert "sampling weights" not in " ".join(str(weighted).split())


def test_na_among_labels_is_missing_in_a_file_unless_it_is_listed(clinic, tmp_path):
    regions = clinic.assign(site=clinic.site.map({"n": "NA", "s": "EU", "w": "none"}))
    regions.to_csv(path := tmp_path / "regions.csv", index=False)
    names = ["Intercept", "site[T.NA]", "site[T.none]"]
    assert list(table(regions, "score ~ site", estimator="ols").index) == names
    fit = simstudy.fit(path, formula="score ~ site", estimator="ols")
    assert list(fit.table.parameter) == names[::2]
    assert "NA is read as missing" in str(fit)
    listed = table(path, "score ~ C(site, levels=['EU', 'NA', 'none'])", estimator="ols")
    np.testing.assert_allclose(
        listed.estimate, table(regions, "score ~ site", estimator="ols").estimate
    )


def test_levels_keep_the_order_that_the_data_declare(clinic, tmp_path):
    ordered = clinic.assign(arm=pd.Categorical(clinic.arm, ["low", "unused", "high", "control"]))
    ordered.to_stata(tmp_path / "d.dta", write_index=False)
    means = clinic.groupby("arm").score.mean()
    wanted = {f"arm[T.{arm}]": means[arm] - means["low"] for arm in ("high", "control")}
    for data in (ordered, tmp_path / "d.dta"):
        found = table(data, "score ~ arm", estimator="ols").estimate
        assert found.to_dict() == pytest.approx({"Intercept": means["low"], **wanted})


def test_yes_and_no_are_a_response_of_ones_and_a_factor(clinic):
    words = clinic.assign(
        died=clinic.died.map({1: "yes", 0: "no"}), old=np.where(clinic.age > 60, "yes", "no")
    )
    found = table(words, "died ~ old", family="binomial", inference=["wald"])
    (a, b), (c, d) = pd.crosstab(words.old, words.died).to_numpy()
    assert found.estimate["old[T.yes]"] == pytest.approx(np.log(a * d / b / c))


def test_a_dot_stands_for_the_columns_without_a_role(clinic):
    some = clinic[["months", "died", "age", "dose"]].rename(columns={"dose": "the dose"})
    found = table(some, "months ~ .", estimator="cox", event="died", inference=["wald"])
    assert list(found.index) == ["age", "the dose"]


def test_a_held_parameter_is_used(clinic):
    found = table(clinic, "score ~ 1", **{"model.sigma": 2, "model.known": ["sigma"]})
    assert found.se.to_dict() == pytest.approx({"Intercept": 2 / len(clinic) ** 0.5})


def test_counts_without_overdispersion_give_the_poisson_coefficients(clinic):
    fit = simstudy.fit(
        clinic.assign(y=clinic.tries % 2 + 3), formula="y ~ age", family="negative_binomial"
    )
    assert fit.status == "boundary"
    plain = table(clinic.assign(y=clinic.tries % 2 + 3), "y ~ age", family="poisson")
    np.testing.assert_allclose(fit.table.estimate[:2], plain.estimate)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"formula": "score ~ agee"}, "Unknown column 'agee'. Did you mean 'age'"),
        ({"formula": "score ~ age", "family": "poisson"}, "row 2 of clinic.csv .* needs a whole"),
        ({"formula": "score ~ age", "family": "poison"}, "Did you mean 'poisson'"),
        ({"formula": "score ~ age", "family": "cox"}, "estimator=cox"),
        ({"formula": "score ~ log(visits)"}, r"row \d+ .* log\(visits\) is not a finite"),
        ({"formula": "hits ~ age", "family": "binomial"}, "trials="),
        ({"formula": "tries ~ age", "family": "binomial", "trials": "hits"}, "above its number"),
        ({"formula": "arm ~ age", "family": "ordinal"}, "order the data don't give"),
        ({"formula": "arm ~ age"}, "holds labels"),
        ({"formula": "months ~ age", "estimator": "cox", "event": "tries"}, "must be 1 where"),
        ({"formula": "Surv(months, died) ~ age", "estimator": "cox"}, "event="),
        ({"formula": "score ~ age", "estimator": "ols", "event": "died"}, "censoring"),
        ({"formula": "score ~ age", "strata": "site"}, "no use for strata="),
        ({"formula": "score ~ age", "weights": "arm"}, "needs numbers"),
        ({"formula": "score ~ C(site, levels=['n', 's'])"}, "'w', which is not among its levels"),
        ({"formula": "score ~ age", "estimator": "ols", "inference": ["hc4"]}, "Did you mean"),
        ({"formula": "score ~ age", "hypotheses": {"h": ["agee"]}}, "Did you mean 'age'"),
        ({"formula": "score ~ age", "model.sigma": 2}, "would go unused"),
        ({"formula": "score ~ age", "y": "score"}, "y= has no use"),
        ({"formula": "score ~ age", "model": "tobit"}, "is for a regression"),
        ({"formula": "score ~ open('x')"}, "open"),
    ],
)
def test_bad_input_is_refused_by_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        simstudy.fit(CLINIC, **keys)


def test_text_among_numbers_is_no_factor(clinic):
    with pytest.raises(InputError, match=r"row 5 .* '<0.1' .* C\(dose\)"):
        table(
            clinic.assign(dose=clinic.dose.astype(str).mask(clinic.index == 5, "<0.1")),
            "score ~ dose",
        )


def followed(data, folder, **keys):
    fit = simstudy.fit(
        data, **keys, n=len(data), remedies=False, jobs=1, report=False, out=folder / "out"
    )
    summary = fit.study.summary
    return fit, {name: own.set_index("parameter") for name, own in summary.groupby("measure")}


def test_the_follow_up_finds_the_exact_coverage_of_z_and_t(clinic, tmp_path):
    """With 12 rows and 4 coefficients, the MLE's z interval covers as a t₈ within z·√(8/12)."""
    keys = {"formula": "score ~ arm + age", "replicates": 3000, "inference": ["wald"]}
    fit, found = followed(clinic.head(12), tmp_path / "z", **keys)
    own, exact = found["coverage"].drop("sigma"), 2 * stats.t.cdf(1.96 * (8 / 12) ** 0.5, 8) - 1
    assert (abs(own.value - exact) < 4 * own.mcse).all()
    assert "At n = 12, the 95% Wald intervals don't cover" in str(fit)

    fit, found = followed(clinic.head(12), tmp_path / "t", **keys, estimator="ols", weights="w")
    assert (abs(found["coverage"].value - 0.95) < 4 * found["coverage"].mcse).all()
    ours, spread = fit.table.set_index("parameter"), found["emp_se"]
    assert (abs(spread.value - ours.se[spread.index]) < 4 * spread.mcse).all()
    np.testing.assert_allclose(spread.target, ours.estimate[spread.index])


@pytest.mark.parametrize(
    "keys", [FITS["cox"] | {"strata": "site"}, FITS["mle"]], ids=["cox", "mle"]
)
def test_the_follow_up_keeps_the_information_of_censored_data(clinic, keys, tmp_path):
    many = pd.concat([clinic] * 5).assign(months=lambda d: d.months + np.linspace(0, 0.9, len(d)))
    keys = keys | {"formula": "months ~ arm + age", "inference": ["wald"], "replicates": 200}
    fit, found = followed(many, tmp_path, **keys)
    ours, simulated = fit.table.set_index("parameter"), found["model_se"]
    np.testing.assert_allclose(simulated.value, ours.se[simulated.index], rtol=0.1)
    again = simstudy.replay(fit.path, replicate=3)
    assert "The stored fit is identical" in str(again)
    share = many.died.mean()
    assert abs(again.data.event.mean() - share) < 4 * (share * (1 - share) / len(many)) ** 0.5
    assert "fit-data" in again.figures()
