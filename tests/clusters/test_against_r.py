"""Fits of made-up, unbalanced data, beside those of lme4, lmerTest, pbkrtest and metafor."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dense_likelihood import least_deviance
from uneven_clusters import CASES, EACH, FORMULAS, study

import simstudy

HERE = Path(__file__).parent
FROM_R = json.loads((HERE / "from_r.json").read_text())
WARDS, STUDIES = pd.read_csv(HERE / "wards.csv"), pd.read_csv(HERE / "studies.csv")
KINDS = ("satterthwaite", "kenward_roger", "hartung_knapp", "profile")


def label(case):
    return f"{case['estimator']}: {case['formula']}"


def assert_as_in_r(case, data, **keys):
    kinds = ["wald", *(kind for kind in KINDS if any(key.startswith(kind) for key in case))]
    keys |= {"formula": case["formula"], "estimator": case["estimator"], "inference": kinds}
    fit = simstudy.fit(data, **keys)
    table = fit.table.set_index("parameter")
    for column, theirs in case.items():
        if isinstance(theirs, dict):
            # lme4 finds profile limits on a spline.
            precision = 1e-4 if column.startswith("profile") else 1e-5
            ours = table.loc[list(theirs), column].to_dict()
            assert ours == pytest.approx(theirs, rel=precision, abs=1e-8), column
    if "loglik" in case:
        assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    return fit


@pytest.mark.parametrize("case", FROM_R["mixed"], ids=label)
def test_mixed_models(case):
    fit = assert_as_in_r(case, WARDS, hypotheses={"arms": ["arm[T.b]", "arm[T.c]"]})
    assert fit.status == ("boundary" if case["singular"] else "converged")


@pytest.mark.parametrize("case", FROM_R["meta"], ids=label)
def test_meta_analyses(case):
    joint = {"moderators": ["dose", "kind[T.q]"]} if "dose" in case["formula"] else None
    assert_as_in_r(case, STUDIES, variance="v", hypotheses=joint)


def test_the_criterion_is_never_worse_than_that_of_lme4(tmp_path):
    fits = pd.concat(
        study(
            number, {"name": name, "formula": FORMULAS[effects]}, out=tmp_path / str(number)
        ).replicates
        for number, (_, effects, name) in enumerate(CASES)
    )
    gain = fits.loglik.to_numpy() - pd.read_csv(HERE / "lme4.csv").loglik.to_numpy()
    assert len(gain) == len(CASES) * EACH == 1000
    assert gain.min() > -1e-8
    assert (gain < 1e-3).mean() > 0.9  # so these are the same data sets
    assert set(fits.status) == {"converged", "boundary"}
    assert (fits.status == "boundary").mean() > 0.3
    assert np.isfinite(fits[["low", "high"]]).all(axis=None)


def test_profile_limits_of_the_variances_lie_where_the_whole_likelihood_says():
    fit = simstudy.fit(WARDS, formula="y ~ time + (1 + time | ward)", estimator="mle")
    x, labels = np.column_stack([np.ones(len(WARDS)), WARDS.time]), pd.factorize(WARDS.ward)[0]
    for place, row in enumerate(fit.table.iloc[2:].itertuples()):
        for limit in (row.profile_low, row.profile_high):
            rise = least_deviance(WARDS.y.to_numpy(), x, x, labels, {place: limit}) + 2 * fit.loglik
            assert (
                rise < 3.8415 if limit in (-1, 0, 1) else rise == pytest.approx(3.841459, abs=1e-4)
            )
