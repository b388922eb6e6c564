"""The laws that theory gives to regressions, against formulas, quadrature and simulation."""

import numpy as np
import pytest
from engine import assert_mean
from regressions import cell, drawn, estimands, run
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import fsolve
from scipy.special import expit, logit

from simstudy.arrays import Named
from simstudy.design.describe import describe
from simstudy.models.composed.families import FAMILIES

Z, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
TRIAL = {"formula": "y ~ t + x", "covariates": {"t": {"name": "arms"}, "x": "norm"}}


def test_logistic_information_is_averaged_over_the_covariates():
    found = estimands(cell(200, family="bernoulli", beta={"Intercept": -1, "x": 1.5}))
    p, x = expit(-1 + 1.5 * Z), np.array([Z**0, Z])
    expected = np.diag(np.linalg.inv((x * WEIGHTS * p * (1 - p)) @ x.T)) / 200
    assert [e.variance for e in found.values()] == pytest.approx(expected, rel=1e-3)


def test_a_fixed_design_gives_the_information_of_its_own_rows():
    one = cell(15, family="poisson", beta={"x": 0.5}, fixed=True)
    x = drawn(one, 3)["x"]
    assert (x == x[0]).all()
    design = np.array([x[0] ** 0, x[0]])
    expected = np.diag(np.linalg.inv((design * np.exp(0.5 * x[0])) @ design.T))
    assert [e.variance for e in estimands(one).values()] == pytest.approx(expected, rel=1e-8)


def test_a_crude_odds_ratio_tends_to_the_marginal_one():
    beta, crude = {"Intercept": -1, "t": 1, "x": 2}, {"name": "mle", "formula": "y ~ t"}
    record = describe(cell(400, crude, family="bernoulli", beta=beta, **TRIAL))
    risks = np.array([expit(-1 + t + 2 * Z) @ WEIGHTS for t in (0, 1)])
    t = record.estimands[1]
    assert (t.target, t.pseudo_true, record.omitted) == (1, False, ["x"])
    assert t.tends_to == pytest.approx(np.diff(logit(risks))[0], abs=2e-4)
    assert t.variance == pytest.approx((1 / (200 * risks * (1 - risks))).sum(), rel=1e-3)
    assert "marginal and conditional effects differ" in record.notices[0]


def test_an_exponential_fit_to_a_weibull_trial_tends_to_the_ratio_of_crude_rates():
    model = {"formula": "y ~ t", "covariates": {"t": {"name": "bernoulli", "p": 0.5}}}
    model |= {"beta": {"Intercept": np.log(0.1), "t": -0.5}, "shape": 1.5, "censoring": {"at": 5}}
    one = cell(300, {"name": "mle", "family": "exponential"}, family="weibull", **model)
    laws = [stats.weibull_min(1.5, scale=(0.1 * np.exp(-0.5 * t)) ** (-1 / 1.5)) for t in (0, 1)]
    rates, variance = [], 0
    for law in laws:
        rates.append(rate := law.cdf(5) / (law.expect(ub=5) + 5 * law.sf(5)))
        square = law.expect(lambda y, r=rate: (1 - r * y) ** 2, ub=5) + law.sf(5) * (5 * rate) ** 2
        variance += square / law.cdf(5) ** 2 / 150
    t = estimands(one)["t"]
    assert t.target == -0.5
    assert (t.tends_to, t.variance) == pytest.approx((np.log(rates[1] / rates[0]), variance), 1e-5)


def test_another_link_is_judged_against_its_own_limit():
    found = estimands(
        cell(
            100, {"name": "mle", "link": "logit"}, family="bernoulli", link="probit", beta={"x": 1}
        )
    )
    [limit] = fsolve(lambda b: (Z * (stats.norm.cdf(Z) - expit(b * Z))) @ WEIGHTS, 1)
    assert found["x"].pseudo_true
    assert found["x"].target == pytest.approx(limit, rel=1e-3)


def test_a_larger_family_is_the_right_model():
    one = cell(100, {"name": "mle", "family": "weibull"}, family="exponential", beta={"x": 0.3})
    record = describe(one)
    assert not record.misspecified
    assert [e.target for e in record.estimands] == [0, 0.3, 1]
    assert record.estimands[2].variance == pytest.approx(6 / np.pi**2 / 100, rel=1e-3)


def test_a_coefficient_that_centring_moves_has_no_predicted_variance():
    found = estimands(cell(100, {"name": "mle", "formula": "y ~ t + center(x)"}, **TRIAL))
    assert (found["Intercept"].variance, found["t"].variance) == (None, pytest.approx(0.04, 1e-3))


@pytest.mark.parametrize("name", ["student", "gamma", "beta", "weibull", "lognormal", "normal"])
def test_a_familys_tail_is_the_integral_of_its_density(name):
    family = FAMILIES[name]()
    theta = Named(**{key: d.default or 0.3 for key, d in family.parameters.items()})
    end = 1 if name == "beta" else np.inf
    tail, _ = quad(lambda y: np.exp(family.logpdf(Named(y=np.array(y)), theta)), 0.6, end)
    assert np.exp(family.logsf(Named(y=np.array(0.6)), theta)) == pytest.approx(tail)


def test_exact_allocation_takes_its_share_out_of_a_sandwich():
    """With t left out, the mean of y varies by sigma alone, though the fit sees more spread."""
    one = cell(100, {"name": "mle", "formula": "y ~ 1"}, beta={"t": 2}, **TRIAL)
    intercept = estimands(one)["Intercept"]
    assert (intercept.variance, intercept.model_variance) == pytest.approx((0.01, 0.02), 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        {"family": "student", "df": 3, "known": ["df"]},
        {"family": "negative_binomial", "size": 0.7, "mean": 60},
        {"family": "zero_inflated_poisson", "mean": 3, "formulas": {"extra": "~ x"}},
        {"family": "gamma"},
        {"family": "beta", "precision": 4},
        {"family": "binomial", "trials": 4, "link": "cloglog"},
        {"family": "ordinal", "link": "probit"},
        {"family": "lognormal", "censoring": {"name": "uniform", "scale": 3}},
    ],
    ids=lambda model: model["family"],
)
def test_estimates_follow_their_predicted_law(model):
    one = cell(1000, beta={"t": 0.3, "x": 0.4}, **TRIAL | model)
    found, fits = estimands(one).values(), run(one, 250)
    z = (fits.estimate - [e.target for e in found]) / np.sqrt([e.variance for e in found])
    assert_mean(z, 0)
    assert_mean(z**2, 1)
    assert (fits.se**2).mean(axis=0) == pytest.approx([e.variance for e in found], rel=0.05)


def test_the_power_of_a_joint_test_is_that_of_the_noncentral_chi_square():
    groups = {"g": {"name": "arms", "levels": list("abc")}}
    keys = {"hypotheses": {"g": ["g[T.b]", "g[T.c]"]}}
    one = cell(90, keys=keys, formula="y ~ g", covariates=groups, beta={"g[T.c]": 0.6})
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 2), 2, 90 * np.var([0, 0, 0.6]))
    assert estimands(one)["g"].power == pytest.approx(expected, rel=1e-6)
