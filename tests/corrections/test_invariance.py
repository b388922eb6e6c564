"""What a correction must keep: its answer for equivalent data, and the reason for a failure."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import simstudy

DATA = pd.read_csv(Path(__file__).with_name("data.csv"))
COLUMNS = ["estimate", "se"]


def median_fit(data, **keys):
    keys |= {"formula": "yes ~ x + z", "family": "bernoulli", "estimator": "median_firth"}
    return simstudy.fit(data, **keys).table[COLUMNS].to_numpy()


def test_median_firth_counts_weights_as_rows_and_follows_a_change_of_units():
    times = 1 + DATA.index % 3
    rows = DATA.loc[DATA.index.repeat(times)]
    plain = median_fit(rows)
    assert median_fit(DATA.assign(times=times), weights="times") == pytest.approx(plain, abs=1e-6)
    rescaled = median_fit(rows.assign(x=rows.x / 1000)) / [[1], [1000], [1]]
    assert rescaled == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize("origin", [0, 1e6])
def test_median_firth_centres_the_intercept_at_the_origin_given(origin):
    """Medians don't add up, so a new origin is a new problem, and moves the slopes a little."""
    x = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.z])
    reported = np.array([[1, -origin, 0], [0, 1, 0], [0, 0, 1]])

    def step(beta):
        p = special.expit(x @ beta)
        variance, skew = p * (1 - p), p * (1 - p) * (1 - 2 * p)
        covariance = np.linalg.inv(x.T * variance @ x)
        score = x.T @ (DATA.yes - p + ((x @ covariance) * x).sum(axis=1) * skew / 2)
        along = x @ covariance @ reported.T
        shift = skew @ along**3 / (3 * variance @ along**2)
        return covariance @ score - np.linalg.solve(reported, shift)

    beta = optimize.root(step, np.zeros(3), tol=1e-9).x
    found = median_fit(DATA.assign(x=DATA.x + origin))[:, 0]
    assert found == pytest.approx(reported @ beta, rel=1e-5)


def test_cox_snell_names_the_terms_that_separate():
    keys = {"formula": "separated ~ x + rare", "family": "bernoulli"}
    plain, corrected, finite = (
        str(simstudy.fit(DATA, estimator=name, **keys)) for name in ("mle", "cox_snell", "firth")
    )
    assert "separation by rare" in plain.lower()
    assert "separation by rare" in corrected.lower()
    assert "separation by" not in finite.lower()
