"""Closed forms, Newton and EM find the same maximum, and it is the global one."""

from dataclasses import replace

import numpy as np
import pytest
from engine import MODELS, assert_mean, cell, estimator, fit, run, scenario
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from user_models import Laplace, Weibull

from simstudy import Interval, Model, Real
from simstudy.arrays import Named
from simstudy.engine.blocks import draw
from simstudy.engine.refusals import refusal_of
from simstudy.records import Status
from simstudy.theory.regularity import likelihood_of

ROUTES = [("newton", {}), ("newton", {"scoring": True}), ("em", {}), ("em", {"accelerate": False})]
REGULAR = [name for name in MODELS if name not in ("uniform", "ferguson", "sum_of_means")]
BY_FORMULA = ["regression", "meta_analysis"]  # their likelihoods take prepared data
HELD = [
    ("normal", {"mu": 1, "known": ["mu"]}),
    ("cauchy", {"known": []}),
    ("censored_normal", {"known": []}),
    ("censored_normal", {"known": ["theta"]}),
    ("multinomial", {"known": ["p0"]}),
    ("mixture", {"known": ["mu1"]}),
    ("free_mixture", {"known": ["sds"]}),
    ("free_mixture", {"known": ["weights", "mu0"]}),
    ("tobit", {"beta": [1, -1, 0.5], "known": ["beta1"]}),
]


@pytest.mark.parametrize(("name", "values"), [*((name, {}) for name in REGULAR), *HELD])
def test_all_routes_agree(name, values):
    truth = scenario(name, **values)
    expected = run(cell(truth, 400, 12))
    assert (expected.status <= Status.BOUNDARY).all()
    for method, settings in ROUTES:
        one = cell(truth, 400, 12, method, **settings)
        if not refusal_of(one):
            fits = run(one)
            np.testing.assert_array_equal(fits.status, expected.status)
            np.testing.assert_allclose(fits.loglik, expected.loglik, rtol=0, atol=1e-8)
            inside = fits.status == Status.CONVERGED
            gap = (fits.estimate - expected.estimate)[inside] / expected.se[inside]
            assert np.abs(gap).max() < 1e-5


@pytest.mark.parametrize("name", sorted({*REGULAR} - {"free_mixture", *BY_FORMULA}))
def test_logpdf_alone_gives_what_the_formulas_give(name):
    one = cell(scenario(name), 400, 12)
    expected = run(one)
    with np.errstate(all="ignore"):
        fits = estimator().fit(replace(one.likelihood, use_formulas=False), draw(one, 0, 12))
    np.testing.assert_allclose(fits.loglik, expected.loglik, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("n", "values"),
    [
        (100, {}),
        (10, {}),
        (30, {"mu1": 1}),
        (50, {"mu1": -4, "weight": 0.05}),
        (40, {"mu0": 7, "mu1": 4, "weight": 0.6}),
        (25, {"mu1": 2, "weight": 0.85}),
    ],
)
def test_no_grid_point_beats_the_mixtures_estimate(n, values):
    one = cell(scenario("mixture", **values), n, 150, "em")
    weight, fits = one.scenario.model.weight, run(one)
    assert (fits.status == Status.CONVERGED).all()
    for y, loglik in zip(draw(one, 0, 150).y, fits.loglik, strict=True):
        density = stats.norm.pdf(y, np.linspace(y.min(), y.max(), 70)[:, None])
        grid = np.log(weight * density[:, None] + (1 - weight) * density).sum(axis=2)
        assert loglik >= grid.max() - 1e-9


@pytest.mark.parametrize("n", [3, 5, 12])
def test_no_grid_point_beats_the_cauchy_location(n):
    one = cell(scenario("cauchy"), n, 500)
    for y, loglik in zip(draw(one, 0, 500).y, run(one).loglik, strict=True):
        grid = (y + np.linspace(-1, 1, 101)[:, None]).reshape(-1, 1)
        assert loglik >= -np.log(np.pi * (1 + (y - grid) ** 2)).sum(axis=1).min() - 1e-9


class TwoMeans(Model):
    parameters = {"mu0": Real(0), "mu1": Real(2.5)}

    def sample(self, rng, theta, size):
        return rng.normal(np.where(rng.random(size) < 0.3, theta.mu0, theta.mu1))

    def logpdf(self, data, theta):
        first, second = (np.exp(-((data.y - mu) ** 2) / 2) for mu in (theta.mu0, theta.mu1))
        return np.log(0.3 * first + 0.7 * second) - np.log(2 * np.pi) / 2


def test_a_users_mixture_gets_starts_enough_for_its_global_maximum():
    one = cell(scenario(TwoMeans), 30, 300)
    data = draw(one, 0, 300)
    expected = estimator("em").fit(likelihood_of(scenario("mixture")), data).loglik
    np.testing.assert_allclose(run(one).loglik, expected, rtol=0, atol=1e-6)
    assert cell(scenario(Weibull), 30, 1).likelihood.one_mode


class ExchangeableMeans(TwoMeans):
    parameters = {"weight": Interval(0, 1, 0.3), "mu0": Real(4), "mu1": Real(0)}

    def logpdf(self, data, theta):
        first, second = (np.exp(-((data.y - mu) ** 2) / 2) for mu in (theta.mu0, theta.mu1))
        return np.log(theta.weight * first + (1 - theta.weight) * second) - np.log(2 * np.pi) / 2


def test_a_users_exchangeable_labels_are_matched_to_the_truth():
    fits = run(cell(scenario(ExchangeableMeans), 200, 60))
    assert (fits.estimate[:, 1] > fits.estimate[:, 2]).all()
    assert_mean(fits.estimate, [0.3, 4, 0])


def test_a_narrow_mode_among_many_is_found():
    class Frequency(Model):
        parameters = {"omega": Interval(0, 20, 7)}

        def sample(self, rng, theta, size):
            x = rng.uniform(0, 10, size)
            return {"y": rng.normal(np.sin(theta.omega * x), 0.5), "x": x}

        def logpdf(self, data, theta):
            return -2 * (data.y - np.sin(theta.omega * data.x)) ** 2

    assert np.abs(run(cell(scenario(Frequency), 100, 100)).estimate - 7).max() < 0.1


def test_a_users_weibull_matches_scipy():
    one = cell(scenario(Weibull, shape=0.6, scale=300), 25, 20)
    fits = run(one)
    for y, estimate, loglik in zip(draw(one, 0, 20).y, fits.estimate, fits.loglik, strict=True):
        shape, _, scale = stats.weibull_min.fit(y, floc=0)
        assert estimate == pytest.approx([shape, scale], rel=1e-3)
        assert loglik >= stats.weibull_min.logpdf(y, shape, 0, scale).sum() - 1e-10


def test_a_laplace_location_is_the_median():
    one = cell(scenario(Laplace, location=5), 21, 50)
    np.testing.assert_allclose(run(one).estimate[:, 0], np.median(draw(one, 0, 50).y, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "counts", "start", "expected", "se", "rate"),
    [
        ("latent_multinomial", [50, 10], 0.01, [2, 1 / 3, 1 / 2, 1 / 6], 0.57735027, 0.8),
        ("linkage", [125, 18, 20, 34], 0.5, [0.62682150], 0.05146735, 0.13277873),
    ],
)
def test_textbook_em_on_counts(name, counts, start, expected, se, rate):
    truth, y = scenario(name), np.repeat(range(len(counts)), counts)
    settings = {"start": start, "accelerate": False}
    for found in (fit(truth, "em", settings, y=y), fit(truth, "em", {"start": start}, y=y)):
        assert found.estimate == pytest.approx(expected, abs=2e-8)
        assert found.se[0] == pytest.approx(se, abs=1e-8)
    [path] = estimator("em", **settings).paths(likelihood_of(truth), Named(y=y[None]))
    steps = np.abs(np.diff(path.theta[:, 0]))
    assert path.theta[0, 0] == pytest.approx(start)
    assert steps[-2] / steps[-3] == pytest.approx(rate, abs=1e-4)


@given(
    name=st.sampled_from(["mixture", "free_mixture", "tobit", "disequilibrium", "linkage"]),
    accelerate=st.booleans(),
    n=st.integers(20, 200),
    seed=st.integers(0, 1000),
)
def test_em_never_lowers_the_likelihood(name, accelerate, n, seed):
    one = cell(scenario(name), n, 1, "em", seed=seed, accelerate=accelerate, max_iterations=40)
    for path in one.estimator.paths(one.likelihood, draw(one, 0, 1)):
        assert np.diff(path.loglik).min(initial=0) > -1e-9


def test_a_climb_that_is_stopped_early_has_no_estimate():
    fits = run(cell(scenario("mixture"), 100, 10, "em", accelerate=False, max_iterations=2))
    assert (fits.status == Status.ITERATION_LIMIT).all()
    assert np.isfinite(fits.estimate).all()
    assert not fits.has_estimate.any()


@pytest.mark.parametrize(
    ("name", "method", "reason"),
    [
        ("uniform", "em", "no E and M steps"),
        ("uniform", "newton", "support depends"),
        ("ferguson", "newton", "not smooth"),
        ("poisson", "neyman_scott", "no nuisance"),
    ],
)
def test_pairings_that_make_no_sense_are_refused(name, method, reason):
    assert reason in refusal_of(cell(scenario(name), 10, 1, method))
