"""Targets and reference laws, against values worked out apart from this project."""

import numpy as np
import pytest
from engine import assert_mean, cell, run, scenario
from scipy import integrate, special, stats
from user_models import Laplace, Logit, Product, Unnormalised, Weibull

from simstudy.design.describe import describe
from simstudy.engine.refusals import refusal_of
from simstudy.errors import InputError
from simstudy.records import Assumption
from simstudy.theory.information import information, score_variance

INFORMATION = {
    "bernoulli": [[4.76190476]],
    "binomial": [[47.61904762]],
    "poisson": [[0.33333333]],
    "exponential": [[0.25]],
    "normal": [[1, 0], [0, 2]],
    "gamma": [[0.64493407, -1], [-1, 2]],
    "multinomial": [[7, 2], [2, 5.33333333]],
    "hardy_weinberg": [[9.52380952]],
    "cauchy": [[0.5]],
    "latent_multinomial": [[0.05]],
    "linkage": [[1.76282051]],
    "mixture": [[0.18554419, -0.07020202], [-0.07020202, 0.52799962]],
    "free_mixture": [
        [4.41092357, -0.1367362, -0.158088, -0.20334346, 0.28875063],
        [-0.1367362, 0.2418196, -0.05667801, -0.09766498, 0.09165544],
        [-0.158088, -0.05667801, 0.6238841, -0.07314353, 0.15089509],
        [-0.20334346, -0.09766498, -0.07314353, 0.40871619, 0.09319803],
        [0.28875063, 0.09165544, 0.15089509, 0.09319803, 1.06984338],
    ],
    "censored_normal": [[0.91716372]],
    "disequilibrium": [[0.3900834, 0.14279491], [0.14279491, 0.11955699]],
    "rainfall": [[4.16666667, 0], [0, 1 / 4818.823511]],
    "tobit": [
        [0.83989555, 0.16988184, 0.25925905],
        [0.16988184, 0.72034062, -0.16711835],
        [0.25925905, -0.16711835, 1.31381521],
    ],
}


def unit_variances(one):
    return {e.name: e.variance and one.n * e.variance for e in describe(one).estimands}


@pytest.mark.parametrize("name", INFORMATION)
def test_information_matches_the_reference(name):
    found = information(scenario(name))
    np.testing.assert_allclose(found.matrix, INFORMATION[name], rtol=1e-6, atol=1e-8)
    assert found.relative_mcse == 0


@pytest.mark.parametrize("name", INFORMATION)
def test_logpdf_alone_gives_the_inverse_information_to_half_a_percent(name):
    found = score_variance(scenario(name), use_formulas=False)
    expected = np.diag(np.linalg.inv(INFORMATION[name]))
    np.testing.assert_allclose(np.diag(found.inverse), expected, rtol=5e-3)


@pytest.mark.parametrize("scale", [1e-6, 2, 1e6])
def test_a_users_information_is_right_in_any_units(scale):
    shape, euler = 0.7, np.euler_gamma
    cross = (euler - 1) / scale
    expected = [
        [(np.pi**2 / 6 + (1 - euler) ** 2) / shape**2, cross],
        [cross, (shape / scale) ** 2],
    ]
    found = information(scenario(Weibull, shape=shape, scale=scale))
    np.testing.assert_allclose(found.matrix, expected, rtol=1e-4)


def test_a_density_may_lack_its_constant():
    mu, sigma = describe(cell(scenario(Unnormalised), 1, 1)).estimands
    assert mu.variance == pytest.approx(4, abs=4 * mu.variance_mcse)
    assert sigma.variance == pytest.approx(2, abs=4 * sigma.variance_mcse)


def test_simulated_information_shows_its_error():
    def entry(power):
        def integrand(x):
            return x**power * special.expit(2 * x) * special.expit(-2 * x) * stats.norm.pdf(x)

        return integrate.quad(integrand, -9, 9)[0]

    for estimand, power in zip(
        describe(cell(scenario(Logit), 1, 1)).estimands, (0, 2), strict=True
    ):
        assert 0 < estimand.variance_mcse < 1.25e-3 * estimand.variance
        assert estimand.variance == pytest.approx(1 / entry(power), abs=4 * estimand.variance_mcse)


def test_known_parameters_and_derived_quantities():
    both = unit_variances(cell(scenario("normal", sigma=3), 50, 1))
    assert both == pytest.approx({"mu": 9, "sigma": 4.5, "variance": 162, "precision": 2 / 81})
    assert unit_variances(cell(scenario("normal", known=["sigma"]), 50, 1)) == {"mu": 1}
    assert unit_variances(cell(scenario("gamma", known="shape"), 50, 1)) == pytest.approx(
        {"rate": 0.5}
    )


def test_information_belongs_to_the_likelihood_that_is_maximised():
    truth = scenario("neyman_scott", sigma2=3, repeats=4)
    assert unit_variances(cell(truth, 7, 1)) == pytest.approx({"sigma2": 18 / 4})
    assert unit_variances(cell(truth, 7, 1, "neyman_scott")) == pytest.approx({"sigma2": 18 / 3})


@pytest.mark.parametrize(
    ("truth", "assumption"),
    [
        (scenario("uniform"), Assumption.FIXED_SUPPORT),
        (scenario("scipy", distribution="pareto", params={"b": 3, "scale": 2}), "fixed support"),
        (scenario("scipy", distribution="genpareto", params={"c": -0.7}), "fixed support"),
        (scenario("squared_norm"), Assumption.FIXED_DIMENSION),
        (scenario("panel_logit"), Assumption.FIXED_DIMENSION),
        (scenario("sum_of_means"), Assumption.IDENTIFIABILITY),
        (scenario(Product), Assumption.IDENTIFIABILITY),
        (scenario("mixture", mu1=0), Assumption.NONSINGULAR),
        (scenario("free_mixture", means=[0, 0]), Assumption.IDENTIFIABILITY),
    ],
)
def test_no_normal_law_is_given_where_there_is_none(truth, assumption):
    record = describe(cell(truth, 20, 1))
    assert record.no_law
    assert assumption in record.broken
    assert {estimand.variance for estimand in record.estimands} == {None}


def test_a_kink_is_noticed_in_a_users_density():
    record = describe(cell(scenario(Laplace), 1, 1))
    assert Assumption.SMOOTHNESS in record.broken
    assert [estimand.variance for estimand in record.estimands] == pytest.approx([1, 1], rel=5e-3)


@pytest.mark.parametrize(
    ("model", "assumed", "target", "believed", "sandwich", "coverage"),
    [
        ("gamma", "exponential", 0.5, 0.25, 0.125, 0.9944254),
        ("negative_binomial", "poisson", 3, 3, 7.5, 0.7848729),
    ],
)
def test_misspecification(model, assumed, target, believed, sandwich, coverage):
    one = cell(scenario(model), 2000, 3000, assumed=scenario(assumed))
    [estimand] = describe(one).estimands
    found = estimand.target, one.n * estimand.model_variance, one.n * estimand.variance
    assert found == pytest.approx((target, believed, sandwich), rel=1e-5)
    fits = run(one)
    assert_mean((fits.low <= target) & (target <= fits.high), coverage)
    assert_mean(np.abs(fits.estimate - target) <= 1.959964 * fits.sandwich_se, 0.95)


def test_a_normal_fitted_to_gamma_data_has_the_law_of_its_moments():
    one = cell(scenario("gamma", shape=3, rate=2), 1, 1, assumed=scenario("normal"))
    by_name = {estimand.name: estimand for estimand in describe(one).estimands}
    assert (by_name["mu"].target, by_name["variance"].target) == pytest.approx((1.5, 0.75))
    kurtosis = 3 + 6 / 3
    assert by_name["variance"].variance == pytest.approx((kurtosis - 1) * 0.75**2, rel=1e-4)


def test_a_wrong_known_value_is_misspecification():
    assumed = scenario("normal", mu=1, known=["mu"])
    record = describe(cell(scenario("normal"), 1, 1, assumed=assumed))
    assert record.misspecified
    assert record.estimands[0].target == pytest.approx(2**0.5)


@pytest.mark.parametrize(
    ("model", "assumed"),
    [
        ("normal", "exponential"),
        ("gamma", "poisson"),
        ("poisson", "binomial"),
        ("poisson", "gamma"),
    ],
)
def test_supports_that_do_not_fit_are_refused(model, assumed):
    assert "supports don't fit" in refusal_of(
        cell(scenario(model), 9, 1, assumed=scenario(assumed))
    )


def test_heavy_tails_leave_no_sandwich_law():
    with pytest.raises(InputError, match=r"no finite variance|no target"):
        describe(cell(scenario("cauchy"), 9, 1, assumed=scenario("normal")))
