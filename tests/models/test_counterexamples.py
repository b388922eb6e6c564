"""Each model that breaks the theorem breaks it in the way that theory says."""

import numpy as np
import pytest
from engine import assert_mean, cell, fit, run, scenario
from scipy import stats

from simstudy.design.describe import describe
from simstudy.engine.blocks import draw
from simstudy.engine.refusals import refusal_of
from simstudy.records import Status


def test_uniform_has_rate_n_and_an_exponential_limit():
    assert_mean(run(cell(scenario("uniform", theta=3), 9, 5000)).estimate - 3, -3 / 10)
    fits = run(cell(scenario("uniform", theta=3), 1000, 3000))
    assert stats.kstest(1000 * (3 - fits.estimate[:, 0]) / 3, "expon").pvalue > 1e-4
    assert fits.se is None


@pytest.mark.parametrize("repeats", [2, 5])
def test_neyman_scott_estimates_have_their_exact_laws(repeats):
    truth, n = scenario("neyman_scott", sigma2=3, repeats=repeats), 300
    for method, divisor in (("mle", repeats), ("neyman_scott", repeats - 1)):
        fits = run(cell(truth, n, 2000, method))
        law = stats.chi2(n * (repeats - 1), scale=3 / (n * divisor))
        assert stats.kstest(fits.estimate[:, 0], law.cdf).pvalue > 1e-4


def test_groups_of_one_have_no_maximum_and_no_contrasts():
    truth = scenario("neyman_scott", repeats=1)
    assert (run(cell(truth, 20, 10)).status == Status.NO_MAXIMUM).all()
    assert "no contrasts" in refusal_of(cell(truth, 20, 10, "neyman_scott"))


def test_panel_logit_doubles_beta_and_conditioning_repairs_it():
    truth = scenario("panel_logit", beta=0.7)
    full, repaired = cell(truth, 5000, 500), cell(truth, 5000, 500, "neyman_scott")
    estimate = run(repaired).estimate
    np.testing.assert_allclose(run(full).estimate, 2 * estimate)
    assert_mean(estimate, 0.7)
    assert_mean((estimate - 0.7) ** 2, describe(repaired).estimands[0].variance)


def test_the_squared_norm_is_biased_by_the_dimension():
    assert_mean(run(cell(scenario("squared_norm"), 50, 4000)).estimate, 60)


@pytest.mark.parametrize(
    ("z", "n", "expected"), [(8, 10, 0), (15, 10, 5.51837), (40, 10, 30.8693), (130, 100, 30.37642)]
)
def test_noncentral_chi_square_estimates(z, n, expected):
    found = fit(scenario("squared_norm"), "neyman_scott", y=np.full(n, np.sqrt(z / n)))
    assert found.estimate[0] == pytest.approx(expected, abs=5e-5)
    assert found.status == (Status.CONVERGED if expected else Status.BOUNDARY)
    assert found.loglik == pytest.approx(stats.ncx2.logpdf(z, n, found.estimate[0]))


@pytest.mark.parametrize("theta", [0.3, 0.6])
def test_fergusons_estimate_tends_to_one(theta):
    small, large = (run(cell(scenario("ferguson", theta=theta), n, 400)) for n in (100, 1000))
    assert 0.9 < np.median(small.estimate) < np.median(large.estimate) < 1
    assert np.median(large.estimate) > 0.99


@pytest.mark.parametrize("n", [2, 5, 20])
def test_no_grid_point_or_observation_beats_fergusons_estimate(n):
    one = cell(scenario("ferguson"), n, 60)
    for y, loglik in zip(draw(one, 0, 60).y, run(one).loglik, strict=True):
        theta = np.r_[np.linspace(1e-9, 0.6, 6000), y[y > 0]][:, None]
        log_height = (1 - theta) ** -4 - 1
        with np.errstate(all="ignore"):
            reach = np.exp(np.log(np.abs(y - theta) / (1 - theta)) + log_height)
            triangle = np.where(reach < 1, log_height + np.log1p(-reach), -np.inf)
        best = np.logaddexp(triangle, np.log(theta / 2)).sum(axis=1).max()
        assert loglik >= best - 1e-6 * max(1, abs(best))


@pytest.mark.parametrize("method", ["mle", "newton"])
def test_sum_of_means_is_singular_but_reports_its_sum(method):
    one = cell(scenario("sum_of_means"), 25, 30, method)
    fits = run(one)
    assert (fits.status == Status.SINGULAR).all()
    assert fits.has_estimate.tolist() == [[False, False, True]] * 30
    np.testing.assert_allclose(fits.estimate[:, 2], draw(one, 0, 30).y.mean(axis=1))
    np.testing.assert_allclose(fits.se[:, 2], 0.2, rtol=1e-6)
