"""Regressions, against the values that from_r.R took from logistf, brglm2, betareg and glm."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from user_models import TwoSlopes

import simstudy

DATA = pd.read_csv(Path(__file__).with_name("data.csv"))
FROM_R = pd.read_csv(Path(__file__).with_name("from_r.csv"))
TYPES = {"AS_mean": "firth", "AS_median": "median_firth", "correction": "cox_snell"}
BRGLM2 = {
    "probit": {"formula": "yes ~ x + z", "family": "bernoulli", "link": "probit"},
    "cloglog": {"formula": "yes ~ x + z", "family": "bernoulli", "link": "cloglog"},
    "separated": {"formula": "separated ~ x + rare", "family": "bernoulli", "link": "probit"},
    "poisson": {"formula": "count ~ x + z", "family": "poisson"},
    "gamma": {"formula": "amount ~ x + z", "family": "gamma"},
}
LOGISTIC = {"formula": "separated ~ x + rare", "family": "bernoulli", "estimator": "firth"}


def assert_as_in_r(table, case):
    columns = FROM_R[FROM_R.case == case].groupby("column").value
    assert len(columns)
    for column, values in columns:
        np.testing.assert_allclose(table[column][: len(values)], values, 1e-5, 1e-6, err_msg=column)


@pytest.mark.parametrize("response", ["yes", "separated"])
def test_logistf(response):
    keys = LOGISTIC | {"formula": f"{response} ~ x + rare"}
    assert_as_in_r(simstudy.fit(DATA, **keys).table, f"logistf {response}")


def test_a_users_logistic_model_is_penalised_too():
    result = simstudy.fit(DATA, model=TwoSlopes, y="separated", x=["x", "rare"], estimator="firth")
    assert_as_in_r(result.table, "logistf separated")


@pytest.mark.parametrize("case", FROM_R.case[FROM_R.case.str.startswith("brglm2")].unique())
def test_brglm2(case):
    _, model, kind = case.split()
    assert_as_in_r(simstudy.fit(DATA, estimator=TYPES[kind], **BRGLM2[model]).table, case)


@pytest.mark.parametrize(("kind", "name"), [("BC", "cox_snell"), ("BR", "firth")])
def test_betareg(kind, name):
    result = simstudy.fit(DATA, formula="share ~ x + z", family="beta", estimator=name)
    assert_as_in_r(result.table, f"betareg {kind}")


def test_the_expected_information_and_the_score_test_of_glm():
    estimator = {"name": "mle", "information": "expected", "inference": ["score"]}
    keys = BRGLM2["probit"] | {"estimator": estimator, "hypotheses": {"both": ["x", "z"]}}
    assert_as_in_r(simstudy.fit(DATA, **keys).table, "glm probit")


def test_firth_adds_a_half_to_each_cell_of_a_table():
    table = simstudy.fit(DATA, **LOGISTIC | {"formula": "separated ~ rare"}).table
    counts = DATA.groupby("rare").separated.agg(["sum", "count"])
    logits = special.logit((counts["sum"] + 0.5) / (counts["count"] + 1))
    assert list(table.estimate) == pytest.approx([logits[0], logits[1] - logits[0]], abs=1e-5)


@pytest.mark.parametrize(
    "estimator",
    ["firth", {"name": "mle", "inference": ["score", "bartlett", "rstar"]}],
)
def test_weights_count_rows_and_a_far_origin_changes_no_slope(estimator):
    keys = {"formula": "yes ~ x + z", "family": "bernoulli", "estimator": estimator}
    times = 1 + DATA.index % 3
    tables = [
        simstudy.fit(DATA.loc[DATA.index.repeat(times)], **keys).table,
        simstudy.fit(DATA.assign(times=times), weights="times", **keys).table,
        simstudy.fit(DATA.assign(x=DATA.x + 1e6).loc[DATA.index.repeat(times)], **keys).table,
    ]
    columns = [c for c in tables[0] if c.endswith(("estimate", "se", "low", "high"))]
    for table in tables[1:]:
        np.testing.assert_allclose(table[columns][1:], tables[0][columns][1:], 1e-4, 1e-6)
