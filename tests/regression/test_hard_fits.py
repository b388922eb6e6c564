"""Separation, aliasing, and covariates of any scale and origin."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from regressions import cell, drawn, fitted, run
from scipy import stats
from scipy.optimize import linprog, minimize
from statsmodels.tools.numdiff import approx_hess

from simstudy.records import Status

RNG = np.random.default_rng(4)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "t": RNG.integers(0, 2, 80), "z": RNG.random(80)})
DATA["y"] = RNG.poisson(np.exp(0.5 * DATA.x + 0.4 * DATA.t))
DATA["b"], DATA["k"] = 1 * (DATA.y > 0), DATA.y.clip(upper=3)


def is_separated(one_sided, two_sided=None):
    """By a linear programme: some direction helps an observation, and harms none."""
    held = {} if two_sided is None else {"A_eq": two_sided, "b_eq": np.zeros(len(two_sided))}
    gain = one_sided.sum(axis=0)
    return linprog(-gain, -one_sided, np.zeros(len(one_sided)), bounds=(-1, 1), **held).fun < -1e-7


@pytest.mark.parametrize(
    "model",
    [
        {"family": "bernoulli"},
        {"family": "bernoulli", "link": "cloglog"},
        {"family": "poisson", "mean": 0.5},
        {"family": "exponential", "censoring": {"share": 0.7}},
    ],
    ids=str,
)
def test_no_maximum_is_exactly_separation(model):
    covariates = {"t": {"name": "arms"}, "x": "norm"}
    one = cell(12, formula="y ~ t + x", covariates=covariates, beta={"t": 1, "x": 1}, **model)
    data, fits = drawn(one, 80), run(one, 80)
    expected = []
    for row in range(80):
        x = np.column_stack([np.ones(12), data["t"][row], data["x"][row]])
        seen = data.get("event", data["y"])[row] > 0
        if model["family"] == "bernoulli":
            expected.append(is_separated(x * (2 * seen - 1)[:, None]))
        else:
            expected.append(is_separated(-x[~seen], x[seen]) if not seen.all() else False)
    assert 5 < sum(expected) < 75
    assert list(fits.status == Status.NO_MAXIMUM) == expected
    assert (fits.status[~np.array(expected)] == Status.CONVERGED).mean() > 0.95
    assert all(text.startswith("separation by") for text in fits.message[expected])


@pytest.mark.parametrize(
    ("family", "response", "culprit"),
    [
        ("bernoulli", 1 * (DATA.x > 0.2), "x"),
        ("bernoulli", DATA.b * DATA.t, "t"),
        ("ordinal", np.where(DATA.t, DATA.k, 0), "t"),
    ],
)
def test_separation_names_its_terms(family, response, culprit):
    table = fitted(DATA.assign(y=response), ["x"], formula="y ~ x + t + z", family=family)
    assert table.attrs["status"] is Status.NO_MAXIMUM
    assert table.attrs["message"] == f"separation by {culprit}"


def test_an_aliased_term_loses_only_what_cannot_be_told():
    names, keys = ["Intercept", "x", "t", "z"], {"family": "poisson", "hypotheses": {"h": ["t"]}}
    plain = fitted(DATA, names, formula="y ~ x + t + z", **keys)
    aliased = fitted(DATA, names, formula="y ~ x + t + z + I(x - 2 * z)", **keys)
    assert aliased.attrs["status"] is Status.SINGULAR
    assert aliased.estimate[["x", "z"]].isna().all()
    kept = ["Intercept", "t", "h"], ["estimate", "se", "p_value"]
    pd.testing.assert_frame_equal(aliased.loc[kept], plain.loc[kept])


def test_an_absent_level_loses_only_its_own_coefficients():
    rare = {"name": "categorical", "levels": ["a", "b", "c"], "shares": [0.08, 0.84, 0.08]}
    one = cell(20, formula="y ~ g + x", covariates={"g": rare, "x": "norm"}, beta={"x": 1})
    data, fits = drawn(one, 60), run(one, 60)
    a, c = ((data["g"] == level).any(axis=1) for level in "ac")
    assert (a != c).any()
    assert ([a, a, a & c, np.ones(60, bool)] == fits.has_estimate[:, :4].T).all()
    for row in range(60):
        x = np.column_stack([data["x"][row], *(data["g"][row] == level for level in "abc")])
        assert fits.estimate[row, 3] == pytest.approx(np.linalg.lstsq(x, data["y"][row])[0][0])


def test_an_absent_category_loses_only_the_cuts_beside_it():
    cuts = {"cut0": -1, "cut1": 0.9, "cut2": 1}
    one = cell(30, family="ordinal", beta={"x": 0.5}, **cuts)
    data, fits = drawn(one, 40), run(one, 40)
    seen = [(data["y"] == level).any(axis=1) for level in range(4)]
    assert 5 < seen[2].sum() < 35
    assert ([np.ones(40, bool), *(a & b for a, b in pairwise(seen))] == fits.has_estimate.T).all()


@pytest.mark.parametrize(("family", "y"), [("bernoulli", "b"), ("ordinal", "k")])
def test_the_scale_and_origin_of_a_covariate_change_nothing(family, y):
    keys = {
        "family": family,
        "formula": f"{y} ~ t * x + I(x**2) + z",
        "inference": ["wald", "profile"],
    }
    names, columns = ["t:x", "I(x ** 2)", "z"], ["estimate", "se", "profile_low", "profile_high"]
    usual = fitted(DATA, names, **keys)
    for scale, origin in ((1e-9, 0), (1e9, 0), (10, 1e5)):
        moved = fitted(DATA.assign(x=scale * DATA.x + origin), names, **keys)
        restored = moved[columns].mul([scale, scale**2, 1], axis=0)
        assert (restored - usual[columns]).div(usual.se, axis=0).abs().max(skipna=False).max(
            skipna=False
        ) < 1e-4


def test_counts_that_are_not_overdispersed_keep_their_coefficients():
    data, names = DATA.assign(y=DATA.k), ["Intercept", "x"]
    poisson = fitted(data, names, formula="y ~ x", family="poisson")
    table = fitted(data, [*names, "size"], formula="y ~ x", family="negative_binomial")
    assert table.attrs["status"] is Status.BOUNDARY
    assert np.isnan(table.estimate["size"])
    pd.testing.assert_frame_equal(table.loc[names, ["estimate", "se"]], poisson[["estimate", "se"]])


def test_a_student_regression_is_scipys_maximum():
    y = 1 + 0.5 * DATA.x + 2 * np.random.default_rng(0).standard_t(3, len(DATA))

    def loglik(theta):
        return stats.t.logpdf(y, theta[3], theta[0] + theta[1] * DATA.x, theta[2]).sum()

    bounds, options = [(None, None)] * 2 + [(0.1, None)] * 2, {"xatol": 1e-7, "fatol": 1e-11}
    best = minimize(
        lambda t: -loglik(t), [0, 0, 1, 5], method="Nelder-Mead", bounds=bounds, options=options
    )
    se = np.sqrt(np.diag(np.linalg.inv(-approx_hess(best.x, loglik))))
    names = ["Intercept", "x", "sigma", "df"]
    table = fitted(DATA.assign(y=y), names, family="student", formula="y ~ x")
    assert best.success
    assert table.attrs["loglik"] == pytest.approx(-best.fun, abs=1e-8)
    assert list(table.estimate[names]) == pytest.approx(best.x, rel=1e-5)
    assert list(table.se[names]) == pytest.approx(se, rel=1e-4)


def test_proportions_that_round_to_one_bias_no_estimate():
    one = cell(2000, family="beta", formula="y ~ x", beta={"x": 1}, precision=0.2)
    assert (drawn(one, 1)["y"] == np.nextafter(1, 0)).mean() > 0.02
    fits = run(one, 200)
    errors = (fits.estimate - [0, 1, 0.2]) / fits.se
    assert np.abs(errors.mean(axis=0)).max() < 4 / np.sqrt(200)


def test_a_peak_of_the_negative_binomial_below_its_poisson_limit_is_not_taken():
    model = {"family": "negative_binomial", "size": 5, "formula": "y ~ a + b"}
    model["beta"] = {"Intercept": 1, "a": 1.5, "b": 0.4}
    best, first, limit = (
        run(cell(12, {"name": "mle"} | own, **model), 1000).loglik
        for own in ({}, {"starts": 1}, {"family": "poisson"})
    )
    assert (first < limit - 1e-4).any()
    assert not (best < np.fmax(first, limit) - 1e-6).any()
